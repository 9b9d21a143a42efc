"""Finite discrete latents summed out, and drawn back jointly."""

from collections.abc import Sequence
from typing import Any

import jax.numpy as jnp
import numpy as np

from bayesplan_backends.arrays import Array, is_traced, namespace
from bayesplan_backends.expressions import (
    Expr,
    Program,
    constant,
    seconds,
    stage,
    substitute,
    widest,
)
from bayesplan_backends.solvers.tables import IMPOSSIBLE, Summation, Tables, stacked_tables

from ...graph import Density, Node, Term, Values
from ...structure.dependence import Dependence
from ..contract import Conditional, Noise, Step
from ..natural_step import NaturalStep, unflattened
from .codes import Code, code_of
from .tabulating import tabulated

_CELL_SECONDS = 1.2e-8


def bounds(node: Node) -> Code | None:
    """The range of each element, if it is finite and fixed."""
    code = code_of(node)
    return code if code and code.is_finite else None


class SummedOut:
    integrates = True

    def __init__(self, nodes: Sequence[Node], limits: Sequence[Any], terms: Sequence[Term]) -> None:
        self._nodes, names = nodes, {node.name for node in nodes}
        self._lowest = np.concatenate([code.low for code in limits]).astype(int)
        states = np.concatenate([code.high for code in limits]).astype(int) - self._lowest + 1
        self._decoders = {n.name: code.decode for n, code in zip(nodes, limits) if code.decode}
        densities = [term.log_density for term in terms]
        guards = [guard for term in terms for guard in term.guards]
        densities += [stage(_log_of, guard) for guard in guards if guard.symbols & names]
        densities = _of_codes(densities, nodes, limits)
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
            drawn = unflattened(self._nodes, states.T + self._lowest)
            decoded = {name: decode(drawn[name]) for name, decode in self._decoders.items()}
            return drawn | decoded, log_probability

        free = namespace(free).where(free > IMPOSSIBLE / 2, free, -np.inf)
        return Conditional(total + free + self._outside(rest, batch), draw)

    def near(self, rest: Values) -> "SummedOut":
        return self

    def step(self, rest: Values) -> Step:
        return NaturalStep(self, self._nodes)


def _log_of(condition: Any) -> Any:
    return jnp.where(condition, 0.0, -jnp.inf)


def _of_codes(densities: list[Expr], nodes: Sequence[Node], codes: Sequence[Code]) -> list[Expr]:
    """The densities with each latent's symbol standing for its codes."""
    pairs = [(node.value, node.name, code) for node, code in zip(nodes, codes)]
    values = {name: stage(code.decode, x) for x, name, code in pairs if code.decode}
    allowed = [stage(_log_of, stage(code.allows, x)) for x, _, code in pairs if code.allows]
    return [*(substitute(densities, values) if values else densities), *allowed]


def _at_lowest(nodes: Sequence[Node], codes: Sequence[Code]) -> dict[str, Expr]:
    return {n.name: constant(c.low.astype(int).reshape(n.shape)) for n, c in zip(nodes, codes)}
