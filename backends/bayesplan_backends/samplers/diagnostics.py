"""Rank-normalised convergence diagnostics (Vehtari et al. 2021) of (chain, draw, element) arrays.

ArviZ gives the same numbers one element at a time, which on thousands costs more than a fit.
"""

from functools import lru_cache
from typing import NamedTuple

import numpy as np
import scipy.fft
from scipy.special import ndtri

from ..threads import Workers, slices


class Diagnostics(NamedTuple):
    """One value for each element; NaN for one that never varies."""

    rhat: np.ndarray
    ess_bulk: np.ndarray
    ess_tail: np.ndarray
    mcse: np.ndarray
    """The standard error of the mean."""


@lru_cache(4)
def _normal_scores(count: int) -> np.ndarray:
    """Blom's score for each whole or half rank."""
    return ndtri((np.arange(2 * count - 1) / 2 + 5 / 8) / (count + 1 / 4))


def _rank_normalised(halves: np.ndarray) -> np.ndarray:
    flat = halves.reshape(len(halves), -1)
    order, count = np.argsort(flat), flat.shape[1]
    ranked = np.take_along_axis(flat, order, 1)
    twice = 2 * np.arange(count)
    if (tied := ranked[:, 1:] == ranked[:, :-1]).any():  # ties share the middle of their ranks
        below = np.where(np.pad(tied, [(0, 0), (1, 0)]), 0, np.arange(count))
        above = np.where(np.pad(tied, [(0, 0), (0, 1)]), count, np.arange(count))[:, ::-1]
        twice = np.maximum.accumulate(below, 1) + np.minimum.accumulate(above, 1)[:, ::-1]
    np.put_along_axis(ranked, order, _normal_scores(count)[twice], 1)
    return ranked.reshape(halves.shape)


def _rhat(halves: np.ndarray) -> np.ndarray:
    between = halves.mean(axis=2).var(axis=1, ddof=1)
    return np.sqrt(between / halves.var(axis=2, ddof=1).mean(axis=1) + 1 - 1 / halves.shape[2])


def _effective_size(halves: np.ndarray) -> np.ndarray:
    """By Geyer's initial monotone sequence."""
    length, total, means = halves.shape[2], halves[0].size, halves.mean(axis=2)
    padded = scipy.fft.next_fast_len(2 * length, real=True)
    spectra = scipy.fft.rfft(halves - means[..., None], padded).view(float)
    power = np.einsum("ecf,ecf->ef", spectra, spectra)
    covariance = scipy.fft.irfft(power[:, ::2] + power[:, 1::2], padded)[:, :length] / total
    pooled = covariance[:, :1] + means.var(axis=1, ddof=1, keepdims=True)
    rho = 1 - (covariance[:, :1] * length / (length - 1) - covariance) / pooled
    rho[:, 0], last = 1, (length - 3) // 2
    even = rho[:, : 2 * last + 1 : 2]
    pairs = even + rho[:, 1 : 2 * last + 2 : 2]
    ends = np.minimum(np.cumprod(pairs > 0, axis=1).sum(axis=1), last)
    summed = np.minimum.accumulate(pairs, 1).sum(axis=1, where=np.arange(last + 1) < ends[:, None])
    final, final_pair = (each[np.arange(len(rho)), ends] for each in (even, pairs))
    time = 2 * summed - 1 + np.where((final > 0) | (final_pair >= 0), final, 0)
    return np.where(pooled[:, 0] > 0, total / np.maximum(time, 1 / np.log10(total)), total)


def _diagnose(draws: np.ndarray) -> np.ndarray:
    table = np.full((4, draws.shape[2]), np.nan)
    draws = np.ascontiguousarray(np.moveaxis(draws, 2, 0), float)
    ranked = np.sort(draws.reshape(len(draws), -1))
    varying = np.isfinite(span := ranked[:, -1] - ranked[:, 0]) & (span > 0)
    if not varying.any() or draws.shape[2] < 8:
        return table
    half, ranked = draws.shape[2] // 2, ranked[varying]
    halves = np.concatenate([draws[varying, :, :half], draws[varying, :, -half:]], axis=1)
    low, middle, high = sorted_quantiles(ranked)[..., None, None]
    scores = _rank_normalised(halves)
    table[:, varying] = (
        np.fmax(_rhat(scores), _rhat(_rank_normalised(np.abs(halves - middle)))),
        _effective_size(scores),
        np.minimum(*(_effective_size(1.0 * (halves <= limit)) for limit in (low, high))),
        ranked.std(axis=1, ddof=1) / np.sqrt(_effective_size(halves)),
    )
    return table


def sorted_quantiles(ranked: np.ndarray) -> np.ndarray:
    """The 5%, 50% and 95% points of each sorted row."""
    place = np.array([0.05, 0.5, 0.95]) * (ranked.shape[1] - 1)
    below, above = (ranked[:, edge(place).astype(int)] for edge in (np.floor, np.ceil))
    return (below + place % 1 * (above - below)).T


def diagnose(draws: np.ndarray) -> Diagnostics:
    pieces = slices(draws.shape[2], max(2**17 // max(draws[..., :1].size, 1), 1))
    parts = Workers().map(lambda part: _diagnose(draws[..., part]), pieces)
    return Diagnostics(*np.concatenate([np.zeros((4, 0)), *parts], axis=1))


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
