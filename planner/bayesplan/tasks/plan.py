"""A schedule bound to a task, ready to run."""

import copy
import math
import numbers
import secrets
from collections.abc import Callable, Iterable, Mapping
from concurrent.futures import Executor
from dataclasses import dataclass, field
from functools import partial
from typing import Annotated, Any, get_args

from pydantic import Field, PrivateAttr
from rich.console import RenderableType

from bayesplan_backends.archive import FilePath
from bayesplan_backends.executors import Cluster, spread
from bayesplan_backends.ledger import Folder, Ledger, key_of
from bayesplan_backends.threads import serial_blas

from ..errors import ConvergenceError, Interrupted, ModelError
from ..graph import Graph
from ..graph.assembly import traced
from ..graph.fingerprint import fingerprints
from ..graph.outline import outlines
from ..graph.retracing import refitted_source, unchanged_source
from ..graph.source import Source
from ..planning import Refusal, Refused, Schedule, Strategy
from ..planning.plot import plotted
from ..planning.table import as_text, plan_view
from .evidence import EvidenceTask
from .point_estimate import PointEstimateTask
from .posterior import PosteriorTask
from .predictive import PredictiveTask
from .progress import reporting_workers
from .record import versions
from .result import Result
from .simulation import SimulationTask
from .task import Answer, Run, Task

Outcome = Result | Refusal | ConvergenceError | ModelError
AnyTask = PosteriorTask | PointEstimateTask | EvidenceTask | PredictiveTask | SimulationTask


@dataclass(frozen=True)
class _Machinery:
    """The arrays and closures behind a plan. They take no part in its equality or its JSON."""

    graph: Graph | None = field(default=None, compare=False)
    answer: Answer | None = field(default=None, compare=False)

    def __deepcopy__(self, memo: object) -> "_Machinery":
        return self


class Plan(Schedule):
    """How a task will be answered, and why. Print it; `model_dump_json()` stores it."""

    task: Annotated[AnyTask, Field(discriminator="kind")]
    _machinery: _Machinery = PrivateAttr(default_factory=_Machinery)

    @property
    def graph(self) -> Graph:
        if self._machinery.graph is None:
            raise ValueError("A plan that was read back has no model. Call bp.compile(graph).")
        return self._machinery.graph

    def run(
        self,
        seed: int | None = 0,
        *,
        data: Mapping[str, Any] | None = None,
        progress: bool = True,
        executor: Executor | None = None,
        checkpoint: FilePath | None = None,
    ) -> Result | Refusal:
        """The task's result or refusal. With `seed=None` a fresh seed is drawn and recorded.

        `data` replaces arguments, constants or observations by name. Chains run on `executor`,
        and keep their progress in the folder `checkpoint`, from which the same call resumes.
        """
        if data is not None:
            unchanged_source(self.graph)
        plan = self if data is None else self._recipe(data)()
        if plan.refusal is not None:
            return plan.refusal
        if seed is None and checkpoint is not None:
            raise ValueError("A run can only be resumed from a checkpoint if it has a seed.")
        seed = _chosen(seed)
        return plan._answered(seed, progress, plan._ledger(seed, executor, checkpoint))

    def _ledger(self, seed: int, executor: Executor | None, checkpoint: FilePath | None) -> Ledger:
        task = self.task.model_dump_json(exclude={"max_seconds"})
        run = key_of(fingerprints(self.graph), task, self.strategy, versions())
        home = Ledger() if checkpoint is None else Folder(checkpoint, run)
        replay = partial(_replayed, self.graph, self.task, self.strategy, seed)
        return home if executor is None else Cluster(executor, replay, home)

    def run_many(
        self,
        datasets: Iterable[Mapping[str, Any]],
        seed: int | None = 0,
        *,
        executor: Executor | None = None,
    ) -> list[Outcome]:
        """`run(seed, data=...)` for each data set. An error takes its place, so none is lost."""
        seed, outcomes = _chosen(seed), list[Outcome]()
        unchanged_source(self.graph)

        def job(data: Mapping[str, Any]) -> Callable[[], Outcome]:
            try:
                return partial(_attempted, self._recipe(data), seed)
            except ModelError as error:
                return partial(copy.copy, error)

        try:
            for outcome in spread(executor, map(job, datasets)):
                outcomes.append(outcome)
        except KeyboardInterrupt:
            raise Interrupted(outcomes.copy) from None
        return outcomes

    def _answered(self, seed: int, progress: bool, ledger: Ledger) -> Result | Refusal:
        graph, answer = self.graph, self._machinery.answer
        assert answer is not None
        with serial_blas(), reporting_workers(progress, ledger) as workers:
            try:
                return answer(Run(self, graph, seed, workers))
            except Refused as refused:
                return refused.refusal

    def _recipe(self, data: Mapping[str, Any]) -> Callable[[], "Plan"]:
        """Plans afresh, so that nothing assumed about the old values is carried over."""
        if isinstance(self.task, PredictiveTask | SimulationTask):
            task = self.task.model_copy(update={"data": {**self.task.data, **data}})
            return partial(compile, self.graph, task)
        return partial(_from_source, refitted_source(self.graph, data), self.task, self.strategy)

    def __reduce__(self) -> tuple[Any, ...]:
        if self._machinery.graph is None:
            return Plan.model_validate_json, (self.model_dump_json(),)
        return partial(compile, strategy=self.strategy), (self.graph, self.task)

    def plot(self, ax: Any = None) -> Any:
        """The graph with its latents coloured by route, on Matplotlib axes. Needs `plots`."""
        return plotted(self, ax)

    def __rich__(self) -> RenderableType:
        return plan_view(self)

    def __str__(self) -> str:
        return as_text(plan_view(self))

    __repr__ = __str__


def compile(graph: Graph, task: AnyTask | None = None, *, strategy: Strategy = "auto") -> Plan:
    """Plan a task, by default `PosteriorTask()`. "collapse", "gibbs" and "nuts" force a style."""
    if not isinstance(graph, Graph):
        raise TypeError(
            "compile takes a graph: call bp.trace(model) or bp.from_numpyro(model) first."
        )
    task = PosteriorTask() if task is None else task
    if not isinstance(task, Task):
        raise TypeError(f"The task must be one such as PosteriorTask(), not {task!r}.")
    if strategy not in get_args(Strategy):
        raise ValueError(f"The strategy must be one of {get_args(Strategy)}, not {strategy!r}.")
    answer = None
    try:
        with serial_blas():
            schedule, answer = task.prepared(graph, strategy)
    except Refused as refused:
        schedule = Schedule(strategy=strategy, nodes=outlines(graph), refusal=refused.refusal)
    plan = Plan(**dict(schedule), task=task)
    plan._machinery = _Machinery(graph, answer)
    return plan


def _chosen(seed: int | None) -> int:
    if not isinstance(seed, numbers.Integral | None):
        raise TypeError(f"The seed is a whole number or None, not {type(seed).__name__}.")
    return secrets.randbits(63) if seed is None else int(seed)


def _from_source(source: Source, task: AnyTask, strategy: Strategy) -> Plan:
    return compile(traced(source), task, strategy=strategy)


def _attempted(recipe: Callable[[], Plan], seed: int) -> Outcome:
    try:
        return recipe().run(seed, progress=False)
    except (ConvergenceError, ModelError) as error:
        return error.with_traceback(None)


def _replayed(graph: Graph, task: AnyTask, strategy: Strategy, seed: int, ledger: Ledger) -> None:
    """On a worker, whose clock says nothing about the time that the run has left."""
    endless = task.model_copy(update={"max_seconds": math.inf})
    compile(graph, endless, strategy=strategy)._answered(seed, False, ledger)
