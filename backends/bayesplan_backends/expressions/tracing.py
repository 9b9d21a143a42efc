"""Expressions replayed through JAX, so that they can be differentiated and compiled."""

from collections.abc import Sequence
from typing import Any

import jax.numpy as jnp
import numpy as np

from ..arrays import compact
from .expr import Expr, operations
from .host import value_of


def _constant(expr: Expr) -> Any:
    value = value_of(expr)
    is_number = not expr.shape and expr.dtype == float and np.isfinite(value)
    if is_number and value != np.round(value, 3):
        # Perhaps a statistic of the data. As an array it stays out of the program's text.
        return jnp.reshape(jnp.asarray(value[None]), ())
    if isinstance(value, np.ndarray) and compact(value).size < value.size:
        return jnp.broadcast_to(compact(value), value.shape)
    return value


def replay(outputs: Sequence[Expr], env: dict[Expr, Any]) -> list[Any]:
    """The values of `outputs` as JAX values, given those in `env`."""
    env = dict(env)

    def read(expr: Expr) -> Any:
        if expr not in env:
            env[expr] = _constant(expr)
        return env[expr]

    for op in operations(outputs, lambda expr: expr in env or expr.is_constant):
        env.update(zip(op.outputs, op.bind(*map(read, op.args))))
    return [read(expr) for expr in outputs]
