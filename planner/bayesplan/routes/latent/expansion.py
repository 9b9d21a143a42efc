"""The Gaussian that matches a block's conditional at its mode, found by Newton's method."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from bayesplan_backends.arrays import Array
from bayesplan_backends.expressions import constant, substitute

from ...graph import Density, Term, Values
from ..contract import Conditional, Noise, Problem
from ..gaussian.conditioning import Conditioned
from ..gaussian.coordinates import Chart
from ..gaussian.elimination import Direct, Solution
from ..gaussian.layout import Layout
from .predictors import Predictor

_MAX_STEPS = 50


class Expansion:
    """Works on NumPy arrays. The pseudo-observations are symbols of `chart`."""

    def __init__(
        self, problem: Problem, chart: Chart, names: Sequence[str], predictors: list[Predictor]
    ) -> None:
        self._predictors, self.terms = predictors, problem.touching(names)
        self.direct = Direct(Layout(chart))
        self._density, self.size = Density(self.terms), self.direct.layout.size
        self.seconds, self.elements = self.direct.seconds, self.direct.elements

    def _heights(self, rest: Values, x: np.ndarray) -> tuple[np.ndarray, Values]:
        values, log_jacobian = self.direct.layout.natural(rest, x)
        heights = self._density(rest | values, x.shape[1]) + log_jacobian
        return np.nan_to_num(heights, nan=-np.inf), values

    def can_start(self, rest: Values) -> bool:
        """Newton's method starts at the origin, so the density must be finite there."""
        return bool(self._heights(rest, np.zeros((self.size, 1)))[0][0] > -1e300)

    def _pseudo_observations(self, values: Values, batch: int) -> Values:
        pseudo = {}
        for each in self._predictors:
            rows, gradient, hessian = map(np.nan_to_num, each.expansion(values, batch))
            scalar = -hessian[..., 0], np.ones((1, 1, 1, 1))
            curvatures, axes = scalar if each.width == 1 else np.linalg.eigh(-hessian)
            pull = (axes * gradient[..., None]).sum(axis=-2)
            # Where the likelihood is flat or convex, a floor keeps the step finite.
            floor = 1e-6 * np.abs(curvatures).mean(axis=(1, 2), keepdims=True) + 1e-12
            curvatures = np.maximum(curvatures, floor + 1e-3 * pull**2)
            pseudo[each.root.name] = np.sqrt(curvatures)[..., None] * axes.mT
            pseudo[each.target.name] = rows + (axes * (pull / curvatures)[..., None, :]).sum(
                axis=-1
            )
        return pseudo

    def at_mode(
        self, rest: Values, start: np.ndarray, tolerance: float
    ) -> tuple[np.ndarray, np.ndarray, Values, Solution]:
        """From (size, batch) starts: the modes, their heights, the pseudo-observations there and
        the Gaussians that those give."""
        x, batch = start, start.shape[1]
        heights, values = self._heights(rest, x)
        for _ in range(_MAX_STEPS):
            pseudo = self._pseudo_observations(rest | values, batch)
            solution, _ = self.direct.solve(rest | pseudo, batch)
            step, length = np.nan_to_num(solution.mean - x), np.ones(batch)
            for _ in range(12):
                trial, values = self._heights(rest, x + length * step)
                if not (worse := trial < heights - 1e-9 * (1 + np.abs(heights))).any():
                    break
                length[worse] /= 4
            gain, x, heights = trial - heights, x + length * step, trial
            if not (gain > tolerance).any():
                break
        return x, heights, pseudo, solution

    def laplace(self, rest: Values, batch: int, start: np.ndarray) -> Conditional:
        """The nested Laplace approximation."""
        x, *_ = self.at_mode(rest, np.repeat(start, batch, axis=1), 1e-4)
        x, heights, _, solution = self.at_mode(rest, x, np.inf)

        def draw(noise: Noise, count: int) -> tuple[Values, Array]:
            drawn, white = solution.draw(noise, count)
            values, log_jacobian = self.direct.layout.natural(rest, drawn)
            return values, -(white**2).sum(axis=0) / 2 - solution.log_width - log_jacobian

        return Conditional(heights + solution.log_width, draw)

    def frozen(self, rest: Values, pseudo: Values) -> Direct:
        """The surrogate with fixed pseudo-observations, which are then hoisted like any data."""
        chart, fixed = self.direct.layout.chart, {k: constant(v[0]) for k, v in pseudo.items()}
        densities = substitute([term.log_density for term in chart.terms], fixed)
        terms = tuple(Term(term.node, new) for term, new in zip(chart.terms, densities))
        return Conditioned(Direct(Layout(replace(chart, terms=terms)))).near(rest).direct
