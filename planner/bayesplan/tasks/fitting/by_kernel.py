"""The remainder by a compiled Markov kernel, escalating until it converges."""

import math
import time
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from bayesplan_backends.samplers import kernels
from bayesplan_backends.samplers.metric import Metric, rank_for
from bayesplan_backends.samplers.running import Length, Runner, Setting
from bayesplan_backends.samplers.warmup import PILOTS, Warm, warm_up

from ...graph.laws import numpyro_alone
from ...planning import Part
from .convergence import Outcome, judge
from .gibbs_block import PartBlock
from .session import Session
from .starts import Survey, gradient_error

MAX_THINNING = 32
MAX_ATTEMPTS = 5
_SKIPPED = 12
"""Draws dropped after warm-up, in which chains that start from one pilot part ways."""


class Launch(NamedTuple):
    metric: Metric
    points: np.ndarray
    """One for each pilot chain."""
    misfit: float
    """The spread of the log ratio of the density to its Laplace approximation."""


def launch_from(part: Part, survey: Survey, session: Session) -> Launch:
    """Whiten by the curvature at the mode, as far as the density bears that approximation out."""
    size, latents, workers = part.dimension, part.problem.latents, session.workers
    rank, misfit = rank_for(size), math.inf
    if survey.modes and (best := survey.modes[0]).settled:
        white = session.rng("curvature", latents).standard_normal((32, size))
        ratios = part.target.at(best.coloured(white), workers) + (white**2).sum(axis=1) / 2
        low, middle, high = np.quantile(np.maximum(ratios - best.log_density, -1e9), [0.16, 0.5, 0.84])
        misfit = (high - low) / 2 if abs(middle) < 3 + size / 2 else math.inf
    if misfit == math.inf:
        better = survey.candidates[: max(len(survey.candidates) // 2, 3)]
        metric = Metric.from_root(np.zeros(size), np.ones(size), rank)
        return Launch(metric, better[np.arange(PILOTS) % len(better)], misfit)
    # Chains start in every mode that matters, so that R-hat sees it if they stay there.
    modes, points = [each for each in survey.modes if each.log_mass > best.log_mass - 6], []
    for chain in range(PILOTS):
        mode, step = modes[chain % len(modes)], session.rng("start", latents, chain).standard_normal(size)
        trials = mode.coloured(np.outer([1.5, 0.7, 0.2, 0.0], step))
        points.append(trials[np.argmax(mode.log_density - part.target.at(trials, workers) < 10 + 3 * size)])
    return Launch(Metric.from_root(best.point, best.root, rank), np.array(points), misfit)


def _kernel(part: Part, launch: Launch) -> kernels.Kernel:
    if part.style == "gibbs":
        return kernels.hmc_gibbs(PartBlock(part, launch.points[0]))
    if part.sampler == "random_walk":
        return kernels.random_walk(part.target.log_density, part.dimension)
    algorithm = "HMC" if part.sampler == "hmc" else "NUTS"
    return kernels.hamiltonian(part.target.log_density, part.dimension, algorithm)


def _runner(part: Part, launch: Launch) -> Runner:
    try:
        with numpyro_alone():
            return Runner(_kernel(part, launch), launch.metric)
    except (NotImplementedError, ValueError) as error:
        if not any(word in str(error).lower() for word in ("jvp", "differentiat", "transpose")):
            raise
        raise gradient_error(part, launch.points[0]) from error


def attempts(part: Part, launch: Launch, session: Session) -> Iterator[Outcome]:
    """Each attempt after the first takes smaller steps, longer chains or both, while time lasts."""
    with session.phase("compilation"):
        runner = _runner(part, launch)
    kernel, workers, caution, longer = runner.kernel, session.workers, 0, 1
    step_size = np.float64(0.1 if launch.misfit == math.inf else part.dimension**-0.25)
    warm = Warm(Setting(launch.metric, step_size, np.float64(0)), launch.points)

    def streams(count: int, *purpose: object) -> list[np.random.Generator]:
        return [session.rng(kernel.name, part.problem.latents, k, *purpose) for k in range(count)]

    for attempt in range(MAX_ATTEMPTS):
        began, thinning = time.perf_counter(), kernel.thinning * longer
        with session.phase("warm-up"):
            aiming = warm.setting._replace(acceptance=np.float64(kernel.acceptances[caution]))
            refit = attempt > 0 or launch.misfit > 0.7 or part.style == "gibbs"
            warm = warm._replace(setting=aiming)
            warm = warm_up(runner, warm, lambda steps: streams(PILOTS, steps), workers, refit=refit)
        if not warm.setting.step_size > 1e-12:
            raise gradient_error(part, warm.points[0])
        with session.phase("sampling"):
            setting = warm.setting._replace(acceptance=np.float64(0))
            starts = warm.points[np.arange(session.chains) % PILOTS]
            length = Length(_SKIPPED * thinning, session.judged_draws, thinning)
            chains = runner.run(setting, starts, streams(session.chains, "draws", attempt), length, workers)
        with session.phase("diagnostics"):
            tuning = {"warm_up": warm.steps, "restarts": warm.restarts, "metric": setting.metric.kind}
            verdict = judge(chains, part, kernel.name).model_copy(update=tuning)
        seconds = time.perf_counter() - began
        yield Outcome(part, chains, verdict)
        smaller = verdict.diverged and caution < len(kernel.acceptances) - 1
        factor = math.ceil(min(1.5 * verdict.shortfall, 4, MAX_THINNING // longer))
        factor = factor if verdict.shortfall > 1 and not (smaller and not attempt) else 1
        apart = attempt > 0 and verdict.rhat > 1.5  # no length of chain joins separate modes
        if (factor == 1 and not smaller) or apart or seconds * factor * (1 + smaller) > session.seconds_left:
            return
        caution, longer = caution + smaller, longer * factor
        if attempt < MAX_ATTEMPTS - 1:
            session.events.append(
                f"Ran {kernel.name} again with target acceptance {kernel.acceptances[caution]:.2g} and"
                f" thinning {kernel.thinning * longer}, as {' and '.join(verdict.faults)}."
            )
        ends = chains.points[np.arange(PILOTS) % session.chains, -1]
        warm = warm._replace(points=ends)
