"""The remainder by NUTS, alone or inside HMCGibbs, escalating until it converges."""

import math
import time
from typing import NamedTuple

import numpy as np

from bayesplan_backends.samplers.kernels import Kernel, Start, Tuning, Warmup
from bayesplan_backends.samplers.running import Runner
from bayesplan_backends.samplers.target import Chains

from ...graph.laws import numpyro_alone
from ...planning import Part
from .convergence import Convergence, judge
from .session import Session
from .starts import Survey

ACCEPTANCES = (0.8, 0.95, 0.99)
MAX_THINNING = 32
MAX_ATTEMPTS = 5
_DENSE_METRIC = 30


class Launch(NamedTuple):
    warmup: Warmup
    tuning: Tuning
    points: np.ndarray
    """One for each chain."""


def _tuning(centre: np.ndarray, root: np.ndarray, step_size: float) -> Tuning:
    return Tuning(centre, root, np.float64(step_size), np.float64(ACCEPTANCES[0]))


def from_candidates(candidates: np.ndarray, session: Session, steps: int = 1000) -> Launch:
    """With no curvature to go by: a long warm-up from the better of some prior points."""
    size, better = candidates.shape[1], candidates[: max(len(candidates) // 2, 3)]
    dense = size <= _DENSE_METRIC
    tuning = _tuning(np.zeros(size), np.eye(size) if dense else np.ones(size), 0.05)
    points = better[np.arange(session.chains) % len(better)]
    return Launch(Warmup(steps, "dense" if dense else "diagonal"), tuning, points)


def from_survey(part: Part, survey: Survey, session: Session) -> Launch:
    """Whiten by the curvature at the mode, as far as the density bears that approximation out."""
    best, size = survey.modes[0], part.target.dimension
    white = session.rng("curvature", part.problem.latents).standard_normal((32, size))
    log_ratios = part.target.at(best.coloured(white), session.workers) + (white**2).sum(axis=1) / 2
    low, middle, high = np.quantile(
        np.maximum(log_ratios - best.log_density, -1e9), [0.16, 0.5, 0.84]
    )
    misfit = (high - low) / 2
    if not best.settled or abs(middle) > 3 + size / 2:
        return from_candidates(survey.candidates, session)
    if misfit < 0.7:
        warmup = Warmup(150, "fixed")
    else:
        warmup = Warmup(
            400 if misfit < 3 else 800, "dense" if size <= _DENSE_METRIC else "diagonal"
        )
    # Rotations fitted at a mode that is not typical do more harm than good.
    rotate = best.root.ndim == 1 or misfit < 3 or size <= _DENSE_METRIC
    tuning = _tuning(best.point, best.root if rotate else np.linalg.norm(best.root, axis=1), 0.3)
    # Chains start in every mode that matters, so that R-hat sees it if they stay there.
    modes = [each for each in survey.modes if each.log_mass > best.log_mass - 6]
    points = []
    for chain in range(session.chains):
        mode = modes[chain % len(modes)]
        step = session.rng("start", part.problem.latents, chain).standard_normal(size)
        trials = mode.coloured(np.outer([1.5, 0.7, 0.2, 0.0], step))
        drops = mode.log_density - part.target.at(trials, session.workers)
        points.append(trials[np.argmax(drops < 10 + 3 * size)])
    return Launch(warmup, tuning, np.array(points))


def _relaunched(launch: Launch, chains: Chains, session: Session) -> Launch:
    """Start again where the chains ended, whitened by their draws."""
    heights, points = chains.stats["lp"], chains.points
    best = int(np.argmax(heights.mean(axis=1)))
    # A chain far lower than any volume could make up for is stranded, not in another mode.
    margin = 20 + 3 * points.shape[2] + 10 * heights[best].std()
    stranded = heights.mean(axis=1) < heights[best].mean() - margin
    ends = points[:, -1].copy()
    for chain in np.flatnonzero(stranded):
        ends[chain] = points[best, chain * points.shape[1] // len(points)]
        session.events.append(f"Restarted chain {chain}, which was stranded far below the others.")
    tuning = launch.tuning
    centred = (points - points.mean(axis=1, keepdims=True))[~stranded].reshape(-1, points.shape[2])
    white = tuning.whitened(centred + tuning.centre)
    if tuning.root.ndim == 2 and len(white) > 20 * white.shape[1]:
        root = tuning.root @ np.linalg.cholesky(
            white.T @ white / len(white) + 1e-9 * np.eye(len(white.T))
        )
    else:
        root = tuning.root * (white.std(axis=0) + 1e-5)
    return Launch(launch.warmup, tuning._replace(centre=ends[best], root=root), ends)


def by_nuts(
    part: Part, kernel: Kernel, name: str, launch: Launch, session: Session, thinning: int = 1
) -> tuple[Chains, Convergence]:
    caution, runner = 0, None
    for attempt in range(MAX_ATTEMPTS):
        tuning = launch.tuning._replace(acceptance=np.float64(ACCEPTANCES[caution]))
        is_gibbs = part.style == "gibbs"
        heights = (
            np.zeros(session.chains) if is_gibbs else part.target.at(launch.points, session.workers)
        )
        streams = [
            session.rng(name, part.problem.latents, k, attempt) for k in range(session.chains)
        ]
        seeds = [rng.integers(2**32, size=2, dtype=np.uint32) for rng in streams]
        starts = list(map(Start, seeds, tuning.whitened(launch.points), heights))
        if runner is None:
            with session.phase("compilation"), numpyro_alone():
                size = part.problem.graph.size(
                    part.problem.latents if is_gibbs else part.coordinates.names
                )
                runner = Runner(kernel, launch.warmup, tuning, starts[0], size)
        began = time.perf_counter()
        with session.phase("sampling"):
            chains = runner.run(tuning, starts, session.judged_draws, thinning, session.workers)
        with session.phase("diagnostics"):
            verdict = judge(chains, part.coordinates, name)
        if not verdict.faults or attempt == MAX_ATTEMPTS - 1 or (attempt and verdict.rhat > 1.5):
            break
        smaller = verdict.diverged and caution < len(ACCEPTANCES) - 1
        longer = math.ceil(min(1.5 * verdict.shortfall, 4, MAX_THINNING // thinning))
        longer = longer if verdict.shortfall > 1 and not (smaller and not attempt) else 1
        expected = (time.perf_counter() - began) * longer * (2 if smaller else 1)
        if (longer == 1 and not smaller) or expected > session.seconds_left:
            break
        caution, thinning = caution + smaller, thinning * longer
        session.events.append(
            f"Ran {name} again with target acceptance {ACCEPTANCES[caution]} and thinning"
            f" {thinning}, as {' and '.join(verdict.faults)}."
        )
        launch = _relaunched(launch, chains, session)
        del chains
    return chains, verdict
