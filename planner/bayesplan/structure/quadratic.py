"""A log density of degree two, written as weighted products of affine expressions."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from bayesplan_backends.expressions import Expr, Op, constant, operations, stage

from . import forms
from .coefficients import Coefficients, take
from .degree import Degrees
from .forms import OFFSET, Form, NotSparse
from .rules import exponent
from .sparsity import Sparsity, contraction, places


@dataclass(frozen=True)
class Side:
    """Some flat elements of an affine expression; all of them, in order, if `rows` is None."""

    expr: Expr
    rows: np.ndarray | None = None

    def at(self, which: np.ndarray | None) -> "Side":
        if which is None:
            return self
        return Side(self.expr, which if self.rows is None else self.rows[which])


@dataclass(frozen=True)
class Product:
    """Adds -1/2 sum(precision * left * right) to the log density."""

    node: str
    left: Side
    right: Side
    precision: Coefficients

    @property
    def is_square(self) -> bool:
        return self.left is self.right


class Quadratic:
    """The products in some log densities, and their part that does not depend on the block."""

    def __init__(self, densities: Sequence[tuple[str, Expr]], block: Sequence[Expr]) -> None:
        self.block = tuple(block)
        self.starts = np.cumsum([0, *(each.size for each in block)])
        self.size = int(self.starts[-1])
        names = frozenset().union(*(each.symbols for each in block))
        self._degree = Degrees.of_blocks([names])
        leaves = {x: forms.variable(x.size, start) for x, start in zip(block, self.starts)}
        # Each product of two affine values is a further variable, in which the density is affine.
        self._pairs: list[tuple[Side, Side]] = [(Side(x), Side(x)) for x in block]
        starts = self.starts.tolist()
        for op in operations([expr for _, expr in densities], lambda e: self._degree(e)[0] < 2):
            if all(self._degree(arg)[0] < 2 for arg in op.args):
                left, right, results = self._sides(op)
                count = op.outputs[0].size if results is None else len(results)
                form = forms.variable(count, starts[-1])
                size = op.outputs[0].size
                leaves[op.outputs[0]] = (
                    form if results is None else forms.summed(form, results, size)
                )
                self._pairs.append((left, right))
                starts.append(starts[-1] + count)
        self._starts = np.array(starts)
        self.sparsity = Sparsity(names, leaves)
        self.products: list[Product] = []
        offsets: Form = []
        for node, density in densities:
            for piece in forms.total(self.sparsity(density)):
                if len(piece.column) and piece.column.min() == OFFSET:
                    offsets.append(piece.features(np.flatnonzero(piece.column == OFFSET)))
                self.products.extend(self._products(node, piece))
        self.offsets = [_offset(piece) for piece in offsets]

    def form(self, side: Side) -> Form:
        return forms.consolidated(forms.selected(self.sparsity(side.expr), side.rows))

    @staticmethod
    def _sides(op: Op) -> tuple[Side, Side, np.ndarray | None]:
        """The factors of each product, and where it lands if several are summed."""
        if op.outputs[0].dtype.kind == "c":
            raise NotSparse
        if exponent(op) == 2:
            side = Side(op.args[0])
            return side, side, None
        if op.name == "mul":
            rows = [
                None if a.shape == op.shape else places(a.shape, op.shape).ravel() for a in op.args
            ]
            results = None
        elif op.name == "dot_general":
            *rows, results = contraction(op)
        else:
            raise NotSparse
        left, right = map(Side, op.args, rows)
        same = left.expr is right.expr and np.all(rows[0] == rows[1])
        return left, left if same else right, results

    def _products(self, node: str, piece: forms.Piece) -> Iterator[Product]:
        weights = piece.matrix[0]
        live = np.flatnonzero((weights != 0) & (piece.column != OFFSET))
        owner = np.searchsorted(self._starts, piece.column[live], side="right") - 1
        for k in np.flatnonzero(np.bincount(owner)):
            mine = live[owner == k]
            rows = piece.column[mine] - self._starts[k]
            whole = np.array_equal(rows, np.arange(self._starts[k + 1] - self._starts[k]))
            left, right = self._pairs[k]
            is_square = left is right
            factor, atom = (_steady(array) for array in (-2 * weights[mine], piece.atom[mine]))
            left, by = self._peeled(left.at(None if whole else rows))
            precision = Coefficients(piece.source, atom, factor).times(by)
            if k < len(self.block):  # a term of degree one
                right = Side(constant(np.ones(1)), np.zeros(len(rows), int))
            elif is_square:
                right, precision = left, precision.times(by)
            else:
                right, by = self._peeled(right.at(None if whole else rows))
                precision = precision.times(by)
            yield Product(node, left, right, precision)

    def _peeled(self, side: Side) -> tuple[Side, Coefficients]:
        """The side without the scales that multiply it as a whole, and their product."""
        expr, by = side.expr, Coefficients.fixed(np.ones(()))
        while expr.op and expr.op.name in ("mul", "div"):
            inner = int(self._degree(expr.op.args[0])[0] == 0)
            if expr.op.args[inner].shape != expr.shape:
                break
            scale = self.sparsity.factored(expr.op.args[1 - inner])
            by = by.times(scale.power(-1) if expr.op.name == "div" else scale)
            expr = expr.op.args[inner]
        return Side(expr, side.rows), by.broadcast(expr.shape).rows(side.rows)


def _steady(array: np.ndarray) -> np.ndarray:
    """An array of equal values as a broadcast one, which later steps recognise."""
    return np.broadcast_to(array[:1], array.shape) if (array == array[:1]).all() else array


def _offset(piece: forms.Piece) -> Expr:
    weights = np.bincount(piece.atom, piece.matrix[0], piece.source.size)
    used = np.flatnonzero(weights)

    def dot(atoms: Any) -> Any:
        return atoms @ weights[used]

    return stage(dot, take(piece.source, used))
