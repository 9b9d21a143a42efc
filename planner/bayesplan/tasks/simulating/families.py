"""Laws as functions of noise from NumPy's generator, which needs no compiling."""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpyro.distributions as dist
from jax.scipy.special import logsumexp

from ...distributions.partly_observed import PartlyObservedNormal
from ...graph.laws import unwrapped


class Family(NamedTuple):
    method: str
    """Of the generator."""
    value: Callable[[Any, Any], Any] = lambda law, noise: noise
    noise: Callable[[Any, Any, Any], Any] | None = None
    """From a law, a value and fresh noise, to a draw of the noise given that value."""
    arguments: Callable[[Any], list[Any]] = lambda law: []
    completed: Callable[[Any, Any, Any, Any], Any] | None = None
    """From a law, a fresh draw, values and where those are known, to a draw given them."""


def _located(method: str) -> Family:
    return Family(
        method,
        lambda law, noise: law.loc + law.scale * noise,
        lambda law, value, fresh: (value - law.loc) / law.scale,
    )


def _gumbel_given(law: Any, value: Any, fresh: Any) -> Any:
    """The largest perturbed logit is Gumbel; each other one is a Gumbel cut off there."""
    logits, chosen = law.logits, jax.nn.one_hot(value, fresh.shape[-1]) > 0
    top = jnp.where(chosen, fresh, 0).sum(-1, keepdims=True) + logsumexp(logits, -1, keepdims=True)
    return jnp.where(chosen, top - logits, -jnp.logaddexp(logits - top, -fresh))


def _normal_given(law: Any, fresh: Any, values: Any, known: Any) -> Any:
    """Matheron's rule: a fresh draw, moved by its regression on the known elements."""
    covariance = law.covariance_matrix
    among = jnp.where(known[..., None] & known[..., None, :], covariance, jnp.eye(known.shape[-1]))
    gap = jnp.where(known, values - fresh, 0.0)[..., None]
    lower = jnp.broadcast_to(jnp.linalg.cholesky(among), (*gap.shape[:-1], gap.shape[-2]))
    return fresh + (covariance @ jax.scipy.linalg.cho_solve((lower, True), gap))[..., 0]


def _walk_given(law: Any, fresh: Any, values: Any, known: Any) -> Any:
    last = known & ~jnp.roll(known, -1, -1)
    return fresh + jnp.where(last, values - fresh, 0.0).sum(-1, keepdims=True)


def _positive(x: Any) -> Any:
    """NumPy raises on what an overflow in a vague prior would pass it."""
    return jnp.clip(jnp.nan_to_num(1.0 * x), 1e-300, 1e15)


def _chance(p: Any) -> Any:
    return jnp.clip(jnp.nan_to_num(p), 0.0, 1.0)


def _counts(law: Any) -> list[Any]:
    size = _positive(law.concentration)
    return [size, size / (size + _positive(size / law.rate))]


_GAMMA = Family(
    "standard_gamma", lambda law, x: x / law.rate, None, lambda law: [_positive(law.concentration)]
)
_BERNOULLI = Family(
    "random",
    lambda law, u: u < law.probs,
    lambda law, value, u: jnp.where(value > 0, u * law.probs, law.probs + u * (1 - law.probs)),
)
_CATEGORICAL = Family("gumbel", lambda law, g: jnp.argmax(law.logits + g, -1), _gumbel_given)
_BINOMIAL = Family(
    "binomial", arguments=lambda law: [jnp.asarray(law.total_count).astype(int), _chance(law.probs)]
)
_VECTOR = Family(
    "standard_normal",
    lambda law, z: law.loc + (jnp.tril(law.scale_tril) @ z[..., None])[..., 0],
    completed=_normal_given,
)

FAMILIES: dict[type, Family] = {
    dist.Normal: _located("standard_normal"),
    dist.Cauchy: _located("standard_cauchy"),
    dist.Laplace: _located("laplace"),
    dist.Logistic: _located("logistic"),
    dist.Gumbel: _located("gumbel"),
    dist.StudentT: _located("standard_t")._replace(
        noise=None, arguments=lambda law: [_positive(law.df)]
    ),
    dist.LogNormal: Family(
        "standard_normal",
        lambda law, z: jnp.exp(law.loc + law.scale * z),
        lambda law, value, fresh: (jnp.log(value) - law.loc) / law.scale,
    ),
    dist.HalfNormal: Family("standard_normal", lambda law, z: law.scale * jnp.abs(z)),
    dist.HalfCauchy: Family("standard_cauchy", lambda law, z: law.scale * jnp.abs(z)),
    dist.Uniform: Family(
        "random",
        lambda law, u: law.low + (law.high - law.low) * u,
        lambda law, value, fresh: (value - law.low) / (law.high - law.low),
    ),
    dist.Exponential: Family(
        "standard_exponential", lambda law, x: x / law.rate, lambda law, x, fresh: x * law.rate
    ),
    dist.Weibull: Family(
        "standard_exponential",
        lambda law, x: law.scale * x ** (1 / law.concentration),
        lambda law, value, fresh: (value / law.scale) ** law.concentration,
    ),
    dist.Gamma: _GAMMA,
    dist.Chi2: _GAMMA,
    dist.InverseGamma: _GAMMA._replace(value=lambda law, x: law.rate / x),
    dist.Beta: Family(
        "beta",
        lambda law, x: jnp.clip(x, 1e-300, 1 - 2.0**-53),
        arguments=lambda law: [_positive(law.concentration1), _positive(law.concentration0)],
    ),
    dist.Poisson: Family("poisson", arguments=lambda law: [_positive(law.rate)]),
    **dict.fromkeys((dist.BernoulliProbs, dist.BernoulliLogits), _BERNOULLI),
    **dict.fromkeys((dist.CategoricalProbs, dist.CategoricalLogits), _CATEGORICAL),
    **dict.fromkeys((dist.BinomialProbs, dist.BinomialLogits), _BINOMIAL),
    **dict.fromkeys(
        (
            *(dist.GammaPoisson, dist.NegativeBinomial2),
            *(dist.NegativeBinomialProbs, dist.NegativeBinomialLogits),
        ),
        Family("negative_binomial", arguments=_counts),
    ),
    **dict.fromkeys((dist.MultivariateNormal, dist.LowRankMultivariateNormal), _VECTOR),
    dist.GaussianRandomWalk: Family(
        "standard_normal",
        lambda law, z: jnp.asarray(law.scale)[..., None] * jnp.cumsum(z, -1),
        completed=_walk_given,
    ),
}


def noise_shape(law: Any, shape: tuple[int, ...]) -> tuple[int, ...]:
    if FAMILIES.get(type(law)) is not _CATEGORICAL:
        return shape
    return (*shape, (law.probs if type(law) is dist.CategoricalProbs else law.logits).shape[-1])


def drawn_from(law: Any) -> Any:
    """The law under masks, expansion and event reshaping."""
    law = unwrapped(law)
    return unwrapped(law.base_dist) if isinstance(law, PartlyObservedNormal) else law
