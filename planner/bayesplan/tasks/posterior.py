"""Draws from the posterior."""

from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any, Literal

import numpy as np

from bayesplan_backends.threads import serial_blas

from ..errors import ConvergenceError, Interrupted
from ..graph import Graph, Values
from ..graph.retracing import observations
from ..planning import Part, Schedule, Strategy, make_schedule
from ..planning.schedule import Drawing
from .draws import with_calculations
from .fitting import Fit, Session, fit, salvaged
from .fitting.approximating import Approximation
from .fitting.convergence import Convergence
from .pointwise import log_likelihoods
from .result import Result
from .task import Answer, Names, Run, Sampling, check_names, need_latents, need_room

_ADVICE = (
    "Look for parameters that the data cannot tell apart, separate modes or a funnel; or raise"
    " draws or max_seconds in the task."
)
_KEEP = 'Keep only some variables, as in PosteriorTask(keep=["beta"]).'


class PosteriorTask(Sampling):
    kind: Literal["posterior"] = "posterior"
    sampler: Drawing = "auto"
    """For the latents that have no exact route. An approximation is used only if named here."""
    start: Literal["laplace", "meanfield", "fullrank"] | None = None
    """An approximation from which the chains take their starting points and first metric."""
    keep: Names | None = None
    """The latents and `det` nodes to hold draws of, if not all."""

    def prepared(self, graph: Graph, strategy: Strategy) -> tuple[Schedule, Answer]:
        if strategy == "gibbs" and self.sampler not in ("auto", "nuts"):
            raise ValueError(f'Strategy "gibbs" runs NUTS inside HMCGibbs, not {self.sampler!r}.')
        need_latents(graph)
        check_names(graph, "keep", self.keep or (), "latent", "det")
        kept = frozenset().union(*(graph[k].value.symbols for k in self.keep or graph.latents))
        if self.keep is not None and not (self.keep and kept):
            raise ValueError("`keep` must name a latent, or a `det` node that depends on one.")
        need_room(self.chains, self.draws, graph.size(kept), _KEEP)
        schedule, parts = make_schedule(graph, strategy, self.sampler)
        need_room(self.chains, self.draws, graph.size(kept.union(schedule.sampled)))
        self.need_time(schedule)
        return schedule, partial(self._answer, parts, kept)

    def _answer(self, parts: Sequence[Part], kept: frozenset[str], run: Run) -> Result:
        session = self.session(run, start=self.start, keep=kept)
        fits: list[Fit] = []
        try:
            for part in parts:
                fits.append(fit(part, session))
                session.latest = None
        except KeyboardInterrupt:
            if not (fits or session.latest):
                raise KeyboardInterrupt from None
            raise Interrupted(partial(self._unfinished, run, session, fits)) from None
        draws = {name: values for each in fits for name, values in each.draws.items()}
        return concluded(
            self.kind,
            run,
            session,
            fits,
            **derived(run.graph, draws),
            sample_stats=_joint_stats(fits),
            observed=observations(run.graph),
        )

    def _unfinished(self, run: Run, session: Session, fits: list[Fit]) -> Result:
        with serial_blas():
            fits = [*fits, *([salvaged(session)] if session.latest else [])]
        draws = {k: x[: session.chains, : session.draws] for f in fits for k, x in f.draws.items()}
        record = run.record(
            session, backend="unfinished", stopped="interrupted", accuracy="monte_carlo"
        )
        warning = "The run was interrupted: these draws were not checked for convergence."
        arrays: dict[str, Any] = derived(run.graph, draws) | {"observed": observations(run.graph)}
        return Result(self.kind, run.plan, record, (warning,), run.graph, **arrays)


def derived(graph: Graph, latents: Values) -> dict[str, Any]:
    """A posterior's arrays that are worked out when asked for."""
    observed = [k for k in graph.names("observed") if len(latents) == len(graph.latents)]
    return {
        "draws": with_calculations(graph, latents),
        "log_likelihood": log_likelihoods(graph, observed, latents),
    }


def concluded(
    kind: str,
    run: Run,
    session: Session,
    fits: Sequence[Fit],
    recorded: dict[str, Any] | None = None,
    **answers: Any,
) -> Result:
    """The result that rests on these fits, unless their chains did not converge."""
    approximations = tuple(each.approximation for each in fits if each.approximation)
    verdicts = tuple(each.convergence for each in fits if each.convergence)
    backends = [*(each.method for each in approximations), *(each.sampler for each in verdicts)]
    faults = [fault for verdict in verdicts for fault in verdict.faults]
    outcome = {
        "backend": ", ".join(dict.fromkeys(backends)) or "exact draws",
        "stopped": "budget" if faults else "converged" if backends else "exact",
        "accuracy": "approximate" if approximations else "monte_carlo" if verdicts else "exact",
        "convergence": verdicts,
        "pareto_k": max((each.pareto_k for each in approximations), default=None),
    }
    record = run.record(session, **outcome | (recorded or {}))
    diagnosed = (text for each in verdicts for text in _warnings(each))
    warnings = (*map(_caveat, approximations), *diagnosed, *session.warnings, *run.plan.notes)
    result = Result(
        kind, run.plan, record, warnings, run.graph, approximations=approximations, **answers
    )
    if faults:
        advice = " ".join(session.warnings) or _ADVICE
        raise ConvergenceError(
            f"The chains did not converge: {'; '.join(faults)}. {advice} What they gave is in this"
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
