"""Expressions evaluated by NumPy, many points at a time, with nothing to compile."""

import threading
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

import jax
import numpy as np

from ..compiling import compiled
from .expr import Expr, Op, operations
from .host_rules import RULES
from .inlining import primal

_compiling = threading.Lock()


def _batchable(op: Op) -> Callable[..., list[Any]]:
    if op.name == "pure_callback" and op.params["vmap_method"] is None:
        op = Op(op.primitive, op.params | {"vmap_method": "sequential"}, op.args, op.outputs)
    return op.bind


def _by_xla(op: Op, args: Sequence[Any], batch: int) -> list[Any]:
    """A loop or a rare primitive, compiled alone. A fixed width keeps that to one compilation."""
    if op.is_constant:
        with jax.ensure_compile_time_eval():
            results = op.bind(*(arg[0] for arg in args))
        return [_to_host(result)[None] for result in results]
    largest = max(expr.size for expr in (*op.args, *op.outputs) if not expr.is_constant)
    width, pieces = int(np.clip(2**17 // max(largest, 1), 1, 32)), []
    for start in range(0, batch, width):
        rows = np.arange(start, start + width)
        piece = [
            value[0] if arg.is_constant else value[np.minimum(rows, len(value) - 1)]
            for arg, value in zip(op.args, args)
        ]
        with _compiling:
            if "xla" not in op.memo:
                axes = [None if arg.is_constant else 0 for arg in op.args]
                op.memo["xla"] = compiled(jax.vmap(_batchable(op), axes), *piece)
        pieces.append(op.memo["xla"](*piece))
    return [np.concatenate(parts)[:batch] for parts in zip(*pieces)]


def _to_host(value: Any) -> Any:
    return value if jax.dtypes.issubdtype(value.dtype, jax.dtypes.extended) else np.asarray(value)


def apply(op: Op, args: Sequence[Any]) -> list[Any]:
    """One operation on arguments that each have a leading batch axis."""
    batch = max((len(arg) for arg in args), default=1)
    if (body := primal(op)) is not None:
        return run(body, dict(zip(op.args, args)))
    if op.name not in RULES or not all(isinstance(arg, np.ndarray) for arg in args):
        return _by_xla(op, args, batch)
    results = RULES[op.name](op, *args)
    shaped = []
    for expr, result in zip(op.outputs, results if op.primitive.multiple_results else [results]):
        if result.dtype != expr.dtype:
            result = (result if expr.dtype.kind == "c" else result.real).astype(expr.dtype)
        shape = (batch, *expr.shape)
        shaped.append(result if result.shape == shape else np.broadcast_to(result, shape))
    return shaped


def last_uses(ops: Sequence[Op], keep: Iterable[Expr]) -> list[list[Expr]]:
    """For each operation, the values that nothing after it reads."""
    last = {arg: position for position, op in enumerate(ops) for arg in op.args}
    for expr in keep:
        last.pop(expr, None)
    dead: list[list[Expr]] = [[] for _ in ops]
    for expr, position in last.items():
        dead[position].append(expr)
    return dead


def run(
    outputs: Sequence[Expr], env: dict[Expr, Any], ops: Sequence[Op] | None = None
) -> list[Any]:
    """The values of `outputs` given `env`, which is consumed."""
    if ops is None:
        ops = operations(outputs, lambda expr: expr in env or expr.is_constant)

    def read(expr: Expr) -> Any:
        return env[expr] if expr in env else value_of(expr)[None]

    with np.errstate(all="ignore"):
        for op, dead in zip(ops, last_uses(ops, outputs)):
            env.update(zip(op.outputs, apply(op, [read(arg) for arg in op.args])))
            for expr in dead:
                env.pop(expr, None)
    return [read(expr) for expr in outputs]


def value_of(expr: Expr) -> np.ndarray:
    """The value of a constant expression, computed once."""
    if expr.cached is None:
        assert expr.is_constant, f"{expr} depends on {sorted(expr.symbols)}"
        ops = operations([expr], lambda each: each.cached is not None)
        expr.cached = run([expr], {}, ops)[0][0, ...]
    return expr.cached


def rearranged(op: Op, data: Mapping[int, np.ndarray]) -> list[np.ndarray]:
    """An operation that only moves elements, applied to stand-ins for its data arguments."""
    args = [data[k] if k in data else value_of(arg) for k, arg in enumerate(op.args)]
    results = RULES[op.name](op, *(arg[None] for arg in args))
    results = results if op.primitive.multiple_results else [results]
    return [np.broadcast_to(result[0], expr.shape) for result, expr in zip(results, op.outputs)]
