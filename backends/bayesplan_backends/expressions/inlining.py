"""A jaxpr spliced into the expression graph."""

from collections.abc import Callable, Sequence
from typing import Any

import jax
import numpy as np
from jax.extend.core import Literal

from .compat import CALLS, opened, primal_call
from .expr import Expr, Op, constant

Expansion = Callable[[Op], Sequence[Expr]]


def _constant(value: Any, aval: Any) -> Expr:
    if jax.dtypes.issubdtype(aval.dtype, jax.dtypes.extended):  # a random key
        expr = Expr(aval.shape, aval.dtype)
        expr.cached = value
        return expr
    return constant(value, aval.dtype)


def _is_scalar(expr: Expr, number: float) -> bool:
    return expr.op is None and expr.is_constant and not expr.shape and expr.cached == number


def simplified(op: Op) -> Sequence[Expr]:
    """The operation's results, skipping it where it does nothing."""
    first = op.args[0] if op.args else None
    if first and (first.shape, first.dtype) == (op.shape, op.outputs[0].dtype):
        if op.name in ("convert_element_type", "broadcast_in_dim", "copy", "device_put"):
            return op.args
        if op.name == "pad" and not np.any(op.params["padding_config"]):
            return [first]
        neutral = {"add": 0, "sub": 0, "mul": 1, "div": 1}.get(op.name)
        if neutral is not None and _is_scalar(op.args[1], neutral):
            return [first]
    if op.name in ("add", "mul") and first and _is_scalar(first, op.name == "mul"):
        return [op.args[1]]
    return op.outputs


def inline(
    closed: Any,
    args: Sequence[Expr],
    expand: Expansion = simplified,
    adopt: Callable[[np.ndarray], np.ndarray] = lambda array: array,
) -> list[Expr]:
    """The jaxpr's results on `args`. `adopt` sees each NumPy array that the jaxpr captured."""
    jaxpr, consts = opened(closed)
    env = dict(zip(jaxpr.invars, args))
    for var, value in zip(jaxpr.constvars, consts):
        env[var] = _constant(adopt(value) if isinstance(value, np.ndarray) else value, var.aval)

    def read(atom: Any) -> Expr:
        return _constant(atom.val, atom.aval) if isinstance(atom, Literal) else env[atom]

    for eqn in jaxpr.eqns:
        if not eqn.outvars:  # a print or another effect
            continue
        inputs = [read(atom) for atom in eqn.invars]
        results: Sequence[Expr]
        if eqn.primitive.name in CALLS:
            results = inline(eqn.params[CALLS[eqn.primitive.name]], inputs, expand, adopt)
        else:
            results = expand(Op(eqn.primitive, eqn.params, inputs, [v.aval for v in eqn.outvars]))
        env.update(zip(eqn.outvars, results))
    return [read(atom) for atom in jaxpr.outvars]


def primal(op: Op) -> list[Expr] | None:
    """The values of an operation with a custom derivative, spelled out in plain primitives."""
    if "primal" not in op.memo:
        call = primal_call(op)
        op.memo["primal"] = call and inline(*call)
    return op.memo["primal"]
