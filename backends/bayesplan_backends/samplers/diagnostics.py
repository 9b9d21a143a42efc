"""Rank-normalised convergence diagnostics, for (chain, draw, element) arrays."""

from typing import NamedTuple

import numpy as np
from arviz_stats.base import array_stats

from ..threads import Workers, slices


class Diagnostics(NamedTuple):
    """One value for each element; NaN for one that never varies."""

    rhat: np.ndarray
    ess_bulk: np.ndarray
    ess_tail: np.ndarray


def _diagnose(draws: np.ndarray) -> np.ndarray:
    table = np.full((3, draws.shape[2]), np.nan)
    varying = np.ptp(draws, axis=(0, 1)) > 0
    draws = np.ascontiguousarray(np.moveaxis(draws[..., varying], 2, 0), float)
    if len(draws) and draws.shape[2] >= 8:
        half = draws.shape[2] // 2
        # R-hat needs two chains, and a single one has two halves.
        several = draws if draws.shape[1] > 1 else draws[..., : 2 * half].reshape(-1, 2, half)
        table[:, varying] = (
            array_stats.rhat(several),
            array_stats.ess(draws, method="bulk"),
            array_stats.ess(draws, method="tail", prob=(0.05, 0.95)),
        )
    return table


def _spread_of_means(draws: np.ndarray, pieces: int) -> np.ndarray:
    """The variance of the means of each chain's pieces, over the variance within them."""
    length = draws.shape[1] // pieces
    split = draws[:, : length * pieces].reshape(-1, length, draws.shape[2])
    with np.errstate(all="ignore"):
        ratio = split.mean(axis=1).var(axis=0, ddof=1) / split.var(axis=1).mean(axis=0)
    return np.nan_to_num(ratio, nan=np.inf)


def split_rhat(draws: np.ndarray) -> np.ndarray:
    """The plain statistic, with no ranks."""
    return np.sqrt(1 + _spread_of_means(draws, 2))


def suspects(draws: np.ndarray, each: int = 12) -> np.ndarray:
    """The elements that mix worst, in location or in spread, by quick statistics.

    Rank diagnostics on thousands of elements can cost more than the draws did.
    """
    if draws.shape[2] <= 4 * each:
        return np.arange(draws.shape[2])
    folded = np.abs(draws - draws.mean(axis=(0, 1)))
    scores = [_spread_of_means(array, pieces) for array in (draws, folded) for pieces in (2, 20)]
    return np.unique([np.argsort(score)[-each:] for score in scores])


def diagnose(draws: np.ndarray) -> Diagnostics:
    parts = Workers().map(lambda part: _diagnose(draws[..., part]), slices(draws.shape[2], 64))
    return Diagnostics(*np.concatenate([np.zeros((3, 0)), *parts], axis=1))


def monte_carlo_error(draws: np.ndarray) -> np.ndarray:
    """The standard error of each element's mean."""
    if draws.shape[1] < 8:
        return np.full(draws.shape[2], np.nan)
    with np.errstate(all="ignore"):
        return array_stats.mcse(np.moveaxis(draws, 2, 0).astype(float), method="mean")
