"""Conjugate priors as exponential families: log p(x) = sum(eta * statistic(x)) + base(x) - log Z.

Natural parameters and statistics run along a last axis.
"""

from typing import Any, Protocol

import jax.numpy as jnp
import numpy as np
import numpyro.distributions as dist
from jax.scipy.special import gammaln
from scipy.special import poch

from bayesplan_backends.arrays import Array, namespace
from bayesplan_backends.expressions import Expr

from ...graph import Node
from ...graph.laws import is_masked, stage_law, unwrapped
from ..contract import Noise

_TINY, _BELOW_ONE = 1e-300, 1 - 2.0**-52


class Family(Protocol):
    name: str

    def log_normaliser(self, eta: Array) -> Array: ...

    def log_kernel(self, eta: Array, x: Array) -> Array:
        """log p(x) + log Z."""

    def reference(self, shape: tuple[int, ...]) -> np.ndarray:
        """A value at which nothing is extreme."""

    def statistic(self, x: Array) -> Array: ...

    def draw(self, noise: Noise, eta: Array) -> Array: ...

    def moments(self, eta: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The mean and the variance."""


def gamma_moment(shape: np.ndarray, rate: np.ndarray, power: float) -> np.ndarray:
    return np.where(shape + power > 0, poch(shape, power) / rate**power, np.inf)


def _gammas(noise: Noise, shape: Array) -> Array:
    return namespace(shape).maximum(noise.standard_gamma(shape), _TINY)


class Dirichlet:
    name = "Dirichlet"

    def log_normaliser(self, eta: Array) -> Array:
        return gammaln(eta).sum(-1) - gammaln(eta.sum(-1))

    def log_kernel(self, eta: Array, x: Array) -> Array:
        return ((eta - 1) * self.statistic(x)).sum(-1)

    def reference(self, shape: tuple[int, ...]) -> np.ndarray:
        return np.broadcast_to(1 / shape[-1], shape)

    def statistic(self, x: Array) -> Array:
        return jnp.log(x)

    def draw(self, noise: Noise, eta: Array) -> Array:
        xp = namespace(eta)
        if xp is np and eta.min(initial=1) > 0.05:
            gammas = noise.standard_gamma(eta)
        else:  # G(a) = G(a + 1) U^(1/a), in logs, since a small shape underflows
            logs = xp.log(noise.standard_gamma(eta + 1)) + xp.log1p(-noise.random(eta.shape)) / eta
            gammas = xp.exp(logs - logs.max(axis=-1, keepdims=True))
        return xp.clip(gammas / (gammas @ np.ones(eta.shape[-1]))[..., None], _TINY, _BELOW_ONE)

    def moments(self, eta: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        total = eta.sum(axis=-1, keepdims=True)
        return eta / total, eta * (total - eta) / (total**2 * (total + 1))


class Beta(Dirichlet):
    name = "beta"

    def log_normaliser(self, eta: Array) -> Array:
        a, b = eta[..., 0], eta[..., 1]
        return gammaln(a) + gammaln(b) - gammaln(a + b)

    def reference(self, shape: tuple[int, ...]) -> np.ndarray:
        return np.broadcast_to(0.5, shape)

    def statistic(self, x: Array) -> Array:
        return jnp.stack([jnp.log(x), jnp.log1p(-x)], -1)

    def draw(self, noise: Noise, eta: Array) -> Array:
        return super().draw(noise, eta)[..., 0]

    def moments(self, eta: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        mean, variance = super().moments(eta)
        return mean[..., 0], variance[..., 0]


class Gamma:
    """The law of x ** power is gamma, with eta = (shape, rate)."""

    def __init__(self, name: str, power: int) -> None:
        self.name, self.power = name, power

    def log_normaliser(self, eta: Array) -> Array:
        return gammaln(eta[..., 0]) - eta[..., 0] * jnp.log(eta[..., 1])

    def log_kernel(self, eta: Array, x: Array) -> Array:
        return (eta * self.statistic(x)).sum(-1) - jnp.log(x)

    def reference(self, shape: tuple[int, ...]) -> np.ndarray:
        return np.broadcast_to(1.0, shape)

    def statistic(self, x: Array) -> Array:
        return jnp.stack([self.power * jnp.log(x), -(x**self.power)], -1)

    def draw(self, noise: Noise, eta: Array) -> Array:
        return (_gammas(noise, eta[..., 0]) / eta[..., 1]) ** self.power

    def moments(self, eta: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        shape, rate = eta[..., 0], eta[..., 1]
        mean = gamma_moment(shape, rate, self.power)
        return mean, mean**2 / (shape if self.power == 1 else np.maximum(shape - 2, 0))


BETA, DIRICHLET = Beta(), Dirichlet()
GAMMA, INVERSE_GAMMA = Gamma("gamma", 1), Gamma("inverse gamma", -1)


def pair(first: Any, second: Any) -> Array:
    return jnp.stack(jnp.broadcast_arrays(1.0 * first, 1.0 * second), -1)


PRIORS: dict[type, tuple[Family, Any]] = {
    dist.Beta: (BETA, lambda law: pair(law.concentration1, law.concentration0)),
    dist.BetaProportion: (BETA, lambda law: pair(law.concentration1, law.concentration0)),
    dist.Uniform: (BETA, lambda law: pair(1, 1)),
    dist.Dirichlet: (DIRICHLET, lambda law: 1.0 * jnp.asarray(law.concentration)),
    dist.Gamma: (GAMMA, lambda law: pair(law.concentration, law.rate)),
    dist.Chi2: (GAMMA, lambda law: pair(law.concentration, law.rate)),
    dist.Exponential: (GAMMA, lambda law: pair(1, law.rate)),
    dist.InverseGamma: (INVERSE_GAMMA, lambda law: pair(law.concentration, law.rate)),
}
"""Each law's family, and its natural parameters."""


def prior_of(node: Node) -> tuple[Family, Expr] | None:
    """The latent's family and natural parameters, if its prior is plainly one of them."""
    base = unwrapped(node.law)
    if type(base) not in PRIORS or node.scale is not None or is_masked(node.law) or node.in_scan:
        return None
    if type(base) is dist.Uniform and not all(
        not isinstance(bound, Expr) and np.all(bound == end)
        for bound, end in ((base.low, 0), (base.high, 1))
    ):
        return None
    family, natural = PRIORS[type(base)]
    return family, stage_law(natural, base)
