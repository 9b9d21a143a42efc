"""Rough running times, from operation counts alone so that plans are reproducible."""

import math
from collections.abc import Iterable
from typing import Any

from jax.extend.core import jaxprs_in_params

from .compat import opened
from .expr import Expr, operations

ELEMENT = 1e-9
"""Seconds for one simple operation on one array element."""
FLOP = 5e-11
"""Seconds for one floating-point operation inside dense linear algebra."""

_SLOW = {"exp": 5, "log": 5, "log1p": 8, "logistic": 8, "tanh": 8, "pow": 20, "lgamma": 25}
_FREE = {"reshape", "squeeze", "broadcast_in_dim", "slice", "transpose", "convert_element_type"}
_WHILE_STEPS = 30


def _seconds(name: str, params: dict[str, Any], args: list[Any], results: list[Any]) -> float:
    size = max((math.prod(each.shape) for each in results), default=0)
    if bodies := list(jaxprs_in_params(params)):
        once = sum(
            _seconds(
                e.primitive.name, e.params, [v.aval for v in e.invars], [v.aval for v in e.outvars]
            )
            for body in bodies
            for e in opened(body)[0].eqns
        )
        if not name.startswith("scatter"):
            return once * {"scan": params.get("length", 1), "while": _WHILE_STEPS}.get(name, 1)
    if name in _FREE or not args:
        return 0.0
    if name == "dot_general":
        inner = math.prod(args[0].shape[axis] for axis in params["dimension_numbers"][0][0])
        return ELEMENT * size + 2 * FLOP * size * inner
    if name in ("cholesky", "triangular_solve", "lu", "eigh"):
        passes = {"cholesky": 1 / 3, "eigh": 12}.get(name, 1)
        return 4 * ELEMENT * size + passes * FLOP * size * args[0].shape[-1]
    if name == "fft":
        return ELEMENT * size * math.log2(size + 2)
    if name.startswith(("reduce", "scatter")):
        size = max(math.prod(each.shape) for each in args)
    return ELEMENT * size * _SLOW.get(name, 1)


def seconds(outputs: Iterable[Expr]) -> float:
    """The time to evaluate at one point, among many."""
    ops = operations(outputs)
    return sum(_seconds(op.name, op.params, list(op.args), list(op.outputs)) for op in ops)


def widest(outputs: Iterable[Expr]) -> int:
    """The number of elements in the largest value met on the way."""
    outputs = list(outputs)
    met = (*outputs, *(expr for op in operations(outputs) for expr in op.outputs))
    return max((expr.size for expr in met), default=1)
