"""Draws from the posterior."""

from collections.abc import Iterator, Sequence
from typing import Any, Literal

import jax
import numpy as np
from pydantic import PositiveFloat, PositiveInt

from bayesplan_backends.threads import Workers

from ..errors import ConvergenceError, Frozen
from ..graph import Graph
from ..graph.fingerprint import fingerprints
from ..planning import Part, Refusal, Schedule
from ..planning.schedule import Sampler
from .draws import Draws
from .fitting import Fit, Session, fit
from .fitting.approximating import Approximation, Refused
from .fitting.convergence import Convergence
from .record import Record, versions
from .result import Result

MAX_DRAW_BYTES = 16e9
_ADVICE = (
    "Look for parameters that the data cannot tell apart, separate modes or a funnel; or raise"
    " draws or max_seconds in PosteriorTask."
)


class PosteriorTask(Frozen):
    kind: Literal["posterior"] = "posterior"
    draws: PositiveInt = 1000
    """For each chain."""
    chains: PositiveInt = 4
    max_seconds: PositiveFloat = 600.0
    """A run that has not converged starts no further attempt that would end later than this."""
    sampler: Sampler = "auto"
    """For the latents that have no exact route. An approximation is used only if named here."""
    start: Literal["laplace", "meanfield", "fullrank"] | None = None
    """An approximation from which the chains take their starting points and first metric."""

    def refusal(self, graph: Graph) -> Refusal | None:
        needed = 8 * self.chains * self.draws * graph.size(graph.latents)
        if needed <= MAX_DRAW_BYTES:
            return None
        most = int(self.draws * MAX_DRAW_BYTES / needed)
        return Refusal(
            premise="too_many_draws",
            grounds=(f"The draws would take {needed / 1e9:,.0f} GB; the limit is 16 GB.",),
            remedies=(f"Ask for fewer: PosteriorTask(draws={most}, chains={self.chains}).",),
        )

    def answer(
        self, plan: Schedule, graph: Graph, parts: Sequence[Part], seed: int, workers: Workers
    ) -> Result | Refusal:
        session = Session(seed, self.chains, self.draws, self.max_seconds, workers, self.start)
        try:
            fits = [fit(part, session) for part in parts]
        except Refused as refused:
            return refused.args[0]
        approximations = tuple(each.approximation for each in fits if each.approximation)
        backends = [
            *(each.method for each in approximations),
            *(f.convergence.sampler for f in fits if f.convergence),
        ]
        verdicts = tuple(each.convergence for each in fits if each.convergence)
        faults = [fault for verdict in verdicts for fault in verdict.faults]
        model, data = fingerprints(graph)
        record = Record(
            seed=seed,
            backend=", ".join(dict.fromkeys(backends)) or "exact draws",
            versions=versions(),
            device=jax.default_backend(),
            budget=self.model_dump(include={"draws", "chains", "max_seconds"}),
            seconds=session.seconds,
            stopped="budget" if faults else "converged" if backends else "exact",
            accuracy="approximate" if approximations else "monte_carlo" if verdicts else "exact",
            model_fingerprint=model,
            data_fingerprint=data,
            convergence=verdicts,
            pareto_k=max((each.pareto_k for each in approximations), default=None),
            events=tuple(session.events),
        )
        draws = Draws(graph, {name: values for each in fits for name, values in each.draws.items()})
        diagnosed = (text for each in verdicts for text in _warnings(each))
        warnings = (*map(_caveat, approximations), *diagnosed, *session.warnings, *plan.notes)
        result = Result(plan, record, warnings, draws, _joint_stats(fits), graph, approximations)
        if faults:
            advice = " ".join(session.warnings) or _ADVICE
            raise ConvergenceError(
                f"The chains did not converge: {'; '.join(faults)}. {advice} The draws are in this"
                " error's `.result`, and bp.audit(error) shows what was tried.",
                result,
            )
        return result


def _caveat(approximation: Approximation) -> str:
    k = approximation.pareto_k
    verdict = "above 0.7, so do not trust it" if k > 0.7 else "at most 0.7, so it is usable"
    return f"These draws are from a {approximation.method}. Its Pareto k is {k:.2f}: {verdict}."


def _warnings(verdict: Convergence) -> Iterator[str]:
    for fault in verdict.faults:
        yield f"The chains did not converge: {fault}."
    if verdict.divergences and not verdict.diverged:
        yield f"{verdict.divergences} of {verdict.transitions:,} transitions diverged."
    if verdict.saturations:
        yield (
            f"{verdict.saturations:,} of {verdict.transitions:,} transitions stopped at the"
            " greatest tree depth, which costs time but not correctness."
        )


def _joint_stats(fits: Sequence[Fit]) -> dict[str, np.ndarray]:
    """Independent parts as one chain: their densities, energies and steps add up."""
    combine: dict[str, Any] = {"diverging": np.any, "acceptance_rate": np.min, "step_size": np.min}
    names = dict.fromkeys(name for each in fits for name in each.stats)
    return {
        name: combine.get(name, np.sum)([f.stats[name] for f in fits if name in f.stats], axis=0)
        for name in names
    }
