"""What predicting and simulating share: the draws they start from, their plan and their result."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
from pydantic import Field, InstanceOf, PositiveInt

from ..graph import Graph, Values
from ..graph.outline import outlines
from ..graph.priors import unnormalised
from ..planning import Refused, Schedule
from ..planning.schedule import Execution
from ..planning.table import listed
from .draws import evenly, with_calculations
from .fitting import Session
from .pointwise import log_likelihoods
from .result import Result
from .simulating import Step
from .task import Run, Task, need_posterior, need_room


def repeated(value: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    return np.broadcast_to(value, (*shape, *value.shape))


class ForwardTask(Task):
    """Its fields that hold arrays stay out of a plan's JSON."""

    posterior: InstanceOf[Result] | None = Field(default=None, exclude=True, repr=False)
    data: Mapping[str, Any] = Field(default={}, exclude=True, repr=False)
    """New values for arguments of the model, `const` nodes or observed nodes, by name."""
    draws: PositiveInt | None = None
    """For each chain. By default, one for each of the posterior's."""

    def latents(self, graph: Graph) -> tuple[Values, tuple[int, int]]:
        """The posterior's draws, evenly thinned or repeated, and their (chain, draw) shape."""
        posterior = need_posterior(self.posterior, graph)
        chains, held = posterior.record.shape
        count = self.draws or held
        need_room(chains, count, graph.size(graph.latents) * (count != held))
        rows = evenly(count, held)
        return {name: posterior.draws[name][:, rows] for name in graph.latents}, (chains, count)

    def schedule(
        self, graph: Graph, steps: Sequence[Step], shape: tuple[int, int], roles: dict[str, str]
    ) -> Schedule:
        """`roles` says what happens to each node."""
        moving = [step.node for step in steps if not step.is_fixed]
        need_room(*shape, sum(node.value.size for node in moving))
        drawn = [s.node.name for s in steps if s.node.kind == "latent" and not s.known.all()]
        if flaws := list(unnormalised(graph, drawn)):
            remedy = "Give those latents proper priors, fixed values or a posterior."
            raise Refused("cannot_simulate", flaws[:8], remedy)
        named: dict[str, list[str]] = {}
        for name, role in roles.items():
            named.setdefault(role, []).append(name)
        executions = tuple(
            Execution(variables=tuple(names), style="exact", description=role)
            for role, names in named.items()
        )
        return Schedule(
            strategy="auto", nodes=outlines(graph), executions=executions, notes=graph.notes
        )

    def result(
        self,
        kind: str,
        graph: Graph,
        draw: Callable[[Session], Values],
        shape: tuple[int, int],
        data: Values,
        notes: Sequence[str],
        run: Run,
    ) -> Result:
        """`data` are observations whose pointwise log density is wanted."""
        session = Session(run.seed, *shape, np.inf, run.workers)
        draws, source = draw(session), self.posterior and self.posterior.record
        inherited = source.model_dump(include={"stopped", "accuracy", "pareto_k"}) if source else {}
        outcome = {"stopped": "exact", "accuracy": "exact", "backend": "prior draws"} | inherited
        record = run.record(session, **outcome | ({"backend": "posterior draws"} if source else {}))
        warnings = [*(self.posterior.warnings if self.posterior else ()), *notes, *graph.notes]
        checked = (name for name in draws if not (source or graph[name].unpatched))
        if broken := [name for name in checked if not np.isfinite(draws[name].sum())]:
            warnings.append(f"Some draws of {listed(broken)} overflow: the priors are very wide.")
        seen: Values = {
            name: repeated(array, shape)
            if np.isfinite(array).all()
            else np.where(np.isfinite(array), array, draws[name])
            for name, array in data.items()
        }
        return Result(
            kind,
            run.plan,
            record,
            tuple(dict.fromkeys(warnings)),
            run.graph,
            draws=with_calculations(graph, draws),
            log_likelihood=log_likelihoods(graph, data, draws | seen, held_out=data),
            observed=data,
        )
