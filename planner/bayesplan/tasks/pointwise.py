"""The log density of each observation, with any latent that is its alone integrated out."""

import itertools
from collections.abc import Callable, Collection, Iterator, Mapping
from functools import cached_property, partial
from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np
import numpyro.distributions as dist

from bayesplan_backends.expressions import Expr, Program, constant, stage, substitute
from bayesplan_backends.samplers.quadrature import log_integrals
from bayesplan_backends.samplers.target import finite_or_lowest

from ..graph import Graph, Node, Values
from ..graph.charts import chart
from ..graph.laws import is_masked, mask_of, stage_law, unwrapped
from ..routes.discrete.codes import Code
from ..routes.discrete.elimination import bounds
from ..structure import Degrees
from ..structure.dependence import Dependence, Entangled
from .draws import Draws, over_draws

MAX_STATES = 1000


def _rows(node: Node, *, fitted: bool) -> Expr:
    """As `fitted`, rows are weighted, and those under a mask are NaN."""
    is_grouped = node.density.size == 1 and node.law.event_dim > unwrapped(node.law).event_dim
    if fitted and not (is_grouped or is_masked(node.law)):
        return node.density

    def density(law: Any, value: Any, scale: Any) -> Any:
        base = unwrapped(law)
        if isinstance(base, dist.CategoricalProbs | dist.CategoricalLogits):
            logs = jnp.where(jnp.isnan(value), jnp.nan, base.log_prob(value.astype(int)))
        else:
            logs = base.log_prob(value)
        # One event that holds all the rows is still a set of rows.
        grouped = () if is_grouped else tuple(range(base.event_dim - law.event_dim, 0))
        if not fitted:
            return logs.sum(grouped)
        mask = jnp.broadcast_to(mask_of(law), logs.shape)
        return jnp.where(mask.any(grouped), scale * jnp.where(mask, logs, 0).sum(grouped), jnp.nan)

    law = node.law if fitted else node.unpatched or node.law
    return stage_law(density, law, node.value, node.scale or constant(1.0))


class _Own(NamedTuple):
    """A latent of which each element is read by one row and nothing else."""

    node: Node
    prior: Expr
    order: np.ndarray
    """The element of each row."""
    states: list[int] | None


def _elementwise_prior(law: Any, value: Any) -> Any:
    return jnp.broadcast_to(unwrapped(law).log_prob(value), value.shape)


def _states(code: Code) -> list[int]:
    codes = np.arange(
        code.low.min(), min(code.high.max(), code.low.min() + MAX_STATES) + 1, dtype=int
    )
    return (code.decode(codes) if code.decode else codes).tolist()


def _own_latents(graph: Graph, node: Node, rows: Expr) -> Iterator[_Own]:
    sites = [each for each in graph.nodes.values() if each.log_density is not None]
    for latent in (graph[name] for name in graph.ordered(rows.symbols)):
        base, size = unwrapped(latent.law), latent.value.size
        if size != rows.size or size < 2 or base.event_dim or latent.scale or is_masked(latent.law):
            continue
        readers = {each for each in sites if latent.name in each.density.symbols}
        limits = bounds(latent) if latent.is_discrete else None
        is_integrable = limits is not None or latent.value.dtype == float
        if readers - {node, latent} or not is_integrable or type(base) is dist.ImproperUniform:
            continue
        prior, links = (
            stage_law(_elementwise_prior, latent.law, latent.value),
            Dependence([latent.value]),
        )
        try:
            read, linked = links(rows), links(prior).tocoo()
        except Entangled:
            continue
        is_paired = (np.diff(read.indptr) == 1).all() and len(np.unique(read.indices)) == size
        if is_paired and (linked.row == linked.col).all():
            yield _Own(latent, prior, read.indices, limits and _states(limits))


def _weighed(order: np.ndarray, law: Any, total: Any, prior: Any, value: Any, free: Any) -> Any:
    support = unwrapped(law).support
    if free is None:
        prior = jnp.where(support(value), prior, -jnp.inf)
    else:
        prior = prior + dist.biject_to(support).log_abs_det_jacobian(free, value)
    return total + prior.ravel()[order].reshape(total.shape)


class Pointwise:
    """Integrates over the rows' own finite latents, and over the first continuous one."""

    def __init__(self, graph: Graph, node: Node, *, fitted: bool = True) -> None:
        self._node, self.rows = node, _rows(node, fitted=fitted)
        found = list(_own_latents(graph, node, self.rows))
        finite = [each for each in found if each.states]
        counts = np.cumprod([len(each.states or ()) for each in finite], dtype=float)
        self._finite = finite[: int((counts <= MAX_STATES).sum())]
        self._smooth = next((each for each in found if each.states is None), None)
        self._own = [*self._finite, *([self._smooth] if self._smooth else [])]
        self.integrated = tuple(each.node.name for each in self._own)

    @cached_property
    def _joint(self) -> Expr:
        """Of each row and its own latents, the continuous one unconstrained."""
        total = self.rows
        for guard in self._node.guards:
            if guard.shape == total.shape:
                total = stage(lambda x, holds: jnp.where(holds, x, -jnp.inf), total, guard)
        for latent, prior, order, states in self._own:
            own = None if states else chart(latent)
            weighed = partial(_weighed, order)
            total = stage_law(weighed, latent.law, total, prior, latent.value, own and own.free)
            total = substitute(total, {latent.name: own.natural}) if own else total
        return total

    def _given_states(self, draws: Mapping[str, np.ndarray]) -> Callable[[Values, int], np.ndarray]:
        joint = Program(self._joint)
        if self._smooth is None:
            return joint
        own, order = chart(self._smooth.node), self._smooth.order
        back = slice(None) if (np.diff(order) == 1).all() else np.argsort(order)
        some = {name: draws[name][0, :200] for name in own.inverse.symbols}
        free = Program(own.inverse)(some, len(some[self._smooth.node.name]))
        free = np.nan_to_num(free.reshape(len(free), -1)[:, order], posinf=0, neginf=0)
        guess = np.median(free, axis=0), np.where(free.std(axis=0) > 0, free.std(axis=0), 1.0)
        is_normal = Degrees.of_blocks([own.free.symbols])(self._joint)[0] <= 2

        def integrated(values: Values, batch: int) -> np.ndarray:
            def heights(x: np.ndarray) -> np.ndarray:
                free = x[:, back].reshape(batch, *own.free.shape)
                return joint(values | {own.free.name: free}, batch).reshape(x.shape)

            start = (np.broadcast_to(each, (batch, len(order))) for each in guess)
            return log_integrals(heights, *start, normal=is_normal).reshape(batch, *self.rows.shape)

        return integrated

    def __call__(self, draws: Mapping[str, np.ndarray]) -> np.ndarray:
        plain = Program(self.rows)
        if not self._own:
            return over_draws(plain, self.rows, draws)
        given, nodes = self._given_states(draws), [each.node for each in self._finite]

        def summed(values: Values, batch: int) -> np.ndarray:
            total = np.full((batch, *self.rows.shape), -np.inf)
            for states in itertools.product(*(each.states or () for each in self._finite)):
                tried = {n.name: np.full((1, *n.shape), k) for n, k in zip(nodes, states)}
                total = np.logaddexp(total, finite_or_lowest(given(values | tried, batch)))
            return np.where(np.isnan(plain(values, batch)), np.nan, total)

        return over_draws(summed, self.rows, draws, [each.prior for each in self._own])


def log_likelihoods(
    graph: Graph,
    names: Collection[str],
    draws: Mapping[str, np.ndarray],
    held_out: Values | None = None,
) -> Draws:
    """With `held_out` data, masks and weights are set aside, and rows that it lacks are NaN."""

    def of(name: str) -> np.ndarray:
        logs = Pointwise(graph, graph[name], fitted=held_out is None)(draws)
        if held_out is not None:
            missing = ~np.isfinite(held_out[name]).reshape(*logs.shape[2:], -1).all(axis=-1)
            logs[:, :, missing] = np.nan
        return logs

    return Draws({}, {name: partial(of, name) for name in names})
