"""An answer that carries its evidence."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from bayesplan_backends.expressions import value_of

from ..graph import Graph
from ..planning import Schedule
from .delta import delta_method
from .fitting.approximating import Approximation
from .record import Record
from .summary import Summary


@dataclass(frozen=True, eq=False, repr=False)
class Result:
    plan: Schedule
    record: Record
    warnings: tuple[str, ...]
    draws: Mapping[str, np.ndarray]
    """Equally weighted, of shape (chain, draw, *shape), for every latent and `det` node."""
    sample_stats: Mapping[str, np.ndarray]
    graph: Graph
    approximations: tuple[Approximation, ...]
    """One for each part of the model that was approximated, on request."""

    def summary(self, *names: str) -> Summary:
        """Statistics for each element of the named variables; by default of every latent."""
        return Summary.of(
            self.graph, self.draws, names or self.graph.latents, pareto_k=self.record.pareto_k
        )

    def delta(self, name: str) -> tuple[np.ndarray, np.ndarray]:
        """A node's value at an approximation's centre, and its sd by the delta method."""
        return delta_method(self.graph[name].value, self.approximations, self.draws)

    def to_arviz(self, *names: str) -> Any:
        """The named variables, by default all, in ArviZ's container. Needs the `plots` extra."""
        import arviz  # noqa: PLC0415

        graph, names = self.graph, names or tuple(self.draws)
        observed = [name for name in graph.names("observed") if graph[name].value.is_constant]
        groups = {
            "posterior": {name: self.draws[name] for name in names},
            "sample_stats": dict(self.sample_stats),
            "observed_data": {name: value_of(graph[name].value) for name in observed},
        }
        groups = {group: values for group, values in groups.items() if values}
        dims = {name: _dimensions(graph, name) for name in (*names, *observed)}
        coords = {
            dims[name][axis]: list(labels)
            for name in names
            for axis, labels in graph.labels.get(name, {}).items()
        }
        if arviz.__version__.startswith("0."):  # it would accept the newer form, and garble it
            data = arviz.from_dict(**groups, dims=dims, coords=coords)
        else:
            data = arviz.from_dict(groups, dims=dims, coords=coords)
        data.posterior.attrs.update(accuracy=self.record.accuracy, sampler=self.record.backend)
        return data

    def __repr__(self) -> str:
        chains, draws = (int(self.record.budget[key]) for key in ("chains", "draws"))
        status = self.record.accuracy if self.approximations else self.record.stopped
        return f"Result({chains} x {draws} draws of {list(self.draws)}, {status})"


def _dimensions(graph: Graph, name: str) -> list[str]:
    node = graph[name]
    dims = [f"{name}_dim_{axis}" for axis in range(len(node.shape))]
    batch = len(node.shape) - (node.law.event_dim if node.law else 0)
    for plate in node.plates:
        if batch + plate.dim >= 0 and node.shape[batch + plate.dim] == plate.size:
            dims[batch + plate.dim] = (
                plate.name if plate.name not in graph.nodes else dims[batch + plate.dim]
            )
    return dims
