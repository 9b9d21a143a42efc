"""The remainder by a compiled Markov kernel, escalating until it converges."""

import math
import time
from collections.abc import Iterator
from functools import partial
from typing import NamedTuple

import numpy as np

from bayesplan_backends.samplers import kernels
from bayesplan_backends.samplers.log import Length
from bayesplan_backends.samplers.metric import Metric, rank_for
from bayesplan_backends.samplers.running import Runner, Setting, Unfinished
from bayesplan_backends.samplers.target import Chains
from bayesplan_backends.samplers.warmup import PILOTS, Warm, warm_up

from ...graph.laws import numpyro_alone
from ...planning import Part
from .convergence import Outcome, judge
from .gibbs_block import PartBlock
from .session import Session
from .starts import Survey, gradient_error

MAX_THINNING = 32
MAX_ESCALATIONS = 5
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
    rank, misfit = 0 if part.stepped else rank_for(size), math.inf
    if survey.modes and (best := survey.modes[0]).settled:
        white = session.rng("curvature", latents).standard_normal((32, size))
        ratios = part.target.at(best.coloured(white), workers) + (white**2).sum(axis=1) / 2
        low, middle, high = np.quantile(
            np.maximum(ratios - best.log_density, -1e9), [0.16, 0.5, 0.84]
        )
        misfit = (high - low) / 2 if abs(middle) < 3 + size / 2 else math.inf
    if misfit == math.inf:
        better = survey.candidates[: max(len(survey.candidates) // 2, 3)]
        metric = Metric.from_root(np.zeros(size), np.ones(size), rank)
        return Launch(metric, better[np.arange(PILOTS) % len(better)], misfit)
    # Chains start in every mode that matters, so that R-hat sees it if they stay there.
    modes, points = [each for each in survey.modes if each.log_mass > best.log_mass - 6], []
    for chain in range(PILOTS):
        mode, step = (
            modes[chain % len(modes)],
            session.rng("start", latents, chain).standard_normal(size),
        )
        trials = mode.coloured(np.outer([1.5, 0.7, 0.2, 0.0], step))
        points.append(
            trials[np.argmax(mode.log_density - part.target.at(trials, workers) < 10 + 3 * size)]
        )
    return Launch(Metric.from_root(best.point, best.root, rank), np.array(points), misfit)


def _kernel(part: Part, launch: Launch, session: Session) -> kernels.Kernel:
    if stepped := part.stepped:
        return kernels.with_whole_numbers(
            part.target.log_density, part.dimension, stepped.low, stepped.high
        )
    if part.style == "gibbs":
        return kernels.hmc_gibbs(PartBlock(part, launch.points[0], session.keeps))
    if part.sampler == "random_walk":
        return kernels.random_walk(part.target.log_density, part.dimension)
    algorithm = "HMC" if part.sampler == "hmc" else "NUTS"
    return kernels.hamiltonian(part.target.log_density, part.dimension, algorithm)


def _runner(part: Part, launch: Launch, session: Session) -> Runner:
    try:
        with numpyro_alone():
            return Runner(_kernel(part, launch, session), launch.metric)
    except (NotImplementedError, ValueError) as error:
        if not any(word in str(error).lower() for word in ("jvp", "differentiat", "transpose")):
            raise
        raise gradient_error(part, launch.points[0]) from error


class _Run:
    """One compiled kernel, and what its chains have learnt so far."""

    def __init__(self, part: Part, launch: Launch, session: Session) -> None:
        with session.phase("compilation"):
            self.runner = _runner(part, launch, session)
        self.part, self.session, self.kernel = part, session, self.runner.kernel
        step_size = np.float64(0.1 if launch.misfit == math.inf else part.dimension**-0.25)
        self.warm = Warm(Setting(launch.metric, step_size, np.float64(0)), launch.points)

    def _streams(self, count: int, *purpose: object) -> list[np.random.Generator]:
        name, latents = self.kernel.name, self.part.problem.latents
        return [self.session.rng(name, latents, chain, *purpose) for chain in range(count)]

    def warm_up(self, acceptance: float, *, refit: bool) -> None:
        aiming = self.warm._replace(
            setting=self.warm.setting._replace(acceptance=np.float64(acceptance))
        )
        with self.session.phase("warm-up"):
            streams = partial(self._streams, PILOTS)
            self.warm = warm_up(self.runner, aiming, streams, self.session.workers, refit=refit)
        if not self.warm.setting.step_size > 1e-12 and self.part.style != "gibbs":
            raise gradient_error(self.part, self.warm.points[0])

    def _confirm(self, chains: Chains) -> None:
        """Compilers have bugs too: the density that was sampled must be the one NumPy computes."""
        if self.part.style == "gibbs" or self.part.stepped:
            return
        expected = self.part.target.at(chains.points[:, -1], self.session.workers)
        gap = np.abs(chains.stats["lp"][:, -1] - expected)
        if (np.isfinite(gap) & (gap > 0.5 + 1e-6 * np.abs(expected))).any():
            raise RuntimeError(
                f"The compiled log density is off by {np.nanmax(gap):.3g} from the model's, so its"
                " draws would be wrong. Try another version of JAX."
            )

    def sample(self, thinning: int, earlier: Chains | None = None) -> Outcome:
        """From the pilots, or on from where earlier chains ended."""
        session, warm, draws = self.session, self.warm, self.session.judged_draws
        starts, length = (
            warm.points[np.arange(session.chains) % PILOTS],
            Length(_SKIPPED * thinning, draws, thinning),
        )
        if earlier:
            reused = math.ceil(draws * earlier.thinning / thinning)
            starts, length = earlier.points[:, -1], Length(1, draws - reused, thinning)
        streams = self._streams(session.chains, "draws", warm.steps, thinning)
        with session.phase("sampling"):
            setting = warm.setting._replace(acceptance=np.float64(0))
            try:
                chains = self.runner.run(setting, starts, streams, length, session.workers)
            except Unfinished as unfinished:
                if session.latest is None and (chains := unfinished.args[0]):
                    session.latest = self.part, chains
                raise
        self._confirm(chains)
        chains = earlier.continued(chains) if earlier else chains
        session.latest = self.part, chains
        self.warm = warm._replace(points=chains.points[np.arange(PILOTS) % session.chains, -1])
        with session.phase("diagnostics"):
            tuning = {
                "warm_up": warm.steps,
                "restarts": warm.restarts,
                "metric": setting.metric.kind,
            }
            return Outcome(
                self.part,
                chains,
                judge(chains, self.part, self.kernel.name).model_copy(update=tuning),
            )


def attempts(part: Part, launch: Launch, session: Session) -> Iterator[Outcome]:
    """Each attempt after the first takes smaller steps, longer chains or both, while time lasts."""
    run = _Run(part, launch, session)
    kernel, caution, longer, began = run.kernel, 0, 1, time.perf_counter()
    run.warm_up(kernel.acceptances[0], refit=launch.misfit > 0.7 or part.style == "gibbs")
    outcome = run.sample(kernel.thinning)
    for attempt in range(MAX_ESCALATIONS):
        seconds, verdict = time.perf_counter() - began, outcome.verdict
        yield outcome
        smaller = verdict.diverged and caution < len(kernel.acceptances) - 1
        factor = math.ceil(min(1.5 * verdict.shortfall, 4, MAX_THINNING // longer))
        factor = factor if verdict.shortfall > 1 and not (smaller and not attempt) else 1
        apart = attempt > 0 and verdict.rhat > 1.5  # no length of chain joins separate modes
        if (
            (factor == 1 and not smaller)
            or apart
            or seconds * factor * (1 + smaller) > session.seconds_left
        ):
            return
        caution, longer, began = caution + smaller, longer * factor, time.perf_counter()
        afresh = smaller or verdict.shortfall > 2.5 or verdict.failed_solves
        session.events.append(
            f"Ran {kernel.name} {'again' if afresh else 'on'} with target acceptance"
            f" {kernel.acceptances[caution]:.2g} and thinning {kernel.thinning * longer}, as"
            f" {' and '.join(verdict.faults)}."
        )
        if afresh:
            run.warm_up(kernel.acceptances[caution], refit=True)
        outcome = run.sample(kernel.thinning * longer, None if afresh else outcome.chains)
    yield outcome
