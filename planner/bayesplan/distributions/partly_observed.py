"""Masks that may hide part of an event."""

from typing import Any

import jax.numpy as jnp
import numpy as np
import numpyro.distributions as dist


class PartlyObservedNormal(dist.Distribution):
    """A multivariate normal whose density is the marginal of the elements where `seen` is true."""

    pytree_data_fields = ("base_dist", "seen")
    support = dist.constraints.real_vector

    def __init__(self, base_dist: dist.Distribution, seen: np.ndarray) -> None:
        self.base_dist, self.seen = base_dist, seen
        batch_shape = jnp.broadcast_shapes(base_dist.batch_shape, seen.shape[:-1])
        super().__init__(batch_shape, base_dist.event_shape)

    def sample(self, key: Any, sample_shape: tuple[int, ...] = ()) -> Any:
        return self.base_dist.expand(self.batch_shape).sample(key, sample_shape)

    def log_prob(self, value: Any) -> Any:
        # Each hidden element is swapped for an independent standard normal at zero.
        both = self.seen[..., :, None] & self.seen[..., None, :]
        covariance = jnp.where(both, self.base_dist.covariance_matrix, np.eye(both.shape[-1]))
        residual = jnp.where(self.seen, value, 0.0) - jnp.where(self.seen, self.base_dist.loc, 0.0)
        padded = dist.MultivariateNormal(0.0, covariance).log_prob(residual)
        return padded + 0.5 * np.log(2 * np.pi) * (~self.seen).sum(axis=-1)


def partly_observed(
    law: dist.Distribution, mask: np.ndarray, shape: tuple[int, ...]
) -> dist.Distribution:
    """`law` for observations of `shape`, counting only those where `mask` is true."""
    rows = shape[: len(shape) - law.event_dim]
    if mask.shape in (rows, ()):
        return law.mask(mask)
    if mask.shape != shape:
        raise ValueError(
            f"the mask has shape {mask.shape} but the observations have shape {shape}. Give it"
            " one entry for each observation."
        )
    if isinstance(law, dist.Independent):
        return partly_observed(law.base_dist, mask, shape).to_event(law.reinterpreted_batch_ndims)
    if isinstance(law, dist.ExpandedDistribution):
        return partly_observed(law.base_dist, mask, shape)
    events = tuple(range(-law.event_dim, 0))
    if np.array_equal(mask.all(axis=events), mask.any(axis=events)):
        return law.mask(mask.all(axis=events))
    if isinstance(law, dist.MultivariateNormal | dist.LowRankMultivariateNormal):
        return PartlyObservedNormal(law, mask)
    raise ValueError(
        f"the mask hides part of an event of {type(law).__name__}, which has no such marginal here."
        " Mask whole events, or make the missing elements latents."
    )
