import jax
import jax.numpy as jnp
import numpy as np
import numpyro.distributions as dist
import pytest
from numpyro import sample

import bayesplan as bp
from tests.oracles import dense_gaussian, parts_of
from tests.routes.gaussian_models import MODELS

REST = {"s": 0.7, "t": 1.3}


@pytest.mark.parametrize("name", MODELS)
def test_the_block_is_found_and_equals_the_dense_gaussian(name):
    (part,) = parts_of(MODELS[name])
    assert set(part.coordinates.names) == set(REST)
    (offer,) = part.offers
    log_marginal, mean, covariance, flattened = dense_gaussian(MODELS[name], offer.variables, REST)

    rest = {key: np.array([value]) for key, value in REST.items()}
    conditional = offer.elimination.given(rest, 1)
    assert conditional.log_marginal + part.rest(rest, 1) == pytest.approx(log_marginal, abs=1e-7)
    count = 4000
    draws = flattened(conditional.draw(np.random.default_rng(1), count)[0])
    white = np.linalg.solve(np.linalg.cholesky(covariance), (draws - mean).T)
    assert np.abs(white.mean(axis=1)).max() < 5 / np.sqrt(count)
    assert np.abs(np.atleast_2d(np.cov(white)) - np.eye(len(mean))).max() < 7 / np.sqrt(count)


@pytest.mark.parametrize(
    "name", ["hierarchy", "by_covariance", "trend_from_innovations", "centred_process", "wide"]
)
def test_the_compiled_gradient_equals_differences_of_the_numpy_density(name):
    (part,) = parts_of(MODELS[name])
    point, density = np.array([-0.2, 0.3]), part.target.log_density
    value, gradient = jax.jit(jax.value_and_grad(lambda x: density(x[None])[0]))(point)
    steps = 1e-5 * np.eye(2)
    assert value == pytest.approx(density(point[None])[0], abs=1e-8)
    assert gradient == pytest.approx((density(point + steps) - density(point - steps)) / 2e-5, 1e-5)


@pytest.mark.parametrize("spelling", ["factor", "diagonal"])
def test_zeros_beside_the_scales_that_are_read_leave_the_gradient_finite(spelling):
    size = 70
    lower, y = np.eye(size) + np.eye(size, k=-1) / 2, np.sin(np.arange(size))

    def model():
        factor = jnp.diag(sample("s", dist.HalfNormal().expand([size]))) @ lower
        mean = sample("mean", dist.Normal()) * np.ones(size)
        if spelling == "factor":
            sample("y", dist.MultivariateNormal(mean, scale_tril=factor), obs=y)
        else:
            sample("y", dist.Normal(mean, jnp.diagonal(factor)), obs=y)

    (part,) = parts_of(model)
    point, density = np.cos(np.arange(size)) / 3, part.target.log_density
    gradient = jax.jit(jax.grad(lambda x: density(x[None])[0]))(point)
    steps = 1e-5 * np.eye(size)
    differences = (density(point + steps) - density(point - steps)) / 2e-5
    assert gradient == pytest.approx(differences, abs=1e-6)


@pytest.mark.parametrize("product", [lambda b, x: (b * x) ** 2, lambda b, x: b / x * (2 * b)])
def test_a_logarithm_keeps_the_factors_that_are_negative_in_pairs(product):
    def model():
        b, x = 0.3 + sample("b", dist.Laplace()), sample("x", dist.LogNormal().expand([3]))
        sample("y", dist.Normal(jnp.log(product(b, x)), 1.0), obs=np.array([0.0, 1.0, -1.0]))

    (part,) = parts_of(model)
    assert part.offers[0].method.startswith("log space")
    expected = [dense_gaussian(model, ["x"], {"b": b})[0] for b in (-0.8, 0.8)]
    assert part.target.log_density(np.array([[-0.8], [0.8]])) == pytest.approx(expected)


def switched(predictor):
    def model():
        b, x = sample("b", dist.Laplace(1.0, 1.0)), sample("x", dist.Normal().expand([4]))
        sample("y", dist.Normal(predictor(b, x), 0.5), obs=np.array([0.3, -1.0, 2.0, 0.5]))

    return model


GAINS = {
    "floor at zero": (lambda b: jnp.maximum(b, 0), False),
    "relu": (jax.nn.relu, False),
    "threshold": (lambda b: b > np.array([-9, 0, -9, 0]), False),
    "floor above zero": (lambda b: jnp.maximum(b, 0.1), True),
    "softplus": (jax.nn.softplus, True),
    "exponential of a switch": (lambda b: jnp.exp(jnp.where(b > 0, b, 0)), True),
}


@pytest.mark.parametrize("name", GAINS)
def test_innovations_are_exchanged_for_states_only_if_they_cannot_be_switched_off(name):
    gain, is_exchanged = GAINS[name]
    model = switched(lambda b, x: jnp.cumsum(gain(b) * x))
    (part,) = parts_of(model)
    assert ("in states" in part.offers[0].method) == is_exchanged
    expected = dense_gaussian(model, ["x"], {"b": -0.7})[0]
    assert part.target.log_density(np.array([[-0.7]])) == pytest.approx(expected)


@pytest.mark.parametrize("likelihood", [dist.Normal, dist.Logistic])
def test_a_block_that_a_branch_not_taken_would_spoil_is_declined(likelihood):
    def model():
        b, x = sample("b", dist.Laplace(1.0, 1.0)), sample("x", dist.Normal().expand([12]))
        sample("y", likelihood(jnp.where(b > 0, x * jnp.sqrt(b), x), 0.5), obs=np.ones(12))

    plan = bp.compile(bp.from_numpyro(model))
    assert {block.route for block in plan.blocks} == {"sampled"}
    assert any("undefined at some values" in each.reason for each in plan.declined)


def test_no_expansion_is_offered_where_the_likelihood_is_singular_at_the_origin():
    def model():
        x = sample("x", dist.Normal().expand([9]))
        sample("y", dist.Normal(jnp.log(x**2), sample("s", dist.HalfNormal())), obs=np.ones(9))

    plan = bp.compile(bp.from_numpyro(model))
    assert {block.route for block in plan.blocks} == {"sampled"}
    assert any("zero at the origin" in each.reason for each in plan.declined)
