"""What every task is, and what it has to hand when it runs."""

import difflib
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Annotated, Any

import jax
from pydantic import BeforeValidator, ConfigDict, PositiveFloat, PositiveInt, model_validator

from bayesplan_backends.threads import Workers

from ..errors import Frozen, ModelError
from ..graph import Graph
from ..graph.fingerprint import fingerprints, observations_fingerprint
from ..graph.nodes import Kind
from ..planning import Refused, Schedule, Strategy
from .draws import MAX_DRAW_BYTES
from .fitting import Session
from .record import Record, versions
from .result import Result

OVERRUN = 100
"""A fit estimated at more than this many times its budget is not started."""
Names = Annotated[tuple[str, ...], BeforeValidator(lambda x: (x,) if isinstance(x, str) else x)]


@dataclass(frozen=True)
class Run:
    plan: Schedule
    graph: Graph
    seed: int
    workers: Workers

    def record(self, session: Session, **outcome: Any) -> Record:
        model, data = fingerprints(self.graph)
        budget = {"draws": session.draws, "chains": session.chains}
        return Record(
            seed=self.seed,
            versions=versions(),
            device=jax.default_backend(),
            budget=budget | {"max_seconds": session.max_seconds},
            seconds=session.seconds,
            model_fingerprint=model,
            data_fingerprint=data,
            observations_fingerprint=observations_fingerprint(self.graph),
            events=tuple(session.events),
            **outcome,
        )


Answer = Callable[[Run], Result]


class Task(Frozen):
    model_config = ConfigDict(arbitrary_types_allowed=True, hide_input_in_errors=True)

    @model_validator(mode="before")
    @classmethod
    def _spelled_right(cls, given: Any) -> Any:
        known = [name for name in cls.model_fields if name != "kind"]
        for name in set(given) - set(cls.model_fields) if isinstance(given, dict) else ():
            close = difflib.get_close_matches(name, known, 1)
            hint = f"did you mean {close[0]!r}?" if close else f"it takes {', '.join(known)}."
            raise ValueError(f"{cls.__name__} has no field {name!r}; {hint}")
        return given

    def prepared(self, graph: Graph, strategy: Strategy) -> tuple[Schedule, Answer]:
        """The plan and the function that carries it out. Either may raise `Refused`."""
        raise NotImplementedError


class Sampling(Task):
    """A task that may have to run chains."""

    draws: PositiveInt = 1000
    """For each chain."""
    chains: PositiveInt = 4
    max_seconds: PositiveFloat = 600.0
    """A run that has not converged starts no further attempt that would end later than this."""

    def need_time(self, schedule: Schedule) -> None:
        """The first attempt is never cut short, and estimates are rough, so the margin is wide."""
        seconds = sum(each.seconds.get(each.style, 0) for each in schedule.executions)
        seconds *= self.chains * self.draws / 4000
        if seconds > OVERRUN * max(self.max_seconds, 60):
            raise Refused(
                "too_slow",
                [f"The fit would take roughly {seconds / 3600:,.1f} hours of processor time."],
                f"Allow it with max_seconds={seconds:.0f} in the task, or simplify the model.",
            )

    def session(self, run: Run, **options: Any) -> Session:
        return Session(run.seed, self.chains, self.draws, self.max_seconds, run.workers, **options)


def check_names(graph: Graph, field: str, names: Iterable[str], *kinds: Kind) -> None:
    known = graph.names(*kinds)
    for name in names:
        if name not in known:
            close = difflib.get_close_matches(name, known, 8, 0.0)
            raise ModelError(f"`{field}` takes {' or '.join(kinds)} nodes, such as {close}.", name)


def need_latents(graph: Graph) -> None:
    if not graph.latents:
        grounds = ["The model has no latent to infer."]
        raise Refused("no_latents", grounds, "Declare one with sample, leaving out obs.")


def need_room(chains: int, draws: int, elements: int, *remedies: str) -> None:
    if (needed := 8 * chains * draws * elements) > MAX_DRAW_BYTES:
        limit = f"the limit is {MAX_DRAW_BYTES / 1e9:.0f} GB"
        raise Refused(
            "too_many_draws",
            [f"The draws would take {needed / 1e9:,.0f} GB; {limit}."],
            f"Ask for fewer: draws={int(draws * MAX_DRAW_BYTES / needed)}, chains={chains}.",
            *remedies,
        )


def need_posterior(posterior: Result | None, graph: Graph) -> Result:
    """The result, if it holds draws of every latent of this very model and data."""

    def refused(grounds: str, remedy: str) -> Refused:
        return Refused("wrong_posterior", [grounds], remedy)

    if posterior is None or posterior.kind != "posterior":
        given = "none was given" if posterior is None else f"this is a {posterior.kind} result"
        raise refused(
            f"It needs a posterior, and {given}.", "Pass what bp.compile(graph).run() gave."
        )
    record, (model, data) = posterior.record, fingerprints(graph)
    if (record.model_fingerprint, record.data_fingerprint) != (model, data):
        other = "other data" if record.model_fingerprint == model else "another model or other data"
        raise refused(
            f"The posterior came from {other}.",
            "Use the graph that was fitted, and give any new inputs as `data`.",
        )
    if dropped := [name for name in graph.latents if name not in posterior.draws]:
        raise refused(f"The posterior kept no draws of {dropped[0]!r}.", "Fit without `keep`.")
    return posterior
