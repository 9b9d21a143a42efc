"""Finite discrete latents summed out, and drawn back jointly."""

from collections.abc import Sequence
from typing import Any

import jax.numpy as jnp
import numpy as np
import numpyro.distributions as dist

from bayesplan_backends.arrays import Array, is_traced, namespace
from bayesplan_backends.expressions import (
    Expr,
    Program,
    constant,
    seconds,
    stage,
    substitute,
    value_of,
    widest,
)
from bayesplan_backends.solvers.tables import IMPOSSIBLE, Summation, Tables, stacked_tables

from ...graph import Density, Node, Term, Values
from ...graph.laws import elementwise, stage_law, unwrapped
from ...structure.dependence import Dependence
from ..contract import Conditional, Noise, Step
from ..natural_step import NaturalStep, unflattened
from .tabulating import tabulated

_CELL_SECONDS = 1.2e-8


def bounds(node: Node) -> tuple[np.ndarray, np.ndarray] | None:
    """The lowest and highest value of each element, if these are finite and fixed."""

    def limits(law: Any, value: Any) -> Any:
        support = elementwise(unwrapped(law).support)
        is_boolean = isinstance(support, type(dist.constraints.boolean))
        if not is_boolean and not isinstance(support, dist.constraints.integer_interval):
            return None
        pair: Any = (0, 1) if is_boolean else (support.lower_bound, support.upper_bound)
        if node.in_scan:  # its parameters are stacked along another axis
            pair = tuple(
                jnp.reshape(x, jnp.shape(x) + (1,) * (value.ndim - jnp.ndim(x))) for x in pair
            )
        return [jnp.broadcast_to(each, value.shape).astype(int).ravel() for each in pair]

    found = stage_law(limits, node.law, node.value)
    if found is None or not all(each.is_constant for each in found):
        return None
    return value_of(found[0]), value_of(found[1])


class SummedOut:
    integrates = True

    def __init__(self, nodes: Sequence[Node], limits: Sequence[Any], terms: Sequence[Term]) -> None:
        self._nodes, names = nodes, {node.name for node in nodes}
        self._lowest, highest = map(np.concatenate, zip(*limits))
        states = highest - self._lowest + 1
        densities = [term.log_density for term in terms]
        guards = [guard for term in terms for guard in term.guards]
        densities += [stage(_log_of, guard) for guard in guards if guard.symbols & names]
        outside = [Term("", constant(0.0), tuple(g for g in guards if not g.symbols & names))]
        dependence, pools, parts, size = Dependence([node.value for node in nodes]), [], [], 0
        free: list[np.ndarray] = []
        for density in densities:
            if not (links := dependence(density)).nnz:
                outside.append(Term("", substitute(density, _at_lowest(nodes, limits))))
                continue
            pool, tables = tabulated(density, links, nodes, states, self._lowest)
            tables, is_free = tables._replace(start=tables.start + size), tables.scope[:, 0] < 0
            pools.append(pool)
            parts.append(tables.where(~is_free))
            free.append(tables.start[is_free])
            size += pool.size
        if not parts:  # nothing reads the latents
            pools = [constant(np.zeros(1))]
            parts = [Tables(np.zeros((0, 1), int), np.zeros((0, 1), int), np.zeros(0, int))]
        self._free = np.concatenate([np.zeros(0, int), *free])
        self._summation = Summation(states, stacked_tables(parts), max(size, 1))
        self._pools, self._outside = Program(pools), Density(outside)
        self.reads = frozenset().union(*(term.symbols for term in terms)) - names
        self.states = tuple(sorted(set(states.tolist())))
        self.method = f"summed out, {self._summation.widest:,} states at a time"
        self.seconds = seconds(pools) + _CELL_SECONDS * self._summation.cells
        self.elements = widest(pools) + size + 2 * self._summation.cells

    def given(self, rest: Values, batch: int) -> Conditional:
        pools = self._pools(rest, batch)
        pool = namespace(pools).concatenate([each.T for each in pools])
        pool = pool if is_traced(pool) else np.ascontiguousarray(pool)
        total, conditionals = self._summation.forward(pool)
        free = pool[self._free].sum(axis=0)

        def draw(noise: Noise, count: int) -> tuple[Values, Array]:
            uniform = noise.random((len(self._lowest), count))
            states, log_probability = self._summation.backward(conditionals, uniform)
            return unflattened(self._nodes, states.T + self._lowest), log_probability

        free = namespace(free).where(free > IMPOSSIBLE / 2, free, -np.inf)
        return Conditional(total + free + self._outside(rest, batch), draw)

    def near(self, rest: Values) -> "SummedOut":
        return self

    def step(self, rest: Values) -> Step:
        return NaturalStep(self, self._nodes)


def _log_of(condition: Any) -> Any:
    return jnp.where(condition, 0.0, -jnp.inf)


def _at_lowest(nodes: Sequence[Node], limits: Sequence[Any]) -> dict[str, Expr]:
    return {node.name: constant(low.reshape(node.shape)) for node, (low, _) in zip(nodes, limits)}
