"""What our laws for single numbers share."""

import copy
from typing import Any

import jax
import jax.numpy as jnp
import numpyro.distributions as dist
from numpyro.distributions.batch_util import promote_batch_shape

from bayesplan_backends.arrays import namespace

from .summaries import cdf, quantile
from .supports import univariate
from .tails import is_tabulated


class Univariate(dist.Distribution):
    """A subclass gives `log_tails(x, strict)`, and a density that is -inf outside its support.

    Optional: `inverse(at)`, else found by search; `rule(low, high, rank)`, else quantiles or a
    sum; `tail_powers`, else every moment exists; `has_atoms` and `is_whole`, else as the support.
    """

    def cdf(self, value: Any) -> Any:
        return cdf(self, value)

    def icdf(self, q: Any) -> Any:
        return quantile(self, q)

    def _batched(self, value: Any) -> Any:
        return jnp.broadcast_to(value, jnp.broadcast_shapes(jnp.shape(value), self.batch_shape))


def ranked(value: Any, rank: int) -> Any:
    """With leading axes of length one, so that parameters still line up once they are stacked."""
    if value is None or jnp.ndim(value) >= rank:
        return value
    return namespace(value).reshape(value, (1,) * (rank - jnp.ndim(value)) + jnp.shape(value))


def as_base(law: Any, use: str, *parameters: Any) -> tuple[dist.Distribution, tuple[int, ...]]:
    """The law to build on, and the batch shape of the result."""
    base = univariate(law, use)
    if isinstance(law, dist.MaskedDistribution):
        raise ValueError(f"{use} would lose the mask. Apply it before .mask().")
    shapes = [jnp.shape(each) for each in parameters if each is not None]
    try:
        shape = jnp.broadcast_shapes(law.batch_shape, *shapes)
    except ValueError:
        raise ValueError(
            f"{use} got a distribution of shape {law.batch_shape} and arguments of shapes {shapes}."
            " Give them shapes that broadcast."
        ) from None
    if (missing := len(shape) - len(base.batch_shape)) and is_tabulated(base):
        base = jax.tree.map(lambda leaf: ranked(leaf, jnp.ndim(leaf) + missing), base)
        base._batch_shape = (1,) * missing + base.batch_shape
    return base, shape


@promote_batch_shape.register
def _after_scan(law: Univariate) -> dist.Distribution:
    """NumPyro's scan stacks the parameters of every step, then asks for the new batch shape."""
    law = copy.copy(law)
    shapes = [law.batch_shape]
    if "base_dist" in vars(law):
        law.base_dist = promote_batch_shape(law.base_dist)
        shapes.append(law.base_dist.batch_shape)
    for name, constraint in law.arg_constraints.items():
        if (value := getattr(law, name)) is not None:
            shapes.append(jnp.shape(value)[: jnp.ndim(value) - constraint.event_dim])
    law._batch_shape = jnp.broadcast_shapes(*shapes)
    return law
