"""The Fisher information against closed forms."""

import jax
import jax.numpy as jnp
import numpy as np
import numpyro.distributions as dist
import pytest
from scipy import special

from bayesplan.distributions import censored, fisher_information, jeffreys, truncated
from tests.distributions.test_laws import quickly

X = np.array([[1.0, -1.0], [1.0, 0.5], [1.0, 2.0]])
SEEN = np.array([True, False, True])
P = special.expit(X @ [0.7, 1.5])
ZERO_TRUNCATED = 1.5 / -np.expm1(-1.5)

CASES = {
    "normal": (lambda a, b: dist.Normal(a, b).expand((4,)), np.diag([4, 8]) / 1.5**2),
    "masked logistic regression": (
        lambda a, b: dist.Bernoulli(logits=X @ jnp.stack([a, b])).mask(SEEN).to_event(1),
        X.T * (SEEN * P * (1 - P)) @ X,
    ),
    "multinomial": (
        lambda a, b: dist.Multinomial(6, jnp.stack([a / 4, b / 4, 1 - (a + b) / 4])),
        6 / 4 * (np.diag([1 / 0.7, 1 / 1.5]) + 1 / 1.8),
    ),
    "multivariate normal": (
        lambda a, b: dist.MultivariateNormal(a * np.ones(3), b * np.eye(3)),
        np.diag([3 / 1.5, 3 / 2 / 1.5**2]),
    ),
    "gamma": (dist.Gamma, [[special.polygamma(1, 0.7), -1 / 1.5], [-1 / 1.5, 0.7 / 1.5**2]]),
    "cauchy": (dist.Cauchy, np.eye(2) / 2 / 1.5**2),
    "censored exponential": (
        lambda a, b: censored(dist.Exponential(b), high=1.0),
        np.diag([0, -np.expm1(-1.5) / 1.5**2]),
    ),
    "poisson without zeros": (
        lambda a, b: truncated(dist.Poisson(b), 1),
        np.diag([0, ZERO_TRUNCATED * (2.5 - ZERO_TRUNCATED) / 1.5**2]),
    ),
}


@pytest.mark.parametrize("name", CASES)
def test_the_information_is_its_closed_form(name):
    law_fn, expected = CASES[name]
    found = quickly(lambda a, b: fisher_information(law_fn, a, b), 0.7, 1.5)
    np.testing.assert_allclose(found, expected, 1e-8, 1e-9)


def test_the_prior_of_a_scale_falls_as_its_inverse():
    slope = quickly(jax.grad(jeffreys(lambda scale: dist.Weibull(scale, 2.0))), 4.0)
    assert slope == pytest.approx(-1 / 4)


def test_a_support_that_moves_has_no_information():
    with pytest.raises(ValueError, match="support moves"):
        jeffreys(lambda top: dist.Uniform(0.0, top))(2.0)
