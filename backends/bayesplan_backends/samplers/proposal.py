"""A heavy-tailed proposal fitted to weighted points: a Student-t mixture on unskewed axes."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from scipy.special import boxcox1p, gammaln, inv_boxcox1p, logsumexp, softmax

from .modes import Mode

_POWERS = np.linspace(0.2, 1.8, 17)
_FREEDOMS = (3.0, 5.0, 8.0, 14.0, 30.0, 100.0)
_SAFETY = 0.04
"""The share of draws from a wide copy of each component, which keeps the weights bounded."""


class Component(NamedTuple):
    weight: float
    mean: np.ndarray
    lower: np.ndarray
    freedom: float

    def squared_distance(self, points: np.ndarray) -> np.ndarray:
        return (((points - self.mean) @ np.linalg.inv(self.lower).T) ** 2).sum(axis=1)

    def log_density(self, points: np.ndarray, squared: np.ndarray | None = None) -> np.ndarray:
        size, nu = len(self.mean), self.freedom
        squared = self.squared_distance(points) if squared is None else squared
        constant = gammaln((nu + size) / 2) - gammaln(nu / 2) - size / 2 * np.log(nu * np.pi)
        constant += np.log(self.weight) - np.log(np.diag(self.lower)).sum()
        return constant - (nu + size) / 2 * np.log1p(squared / nu)


def _unskewed(x: np.ndarray, power: np.ndarray | float) -> tuple[np.ndarray, np.ndarray]:
    """Yeo and Johnson's transform, and the log of its slope."""
    power = np.where(x >= 0, power, 2 - power)
    return np.sign(x) * boxcox1p(np.abs(x), power), (power - 1) * np.log1p(np.abs(x))


@dataclass(frozen=True)
class Proposal:
    centre: np.ndarray
    scale: np.ndarray
    power: np.ndarray
    components: tuple[Component, ...]

    @classmethod
    def around(cls, modes: list[Mode]) -> "Proposal":
        centre, scale = modes[0].point, np.linalg.norm(modes[0].root, axis=1)
        shares = 0.9 * softmax([each.log_mass for each in modes]) + 0.1 / len(modes)
        components = []
        for share, mode in zip(shares, modes):
            lower = np.linalg.qr((mode.root / scale[:, None]).T).R.T
            lower = lower * np.sign(np.diag(lower))
            freedom = 4.0 + len(centre) ** 2 / 6
            components.append(Component(share, (mode.point - centre) / scale, lower, freedom))
        return cls(centre, scale, np.ones(len(centre)), tuple(components))

    @property
    def _parts(self) -> list[Component]:
        narrow = [each._replace(weight=each.weight * (1 - _SAFETY)) for each in self.components]
        wide = [Component(c.weight * _SAFETY, c.mean, 2 * c.lower, 2.5) for c in self.components]
        return narrow + wide

    def sample(self, rng: np.random.Generator, count: int) -> np.ndarray:
        parts = self._parts
        which = rng.choice(len(parts), count, p=[each.weight for each in parts])
        z = rng.standard_normal((count, len(self.centre)))
        for k, part in enumerate(parts):
            mine = which == k
            stretch = np.sqrt(part.freedom / rng.chisquare(part.freedom, mine.sum()))
            z[mine] = part.mean + stretch[:, None] * z[mine] @ part.lower.T
        x = np.sign(z) * inv_boxcox1p(np.abs(z), np.where(z >= 0, self.power, 2 - self.power))
        return self.centre + self.scale * x

    def log_density(self, points: np.ndarray) -> np.ndarray:
        z, log_slope = _unskewed((points - self.centre) / self.scale, self.power)
        mixture = np.logaddexp.reduce([part.log_density(z) for part in self._parts])
        return mixture + log_slope.sum(axis=1) - np.log(self.scale).sum()

    def refitted(self, points: np.ndarray, weights: np.ndarray, *, split: bool) -> "Proposal":
        """Fitted to points whose weights sum to one, with one more component if `split`."""
        points, weights = points[weights > 1e-12], weights[weights > 1e-12]
        fitted = self
        if len(self.components) == 1:
            centre = weights @ points
            scale = np.sqrt(weights @ (points - centre) ** 2) + 1e-6 * self.scale
            x = (points - centre) / scale
            scores = []
            for power in _POWERS:
                z, log_slope = _unskewed(x, power)
                scores.append(weights @ log_slope - np.log(weights @ (z - weights @ z) ** 2) / 2)
            start = Component(1.0, np.zeros(len(centre)), np.eye(len(centre)), _FREEDOMS[-1])
            fitted = Proposal(centre, scale, _POWERS[np.argmax(scores, axis=0)], (start,))
        z, _ = _unskewed((points - fitted.centre) / fitted.scale, fitted.power)
        components = _expectation_maximisation(z, weights, fitted.components, 4)
        if split:
            components = _expectation_maximisation(z, weights, _split(z, weights, components), 15)
        return replace(fitted, components=components)


def _split(
    z: np.ndarray, weights: np.ndarray, components: tuple[Component, ...]
) -> tuple[Component, ...]:
    """The heaviest component as two, moved apart the way that the points are most skewed."""
    first, *rest = sorted(components, key=lambda each: -each.weight)
    white = (z - first.mean) @ np.linalg.inv(first.lower).T
    skew = (weights * np.minimum((white**2).sum(axis=1), 50)) @ white
    shift = 0.6 * first.lower @ skew / (np.linalg.norm(skew) + 1e-12)
    halves = (first._replace(weight=first.weight / 2, mean=first.mean + s) for s in (shift, -shift))
    return (*halves, *rest)


def _expectation_maximisation(
    z: np.ndarray, weights: np.ndarray, components: tuple[Component, ...], sweeps: int
) -> tuple[Component, ...]:
    size = z.shape[1]
    for _ in range(sweeps):
        distances = [each.squared_distance(z) for each in components]
        logs = np.array([each.log_density(z, d) for each, d in zip(components, distances)])
        shares = weights * np.exp(logs - logsumexp(logs, axis=0))
        updated = []
        for old, share, squared in zip(components, shares, distances):
            total = share.sum()
            count = total**2 / (share @ share) if total > 1e-9 else 0.0
            trust = count / (count + size + 2)  # few effective points: stay near the old fit
            pull = share * (old.freedom + size) / (old.freedom + squared) + 1e-300
            mean = old.mean + trust * (pull @ z / pull.sum() - old.mean)
            scatter = ((z - mean).T * (pull / pull.sum())) @ (z - mean)
            lower = np.linalg.cholesky(trust * scatter + (1 - trust) * old.lower @ old.lower.T)
            options = [Component(max(total, 0.02), mean, lower, freedom) for freedom in _FREEDOMS]
            squared = options[0].squared_distance(z)
            updated.append(max(options, key=lambda each: share @ each.log_density(z, squared)))
        total = sum(each.weight for each in updated)
        components = tuple(each._replace(weight=each.weight / total) for each in updated)
    return components
