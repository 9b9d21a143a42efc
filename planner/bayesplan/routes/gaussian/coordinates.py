"""Coordinates in which a block may be Gaussian, and the model's terms rewritten in them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import jax.numpy as jnp
import numpy as np
import numpyro.distributions as dist

from bayesplan_backends.expressions import Expr, constant, rewrite, stage, symbol

from ...graph import Node, Term
from ...graph.charts import chart, free_name
from ...graph.laws import elementwise, is_masked, leaves, stage_law, unwrapped
from ...structure.logarithms import cancel_logarithms
from ..contract import Problem
from .restating import restated

WHITEN_FROM = 8
"""A multivariate normal this large is written loc + L u: its covariance may be near singular."""


@dataclass(frozen=True)
class Chart:
    """A block in its own coordinates."""

    free: dict[str, Expr]
    natural: dict[str, Expr]
    """Each latent in terms of the free coordinates and the latents outside."""
    log_jacobians: tuple[Expr, ...]
    terms: tuple[Term, ...]
    """With the Jacobians included."""
    changes: tuple[str, ...] = ()

    def rewritten(self, replaced: Mapping[Expr, Expr]) -> "Chart":
        densities = [(term.log_density, term.guards) for term in self.terms]
        parts = [self.natural, self.log_jacobians, densities]
        natural, log_jacobians, densities = rewrite(parts, replaced, cancel_logarithms)
        terms = tuple(Term(term.node, *new) for term, new in zip(self.terms, densities))
        return replace(self, natural=natural, log_jacobians=log_jacobians, terms=terms)


def _whitened(law: dist.Distribution, free: Any) -> tuple[Any, Any, Any]:
    base = unwrapped(law)
    if isinstance(base, dist.CirculantNormal):
        size, root = free.shape[-1], jnp.sqrt(base.covariance_rfft)
        value = base.loc + jnp.fft.irfft(root * jnp.fft.rfft(free), size)
        logs = jnp.log(root)[..., np.minimum(np.arange(size), size - np.arange(size))]
    else:
        lower = jnp.tril(base.scale_tril)
        value = base.loc + jnp.einsum("...ij,...j->...i", lower, free)
        logs = jnp.log(jnp.diagonal(lower, axis1=-2, axis2=-1))
    return value, jnp.broadcast_to(logs, free.shape).sum(), dist.Normal().log_prob(free)


def _wants_whitening(node: Node) -> bool:
    base = unwrapped(node.law)
    return (
        type(base) in (dist.MultivariateNormal, dist.CirculantNormal)
        and base.event_shape[0] >= WHITEN_FROM
        and "precision_matrix" not in vars(base)
        and node.scale is None
        and not is_masked(node.law)
        and all(node.name not in each.symbols for each in leaves(base))
    )


def _zero_sum(free: Expr, axes: int) -> tuple[Expr, Expr]:
    """The last element along each axis is minus the sum of the others, which keeps them sparse."""

    def completed(values: Any) -> Any:
        for axis in range(-axes, 0):
            values = jnp.concatenate([values, -values.sum(axis, keepdims=True)], axis)
        return values

    volume = sum(0.5 * np.log(size + 1) * free.size / size for size in free.shape[-axes:])
    return stage(completed, free), constant(volume)


def block_chart(problem: Problem, names: Sequence[str], *, whiten: bool = True) -> Chart:
    graph = problem.graph
    terms = [restated(term, graph[term.node]) for term in problem.touching(names)]
    free, natural, log_jacobians, changes = {}, {}, [], []
    for name in names:
        node, own = graph[name], chart(graph[name])
        free[name], natural[name], log_jacobian = own.free, own.natural, own.log_jacobian
        prior = [term for term in terms if term.log_density is node.log_density]
        if whiten and prior and _wants_whitening(node):
            free[name] = symbol(free_name(name), node.shape)
            natural[name], log_jacobian, standard = stage_law(_whitened, node.law, free[name])
            terms[terms.index(prior[0])] = Term(name, standard)
            changes.append("whitened")
        elif own.natural is not own.free:
            support = (
                elementwise(unwrapped(node.law).support) if own.free.shape != node.shape else None
            )
            if isinstance(support, dist.constraints.zero_sum):
                natural[name], log_jacobian = _zero_sum(own.free, support.event_dim)
            elif support is None:
                changes.append("log space")
            terms.append(Term(name, log_jacobian))
        log_jacobians.append(log_jacobian)
    result = Chart(free, natural, tuple(log_jacobians), tuple(terms), tuple(dict.fromkeys(changes)))
    resolved: dict[Expr, Expr] = {}
    for name in names:  # a whitened latent reads its parents
        reads_block = not natural[name].symbols.isdisjoint(names)
        resolved[graph[name].value] = (
            rewrite(natural[name], resolved) if reads_block else natural[name]
        )
    return result.rewritten(resolved)
