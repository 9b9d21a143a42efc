"""The log of a density's integral, with its standard error."""

from typing import NamedTuple

import numpy as np
from scipy.linalg import solve_triangular
from scipy.optimize import brentq
from scipy.special import expit, logsumexp, softmax

from ..threads import Workers
from .diagnostics import diagnose
from .modes import MAX_DENSE, Mode
from .target import Target


class Integral(NamedTuple):
    log: float
    error: float


def by_importance(log_ratios: np.ndarray) -> Integral:
    """From the ratios of the density to a proposal, at independent draws from that proposal."""
    count, weights = len(log_ratios), softmax(log_ratios)
    error = np.sqrt(max(weights @ weights - 1 / count, 0))
    return Integral(float(logsumexp(log_ratios) - np.log(count)), float(error))


def _log_normal(normal: Mode, points: np.ndarray) -> np.ndarray:
    gap, root = points - normal.point, normal.root
    white = gap / root if root.ndim == 1 else solve_triangular(root, gap.T, lower=True).T
    return -((white**2).sum(axis=1) + len(root) * np.log(2 * np.pi)) / 2 - normal.log_mass


def _normal(points: np.ndarray, shrinkage: float) -> Mode:
    centre, widths = points.mean(axis=0), points.std(axis=0)
    if shrinkage == 1:
        return Mode(centre, 0.0, widths)
    standard = (points - centre) / widths
    shrunk = (1 - shrinkage) * standard.T @ standard / len(points) + shrinkage * np.eye(len(centre))
    return Mode(centre, 0.0, widths[:, None] * np.linalg.cholesky(shrunk))


def _fitted_normal(points: np.ndarray) -> Mode:
    """With its correlations shrunk as far as predicts a quarter of the points best."""
    train, test = np.split(points, [3 * len(points) // 4])
    options = (1e-9, 1e-4, 0.01, 0.1, 0.5, 0.9, 1) if points.shape[1] <= 3 * MAX_DENSE else (1,)
    return _normal(points, max(options, key=lambda s: _log_normal(_normal(train, s), test).sum()))


def by_bridge(
    target: Target, chains: np.ndarray, rng: np.random.Generator, workers: Workers
) -> Integral:
    """Meng and Wong's optimal bridge to a normal, with Fruehwirth-Schnatter's error.

    Half of each of the (chain, draw, dimension) chains fits the normal, and half meets it.
    """
    early, late = np.array_split(chains, 2, axis=1)
    normal, drawn = _fitted_normal(np.concatenate([*early])), np.concatenate([*late])
    proposed = normal.coloured(rng.standard_normal((4 * len(drawn), target.dimension)))
    own, other = (target.at(x, workers) - _log_normal(normal, x) for x in (drawn, proposed))
    offset = np.log(len(own) / len(other))

    def shares(log_integral: float) -> tuple[np.ndarray, np.ndarray]:
        """Each point's chance of having come from the other density."""
        return expit(log_integral - own - offset), expit(other + offset - log_integral)

    def imbalance(log_integral: float) -> float:
        return float(np.subtract(*map(np.sum, shares(log_integral))))

    finite = np.r_[own, other][np.isfinite(np.r_[own, other])]
    log_integral = brentq(imbalance, finite.min() - 50, finite.max() + 50, maxiter=3000, xtol=1e-10)
    of_chains, of_normal = shares(log_integral)
    chained = np.nan_to_num(diagnose(of_chains.reshape(len(late), -1, 1)).mcse[0])
    fresh = of_normal.std() / np.sqrt(len(other))
    error = np.hypot(chained / of_chains.mean(), fresh / of_normal.mean())
    # With hardly a point in common the formula has nothing to go on.
    return Integral(log_integral, float(error) if of_normal.sum() > 10 else np.inf)
