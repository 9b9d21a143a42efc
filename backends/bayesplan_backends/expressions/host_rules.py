"""NumPy versions of JAX's common primitives.

Every argument and result has a leading batch axis, of length one where it is not batched.
"""

import math
from collections.abc import Callable
from functools import partial, reduce
from typing import Any

import numpy as np
import scipy.fft
from scipy import special

from ..arrays import cholesky, compact, solve_triangular
from .expr import Op
from .indexing import positions, slice_positions

Rule = Callable[..., Any]
RULES: dict[str, Rule] = {}


def _divide(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    return (a - np.fmod(a, b)) // b if a.dtype.kind in "iu" else a / b


def _select(which: np.ndarray, *cases: np.ndarray) -> np.ndarray:
    if which.dtype == bool:
        return np.where(which, cases[-1], cases[0])
    return np.select([which <= k for k in range(len(cases) - 1)], cases[:-1], cases[-1])


ELEMENTWISE: dict[str, Callable[..., np.ndarray]] = {
    **{
        name: getattr(np, name)
        for name in (
            *("abs", "add", "cbrt", "ceil", "conj", "cos", "cosh", "exp", "exp2", "expm1"),
            *("floor", "imag", "log", "log1p", "nextafter", "real", "sign", "sin", "sinh"),
            *("sqrt", "square", "tan", "tanh", "acos", "acosh", "asin", "asinh", "atan"),
            *("atan2", "atanh", "pow"),
        )
    },
    "add_any": np.add,
    "sub": np.subtract,
    "mul": np.multiply,
    "div": _divide,
    "neg": np.negative,
    "rem": np.fmod,
    "max": np.maximum,
    "min": np.minimum,
    "eq": np.equal,
    "ne": np.not_equal,
    "lt": np.less,
    "le": np.less_equal,
    "gt": np.greater,
    "ge": np.greater_equal,
    "and": np.bitwise_and,
    "or": np.bitwise_or,
    "xor": np.bitwise_xor,
    "not": np.invert,
    "is_finite": np.isfinite,
    "logistic": special.expit,
    "lgamma": special.gammaln,
    "digamma": special.digamma,
    "erf": special.erf,
    "erfc": special.erfc,
    "erf_inv": special.erfinv,
    "igamma": special.gammainc,
    "igammac": special.gammaincc,
    "regularized_incomplete_beta": special.betainc,
    "bessel_i0e": special.i0e,
    "bessel_i1e": special.i1e,
    "rsqrt": lambda x: 1 / np.sqrt(x),
    **dict.fromkeys(("fma", "fmuladd"), lambda a, b, c: a * b + c),
    "one_minus_square": lambda x: (1 - x) * (1 + x),
    "polynomial": lambda x, *terms: reduce(lambda total, a: total * x + a, terms[::-1]),
    "sinpi": lambda x: np.sin(np.pi * (x - np.rint(x))) * (1 - 2 * (np.rint(x) % 2)),
    "shift_left": np.left_shift,
    "shift_right_arithmetic": np.right_shift,
    "log2": np.log2,
    "complex": lambda real, imag: real + 1j * imag,
    "clamp": lambda low, x, high: np.minimum(np.maximum(x, low), high),
    "select_n": _select,
    "stop_gradient": lambda x: x,
    "copy": lambda x: x,
    "convert_element_type": lambda x: x,  # every result is cast to its declared type
}
IS_ELEMENTWISE = frozenset({*ELEMENTWISE, "integer_pow", "round"})


def _elementwise(function: Callable[..., np.ndarray], op: Op, *args: np.ndarray) -> np.ndarray:
    rank = len(op.shape) + 1
    return function(*(compact(a)[(..., *[None] * (rank - a.ndim))] for a in args))


def _integer_pow(op: Op, x: np.ndarray) -> np.ndarray:
    return compact(x) ** op.params["y"]


def _round(op: Op, x: np.ndarray) -> np.ndarray:
    is_half = np.abs(x - np.trunc(x)) == 0.5
    away = np.where(is_half, np.trunc(x) + np.sign(x), np.rint(x))
    return away if op.params["rounding_method"].name == "AWAY_FROM_ZERO" else np.rint(x)


def _platform_index(op: Op) -> np.ndarray:
    """Which of a function's versions is meant for the CPU, or for any platform."""
    serves = [names is None or "cpu" in names for names in op.params["platforms"]]
    return np.array([serves.index(True)])


def _axes(axes: Any) -> tuple[int, ...]:
    return tuple(int(axis) + 1 for axis in axes)


def _reduce(function: Any, op: Op, x: np.ndarray) -> np.ndarray:
    return function(x, axis=_axes(op.params["axes"]))


def _accumulate(function: np.ufunc, op: Op, x: np.ndarray) -> np.ndarray:
    axis = op.params["axis"] + 1
    flipped = (axis,) if op.params["reverse"] else ()
    return np.flip(function.accumulate(np.flip(x, flipped), axis), flipped)


def _same_batch(*args: np.ndarray) -> list[np.ndarray]:
    batch = max(len(arg) for arg in args)
    return [np.broadcast_to(arg, (batch, *arg.shape[1:])) for arg in args]


def _flat(x: np.ndarray) -> np.ndarray:
    return x.reshape(len(x), math.prod(x.shape[1:]))


def _reshape(op: Op, x: np.ndarray, *_: np.ndarray) -> np.ndarray:
    if op.name == "reshape" and op.params["dimensions"] is not None:
        x = x.transpose(0, *_axes(op.params["dimensions"]))
    return x.reshape(len(x), *op.shape)


def _broadcast(op: Op, x: np.ndarray) -> np.ndarray:
    sizes = dict(zip(op.params["broadcast_dimensions"], x.shape[1:]))
    return x.reshape(len(x), *(sizes.get(axis, 1) for axis in range(len(op.shape))))


def _iota(op: Op) -> np.ndarray:
    axis = op.params["dimension"]
    return np.arange(op.shape[axis]).reshape(
        *[1] * (axis + 1), -1, *[1] * len(op.shape[axis + 1 :])
    )


def _slice(op: Op, x: np.ndarray) -> np.ndarray:
    starts, limits = op.params["start_indices"], op.params["limit_indices"]
    return x[:, *map(slice, starts, limits, op.params["strides"] or [1] * len(starts))]


def _pad(op: Op, x: np.ndarray, filler: np.ndarray) -> np.ndarray:
    x, filler = _same_batch(x, filler)
    out = np.empty((len(x), *op.shape), x.dtype)
    out.T[...] = filler
    source, target = [], []
    for (low, _, gap), size, limit in zip(op.params["padding_config"], x.shape[1:], op.shape):
        places = low + np.arange(size) * (gap + 1)
        source.append(np.flatnonzero((places >= 0) & (places < limit)))
        target.append(places[source[-1]])
    out[np.ix_(np.arange(len(x)), *target)] = x[np.ix_(np.arange(len(x)), *source)]
    return out


def _take(x: np.ndarray, where: np.ndarray) -> np.ndarray:
    if len(where) == 1:
        return np.take(_flat(x), where[0], axis=1)
    return np.take_along_axis(_flat(x), _flat(where), axis=1).reshape(where.shape)


def _gather(op: Op, x: np.ndarray, indices: np.ndarray) -> np.ndarray:
    where, inside = positions(op, indices)
    if op.params["mode"].name == "FILL_OR_DROP" and not inside.all():
        return np.where(inside, _take(x, where), op.params["fill_value"])
    return _take(x, where)


def _put(combine: np.ufunc | None, x: np.ndarray, *changes: np.ndarray) -> np.ndarray:
    x, where, inside, updates = _same_batch(x, *changes)
    out = x.copy()
    where = (_flat(where) + x[0].size * np.arange(len(x))[:, None]).reshape(where.shape)
    if combine is None:
        out.reshape(-1)[where[inside]] = updates[inside]
    else:
        combine.at(out.reshape(-1), where[inside], updates[inside])
    return out


def _scatter(
    combine: np.ufunc | None, op: Op, x: np.ndarray, indices: np.ndarray, updates: np.ndarray
) -> np.ndarray:
    where, inside = positions(op, indices)
    return _put(combine, x, where, inside | (op.params["mode"].name == "CLIP"), updates)


def _update_slice(op: Op, x: np.ndarray, update: np.ndarray, *starts: np.ndarray) -> np.ndarray:
    where = slice_positions(op, starts, update.shape[1:])
    return _put(None, x, where, np.ones(where.shape, bool), update)


def matmul_layout(op: Op, side: int) -> tuple[list[int], tuple[int, int, int]]:
    """The axis order and (batch, free, contracted) sizes that make a dot_general a matmul."""
    contracted, batch = (list(axes[side]) for axes in op.params["dimension_numbers"])
    shape = op.args[side].shape
    free = [axis for axis in range(len(shape)) if axis not in (*contracted, *batch)]
    b, f, c = (math.prod(shape[axis] for axis in axes) for axes in (batch, free, contracted))
    return batch + free + contracted, (b, f, c)


def _dot(op: Op, *args: np.ndarray) -> np.ndarray:
    dtype = op.outputs[0].dtype
    layouts = [matmul_layout(op, side) for side in (0, 1)]
    left, right = (
        arg.transpose(0, *_axes(order)).reshape(len(arg), *sizes).astype(dtype, copy=False)
        for arg, (order, sizes) in zip(args, layouts)
    )
    if left.shape[:2] == (1, 1) and right.shape[2] == 1:  # one product serves the batch
        return (right[:, 0, 0] @ left[0, 0].T).reshape(len(right), *op.shape)
    product = left @ right.mT
    return product.reshape(len(product), *op.shape)


def _triangular_solve(op: Op, a: np.ndarray, b: np.ndarray) -> np.ndarray:
    lower, left = op.params["lower"], op.params["left_side"]
    if op.params["unit_diagonal"]:
        a = np.where(np.eye(a.shape[-1], dtype=bool), 1, a)
    if op.params["conjugate_a"]:
        a = a.conj()
    if op.params["transpose_a"] == left:
        a, lower = a.mT, not lower
    solution = solve_triangular(a, b if left else b.mT, lower=lower)
    return solution if left else solution.mT


def _eigh(op: Op, x: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    finite = np.isfinite(x).all(axis=(-2, -1), keepdims=True)
    values, vectors = np.linalg.eigh(np.where(finite, x, 0), "L" if op.params["lower"] else "U")
    return np.where(finite, vectors, np.nan), np.where(finite[..., 0], values, np.nan)


def _fft(op: Op, x: np.ndarray) -> np.ndarray:
    lengths = op.params["fft_lengths"]
    transform = getattr(scipy.fft, f"{op.params['fft_type'].name.lower()}n")
    return transform(x, lengths, range(-len(lengths), 0))


RULES |= {name: partial(_elementwise, function) for name, function in ELEMENTWISE.items()}
for _name, _function in {
    "reduce_sum": np.sum,
    "reduce_prod": np.prod,
    "reduce_max": np.max,
    "reduce_min": np.min,
    "reduce_and": np.bitwise_and.reduce,
    "reduce_or": np.bitwise_or.reduce,
}.items():
    RULES[_name] = partial(_reduce, _function)
for _name, _ufunc in {"sum": np.add, "prod": np.multiply, "max": np.maximum}.items():
    RULES[f"cum{_name}"] = partial(_accumulate, _ufunc)
RULES |= {
    "integer_pow": _integer_pow,
    "round": _round,
    "bitcast_convert_type": lambda op, x: (
        np.ascontiguousarray(x).view(op.outputs[0].dtype).reshape(len(x), *op.shape)
    ),
    "platform_index": _platform_index,
    "iota": _iota,
    "reshape": _reshape,
    "squeeze": _reshape,
    "broadcast_in_dim": _broadcast,
    "transpose": lambda op, x: x.transpose(0, *_axes(op.params["permutation"])),
    "rev": lambda op, x: np.flip(x, _axes(op.params["dimensions"])),
    "tile": lambda op, x: np.tile(x, (1, *op.params["reps"])),
    "slice": _slice,
    "pad": _pad,
    "concatenate": lambda op, *xs: np.concatenate(_same_batch(*xs), op.params["dimension"] + 1),
    "stack": lambda op, *xs: np.stack(_same_batch(*xs), op.params["axis"] + 1),
    "unstack": lambda op, x: list(np.moveaxis(x, op.params["axis"] + 1, 0)),
    "split": lambda op, x: np.split(x, np.cumsum(op.params["sizes"])[:-1], op.params["axis"] + 1),
    "gather": _gather,
    "dynamic_slice": lambda op, x, *starts: _take(x, slice_positions(op, starts, op.shape)),
    "dynamic_update_slice": _update_slice,
    "scatter": partial(_scatter, None),
    "scatter-add": partial(_scatter, np.add),
    "scatter-mul": partial(_scatter, np.multiply),
    "dot_general": _dot,
    "cholesky": lambda op, x: cholesky(x),
    "triangular_solve": _triangular_solve,
    "eigh": _eigh,
    "fft": _fft,
}
