"""Logarithms pushed through products until they meet an exponential."""

from collections.abc import Sequence
from typing import NamedTuple

import jax.numpy as jnp
import numpy as np

from bayesplan_backends.expressions import Expr, Op, constant, stage, value_of

from .rules import exponent, fixed_move


class _Split(NamedTuple):
    """The value `exp(log) * rest`, where None stands for one.

    The rest keeps its own logarithm whole, since its factors may be negative though it is not.
    """

    log: Expr
    rest: Expr | None = None


def _split(expr: Expr) -> _Split | None:
    """None if no exponential is among the factors."""
    op = expr.op
    if op is None or expr.is_constant or expr.dtype != np.float64:
        return None
    if op.name == "exp":
        return _Split(op.args[0])
    if op.name == "pow" and op.args[0].is_constant and (value_of(op.args[0]) > 0).all():
        return _Split(stage(lambda base, power: jnp.log(base) * power, *op.args))
    data: Sequence[int] = fixed_move(op) or ()
    if not data and op.name not in ("mul", "div", "pow", "reduce_prod") and not exponent(op):
        return None
    data = data or (range(2) if op.name in ("mul", "div") else range(1))
    found = {k: _split(op.args[k]) for k in data}
    if not any(found.values()):
        return None
    logs, rests, is_pure = list(op.args), list(op.args), True
    for k, each in found.items():
        logs[k], rest = each or _unsplit(op.args[k])
        rests[k], is_pure = rest or _filled(logs[k], 1.0), is_pure and rest is None
    which = op.outputs.index(expr)
    return _Split(_log_of(op, logs, which), None if is_pure else op.on(rests).outputs[which])


def _filled(like: Expr, value: float) -> Expr:
    return constant(np.broadcast_to(value, like.shape))


def _unsplit(expr: Expr) -> _Split:
    if expr.is_constant and (value_of(expr) > 0).all():
        return _Split(stage(jnp.log, expr))
    return _Split(_filled(expr, 0.0), expr)


def _log_of(op: Op, logs: list[Expr], which: int) -> Expr:
    """The logarithm of a result, from those of the data arguments."""
    if fixed_move(op):
        return op.on(logs).outputs[which]
    if op.name == "reduce_prod":
        return stage(lambda log: log.sum(op.params["axes"]), *logs)
    if op.name in ("mul", "div", "pow"):
        return stage({"mul": jnp.add, "div": jnp.subtract, "pow": jnp.multiply}[op.name], *logs)
    return stage(lambda log: exponent(op) * log, *logs)


def cancel_logarithms(op: Op) -> Sequence[Expr]:
    if op.name != "log" or (split := _split(op.args[0])) is None:
        return op.outputs
    if split.rest is None:
        return [split.log]
    return [stage(lambda log, rest: log + jnp.log(rest), *split)]
