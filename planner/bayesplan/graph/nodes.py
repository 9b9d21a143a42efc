"""The graph: immutable nodes whose values and densities are expressions of the latents."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from types import MappingProxyType
from typing import Literal, NamedTuple

import networkx as nx
import numpyro.distributions as dist

from bayesplan_backends.expressions import Expr

from .source import Source

Kind = Literal["latent", "observed", "factor", "det", "const"]


Labels = Mapping[str, Mapping[int, tuple[str, ...]]]
"""For a node and one of its axes, a name for each position."""
Codings = Mapping[str, Mapping[str, tuple[str, ...]]]
"""For a latent, the categories or columns of each labelled input that picks among its elements."""


class PlateAxis(NamedTuple):
    name: str
    size: int
    dim: int
    """Counted from the right of the batch shape, as in NumPyro."""


@dataclass(frozen=True, eq=False)
class Node:
    name: str
    kind: Kind
    value: Expr
    parents: tuple[str, ...] = ()
    plates: tuple[PlateAxis, ...] = ()
    law: dist.Distribution = None
    log_density: Expr | None = None
    """One value for each batch element, masked and scaled, exactly as NumPyro computes it."""
    scale: Expr | None = None
    guards: tuple[Expr, ...] = ()
    """Conditions on the latents; where one fails the density is zero."""
    linear_in: tuple[str, ...] = ()
    in_scan: bool = False
    unpatched: dist.Distribution | None = None
    """The law as written, where `law` has had NaN under its mask filled in."""

    @property
    def shape(self) -> tuple[int, ...]:
        return self.value.shape

    @property
    def density(self) -> Expr:
        """`log_density`, of a node that is known to have one."""
        assert self.log_density is not None
        return self.log_density

    @property
    def is_discrete(self) -> bool:
        return self.kind == "latent" and self.value.dtype.kind == "i"


@dataclass(frozen=True, eq=False)
class Graph:
    """A traced model. Make one with `trace` or `from_numpyro`."""

    nodes: Mapping[str, Node]
    notes: tuple[str, ...] = ()
    """Things about the model that are legal but worth a look."""
    labels: Labels = field(default_factory=dict)
    codings: Codings = field(default_factory=dict)
    source: Source | None = None

    def __post_init__(self) -> None:
        object.__setattr__(self, "nodes", MappingProxyType(dict(self.nodes)))

    def __getitem__(self, name: str) -> Node:
        return self.nodes[name]

    def names(self, *kinds: Kind) -> tuple[str, ...]:
        return tuple(name for name, node in self.nodes.items() if node.kind in kinds)

    @cached_property
    def latents(self) -> tuple[str, ...]:
        return self.names("latent")

    @cached_property
    def network(self) -> nx.DiGraph:
        """Edges run from parent to child. The sites of one scan may form cycles."""
        network: nx.DiGraph = nx.DiGraph()
        for name, node in self.nodes.items():
            network.add_node(name, kind=node.kind, shape=node.shape)
            network.add_edges_from((parent, name) for parent in node.parents)
        return nx.freeze(network)

    def ordered(self, names: Iterable[str]) -> tuple[str, ...]:
        """The latents among `names`, as the model declares them."""
        wanted = set(names)
        return tuple(name for name in self.latents if name in wanted)

    def size(self, names: Iterable[str]) -> int:
        return sum(self[name].value.size for name in names)

    def __repr__(self) -> str:
        observed = self.names("observed")
        return f"Graph(latents={list(self.latents)}, observed={list(observed)})"
