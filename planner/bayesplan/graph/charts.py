"""Unconstrained coordinates for latents, through NumPyro's transforms."""

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any
from weakref import WeakKeyDictionary

import jax.numpy as jnp
import numpy as np
import numpyro.distributions as dist

from bayesplan_backends.arrays import Array, namespace
from bayesplan_backends.expressions import Expr, Program, constant, substitute, symbol

from ..errors import ModelError
from .laws import family, is_real, stage_law, unwrapped
from .nodes import Graph, Node

Values = dict[str, Array]
"""Latents by name, each with a leading batch axis."""


def free_name(name: str) -> str:
    """The name of a latent's unconstrained coordinates, which no node can have."""
    return f"{name}\0free"


@dataclass(frozen=True)
class Chart:
    """A latent as a function of free coordinates and of the latents that bound it."""

    free: Expr
    natural: Expr
    log_jacobian: Expr
    inverse: Expr
    """The free coordinates as a function of the latent."""


_charts: WeakKeyDictionary[Node, Chart] = WeakKeyDictionary()


def _transformed(node: Node) -> Chart:
    def inverse(law: dist.Distribution, value: Any) -> Any:
        return dist.biject_to(law.support).inv(value)

    def forward(law: dist.Distribution, free: Any) -> tuple[Any, Any]:
        transform = dist.biject_to(law.support)
        value = transform(free)
        return value, jnp.sum(transform.log_abs_det_jacobian(free, value)).real

    try:
        back = stage_law(inverse, node.law, node.value)
    except NotImplementedError as error:
        raise ModelError(
            f"NumPyro has no unconstraining transform for the support of {family(node.law)}."
            " Reparameterise it with numpyro.handlers.reparam.",
            node.name,
        ) from error
    free = symbol(free_name(node.name), back.shape)
    natural, log_jacobian = stage_law(forward, node.law, free)
    return Chart(free, natural, log_jacobian, back)


def chart(node: Node) -> Chart:
    if node not in _charts:
        if type(unwrapped(node.law)) is dist.Normal or _is_unbounded(node):
            free = symbol(free_name(node.name), node.shape)
            _charts[node] = Chart(free, free, constant(0.0), node.value)
        else:
            _charts[node] = _transformed(node)
    return _charts[node]


def _is_unbounded(node: Node) -> bool:
    return stage_law(lambda law: True if is_real(law.support) else None, node.law) is not None


class Coordinates:
    """Several latents as one unconstrained vector."""

    def __init__(self, graph: Graph, names: Iterable[str]) -> None:
        self.names = graph.ordered(names)
        self.charts = {name: chart(graph[name]) for name in self.names}
        self.dimension = sum(each.free.size for each in self.charts.values())
        self.natural: dict[str, Expr] = {}
        self.log_jacobians: list[Expr] = []
        for name, each in self.charts.items():
            value, log_jacobian = substitute([each.natural, each.log_jacobian], self.natural)
            if not value.symbols.isdisjoint(self.names):
                raise ModelError(
                    "its bounds depend on its own earlier steps in a scan. Sample an unbounded"
                    " value there and transform it, or write the steps as a Python loop.",
                    name,
                )
            read = sorted(each.natural.symbols - each.free.symbols)
            if states := [other for other in read if graph[other].is_discrete]:
                raise ModelError(
                    f"its bounds depend on the discrete latent {states[0]!r}, so no sampler has a"
                    " fixed range to move in. Sample it between fixed bounds and transform it, as"
                    " in low + (high - low) * u for a uniform u.",
                    name,
                )
            self.natural[name] = value
            self.log_jacobians.append(log_jacobian)

    @cached_property
    def _forward(self) -> Program:
        return Program([self.natural, [e for e in self.log_jacobians if not e.is_constant]])

    def constrain(self, points: Array) -> tuple[Values, Array]:
        """(batch, dimension) points as latents, and the log Jacobian up to a constant."""
        free, start = {}, 0
        for name, each in self.charts.items():
            stop = start + each.free.size
            free[free_name(name)] = points[:, start:stop].reshape(len(points), *each.free.shape)
            start = stop
        values, log_jacobians = self._forward(free, len(points))
        return values, sum(log_jacobians, namespace(points).zeros(len(points)))

    def unconstrain(self, values: Values, batch: int) -> np.ndarray:
        free = Program([each.inverse for each in self.charts.values()])(values, batch)
        flat = [each.reshape(batch, math.prod(each.shape[1:])) for each in free]
        return np.concatenate([np.zeros((batch, 0)), *flat], axis=1)

    def element(self, position: int) -> str:
        """The name of one coordinate, for a message."""
        return element_name({k: each.free.shape for k, each in self.charts.items()}, position)


def element_name(shapes: Mapping[str, tuple[int, ...]], position: int) -> str:
    """The name of a position among arrays that are flattened and laid end to end."""
    for name, shape in shapes.items():
        if position < math.prod(shape):
            index = np.unravel_index(position, shape)
            return f"{name}[{', '.join(map(str, index))}]" if index else name
        position -= math.prod(shape)
    raise IndexError(position)
