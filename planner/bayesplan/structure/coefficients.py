"""Arrays that depend on the latents outside a block, reduced to their distinct numbers.

A noise scale broadcast over a million rows is one number. Knowing that is what lets the rows be
summed once, in advance.
"""

from collections.abc import Sequence
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from bayesplan_backends.arrays import compact, distinct_tuples
from bayesplan_backends.expressions import (
    IS_ELEMENTWISE,
    Expr,
    Op,
    constant,
    operations,
    rearranged,
    stage,
    value_of,
)

from .rules import exponent, fixed_move

ONE = constant(np.ones(1))


def take(source: Expr, index: np.ndarray) -> Expr:
    if len(index) == source.size and np.array_equal(index, np.arange(source.size)):
        return source
    return stage(lambda values: values[index], source)


def joined(sources: Sequence[Expr]) -> tuple[Expr, dict[Expr, int]]:
    """The distinct sources end to end, and where each starts."""
    distinct = list(dict.fromkeys(sources))
    starts = dict(zip(distinct, np.cumsum([0, *(each.size for each in distinct)]).tolist()))
    return distinct[0] if len(distinct) == 1 else stage(jnp.concatenate, distinct), starts


def fixed_atoms(source: Expr) -> np.ndarray:
    """The values of the atoms that are constant, and NaN for the others."""
    if source.is_constant:
        return value_of(source)
    if source.op and source.op.name == "concatenate":
        return np.concatenate([fixed_atoms(part) for part in source.op.args])
    return np.full(source.size, np.nan)


class Coefficients(NamedTuple):
    """The array `factor * source[atom]`: fixed factors, and a vector of atoms that vary."""

    source: Expr
    atom: np.ndarray
    factor: np.ndarray

    @classmethod
    def fixed(cls, factor: np.ndarray) -> "Coefficients":
        return cls(ONE, np.broadcast_to(0, factor.shape), np.asarray(factor, float))

    def broadcast(self, shape: tuple[int, ...]) -> "Coefficients":
        return Coefficients(self.source, *(np.broadcast_to(each, shape) for each in self[1:]))

    def rows(self, which: np.ndarray | None = None) -> "Coefficients":
        """Flattened, and restricted to some flat positions."""
        count = self.atom.size if which is None else len(which)

        def pick(array: np.ndarray) -> np.ndarray:
            if compact(array).size == 1:
                return np.broadcast_to(compact(array).ravel(), count)
            return array.ravel() if which is None else array.ravel()[which]

        return Coefficients(self.source, pick(self.atom), pick(self.factor))

    def trimmed(self) -> "Coefficients":
        """Without the atoms that no element reads. One of those may be zero, and its logarithm or
        reciprocal would put a NaN in the gradient."""
        atom, is_read = compact(self.atom), np.zeros(self.source.size, bool)
        is_read[atom] = True
        if is_read.all() or not is_read.any():
            return self
        renumbered = np.broadcast_to((np.cumsum(is_read) - 1)[atom], self.atom.shape)
        return Coefficients(take(self.source, np.flatnonzero(is_read)), renumbered, self.factor)

    def power(self, power: float) -> "Coefficients":
        source, atom, factor = self.trimmed()
        source = source if source is ONE else stage(lambda s: s**power, source)
        with np.errstate(divide="ignore"):  # in a branch that is not taken, say
            factor = np.broadcast_to(compact(factor) ** float(power), factor.shape)
        return Coefficients(source, atom, factor)

    def times(self, other: "Coefficients") -> "Coefficients":
        shape = np.broadcast_shapes(self.atom.shape, other.atom.shape)
        factor = compact(self.factor) * compact(other.factor)
        if ONE in (self.source, other.source):
            varying = other if self.source is ONE else self
            return Coefficients(varying.source, varying.atom, factor).broadcast(shape)
        indices = np.broadcast_arrays(compact(self.atom), compact(other.atom))
        sizes = [self.source.size, other.source.size]
        (left, right), label = distinct_tuples([each.ravel() for each in indices], sizes)
        source = stage(jax.lax.mul, take(self.source, left), take(other.source, right))
        return Coefficients(source, label.reshape(indices[0].shape), factor).broadcast(shape)


def _opaque(expr: Expr) -> Coefficients:
    if expr.is_constant:
        value = value_of(expr)
        return Coefficients.fixed(np.broadcast_to(compact(value).astype(float), value.shape))
    is_flat = expr.ndim == 1 and expr.dtype == float
    source = expr if is_flat else stage(lambda x: x.astype(float).reshape(expr.size), expr)
    index = np.arange(expr.size).reshape(expr.shape)
    return Coefficients(source, index, np.broadcast_to(1.0, expr.shape))


def _elementwise(op: Op, args: list[Coefficients]) -> Coefficients:
    """The operation applied once for each distinct combination of its arguments."""
    parts = np.broadcast_arrays(*(compact(array) for each in args for array in each[1:]))
    shape, columns, bounds, levels = parts[0].shape, [], [], []
    for each, index, factor in zip(args, parts[::2], parts[1::2]):
        distinct, label = np.unique(compact(factor), return_inverse=True)
        levels.append(distinct)
        columns += [index.ravel(), np.broadcast_to(label, shape).ravel()]
        bounds += [each.source.size, len(distinct)]
    table, label = distinct_tuples(columns, bounds)

    def applied(*sources: jax.Array) -> jax.Array:
        operands = [
            (source[index] * level[which]).astype(arg.dtype)
            for source, index, which, level, arg in zip(
                sources, table[::2], table[1::2], levels, op.args
            )
        ]
        return op.bind(*operands)[0].astype(float)

    source = stage(applied, *(each.source for each in args))
    keeps_zeros = op.name in ("add", "add_any", "sub")
    factor = (parts[1] != 0) | (parts[3] != 0) if keeps_zeros else np.ones(())
    return Coefficients(source, label.reshape(shape), factor.astype(float)).broadcast(op.shape)


def _is_transparent(expr: Expr) -> bool:
    op = expr.op
    if op is None or expr.is_constant or expr.size <= 1:
        return False
    if any(each.dtype.kind not in "bif" for each in (expr, *op.args)):
        return False
    return op.name in IS_ELEMENTWISE or fixed_move(op) is not None


class Factoring:
    """Finds, and remembers, the coefficients of expressions."""

    def __init__(self) -> None:
        self._known: dict[Expr, Coefficients] = {}

    def __call__(self, expr: Expr) -> Coefficients:
        for op in operations([expr], lambda e: e in self._known or not _is_transparent(e)):
            self._known.update(zip(op.outputs, self._rule(op)))
        if expr not in self._known:
            self._known[expr] = _opaque(expr)
        return self._known[expr]

    def _rule(self, op: Op) -> list[Coefficients]:
        if (data := fixed_move(op)) is not None:
            args = {k: self(op.args[k]) for k in data}
            source, starts = joined([each.source for each in args.values()])
            shifted = {
                k: np.broadcast_to(compact(each.atom) + starts[each.source], each.atom.shape)
                for k, each in args.items()
            }
            factors = rearranged(op, {k: each.factor for k, each in args.items()})
            return [Coefficients(source, *each) for each in zip(rearranged(op, shifted), factors)]
        first, *rest = operands = [self(arg) for arg in op.args]
        is_float, power = op.outputs[0].dtype.kind == "f", exponent(op)
        if is_float and op.name in ("mul", "div"):
            return [first.times(rest[0] if op.name == "mul" else rest[0].power(-1))]
        if is_float and op.name == "neg":
            return [first.times(Coefficients.fixed(np.asarray(-1.0)))]
        if is_float and power is not None and (power % 1 == 0 or compact(first.factor).min() > 0):
            return [first.power(power).broadcast(op.shape)]
        return [_elementwise(op, operands)]
