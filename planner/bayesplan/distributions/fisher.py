"""The Fisher information of a model, and the Jeffreys prior that comes from it."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpyro.distributions as dist
from jax.flatten_util import ravel_pytree

from .quadrature import rule_for
from .supports import bare, ends, has_atoms, interior, log_density, name_of, real

_BY_MEAN = (
    *(dist.Poisson, dist.Exponential, dist.GeometricProbs, dist.GeometricLogits),
    *(dist.BernoulliProbs, dist.BernoulliLogits, dist.BinomialProbs, dist.BinomialLogits),
)
"""Exponential families in x alone, whose information about their mean is one over the variance."""
_BY_SHARES = (
    *(dist.CategoricalProbs, dist.CategoricalLogits),
    *(dist.MultinomialProbs, dist.MultinomialLogits),
)

Features = Callable[[Any], Any]


def _elements(law: dist.Distribution) -> tuple[dist.Distribution, tuple[int, ...], Any]:
    """The innermost law, the batch shape that it is repeated to, and which elements count."""
    full, counted = law.shape(), jnp.ones(law.shape(), bool)
    while isinstance(law, dist.Independent | dist.ExpandedDistribution | dist.MaskedDistribution):
        if isinstance(law, dist.MaskedDistribution):
            counted &= jnp.expand_dims(jnp.asarray(law._mask), range(-law.event_dim, 0))
        law = law.base_dist
    rank = len(full) - law.event_dim
    return law, full[:rank], counted.any(axis=tuple(range(rank, len(full))))


def _features(law: Any, shape: tuple[int, ...]) -> tuple[Features, Any]:
    """f and w, along a new first axis, such that the information is the sum of w f' f'^T."""

    def stacked(*parts: Any) -> Any:
        return jnp.stack([jnp.broadcast_to(real(part), shape) for part in parts])

    def events_first(array: Any) -> Any:
        return jnp.moveaxis(jnp.broadcast_to(array, (*shape, array.shape[-1])), -1, 0)

    if type(law) in (dist.Normal, dist.LogNormal):
        return lambda d: stacked(d.loc, d.scale), stacked(1.0, 2.0) / law.scale**2
    if type(law) in _BY_MEAN:
        spread = stacked(law.variance)
        return lambda d: stacked(d.mean), (spread > 0) / jnp.where(spread > 0, spread, 1.0)
    if type(law) in _BY_SHARES:
        weights = getattr(law, "total_count", 1) / events_first(law.probs)
        return lambda d: events_first(d.probs), weights
    if type(law) is dist.MultivariateNormal:
        white = jnp.linalg.inv(law.scale_tril)

        def whitened(d: Any) -> Any:
            spread = 0.5**0.5 * white @ d.covariance_matrix @ white.mT
            parts = (white @ d.loc[..., None])[..., 0], spread.reshape(*spread.shape[:-2], -1)
            return jnp.concatenate([events_first(part) for part in parts])

        return whitened, 1.0
    if law.event_shape:
        raise NotImplementedError(
            f"the Fisher information of {name_of(law)} is not known here. Write the prior's log"
            " density yourself and pass it to joint_prior."
        )
    points, log_weights = rule_for(law, None, None, len(shape)).normalised()
    counts = (log_weights > -60) & jnp.isfinite(points)
    if not has_atoms(law):  # a point that rounds onto an end may have an infinite score
        counts &= jnp.isfinite(log_density(law, jax.lax.stop_gradient(points)))
    points = jnp.where(counts, points, interior(law))
    return lambda d: log_density(d, points), jnp.where(counts, jnp.exp(log_weights), 0.0)


def _refuse_moving_ends(law_of: Callable[[Any], dist.Distribution], theta: Any) -> None:
    def outputs(theta: Any) -> Any:
        return [real(end) for end in ends(bare(_elements(law_of(theta))[0])) if end is not None]

    jaxpr = jax.make_jaxpr(outputs)(theta).jaxpr
    moving = {id(var) for var in jaxpr.invars}
    for eqn in jaxpr.eqns:
        if any(id(var) in moving for var in eqn.invars):
            moving.update(map(id, eqn.outvars))
    if any(id(var) in moving for var in jaxpr.outvars):
        raise ValueError(
            "the Fisher information does not exist, because the support moves with the parameters."
            " Write the prior's log density yourself and pass it to joint_prior."
        )


def fisher_information(law_fn: Callable[..., dist.Distribution], *parameters: Any) -> Any:
    """Of one draw of every element of `law_fn(*parameters)`, about the flattened parameters."""
    theta, unravel = ravel_pytree([real(each) for each in parameters])

    def law_of(theta: Any) -> dist.Distribution:
        return law_fn(*unravel(theta))

    _refuse_moving_ends(law_of, theta)
    law, shape, counted = _elements(law_of(theta))
    features, weights = _features(law, shape)
    slopes = jax.jacfwd(lambda theta: features(_elements(law_of(theta))[0]))(theta)
    weighted = slopes * jnp.where(counted, weights, 0.0)[..., None]
    rows = jnp.broadcast_to(slopes, weighted.shape).reshape(-1, theta.size)
    return rows.T @ weighted.reshape(-1, theta.size)


def jeffreys(law_fn: Callable[..., dist.Distribution]) -> Callable[..., Any]:
    """The log of the Jeffreys prior, half the log determinant of the Fisher information.

    `law_fn` gives the law of the data from the parameters; so does the result the log prior.
    """
    if isinstance(law_fn, dist.Distribution) or not callable(law_fn):
        raise TypeError(
            "jeffreys needs a function from the parameters to the law of the data, such as"
            " lambda p: dist.Binomial(10, p)."
        )

    def log_prior(*parameters: Any) -> Any:
        root = jnp.linalg.cholesky(fisher_information(law_fn, *parameters))
        value = jnp.log(jnp.diagonal(root)).sum()
        return jnp.where(jnp.isnan(value), -jnp.inf, value)

    return log_prior
