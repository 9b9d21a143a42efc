"""A Gaussian block integrated out by a direct solver."""

from functools import cached_property

import numpy as np

from bayesplan_backends.arrays import Array, SparseMap, detached, namespace
from bayesplan_backends.expressions import Program, constant, seconds, widest
from bayesplan_backends.solvers import Factor, Pattern, Precision, Rows, cheapest_solver
from bayesplan_backends.solvers.contract import FLOP, PASS
from bayesplan_backends.solvers.dense import dense_seconds

from ...graph import Density, Term, Values
from ...structure import Product, Quadratic, forms
from ...structure.forms import NotSparse
from ..contract import Conditional, Noise
from . import dense_rows
from .coordinates import Chart
from .frame import Frame
from .hoisting import Gram, SparseProduct

MAX_GRAM_ENTRIES = 3e7
MAX_DENSE_ELEMENTS = 5e7
EPSILON = float(np.finfo(float).eps)
LOG_2PI = float(np.log(2 * np.pi))


def _hoistable(quadratic: Quadratic, product: Product) -> SparseProduct | None:
    """The product as forms, unless dense algebra at each evaluation is cheaper."""
    try:
        left = quadratic.form(product.left)
        right = left if product.is_square else quadratic.form(product.right)
    except NotSparse:
        return None
    hoisted, rows = SparseProduct(left, right, product.precision), len(product.precision.index)
    if (entries := hoisted.entries) < 1e4:
        return hoisted
    width = len(forms.columns_of([left, right]))
    is_full = sum(piece.row_counts.sum() for piece in left) > rows * width / 4
    dense = dense_seconds(width) + rows * width * (2 * FLOP * width + 3 * PASS)
    wants_dense = is_full and (2 * rows < width or dense < 2 * PASS * entries)
    return None if wants_dense or entries > MAX_GRAM_ENTRIES else hoisted


class Layout:
    """Which products are hoisted and which stay dense, whatever the frame."""

    def __init__(self, chart: Chart, quadratic: Quadratic) -> None:
        self.chart, self.quadratic = chart, quadratic
        choices = [(each, _hoistable(quadratic, each)) for each in quadratic.products]
        self.sparse = [hoisted for _, hoisted in choices if hoisted]
        self.dense = [product for product, hoisted in choices if not hoisted]
        touched = {n for p in self.dense for n in p.left.expr.symbols | p.right.expr.symbols}
        self.wide = [x for x in quadratic.block if x.name in touched]
        sizes = np.diff(quadratic.starts)
        self.is_dense = np.repeat([x.name in touched for x in quadratic.block], sizes)
        self.groups = np.repeat(np.arange(len(sizes)), sizes)
        self.dense_rows = sum(len(product.precision.index) for product in self.dense)
        if self.dense_rows * self.is_dense.sum() > MAX_DENSE_ELEMENTS:
            raise NotSparse

    def unflattened(self, x: Array) -> Values:
        """(size, batch) coordinates by the names of their symbols."""
        starts = self.quadratic.starts
        return {
            each.name or "": x[start:stop].T.reshape(x.shape[1], *each.shape)
            for each, start, stop in zip(self.quadratic.block, starts, starts[1:])
        }

    @cached_property
    def natural(self) -> Program:
        return Program([self.chart.natural, self.chart.log_jacobians])


class Solution:
    """The block's conditional at a batch of points, in the frame's coordinates."""

    def __init__(self, factor: Factor, gradient: Array, diagonal: Array, magnitude: Array) -> None:
        self.factor, self.diagonal = factor, diagonal
        self.mean = -factor.solve(gradient)
        self.drop = -(gradient * self.mean).sum(axis=0) / 2
        self.rounding = detached(4 * EPSILON * (magnitude + (diagonal * self.mean**2).sum(axis=0)))
        """A bound on the rounding error in the energy."""


class Direct:
    def __init__(self, layout: Layout, frame: Frame | None = None) -> None:
        self.layout, self.frame, size = layout, frame, layout.quadratic.size
        self.gram = gram = Gram([self._framed(each) for each in layout.sparse], size)
        pattern = Pattern(
            size, gram.rows, gram.columns, gram.combination, layout.is_dense, layout.dense_rows, layout.groups
        )
        squares = all(p.is_square and p.precision.factor.min() >= 0 for p in layout.dense)
        self.solver = cheapest_solver(pattern, squares_only=squares)
        centre = np.zeros(size) if frame is None else frame.centre
        origin = {k: constant(v[0]) for k, v in layout.unflattened(centre[:, None]).items()}
        dense = [
            [dense_rows.weights(product)]
            + [
                dense_rows.linearised(side, layout.wide, origin)
                for side in ([product.left] if product.is_square else [product.left, product.right])
            ]
            for product in layout.dense
        ]
        self._program = Program([gram.atoms, dense])
        guards = tuple(guard for term in layout.chart.terms for guard in term.guards)
        offsets = [Term("", offset) for offset in layout.quadratic.offsets]
        self._outside = Density([*offsets, Term("", constant(0.0), guards)])
        self._widen = SparseMap.summing(np.flatnonzero(layout.is_dense), size)
        outputs = self._program.outputs
        self.reads = frozenset().union(*(term.symbols for term in layout.chart.terms))
        self.reads -= layout.quadratic.sparsity.block
        own = PASS * (gram.work + 6 * size)
        self.seconds = seconds(outputs) + self._outside.seconds + self.solver.seconds + own
        self.elements = self.solver.elements + gram.work + widest(outputs) + self._outside.elements

    def _framed(self, product: SparseProduct) -> SparseProduct:
        if self.frame is None:
            return product
        left = self.frame.applied(product.left)
        right = left if product.left is product.right else self.frame.applied(product.right)
        return SparseProduct(left, right, product.precision)

    def solve(self, rest: Values, batch: int) -> tuple[Solution, Array]:
        """The solution, and the energy at the frame's origin."""
        atoms, dense = self._program(rest, batch)
        xp, gram = namespace(atoms, dense), self.gram
        basis = gram.basis(xp.asarray(atoms).T.copy())
        gradient, diagonal = gram.gradient @ basis, gram.diagonal @ basis
        energy, magnitude = (gram.constant @ basis)[0] / 2, (gram.magnitude @ abs(basis))[0]
        rows = []
        for weights, *sides in dense:
            (left, left_origin), (right, right_origin) = sides[0], sides[-1]
            rows.append(Rows(left, weights, right))
            for (jacobian, _), (_, origin) in zip(sides, sides[::-1]):
                slope = ((weights * origin)[:, None] @ jacobian)[:, 0].T / len(sides)
                gradient = gradient + self._widen @ slope
            squares = weights * left_origin * right_origin
            energy, magnitude = energy + squares.sum(axis=1) / 2, magnitude + abs(squares).sum(axis=1)
        factor = self.solver.factor(Precision(basis, tuple(rows)))
        return Solution(factor, gradient, diagonal, magnitude), energy

    def given(self, rest: Values, batch: int) -> Conditional:
        solution, energy = self.solve(rest, batch)
        size, frame = self.layout.quadratic.size, self.frame
        log_width = (size * LOG_2PI - solution.factor.logdet) / 2 + (frame.log_volume if frame else 0)
        # Rounding counts against a point, so that no chain is drawn to where the digits run out.
        lowest = energy - solution.drop + solution.rounding

        def draw(noise: Noise, count: int) -> tuple[Values, Array]:
            white = noise.standard_normal((size, count))
            x = solution.mean + solution.factor.draw(white)
            free = self.layout.unflattened(frame.to_block(x) if frame else x)
            values, log_jacobians = self.layout.natural(rest | free, count)
            return values, -(white**2).sum(axis=0) / 2 - log_width - sum(log_jacobians)

        return Conditional(self._outside(rest, batch) - lowest + log_width, draw)
