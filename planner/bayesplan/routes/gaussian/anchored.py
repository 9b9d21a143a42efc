"""One factorisation reused for nearby points, as a proposal whose density is known exactly."""

import numpy as np

from ...graph import Values
from ..contract import Noise
from .elimination import Direct
from .systems import Plain

_STEPS = 2
"""Of conjugate gradients towards the mean. What is left lowers acceptance, never accuracy."""


def anchored_seconds(direct: Direct) -> float:
    """Solves for many points share a pass over the factor, and cost far less than making it."""
    if direct.layout.dense or (direct.frame and len(direct.frame.columns)):
        return np.inf
    return 4e-9 * (_STEPS + 1) * len(direct.gram.rows) + direct.seconds / 25


class Anchor:
    """Proposes x = m(t) + S(t) W z, with W from the anchor and S(t) matching Q(t)'s diagonal."""

    def __init__(self, direct: Direct, system: Plain, rest: Values) -> None:
        self._layout, self._system, self._solution = direct.layout, system, direct.solve(rest, 1)[0]

    def propose(self, rest: Values, noise: Noise, count: int) -> tuple[Values, np.ndarray]:
        solution, factor, action = (
            self._solution,
            self._solution.factor,
            self._system.at(rest, count),
        )
        scale = np.sqrt(solution.diagonal / action.diagonal.T)
        x = scale * solution.in_block(solution.mean)
        residual, direction, energy = (
            -(action.apply(x.T) + action.gradient).T,
            np.zeros(x.shape),
            1.0,
        )
        for _ in range(_STEPS):
            white = factor.whiten(scale * residual)
            earlier, energy = energy, (white**2).sum(axis=0) + 1e-300
            direction = scale * factor.draw(white) + energy / earlier * direction
            image = action.apply(direction.T).T
            length = energy / ((direction * image).sum(axis=0) + 1e-300)
            x, residual = x + length * direction, residual - length * image
        z = noise.standard_normal(x.shape)
        values, log_jacobian = self._layout.natural(rest, x + scale * factor.draw(z))
        log_width = solution.log_width + np.log(scale).sum(axis=0)
        return values, -(z**2).sum(axis=0) / 2 - log_width - log_jacobian
