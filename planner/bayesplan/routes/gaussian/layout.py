"""Which of a block's products are hoisted into Gram matrices, and what lies outside the block."""

from functools import cached_property

import numpy as np

from bayesplan_backends.arrays import Array
from bayesplan_backends.expressions import Program, constant
from bayesplan_backends.solvers.contract import FLOP, PASS
from bayesplan_backends.solvers.dense import dense_seconds

from ...graph import Density, Term, Values
from ...structure import Product, Quadratic, forms
from ...structure.forms import NotSparse
from .coordinates import Chart
from .hoisting import SparseProduct

MAX_GRAM_ENTRIES = 3e7


def _hoistable(quadratic: Quadratic, product: Product) -> SparseProduct | None:
    """The product as forms, unless dense algebra at each evaluation is cheaper."""
    try:
        left = quadratic.form(product.left)
        right = left if product.is_square else quadratic.form(product.right)
    except NotSparse:
        return None
    hoisted, rows = SparseProduct(left, right, product.precision), len(product.precision.atom)
    if (entries := hoisted.entries) < 1e4:
        return hoisted
    width = len(forms.columns_of([left, right]))
    is_full = sum(piece.row_counts.sum() for piece in left) > rows * width / 4
    dense = dense_seconds(width) + rows * width * (2 * FLOP * width + 3 * PASS)
    wants_dense = is_full and (2 * rows < width or dense < 2 * PASS * entries)
    return None if wants_dense or entries > MAX_GRAM_ENTRIES else hoisted


class Layout:
    def __init__(self, chart: Chart) -> None:
        densities = [(term.node, term.log_density) for term in chart.terms]
        self.chart, self.quadratic = chart, Quadratic(densities, list(chart.free.values()))
        quadratic, self.size = self.quadratic, self.quadratic.size
        choices = [(each, _hoistable(quadratic, each)) for each in quadratic.products]
        self.sparse = [hoisted for _, hoisted in choices if hoisted]
        self.dense = [product for product, hoisted in choices if not hoisted]
        touched = {n for p in self.dense for n in p.left.expr.symbols | p.right.expr.symbols}
        self.wide = [x for x in quadratic.block if x.name in touched]
        sizes = np.diff(quadratic.starts)
        self.is_dense = np.repeat([x.name in touched for x in quadratic.block], sizes)
        self.groups = np.repeat(np.arange(len(sizes)), sizes)
        self.dense_rows = sum(len(product.precision.atom) for product in self.dense)
        self.reads = frozenset().union(*(t.symbols for t in chart.terms)) - quadratic.sparsity.block
        guards = tuple(guard for term in chart.terms for guard in term.guards)
        offsets = [Term("", offset) for offset in quadratic.offsets]
        self.outside = Density([*offsets, Term("", constant(0.0), guards)])
        """The part of the block's terms that does not depend on it."""

    def unflattened(self, x: Array) -> Values:
        """(size, batch) coordinates by the names of their symbols."""
        starts = self.quadratic.starts
        return {
            each.name: x[start:stop].T.reshape(x.shape[1], *each.shape)
            for each, start, stop in zip(self.quadratic.block, starts, starts[1:])
        }

    @cached_property
    def _natural(self) -> Program:
        return Program([self.chart.natural, self.chart.log_jacobians])

    def natural(self, rest: Values, x: Array) -> tuple[Values, Array]:
        """The latents at (size, batch) coordinates, and the log Jacobian."""
        values, log_jacobians = self._natural(rest | self.unflattened(x), x.shape[1])
        return values, sum(log_jacobians)
