"""A Gaussian block integrated out by a direct solver."""

from functools import cached_property

import numpy as np

from bayesplan_backends.arrays import Array, SparseMap, detached, namespace
from bayesplan_backends.expressions import Program, constant, seconds, widest
from bayesplan_backends.solvers import Factor, Pattern, Precision, Rows, cheapest_solver
from bayesplan_backends.solvers.contract import PASS

from ...graph import Values
from ...structure.forms import NotSparse
from ..contract import Conditional, Noise
from . import dense_rows
from .frame import Frame
from .hoisting import Gram, SparseProduct
from .layout import Layout
from .moments import normal_moments

MAX_DENSE_ELEMENTS = 5e7
EPSILON = float(np.finfo(float).eps)
LOG_2PI = float(np.log(2 * np.pi))


class Solution:
    """The block's conditional at a batch of points, in the frame's coordinates."""

    def __init__(
        self,
        factor: Factor,
        gradient: Array,
        diagonal: Array,
        magnitude: Array,
        frame: Frame | None = None,
    ) -> None:
        self.factor, self.diagonal, self.frame = factor, diagonal, frame
        self.pull, self._magnitude = -factor.whiten(gradient), magnitude
        self.drop = (self.pull**2).sum(axis=0) / 2

    @cached_property
    def mean(self) -> Array:
        return self.factor.draw(self.pull)

    @property
    def rounding(self) -> Array:
        """A bound on the rounding error in the energy."""
        return detached(
            4 * EPSILON * (self._magnitude + (self.diagonal * self.mean**2).sum(axis=0))
        )

    def at(self, white: Array) -> Array:
        """In the block's coordinates."""
        return self.in_block(self.factor.draw(self.pull + white))

    @cached_property
    def log_width(self) -> Array:
        """The log of the integral of exp(-energy), over its peak."""
        volume = self.frame.log_volume if self.frame else 0.0
        return (len(self.pull) * LOG_2PI - self.factor.logdet) / 2 + volume

    def in_block(self, u: Array) -> Array:
        return self.frame.to_block(u) if self.frame else u

    def draw(self, noise: Noise, count: int) -> tuple[Array, Array]:
        """(size, count) draws in the block's coordinates, and the white noise behind them."""
        white = noise.standard_normal((len(self.pull), count))
        return self.at(white), white


def integrated(layout: Layout, rest: Values, solution: Solution, energy: Array) -> Conditional:
    """`energy` is that at the frame's origin."""
    # Rounding counts against a point, so that no chain is drawn to where the digits run out.
    lowest = energy - solution.drop + solution.rounding

    def at(white: Array) -> tuple[Values, Array]:
        values, log_jacobian = layout.natural(rest, solution.at(white))
        return values, -(white**2).sum(axis=0) / 2 - solution.log_width - log_jacobian

    size, batch = len(solution.pull), len(energy)
    conditional = Conditional(
        layout.outside(rest, batch) - lowest + solution.log_width,
        lambda noise, count: at(noise.standard_normal((size, count))),
    )
    if "log space" in layout.chart.changes:  # the one change of coordinates that is not affine
        return conditional
    return conditional._replace(
        moments=lambda: normal_moments(lambda white: at(white)[0], size),
        peak=lambda: at(np.zeros((size, batch))),
    )


class Direct:
    def __init__(self, layout: Layout, frame: Frame | None = None) -> None:
        self.layout, self.frame, size = layout, frame, layout.size
        if layout.dense_rows * layout.is_dense.sum() > MAX_DENSE_ELEMENTS:
            raise NotSparse
        self.gram = gram = Gram([self._framed(each) for each in layout.sparse], size)
        pattern = Pattern(
            size,
            gram.rows,
            gram.columns,
            gram.combination,
            layout.is_dense,
            layout.dense_rows,
            layout.groups,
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
        self._widen = SparseMap.summing(np.flatnonzero(layout.is_dense), size)
        outputs = self._program.outputs
        own = PASS * (gram.work + 6 * size)
        self.seconds = seconds(outputs) + layout.outside.seconds + self.solver.seconds + own
        self.elements = self.solver.elements + gram.work + widest(outputs) + layout.outside.elements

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
            energy, magnitude = (
                energy + squares.sum(axis=1) / 2,
                magnitude + abs(squares).sum(axis=1),
            )
        factor = self.solver.factor(Precision(basis, tuple(rows)))
        return Solution(factor, gradient, diagonal, magnitude, self.frame), energy
