"""Whether a value can behave in one way over some values of the latents and in another elsewhere.

Without a switch it is analytic, so if it is not zero at one point it is almost nowhere zero.
"""

from collections.abc import Iterable

import numpy as np

from bayesplan_backends.expressions import Expr, Op, operations, primal, value_of
from bayesplan_backends.expressions.compat import opened

_KINKS = frozenset(
    ["ceil", "clamp", "cond", "floor", "max", "min", "reduce_max", "reduce_min", "round", "sign"]
)


def _switches(op: Op) -> bool:
    return op.name in _KINKS or any(e.symbols and e.dtype.kind in "biu" for e in op.args)


def has_switch(exprs: Iterable[Expr], besides: Iterable[str]) -> bool:
    """Whether an operation switches on latents other than those named."""
    names = frozenset(besides)

    def steers(op: Op) -> bool:
        if body := primal(op):
            return has_switch(body, names)
        return _switches(op) and any(e.symbols and not e.symbols & names for e in op.args)

    return any(map(steers, operations(exprs)))


def _is_positive(expr: Expr) -> bool:
    if expr.is_constant or expr.op is None:
        return expr.is_constant and bool((value_of(expr) > 0).all())
    op = expr.op
    if op.name == "custom_jvp_call":  # softplus, whose body has a maximum in it
        return "logaddexp" in opened(op.params["call_jaxpr"])[0].debug_info.func_src_info
    return op.name in ("exp", "logistic") or (op.name == "max" and any(map(_is_positive, op.args)))


def _may_vanish(expr: Expr) -> bool:
    ops = operations([expr], lambda each: each.is_constant or _is_positive(each))
    return any(_switches(op) or any(map(_may_vanish, primal(op) or ())) for op in ops)


def vanishing_atoms(source: Expr) -> np.ndarray:
    """True for each atom that may be exactly zero with positive probability."""
    if source.op and source.op.name == "concatenate":
        return np.concatenate([vanishing_atoms(part) for part in source.op.args])
    return np.full(source.size, _may_vanish(source))
