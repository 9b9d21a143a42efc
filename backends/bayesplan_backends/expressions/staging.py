"""New expressions from old: by tracing a JAX function, or by rewriting."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import jax
import numpy as np

from .expr import Expr, Op, operations
from .host import value_of
from .inlining import inline, simplified
from .scans import split_scan


def _whole_product(op: Op) -> Expr | None:
    """Newer JAX multiplies a complex array by a real one part by part; this puts it back."""
    real, imag = (arg.op for arg in op.args)
    if not (real and imag and real.name == imag.name and real.name in ("mul", "div")):
        return None
    for k in range(2 if real.name == "mul" else 1):
        first, second = real.args[k].op, imag.args[k].op
        if not (first and second and (first.name, second.name) == ("real", "imag")):
            continue
        a, b = real.args[1 - k], imag.args[1 - k]
        same = a is b or (
            a.is_constant and b.is_constant and np.array_equal(value_of(a), value_of(b))
        )
        if same and first.args[0] is second.args[0]:
            combine = jax.lax.mul if real.name == "mul" else jax.lax.div
            return stage(lambda z, x, f=combine: f(z, x.astype(z.dtype)), first.args[0], a)
    return None


def _expand(op: Op) -> Sequence[Expr]:
    if op.name == "cond" and op.args[0].is_constant:
        return inline(op.params["branches"][int(value_of(op.args[0]))], op.args[1:], _expand)
    if op.name in ("fma", "fmuladd"):
        return [stage(lambda a, b, c: a * b + c, *op.args)]
    if op.name == "complex" and (whole := _whole_product(op)):
        return [whole]
    return split_scan(op) if op.name == "scan" else simplified(op)


def stage(
    function: Callable[..., Any],
    *args: Any,
    adopt: Callable[[np.ndarray], np.ndarray] = lambda array: array,
) -> Any:
    """`function(*args)` as expressions. The arguments are pytrees of expressions."""
    leaves = jax.tree.leaves(args)
    shapes = jax.tree.map(lambda expr: jax.ShapeDtypeStruct(expr.shape, expr.dtype), args)
    closed, results = jax.make_jaxpr(function, return_shape=True)(*shapes)
    return jax.tree.unflatten(jax.tree.structure(results), inline(closed, leaves, _expand, adopt))


def rewrite(
    outputs: Any,
    replaced: Mapping[Expr, Expr],
    rule: Callable[[Op], Sequence[Expr]] = lambda op: op.outputs,
) -> Any:
    """The pytree `outputs` with some expressions replaced, and `rule` applied to what changes."""
    new = dict(replaced)
    symbols = frozenset().union(*(expr.symbols for expr in replaced))
    any_constant = any(expr.is_constant for expr in replaced)

    def unaffected(expr: Expr) -> bool:
        return expr in replaced or (
            expr.is_constant if any_constant else not expr.symbols & symbols
        )

    for op in operations(jax.tree.leaves(outputs), unaffected):
        changed = op.on([new.get(arg, arg) for arg in op.args])
        if changed is not op:
            new |= {old: fresh for old, fresh in zip(op.outputs, rule(changed)) if old not in new}
    return jax.tree.map(lambda expr: new.get(expr, expr), outputs)


def substitute(outputs: Any, values: Mapping[str, Expr]) -> Any:
    """The pytree `outputs` with the named symbols replaced."""
    leaves = jax.tree.leaves(outputs)
    ops = operations(leaves, lambda expr: expr.symbols.isdisjoint(values))
    read = (*leaves, *(arg for op in ops for arg in op.args))
    return rewrite(outputs, {expr: values[expr.name] for expr in read if expr.name in values})
