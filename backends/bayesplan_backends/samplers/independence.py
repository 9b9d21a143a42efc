"""Independence Metropolis: one evaluation a draw, no gradient, and still exact."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from arviz_stats.base import array_stats
from scipy.special import log_softmax, softmax

from ..threads import Workers
from .modes import stencil_size
from .proposal import Proposal
from .target import Target, finite_or_lowest

MIN_EFFICIENCY = 0.2
MAX_PARETO_K = 0.7
_SPARE_SECONDS = 0.3
"""What may be spent on better draws than strictly needed: about what planning costs anyway."""


def is_affordable(dimension: int, seconds: float) -> bool:
    """Whether trying it costs less than compiling NUTS, which then stays as the fallback."""
    return dimension <= 8 or (dimension <= 64 and stencil_size(dimension) * seconds < 0.3)


def smoothed(log_ratios: np.ndarray) -> tuple[np.ndarray, float]:
    """Pareto-smoothed log weights that sum to one, and Pareto k: zero where there is no tail."""
    floored = np.maximum(log_ratios - log_ratios.max(), -700)
    if len(floored) < 25 or not np.ptp(np.sort(floored)[-20:]) > 1e-9:
        return log_softmax(floored), 0.0
    with np.errstate(all="ignore"):
        logs, k = array_stats.psislw(-floored, r_eff=1.0, axis=-1)
    if np.isnan(k):  # the tail is mostly ties, so only its largest weight can speak
        logs = log_softmax(floored)
        return logs, 0.0 if logs.max() < np.log(0.02) else np.inf
    return logs, float(k)


@dataclass(frozen=True)
class Weights:
    """How well a proposal covers the target, from the ratios of their densities."""

    efficiency: float
    """The effective share of the points."""
    acceptance: float
    pareto_k: float
    largest: float
    """The largest ratio over their mean."""

    @classmethod
    def of(cls, log_ratios: np.ndarray) -> "Weights":
        if not np.isfinite(log_ratios).any():
            return cls(0.0, 0.0, np.inf, np.inf)
        count = len(log_ratios)
        weights = np.sort(softmax(log_ratios))
        acceptance = weights @ (2 * np.arange(count)[::-1] + 1) / count  # E min(w, w') / E w
        k = smoothed(log_ratios)[1]
        return cls(1 / (count * weights @ weights), acceptance, k, count * weights[-1])

    @property
    def tail_index(self) -> float:
        """Pareto k says nothing about ratios that are all of a size."""
        return min(self.pareto_k, 0.0) if self.largest < 3 else self.pareto_k

    @property
    def is_sound(self) -> bool:
        bounded = self.pareto_k <= MAX_PARETO_K or self.largest < 8
        return self.efficiency >= MIN_EFFICIENCY and bounded

    def __str__(self) -> str:
        return f"weights {self.efficiency:.0%} efficient, Pareto k {self.pareto_k:.2f}"


def adapt(
    target: Target, first: Proposal, rng: np.random.Generator, workers: Workers
) -> tuple[Proposal, Weights, np.ndarray]:
    """The best of a few proposals, each fitted to all the points that those before it drew.

    Also the point that the first proposal covered worst, which may lie in another mode.
    """
    size = target.dimension
    count = int(
        np.clip(0.5 * _SPARE_SECONDS / target.seconds, 150 + 10 * size**2, 2000 + 100 * size)
    )
    count = min(count, 3000 + 100 * size)
    good = 0.92 if count * target.seconds < _SPARE_SECONDS else 0.8
    proposals, tried = [first], []
    points, heights = np.zeros((0, size)), np.zeros(0)
    for attempt in range(8):
        workers.begin("fitting the proposal", count)
        fresh = proposals[-1].sample(rng, count)
        points, heights = np.vstack([points, fresh]), np.r_[heights, target.at(fresh, workers)]
        tried.append(Weights.of(heights[-count:] - proposals[-1].log_density(fresh)))
        best = max(range(len(tried)), key=lambda k: (tried[k].is_sound, tried[k].efficiency))
        stalled = attempt >= 3 and tried[-1].efficiency < 1.05 * tried[-2].efficiency
        hopeless = attempt >= (2 if size > 5 else 4) and tried[best].efficiency < 0.03
        if (tried[best].is_sound and (tried[best].efficiency > good or stalled)) or hopeless:
            break
        if not np.isfinite(heights).any():
            break
        pooled = np.logaddexp.reduce([each.log_density(points) for each in proposals])
        weights = softmax(finite_or_lowest(heights - pooled))
        weights = np.minimum(weights, weights.mean() * np.sqrt(len(weights)))  # Ionides' truncation
        split = attempt >= 1 and tried[-1].efficiency > 0.1 and size <= 12
        proposals.append(proposals[-1].refitted(points, weights / weights.sum(), split=split))
    return (
        proposals[best],
        tried[best],
        points[np.argmax(finite_or_lowest(heights - first.log_density(points)))],
    )


def thinning_for(weights: Weights, target: Target, draws: int) -> int:
    """Enough steps a draw to converge; if they are cheap, enough to be nearly independent."""
    needed = math.ceil(0.6 / weights.efficiency)
    ample = math.ceil(math.log(0.02) / math.log(max(1 - weights.acceptance, 1e-9)))
    per_step = target.seconds + 2e-6 * (1 + target.dimension / 8)
    return max(needed, min(ample, int(_SPARE_SECONDS / (4 * draws * per_step))))


@dataclass(frozen=True)
class Walk:
    """One chain."""

    proposed: np.ndarray
    log_density: np.ndarray
    log_ratios: np.ndarray
    kept: np.ndarray
    """For each draw, the proposal at which the chain stood."""
    moved: np.ndarray
    """For each draw, the share of its steps that were accepted."""


BURN_IN = 25


def walk(
    proposal: Proposal,
    rng: np.random.Generator,
    draws: int,
    thinning: int,
    evaluate: Callable[[np.ndarray], np.ndarray],
) -> Walk:
    count = (BURN_IN + draws) * thinning
    proposed, thresholds = proposal.sample(rng, count), -rng.standard_exponential(count)
    heights = evaluate(proposed)
    ratios = finite_or_lowest(heights - proposal.log_density(proposed))
    states, state, current = [], 0, -math.inf
    for k, (ratio, threshold) in enumerate(zip(ratios.tolist(), thresholds.tolist())):
        if ratio > current + threshold:
            state, current = k, ratio
        states.append(state)
    path = np.array(states).reshape(-1, thinning)
    moved = (path == np.arange(count).reshape(path.shape)).mean(axis=1)
    return Walk(proposed, heights, ratios, path[BURN_IN:, -1], moved[BURN_IN:])
