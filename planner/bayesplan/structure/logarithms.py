"""Logarithms pushed through products until they meet an exponential."""

from collections.abc import Sequence

import jax.numpy as jnp
import numpy as np

from bayesplan_backends.expressions import Expr, Op, stage, value_of

from .rules import exponent, fixed_move


def _log_of_positive(expr: Expr) -> Expr | None:
    """log(expr) without the logarithm, where an `exp` makes that possible.

    log(a b) = log a + log b needs only a > 0: a negative b gives NaN on both sides.
    """
    op = expr.op
    if op is None or expr.is_constant or expr.dtype != np.float64:
        return None
    if op.name == "exp":
        return op.args[0]
    if op.name == "pow" and op.args[0].is_constant and (value_of(op.args[0]) > 0).all():
        return stage(lambda base, power: jnp.log(base) * power, *op.args)
    data: Sequence[int] = fixed_move(op) or ()
    if not data and op.name not in ("mul", "div", "pow", "reduce_prod") and not exponent(op):
        return None
    data = data or (range(2) if op.name in ("mul", "div") else range(1))
    found = {k: _log_of_positive(op.args[k]) for k in data}
    if not any(found.values()):
        return None
    logs = [found[k] or stage(jnp.log, arg) if k in data else arg for k, arg in enumerate(op.args)]
    if fixed_move(op):
        return op.on(logs).outputs[op.outputs.index(expr)]
    if op.name == "reduce_prod":
        return stage(lambda log: log.sum(op.params["axes"]), *logs)
    if op.name in ("mul", "div", "pow"):
        return stage({"mul": jnp.add, "div": jnp.subtract, "pow": jnp.multiply}[op.name], *logs)
    return stage(lambda log: exponent(op) * log, *logs)


def cancel_logarithms(op: Op) -> Sequence[Expr]:
    simpler = _log_of_positive(op.args[0]) if op.name == "log" else None
    return op.outputs if simpler is None else [simpler]
