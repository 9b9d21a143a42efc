"""Modes of a density, with the curvature there."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TypeVar

import jax
import numpy as np
import scipy.optimize

from ..compiling import compiled
from ..threads import Workers, slices
from .target import Target

_LENGTHS = np.array([1 / 256, 1 / 32, 1 / 4, 0.6, 1.0, 2.0, 8.0])
_NEGLIGIBLE = 25.0
"""A mode this far below the best, in log mass, is dropped."""
MAX_DENSE = 600


@dataclass
class Mode:
    point: np.ndarray
    log_density: float
    root: np.ndarray
    """A matrix R, or its diagonal, where R R' is the covariance of the Laplace approximation."""
    settled: bool = False

    @property
    def log_mass(self) -> float:
        is_dense = self.root.ndim == 2
        logdet = np.linalg.slogdet(self.root)[1] if is_dense else np.log(self.root).sum()
        return self.log_density + float(logdet)

    def coloured(self, white: np.ndarray) -> np.ndarray:
        return self.point + (white @ self.root.T if self.root.ndim == 2 else white * self.root)

    def distance(self, point: np.ndarray) -> float:
        gap = point - self.point
        white = np.linalg.lstsq(self.root, gap)[0] if self.root.ndim == 2 else gap / self.root
        return float(np.linalg.norm(white))


AnyMode = TypeVar("AnyMode", bound=Mode)


def stencil_size(dimension: int) -> int:
    return 2 * dimension + dimension * (dimension - 1) // 2


def _stencil(size: int) -> np.ndarray:
    identity, (i, j) = np.eye(size), np.tril_indices(size, -1)
    return np.vstack([identity, -identity, identity[i] + identity[j]])


def _step(mode: Mode) -> float:
    """Of a difference, in sds: long enough to stand clear of the rounding in the density."""
    return max(0.01, 1e-5 * np.sqrt(abs(mode.log_density)))


@dataclass
class _Climb(Mode):
    reach: float = 1.0
    """The share of a Newton step that last proved safe."""
    patience: int = 6


def _newton_direction(mode: _Climb, step: float, values: np.ndarray) -> np.ndarray:
    """Refits `mode.root` from the stencil's values, and returns the Newton step."""
    size = len(mode.point)
    if not np.isfinite(values).all():  # next to a boundary
        mode.root = mode.root / 8
        return np.zeros(size)
    up, down, both = np.split(values - mode.log_density, [size, 2 * size])
    i, j = np.tril_indices(size, -1)
    hessian = np.diag(up + down)
    hessian[i, j] = hessian[j, i] = both - up[i] - up[j]
    curvatures, axes = np.linalg.eigh(-hessian / step**2)
    flattest = 1e-2 if mode.reach == 1 else 0.5  # on a long slope, widen only while that pays
    change = axes / np.sqrt(np.clip(np.abs(curvatures), flattest, 1e12))
    gradient = change.T @ (up - down) / (2 * step)
    mode.root = mode.root @ change
    steady = curvatures.min() > 0.1 and curvatures.max() < 10
    mode.settled = bool(steady and gradient @ gradient < 0.01)
    way = mode.reach * mode.root @ gradient
    return way / max(np.max(np.abs(way) / (3 + np.abs(mode.point))), 1)  # no wild trial points


def _distinct(modes: Sequence[AnyMode], radius: float) -> list[AnyMode]:
    kept: list[AnyMode] = []
    for mode in sorted(modes, key=lambda each: -each.log_density):
        if not any(other.settled and other.distance(mode.point) < radius for other in kept):
            kept.append(mode)
    return kept


def ranked(found: Sequence[Mode]) -> list[Mode]:
    modes = _distinct([each for each in found if each.settled] or found, 2.0)
    if not modes[0].settled:
        return modes[:1]
    modes.sort(key=lambda each: -each.log_mass)
    return [each for each in modes if each.log_mass > modes[0].log_mass - _NEGLIGIBLE]


def by_differences(target: Target, starts: np.ndarray, workers: Workers) -> list[Mode]:
    """Newton's method from all starts in step, with nothing to compile. The heaviest mode first.

    Differences are taken along the current estimate of the posterior's axes, so units don't matter.
    """
    size = target.dimension
    identity, stencil, heights = np.eye(size), _stencil(size), target.at(starts, workers)
    modes = [_Climb(x, f, 0.5 * identity) for x, f in zip(starts, heights) if np.isfinite(f)]
    for _ in range(60):
        modes = _distinct(modes, 3.0)
        moving = [each for each in modes if not each.settled and each.patience]
        if not moving:
            break
        steps = [_step(each) for each in moving]
        around = np.vstack([each.coloured(step * stencil) for each, step in zip(moving, steps)])
        values = target.at(around, workers).reshape(len(moving), -1)
        ways = map(_newton_direction, moving, steps, values)
        trials = np.stack([each.point + np.outer(_LENGTHS, way) for each, way in zip(moving, ways)])
        values = target.at(trials.reshape(-1, size), workers).reshape(len(moving), -1)
        for each, points, row in zip(moving, trials, values):
            each.patience -= int(row.max() < each.log_density + 1e-4)
            rose = row.max() > each.log_density
            each.reach = min(each.reach * (4 * _LENGTHS[row.argmax()] if rose else 0.01), 1.0)
            if rose:
                each.point, each.log_density = points[row.argmax()], float(row.max())
    return ranked(modes) if modes else []


def polished(target: Target, mode: Mode, workers: Workers) -> tuple[Mode, float]:
    """Further Newton steps, and the length in sds of the one that would come next."""
    climb, size, step = (
        _Climb(mode.point, mode.log_density, mode.root),
        len(mode.point),
        _step(mode),
    )
    is_cheap = mode.root.ndim == 2 and stencil_size(size) * (target.seconds + 1e-7 * size) < 0.1

    def slope(axes: slice) -> np.ndarray:
        white = step * np.eye(axes.stop - axes.start, size, axes.start)
        up, down = target.at(climb.coloured(np.vstack([white, -white])), workers).reshape(2, -1)
        return (up - down) / (2 * step)

    for remaining in reversed(range(12 if mode.root.ndim == 2 else 1)):
        if is_cheap:
            _newton_direction(
                climb, step, target.at(climb.coloured(step * _stencil(size)), workers)
            )
        white = np.concatenate([slope(axes) for axes in slices(size, 256)])
        point, distance = climb.coloured(white), float(np.linalg.norm(white))
        height = target.at(point[None], workers)[0]
        if not (height > climb.log_density and remaining):
            break
        climb.point, climb.log_density = point, height
        if distance < (1e-5 if is_cheap else 3e-3):
            break
    return climb, distance


def _curvature(slope: Callable[[np.ndarray], tuple], mode: Mode, rng: np.random.Generator) -> None:
    """Sets `mode.root` from differences of the gradient."""
    size, centre = len(mode.point), slope(mode.point)[1]
    scale = np.ones(size)
    for _ in range(2):  # the second pass steps in proportion to the scales that the first found
        dense = size <= MAX_DENSE
        probes = np.eye(size) if dense else rng.choice([-1.0, 1.0], (32, size))
        changes = np.stack([slope(mode.point + 1e-4 * scale * row)[1] - centre for row in probes])
        changes = np.nan_to_num(changes * scale / 1e-4)
        diagonal = np.abs(np.diag(changes) if dense else (changes * probes).mean(axis=0))
        change = 1 / np.sqrt(np.clip(diagonal, 1e-4, 1e16))
        scale = scale * change
    mode.root = scale
    if dense:
        curvatures, axes = np.linalg.eigh(np.outer(change, change) * (changes + changes.T) / 2)
        if curvatures.min() <= 1e-9:
            return
        mode.root = scale[:, None] * axes / np.sqrt(curvatures)
    white = mode.root.T @ centre if dense else mode.root * centre
    mode.settled = bool(white @ white < 1)


def by_gradient(target: Target, starts: np.ndarray, workers: Workers) -> list[Mode]:
    """L-BFGS on the compiled gradient, for more dimensions than differences can afford."""
    program = compiled(jax.value_and_grad(lambda x: -target.log_density(x[None])[0]), starts[0])

    def slope(point: np.ndarray) -> tuple[float, np.ndarray]:
        workers.advance()
        value, gradient = map(np.asarray, program(point))
        if np.isfinite(value) and np.isfinite(gradient).all():
            return float(value), gradient
        return 1e30, np.zeros_like(point)

    def climb(start: np.ndarray) -> Mode:
        options = {"maxiter": 300, "maxfun": 450, "ftol": 1e-11}
        found = scipy.optimize.minimize(slope, start, jac=True, method="L-BFGS-B", options=options)
        return Mode(found.x, -float(found.fun), np.ones(len(start)))

    modes: list[Mode] = []
    for mode in sorted(workers.map(climb, starts), key=lambda each: -each.log_density):
        known = any(not other.settled or other.distance(mode.point) < 3 for other in modes)
        if mode.log_density > -1e30 and not known:
            _curvature(slope, mode, np.random.default_rng(0))
            modes.append(mode)
    return ranked(modes) if modes else []
