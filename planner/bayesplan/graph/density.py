"""The joint density, as a sum of terms."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import jax.numpy as jnp
import networkx as nx
import numpy as np

from bayesplan_backends.arrays import Array, is_traced, namespace
from bayesplan_backends.expressions import Expr, Program, evaluate, seconds, widest

from ..errors import ModelError
from .charts import Values
from .data import clean
from .laws import in_support, mask_of, stage_law, unwrapped
from .nodes import Graph, Node


@dataclass(frozen=True, eq=False)
class Term:
    """The sum of an expression's elements, or minus infinity where a guard fails."""

    node: str
    log_density: Expr
    guards: tuple[Expr, ...] = ()
    value: Expr | None = None
    """What it is the density of; a uniform density does not otherwise read it."""

    @cached_property
    def symbols(self) -> frozenset[str]:
        others = (*self.guards, self.value or self.log_density)
        return self.log_density.symbols.union(*(each.symbols for each in others))


def model_terms(graph: Graph) -> list[Term]:
    sites = graph.nodes.values()
    return [
        Term(n.name, n.log_density, n.guards, n.value) for n in sites if n.log_density is not None
    ]


def is_imputed(graph: Graph, name: str) -> bool:
    """Whether this is the latent that NumPyro's `obs_mask` makes."""
    return name.endswith("_unobserved") and f"{name[:-11]}_observed" in graph.nodes


def fitting_terms(graph: Graph) -> list[Term]:
    """The model's terms, and a proper law for the elements that `obs_mask` leaves unused.

    NumPyro gives those no density at all. They affect nothing, so any law leaves the rest as it is.
    """

    def unused(law: Any, value: Any) -> Any:
        return jnp.where(mask_of(law), 0.0, unwrapped(law).log_prob(value))

    padded = [graph[name] for name in graph.latents if is_imputed(graph, name)]
    return model_terms(graph) + [Term(n.name, stage_law(unused, n.law, n.value)) for n in padded]


class Density:
    """A sum of terms at many points at once."""

    def __init__(self, terms: Iterable[Term]) -> None:
        self.terms = list(terms)
        self._program = Program([(term.log_density, term.guards) for term in self.terms])
        self.seconds = seconds(self._program.outputs)
        self.elements = widest(self._program.outputs)

    def by_term(self, values: Values, batch: int) -> list[Array]:
        totals = []
        for density, guards in self._program(values, batch):
            xp = namespace(density, guards)
            total = density.sum(axis=tuple(range(1, density.ndim)))
            for guard in guards:
                total = xp.where(guard.all(axis=tuple(range(1, guard.ndim))), total, -np.inf)
            totals.append(total)
        return totals

    def __call__(self, values: Values, batch: int) -> Array:
        return sum(self.by_term(values, batch), np.zeros(batch))


def _given(node: Node, values: Mapping[str, Any]) -> Array:
    if node.name not in values:
        raise ModelError("log_joint needs a value for this latent.", node.name)
    value = values[node.name]
    value = jnp.asarray(value) if is_traced(value) else clean(value, node.name).value
    if value.shape != node.shape:
        raise ModelError(f"the value has shape {value.shape}, not {node.shape}.", node.name)
    return value


def log_joint(graph: Graph, values: Mapping[str, Any]) -> Array:
    """The log of the joint density of latents and data, with every constant kept.

    `values` holds each latent on its natural scale. JAX can differentiate and compile this.
    """
    if unknown := sorted(set(values) - set(graph.nodes)):
        raise ModelError(f"log_joint got {unknown}, but the latents are {list(graph.latents)}.")
    point = {name: _given(graph[name], values) for name in graph.latents}
    xp = namespace(point)
    with np.errstate(all="ignore"):
        total = Density(model_terms(graph))({k: v[None] for k, v in point.items()}, 1)[0]
    for name, value in point.items():
        node = graph[name]
        inside = in_support(node.law, node.value)
        whole = not node.is_discrete or xp.all(value % 1 == 0)
        total = xp.where(evaluate(inside, point) & whole, total, -np.inf)
    return total[()]


def components(terms: Sequence[Term], latents: Sequence[str]) -> list[list[str]]:
    """The groups of latents that share no term with each other."""
    linked = nx.utils.UnionFind(latents)
    for term in terms:
        linked.union(*term.symbols)
    groups: dict[str, list[str]] = {}
    for name in latents:
        groups.setdefault(linked[name], []).append(name)
    return list(groups.values())
