"""Gaussian blocks that are never factorised: exact in the Fourier basis, or drawn iteratively."""

import numpy as np

from bayesplan_backends.arrays import Array
from bayesplan_backends.solvers import conjugate_gradients
from bayesplan_backends.solvers.conjugate_gradients import inner
from bayesplan_backends.solvers.fourier import FourierFactor

from ...graph import Values
from ..contract import Conditional, Noise, Step
from .elimination import Solution, integrated
from .layout import Layout
from .standardised import Standardised
from .systems import Spectral, System


class Circulant:
    integrates = True

    def __init__(self, layout: Layout, system: Spectral) -> None:
        self._layout, self._system, self.method = layout, system, "Fourier"
        self.seconds = system.plain.seconds + 5 * system.transform_seconds
        self.elements = 12 * layout.size

    def _solution(self, rest: Values, batch: int) -> tuple[Solution, Array]:
        system, gram = self._system, self._system.plain.gram
        action, basis = system.at(rest, batch), system.plain.basis(rest, batch)
        factor, gradient = (
            FourierFactor(system.fourier, action.diagonal),
            system.backward(action.gradient),
        )
        magnitude = (gram.magnitude @ abs(basis))[0]
        return Solution(factor, gradient.T, 0.0, magnitude), (gram.constant @ basis)[0] / 2

    def given(self, rest: Values, batch: int) -> Conditional:
        return integrated(self._layout, rest, *self._solution(rest, batch))

    def near(self, rest: Values) -> "Circulant":
        return self

    def step(self, rest: Values) -> Step:
        def draw(rest: Values, noise: Noise) -> Array:
            return self._system.forward(self._solution(rest, 1)[0].draw(noise, 1)[0].T)

        return Standardised(self._layout, self._system, draw, None)


class Iterative:
    """Draws by solving a perturbed system. With no determinant, it has no marginal."""

    integrates = False

    def __init__(self, layout: Layout, system: System, point: Values) -> None:
        self._layout, self._system = layout, system
        action = system.at(point, 1)
        white = system.forward(np.random.default_rng(0).standard_normal((1, layout.size)))
        found = conjugate_gradients.conditioning(action.apply, action.diagonal, white)
        self._tolerance, self.can_converge = found.tolerance, found.tolerance > 0
        self.method = (
            f"conjugate gradients, {system.name} preconditioner, condition {found.condition:.2g},"
            f" tolerance {found.tolerance:.1g}"
        )
        self.seconds, self.elements = (found.steps + 4) * system.seconds, 30 * layout.size

    @staticmethod
    def applies(layout: Layout) -> bool:
        """The perturbation needs a sum of squares; terms of degree one do no harm."""
        block = layout.quadratic.sparsity.block
        return all(
            each.precision.factor.min() >= 0
            if each.is_square
            else not each.right.expr.symbols & block
            for each in layout.quadratic.products
        )

    def _solved(self, rest: Values, batch: int, perturbation: Array) -> Array:
        action = self._system.at(rest, batch)
        right = perturbation - action.gradient
        return conjugate_gradients.solve(action.apply, action.diagonal, right, self._tolerance)

    def given(self, rest: Values, batch: int) -> Conditional:
        def draw(noise: Noise, count: int) -> tuple[Values, Array]:
            x = self._solved(rest, batch, self._system.perturbation(rest, noise, count))
            action = self._system.at(rest, batch)
            energy = inner(x, action.apply(x) / 2 + action.gradient)[:, 0]
            values, log_jacobian = self._layout.natural(rest, self._system.backward(x).T)
            return values, -energy - log_jacobian

        return Conditional(np.full(batch, np.nan), draw)

    def near(self, rest: Values) -> "Iterative":
        return self

    def step(self, rest: Values) -> Step:
        def draw(rest: Values, noise: Noise) -> Array:
            return self._solved(rest, 1, self._system.perturbation(rest, noise, 1))

        reference = None if isinstance(self._system, Spectral) else self._solved(rest, 1, 0.0)
        return Standardised(self._layout, self._system, draw, reference)
