"""Warm-up in stages that share what the chains learn, and end when nothing changes."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from ..threads import Workers
from . import metric as metrics
from .diagnostics import split_rhat
from .log import Length
from .running import Runner, Setting
from .target import Chains

PILOTS = 4
"""Warm-up runs this many chains, so what follows does not depend on how many were asked for."""
_STAGES = (15, 20, 30, 50, 80, 130, 200, 300)
_LAST_STAGE = 40


class Warm(NamedTuple):
    setting: Setting
    points: np.ndarray
    """Where each pilot chain stands."""
    steps: int = 0
    restarts: int = 0


def _stranded(heights: np.ndarray, size: int) -> np.ndarray:
    """Chains so far below the best that no difference in volume could make up for it."""
    late = heights[:, heights.shape[1] // 2 :]
    level = np.nan_to_num(late.mean(axis=1), nan=-np.inf)
    return level < level.max() - 25 - 2 * size - 6 * late[level.argmax()].std()


def _bolder(
    runner: Runner, warm: Warm, chains: Chains, streams: list[np.random.Generator], workers: Workers
) -> Warm:
    """On a well whitened density nearly all trees have one depth, and a somewhat longer step may
    reach the turn with a tree half the size."""
    setting, sizes = warm.setting, chains.stats.get("n_steps", np.zeros(1))
    half = np.median(sizes) // 2
    longer = 1.07 * np.pi / max(half, 1)
    if (
        setting.acceptance > 0.8
        or chains.points.shape[2] < 30
        or not 1 < longer / setting.step_size < 1.35
    ):
        return warm
    trial = setting._replace(step_size=np.float64(longer), acceptance=np.float64(0))
    tried = runner.run(trial, warm.points, streams, Length(1, 25, 1), workers)
    pays = (
        tried.stats["n_steps"].mean() < 1.3 * half and tried.stats["acceptance_rate"].mean() > 0.62
    )
    return (
        warm._replace(setting=trial, steps=warm.steps + 25)
        if pays and not tried.divergences
        else warm
    )


def warm_up(
    runner: Runner,
    warm: Warm,
    streams: Callable[[int], list[np.random.Generator]],
    workers: Workers,
    *,
    refit: bool,
) -> Warm:
    """Without `refit` the metric is known to be good, and only the step size adapts."""
    setting, points, steps, restarts = warm
    size, thinning = points.shape[1], runner.kernel.thinning
    stages = list(_STAGES[2 if steps else 0 :]) if refit else []
    while True:
        length = Length(1, stages.pop(0) if (learning := bool(stages)) else _LAST_STAGE, thinning)
        chains = runner.run(setting, points, streams(steps), length, workers)
        steps += length.draws * thinning
        points, lost = chains.points[:, -1].copy(), _stranded(chains.stats["lp"], size)
        points[lost], restarts = points[np.argmax(~lost)], restarts + int(lost.sum())
        late = (~lost, slice(length.draws // 4, None))
        step_size = np.exp(np.log(chains.stats["step_size"][late]).mean())
        if not learning:
            warm = Warm(setting._replace(step_size=step_size), points, steps, restarts)
            return _bolder(runner, warm, chains, streams(steps), workers)
        slopes = chains.stats.get("slope")
        slopes = slopes if slopes is None else setting.metric.slopes(slopes[late])
        metric = metrics.fitted(setting.metric, chains.points[late], slopes)
        # Settled: the chains overlap, and the new metric is much like the old.
        traces = np.dstack([chains.points[late], chains.stats["lp"][late]])
        traces = traces[..., np.ptp(traces, axis=(0, 1)) > 0]
        drift = np.abs(np.log(metric.scale / setting.metric.scale)).max()
        calm = (
            traces.size > 0
            and split_rhat(traces).max() < 1.25
            and drift < 0.3 + 0.04 * np.log(size)
            and not lost.any()
        )
        stages = [] if calm and length.draws >= 30 else stages
        setting = setting._replace(metric=metric, step_size=step_size)
