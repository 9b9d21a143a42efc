"""A schedule bound to a task, ready to run."""

import operator
import secrets
from dataclasses import dataclass, field
from typing import get_args

from pydantic import PrivateAttr
from rich.console import RenderableType

from bayesplan_backends.threads import serial_blas

from ..graph import Graph
from ..planning import Part, Refusal, Schedule, Strategy, make_schedule
from ..planning.table import as_text, plan_view
from .posterior import PosteriorTask
from .progress import reporting_workers
from .result import Result


@dataclass(frozen=True)
class _Machinery:
    """The arrays and closures behind a plan. They take no part in its equality or its JSON."""

    graph: Graph | None = field(default=None, compare=False)
    parts: tuple[Part, ...] = field(default=(), compare=False)

    def __deepcopy__(self, memo: object) -> "_Machinery":
        return self


class Plan(Schedule):
    """How a model will be fitted, and why. Print it; `model_dump_json()` stores it."""

    task: PosteriorTask
    _machinery: _Machinery = PrivateAttr(default_factory=_Machinery)

    def run(self, seed: int | None = 0, *, progress: bool = True) -> Result | Refusal:
        """The task's result or refusal. With `seed=None` a fresh seed is drawn and recorded."""
        if self.refusal is not None:
            return self.refusal
        graph, parts = self._machinery.graph, self._machinery.parts
        if graph is None:
            raise ValueError(
                "A plan read from JSON has no model. Call bp.compile(graph) to run it."
            )
        seed = secrets.randbits(63) if seed is None else operator.index(seed)
        with serial_blas(), reporting_workers(progress) as workers:
            return self.task.answer(self, graph, parts, seed, workers)

    def __rich__(self) -> RenderableType:
        return plan_view(self)

    def __str__(self) -> str:
        return as_text(plan_view(self))

    __repr__ = __str__


def compile(
    graph: Graph, task: PosteriorTask | None = None, *, strategy: Strategy = "auto"
) -> Plan:
    """Plan a task, by default `PosteriorTask()`. "collapse", "gibbs" and "nuts" force a style."""
    if not isinstance(graph, Graph):
        raise TypeError(
            "compile takes a graph: call bp.trace(model) or bp.from_numpyro(model) first."
        )
    task = PosteriorTask() if task is None else task
    if not isinstance(task, PosteriorTask):
        raise TypeError(f"The task must be a PosteriorTask(), not {task!r}.")
    if strategy not in get_args(Strategy):
        raise ValueError(f"The strategy must be one of {get_args(Strategy)}, not {strategy!r}.")
    if strategy == "gibbs" and task.sampler not in ("auto", "nuts"):
        raise ValueError(f'Strategy "gibbs" runs NUTS inside HMCGibbs, not {task.sampler!r}.')
    with serial_blas():
        schedule, parts = make_schedule(graph, strategy, task.sampler, task.refusal(graph))
    plan = Plan(**dict(schedule), task=task)
    plan._machinery = _Machinery(graph, parts)
    return plan
