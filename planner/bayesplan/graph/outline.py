"""A graph as plain data: what a report or a saved file needs to know of each node."""

import itertools
import math

from ..errors import Frozen
from .laws import family
from .nodes import Graph, Kind, Node


class Outline(Frozen):
    name: str
    kind: Kind
    shape: tuple[int, ...]
    family: str = ""
    parents: tuple[str, ...] = ()
    dims: tuple[str, ...] = ()
    """A name for each axis: its plate's, if it has one."""
    labels: dict[int, tuple[str, ...]] = {}  # noqa: RUF012

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    def elements(self) -> list[str]:
        """A name for each element, in flat order."""
        axes = [self.labels.get(k) or map(str, range(size)) for k, size in enumerate(self.shape)]
        indices = itertools.product(*axes)
        return [f"{self.name}[{', '.join(index)}]" if index else self.name for index in indices]


def _dimensions(graph: Graph, node: Node) -> tuple[str, ...]:
    dims = [f"{node.name}_dim_{axis}" for axis in range(len(node.shape))]
    batch = len(node.shape) - (node.law.event_dim if node.law else 0)
    for plate in node.plates:
        namesake = graph.nodes.get(plate.name)
        is_taken = plate.name in ("chain", "draw") or (namesake and namesake.kind != "const")
        if batch + plate.dim >= 0 and node.shape[batch + plate.dim] == plate.size and not is_taken:
            dims[batch + plate.dim] = plate.name
    return tuple(dims)


def outlines(graph: Graph) -> tuple[Outline, ...]:
    return tuple(
        Outline(
            name=name,
            kind=node.kind,
            shape=node.shape,
            family=family(node.law) if node.kind in ("latent", "observed") else "",
            parents=node.parents,
            dims=_dimensions(graph, node),
            labels=dict(graph.labels.get(name, {})),
        )
        for name, node in graph.nodes.items()
    )
