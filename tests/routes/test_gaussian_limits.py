"""Where the Gaussian route must decline, and where its arithmetic is under strain."""

import jax
import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
import pytest
from numpyro import sample
from scipy import stats

import bayesplan as bp
from tests.oracles import assert_mean, assert_moments, assert_quadrature, fitted
from tests.routes.gaussian_models import flat

Y = np.array([0.9, 1.7, 0.4])


@jax.custom_jvp
def lying(x):
    return jnp.sin(x)


lying.defjvp(lambda x, dx: (jnp.sin(x[0]), dx[0]))


@pytest.mark.parametrize(
    ("function", "primitive"),
    [
        (lambda x: jnp.clip(x, -1e6, 1e6), "max"),
        (lambda x: jnp.where(x > 1e6, 0, x), "gt"),
        (lambda x: jnp.abs(x + 1e6), "abs"),
        (lambda x: jax.nn.relu(x + 1e6), "custom_jvp_call"),
        (lambda x: x + 1e-9 * x**2, "integer_pow"),
        (jnp.round, "round"),
        (lambda x: x + jax.lax.stop_gradient(x * x), "stop_gradient"),
        (lying, "custom_jvp_call"),
        (lambda x: x.astype(jnp.float32), "convert_element_type"),
        (lambda x: 1 / (x + 1e6), "div"),
        (lambda x: jax.lax.scan(lambda c, _: (c * x, None), 1.0, length=3)[0], "scan"),
    ],
)
def test_what_only_looks_affine_is_not_certified(function, primitive):
    def model():
        sample("y", dist.Normal(function(sample("x", dist.Normal())), 1.0), obs=Y)

    plan = bp.compile(bp.from_numpyro(model))
    assert plan.sampled == ("x",)
    assert "y (Normal)" in plan.declined[0].reason
    assert f"`{primitive}`" in plan.declined[0].reason
    assert "decla" not in str(plan)


@pytest.mark.parametrize(
    ("extra", "log_density"),
    [
        (
            lambda x: sample("y", dist.TruncatedNormal(x, 1.0, low=0.0), obs=Y),
            lambda x: stats.truncnorm.logpdf(Y, -x, np.inf, x),
        ),
        (
            lambda x: sample("y", dist.Normal(x, 0.3 + 0.2 * x**2), obs=Y),
            lambda x: stats.norm.logpdf(Y, x, 0.3 + 0.2 * x**2),
        ),
        (
            lambda x: (sample("y", dist.Normal(x), obs=Y), numpyro.factor("f", -(x**4))),
            lambda x: stats.norm.logpdf(Y, x) - x**4 / 3,
        ),
        (
            lambda x: sample("y", dist.Uniform(x - 2, x + 2), obs=Y),
            lambda x: stats.uniform.logpdf(Y, x - 2, 4),
        ),
    ],
)
def test_near_misses_are_sampled_and_match_quadrature(extra, log_density):
    result = fitted(lambda: extra(sample("x", dist.Normal())))
    assert result.plan.sampled == ("x",)
    grid = np.linspace(-6, 6, 6001)
    assert_quadrature(result.draws["x"], grid, log_density(grid[:, None]).sum(1) - grid**2 / 2)


def test_a_non_gaussian_factor_removes_only_what_it_touches():
    def model():
        mu, rate = sample("mu", dist.Normal()), sample("rate", dist.Normal())
        a = sample("a", dist.Normal(mu + rate, 1.0).expand([3]))
        sample("y", dist.Normal(a, 1.0), obs=Y)
        sample("count", dist.Poisson(jnp.exp(rate)), obs=4)

    assert bp.compile(bp.from_numpyro(model)).sampled == ("rate",)


def test_of_two_blocks_that_multiply_the_larger_is_taken():
    def model():
        gain = sample("gain", dist.Normal().expand([2]))
        fluxes = jnp.stack([sample(f"flux{k}", dist.Normal()) for k in range(3)])
        sample("y", dist.Normal(gain[np.array([0, 1, 0])] * fluxes, 1.0), obs=Y)

    plan = bp.compile(bp.from_numpyro(model))
    assert plan.sampled == ("gain",)
    assert "multiplies a larger block" in plan.declined[0].reason


@pytest.mark.parametrize(
    "body",
    [
        lambda: sample("y", dist.LogNormal(jnp.log(sample("x", dist.LogNormal()) + 1)), obs=Y),
        lambda: sample("y", dist.LogNormal(jnp.log(sample("x", dist.HalfNormal()))), obs=Y),
        lambda: sample("y", dist.Normal(x := sample("x", dist.LogNormal()), 1e-3 * x), obs=Y),
    ],
)
def test_positivity_alone_does_not_make_log_space_exact(body):
    assert bp.compile(bp.from_numpyro(body)).sampled == ("x",)


RNG = np.random.default_rng(3)
YEAR, UNIT = RNG.uniform(1990, 2020, 400), RNG.normal(size=400)


@pytest.mark.parametrize(
    ("columns", "offset", "noise"),
    [
        ([UNIT], 1e9, 0.01),
        ([YEAR, YEAR**2, YEAR**3], 5.0, 1.0),
        ([1e-9 * UNIT, 1e9 * (YEAR - 2000)], 0.0, 1e-4),
        ([YEAR + 1e7, UNIT], 1e6, 0.1),
    ],
)
def test_offset_and_collinear_data_are_right_to_monte_carlo_error(columns, offset, noise):
    design = np.column_stack([np.ones(400), *columns])
    y = offset + UNIT + noise * np.random.default_rng(4).normal(size=400)

    def model():
        sigma = sample("sigma", dist.ImproperUniform(dist.constraints.positive, (), ()))
        sample("y", dist.Normal(design @ flat("beta", design.shape[1]), sigma), obs=y)

    result = fitted(model)
    assert result.plan.sampled == ("sigma",)
    assert not result.record.events
    q, r = np.linalg.qr(design)
    fit = q.T @ (y - offset)
    variance = np.sum((y - offset - q @ fit) ** 2) / (400 - len(r) - 3)
    assert_mean(result.draws["sigma"] ** 2, variance)
    white = (result.draws["beta"] - offset * np.eye(len(r))[0]) @ r.T - fit
    assert_moments(white, 0.0, np.sqrt(variance))


def test_a_huge_offset_that_is_sampled_keeps_its_digits():
    y = 1e9 + 2 * UNIT + 0.01 * np.random.default_rng(5).normal(size=400)

    def model():
        level = sample("level", dist.StudentT(3.0, 1e9, 10.0))
        sample("y", dist.Normal(level + flat("b") * (UNIT - UNIT.mean()), 0.01), obs=y)

    result = fitted(model)
    assert (result.plan.sampled, result.record.events) == (("level",), ())
    assert_moments(result.draws["level"] - 1e9, np.mean(y - 1e9), 0.01 / 20)


@pytest.mark.parametrize(
    ("mean", "direction"),
    [
        (lambda: np.column_stack([UNIT, YEAR, 2 * UNIT]) @ flat("b", 3), r"\+1 b\[0\] -0.5 b\[2\]"),
        (lambda: flat("a") + flat("b", 300)[np.arange(400) % 300], r"\+1 a -1 b\[0\]"),
        (lambda: flat("b", 3)[np.arange(400) % 2], r"\+1 b\[2\]"),
    ],
)
def test_an_improper_posterior_is_an_error_that_names_the_direction(mean, direction):
    def model():
        sample("y", dist.Normal(mean(), sample("sigma", dist.HalfNormal())), obs=UNIT)

    with pytest.raises(bp.ModelError, match=f"improper.*{direction}"):
        bp.compile(bp.from_numpyro(model))
