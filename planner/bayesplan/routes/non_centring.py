"""x = loc + scale z, for location-scale latents of any family whose scale is itself a latent."""

from collections.abc import Sequence
from typing import Any

import jax.numpy as jnp
import numpyro.distributions as dist

from bayesplan_backends.arrays import Array
from bayesplan_backends.expressions import Expr, Program, seconds, substitute, symbol, widest

from ..graph import Graph, Node, Values
from ..graph.charts import chart, free_name
from ..graph.laws import leaves, stage_law, unwrapped
from .natural_step import unflattened

_FAMILIES = (
    *(dist.Normal, dist.StudentT, dist.Laplace, dist.Cauchy, dist.Logistic, dist.Gumbel),
    *(dist.SoftLaplace, dist.AsymmetricLaplace, dist.MultivariateNormal, dist.LogNormal),
    *(dist.HalfNormal, dist.HalfCauchy),
)


def _placed(law: dist.Distribution, z: Any) -> tuple[Any, Any]:
    base = unwrapped(law)
    if isinstance(base, dist.MultivariateNormal):
        widths = jnp.diagonal(base.scale_tril, axis1=-2, axis2=-1)
        value, logs = (
            base.loc + jnp.einsum("...ij,...j->...i", jnp.tril(base.scale_tril), z),
            jnp.log(widths),
        )
    elif isinstance(base, dist.HalfNormal | dist.HalfCauchy):
        value = base.scale * jnp.exp(z)
        logs = jnp.log(value)
    else:
        value, logs = base.loc + base.scale * z, jnp.log(base.scale)
        if isinstance(base, dist.LogNormal):
            value, logs = jnp.exp(value), logs + value
    return value, jnp.broadcast_to(logs, z.shape).sum()


class NonCentred:
    method = "non-centred"

    def __init__(self, nodes: Sequence[Node]) -> None:
        self._nodes, log_jacobians = nodes, []
        values: dict[str, Expr] = {}
        for node in nodes:
            placed = stage_law(_placed, node.law, symbol(free_name(node.name), node.shape))
            values[node.name], log_jacobian = substitute(placed, values)
            log_jacobians.append(log_jacobian)
        self._program, self.size = (
            Program([values, log_jacobians]),
            sum(n.value.size for n in nodes),
        )
        self.seconds, self.elements = seconds(self._program.outputs), widest(self._program.outputs)

    def values(self, rest: Values, z: Array) -> tuple[Values, Array]:
        free = {free_name(name): each for name, each in unflattened(self._nodes, z).items()}
        values, log_jacobians = self._program(rest | free, len(z))
        return values, sum(log_jacobians)


def funnelled(graph: Graph, sampled: Sequence[str]) -> list[Node]:
    """The sampled latents that can be non-centred and might gain by it."""
    bounded = (graph[name] for name in sampled if chart(graph[name]).natural.symbols & set(sampled))
    bounding = {name for node in bounded for name in chart(node).natural.symbols}

    def qualifies(node: Node) -> bool:
        base = unwrapped(node.law)
        widths = leaves([vars(base).get("scale"), vars(base).get("scale_tril")])
        reads = {name for each in leaves(base) for name in each.symbols}
        moving = any(each.symbols for each in widths) and reads <= set(sampled)
        return type(base) in _FAMILIES and moving and not node.in_scan and node.name not in bounding

    return [graph[name] for name in sampled if qualifies(graph[name])]
