"""The table of conjugate pairs."""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpyro.distributions as dist

from bayesplan_backends.arrays import Array

from .families import BETA, DIRICHLET, GAMMA, INVERSE_GAMMA, Family, pair


class Pair(NamedTuple):
    child: str
    parameter: str
    """The child's parameter that the latent must be."""
    gain: Callable[[Any, Array], Array]
    """What each observation adds to the natural parameters, from the child's law at the family's
    reference value, where a gamma's parameter is just its exposure."""
    power: float = 1.0
    """The parameter is an exposure times the gamma variable to this power."""


def _normal(law: Any, y: Array) -> Array:
    return pair(0.5, 0.5 * ((y - law.loc) / law.scale) ** 2)


_OF_A_GAMMA = {
    dist.Poisson: Pair("Poisson", "rate", lambda law, y: pair(y, law.rate)),
    dist.Exponential: Pair("exponential", "rate", lambda law, y: pair(1, law.rate * y)),
    dist.Gamma: Pair("gamma", "rate", lambda law, y: pair(law.concentration, law.rate * y)),
    dist.InverseGamma: Pair(
        "inverse gamma", "rate", lambda law, y: pair(law.concentration, law.rate / y)
    ),
    dist.Normal: Pair("normal", "scale", _normal, -0.5),
    dist.LogNormal: Pair("log-normal", "scale", lambda law, y: _normal(law, jnp.log(y)), -0.5),
}

PAIRS: dict[Family, dict[type, Pair]] = {
    BETA: {
        dist.BernoulliProbs: Pair("Bernoulli", "probs", lambda law, y: pair(y, 1 - 1.0 * y)),
        dist.BinomialProbs: Pair("binomial", "probs", lambda law, y: pair(y, law.total_count - y)),
        dist.GeometricProbs: Pair("geometric", "probs", lambda law, y: pair(1, y)),
        dist.NegativeBinomialProbs: Pair(
            "negative binomial", "probs", lambda law, y: pair(y, law.total_count)
        ),
    },
    DIRICHLET: {
        dist.CategoricalProbs: Pair(
            "categorical",
            "probs",
            lambda law, y: jax.nn.one_hot(y.astype(int), law.probs.shape[-1]),
        ),
        dist.MultinomialProbs: Pair("multinomial", "probs", lambda law, y: 1.0 * y),
    },
    GAMMA: _OF_A_GAMMA,
    INVERSE_GAMMA: _OF_A_GAMMA,
}
