"""What each primitive does to its arguments. Anything not listed here is unproven."""

from collections.abc import Callable
from enum import Enum, auto

import numpy as np

from bayesplan_backends.arrays import compact
from bayesplan_backends.expressions import Op, positions, value_of


class Action(Enum):
    MOVE = auto()
    """Each result is one element of a data argument."""
    SUM = auto()
    """Linear in all its data arguments together."""
    PRODUCT = auto()
    """Linear in each data argument separately."""


def _all(op: Op) -> range:
    return range(len(op.args))


def _only(*which: int) -> Callable[[Op], tuple[int, ...]]:
    return lambda op: which


_TABLE: dict[str, tuple[Action, Callable[[Op], range | tuple[int, ...]]]] = {}
for _action, _data, _names in (
    (Action.MOVE, _all, "broadcast_in_dim concatenate copy pad rev slice split squeeze"),
    (Action.MOVE, _all, "stack tile transpose unstack"),
    (Action.MOVE, _only(0), "dynamic_slice gather reshape"),
    (Action.MOVE, _only(0, 1), "dynamic_update_slice"),
    (Action.MOVE, _only(0, 2), "scatter"),
    (Action.MOVE, lambda op: range(1, len(op.args)), "select_n"),
    (Action.SUM, _all, "add add_any complex conj cumsum fft imag neg real reduce_sum sub"),
    (Action.SUM, _all, "convert_element_type reduce_window_sum"),
    (Action.SUM, _only(0, 2), "scatter-add scatter-sub"),
    (Action.PRODUCT, _all, "conv_general_dilated dot_general mul"),
    (Action.PRODUCT, _only(0, 2), "bcoo_dot_general scatter-mul"),
    (Action.PRODUCT, _only(0), "div"),
    (Action.PRODUCT, _only(1), "triangular_solve"),
    (Action.PRODUCT, _only(3), "tridiagonal_solve"),
):
    _TABLE |= dict.fromkeys(_names.split(), (_action, _data))


def action(op: Op) -> tuple[Action, tuple[int, ...]] | None:
    """The operation's action and data arguments; the others steer it and must stay outside."""
    if op.name not in _TABLE:
        return None
    if op.name == "convert_element_type" and op.outputs[0].dtype not in (float, complex):
        return None  # rounding
    if op.name == "scatter-mul" and op.args[2].symbols:
        return None  # repeated indices would multiply several updates together
    kind, data = _TABLE[op.name]
    return kind, tuple(data(op))


def fixed_move(op: Op) -> tuple[int, ...] | None:
    """The data arguments of an operation that moves elements to places known in advance."""
    kind, data = action(op) or (None, ())
    steered = all(arg.is_constant for k, arg in enumerate(op.args) if k not in data)
    if kind is not Action.MOVE or not steered:
        return None
    fills = op.name == "gather" and op.params["mode"].name == "FILL_OR_DROP"
    return None if fills and not positions(op, value_of(op.args[1])[None])[1].all() else data


def exponent(op: Op) -> float | None:
    """The fixed power to which the operation raises its first argument."""
    if op.name == "pow" and op.args[1].is_constant:
        powers = np.unique(compact(value_of(op.args[1])))
        return float(powers[0]) if len(powers) == 1 else None
    if op.name == "integer_pow":
        return op.params["y"]
    return {"square": 2, "sqrt": 0.5, "rsqrt": -0.5}.get(op.name)
