"""The three small models with a fixed 4 x 2 matrix, and eight schools."""

import itertools

import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
import pytest
from scipy import stats

import bayesplan as bp
from tests.models.linear_models import DATA, A, bilinear, false_claim, hierarchical
from tests.oracles import assert_agree, assert_mean, assert_moments, assert_quadrature, fitted

EFFECT = np.array([28.0, 8, -3, 7, -1, 1, 18, 12])
ERROR = np.array([15.0, 10, 16, 11, 9, 11, 10, 18])


def test_log_joint_equals_a_separate_formula_at_27_points():
    graph = bp.trace(hierarchical, DATA)
    vectors = np.array([[0.0, 0.0], [1.0, -2.0], [-0.3, 0.8]])
    for theta, x, sigma in itertools.product([-1.0, 0.2, 1.5], vectors, [0.3, 1.0, 2.5]):
        expected = (
            stats.norm.logpdf(theta)
            + stats.norm.logpdf(x, 0, np.exp(theta)).sum()
            + stats.lognorm.logpdf(sigma, 0.5, scale=np.exp(-0.5))
            + stats.norm.logpdf(DATA, A @ x, sigma).sum()
        )
        value = bp.log_joint(graph, {"theta": theta, "x": x, "sigma": sigma})
        assert value == pytest.approx(expected, abs=1e-12, rel=0)


def test_every_strategy_gives_the_same_posterior():
    graph = bp.trace(hierarchical, DATA)
    plans = {name: bp.compile(graph, strategy=name) for name in ("auto", "gibbs", "nuts")}
    assert [block.variables for block in plans["auto"].blocks if block.exact] == [("x",)]
    assert plans["auto"].sampled == plans["gibbs"].sampled == ("theta", "sigma")
    assert plans["nuts"].sampled == graph.latents
    assert "HMCGibbs" in str(plans["gibbs"])
    results = {name: plan.run(seed=1) for name, plan in plans.items()}
    assert [each.record.backend for each in results.values()][1:] == ["HMCGibbs", "NUTS"]
    for name, other in itertools.product(graph.latents, ("gibbs", "nuts")):
        assert_agree(results["auto"].draws[name], results[other].draws[name])


def test_linearity_is_found_with_nothing_declared():
    plan = bp.compile(bp.trace(bilinear, DATA))
    assert plan.sampled == ("nu",)
    grid = np.linspace(-7, 7, 701)
    marginal = [
        stats.multivariate_normal.logpdf(DATA, cov=np.exp(nu / 5) * A @ A.T + 0.25 * np.eye(4))
        for nu in grid
    ]
    assert_quadrature(plan.run().draws["nu"], grid, marginal + stats.norm.logpdf(grid))


def test_a_false_claim_is_rejected_with_its_departure():
    plan = bp.compile(bp.trace(false_claim, DATA))
    (claim,) = plan.claims
    assert plan.sampled == ("x",)
    assert not claim.holds
    assert claim.departure > 0.1
    assert "rejected, it passes through `exp`" in " ".join(str(plan).split())
    grid = np.stack(np.meshgrid(*[np.linspace(-5, 3, 401)] * 2), axis=-1).reshape(-1, 2)
    density = stats.norm.pdf(grid).prod(1) * stats.norm.pdf(DATA, np.exp(grid @ A.T), 0.5).prod(1)
    assert_mean(plan.run().draws["x"], np.average(grid, axis=0, weights=density))


def schools(centred):
    mu, tau = numpyro.sample("mu", dist.Normal(0, 5)), numpyro.sample("tau", dist.HalfCauchy(5))
    with numpyro.plate("school", 8):
        if centred:
            theta = numpyro.sample("theta", dist.Normal(mu, tau))
        else:
            theta = numpyro.deterministic("theta", mu + tau * numpyro.sample("z", dist.Normal()))
        numpyro.sample("y", dist.Normal(theta, ERROR), obs=EFFECT)


@pytest.mark.parametrize("strategy", ["auto", "gibbs"])
@pytest.mark.parametrize("centred", [True, False])
def test_eight_schools_matches_quadrature(centred, strategy):
    result = fitted(schools, centred, strategy=strategy)
    assert result.plan.sampled == ("tau",)
    assert strategy == "gibbs" or result.record.divergences == 0
    log_tau = np.linspace(-14, 7, 2001)
    tau = np.exp(log_tau)
    covariances = [25 + np.diag(each**2 + ERROR**2) for each in tau]
    marginal = [stats.multivariate_normal.logpdf(EFFECT, cov=each) for each in covariances]
    log_density = marginal + stats.halfcauchy.logpdf(tau, scale=5) + log_tau
    assert_quadrature(np.log(result.draws["tau"]), log_tau, log_density)
    means = [EFFECT - ERROR**2 * np.linalg.solve(each, EFFECT) for each in covariances]
    assert_mean(result.draws["theta"], np.average(means, axis=0, weights=np.exp(log_density)))


@pytest.mark.parametrize("strategy", ["auto", "gibbs", "collapse"])
def test_a_wholly_gaussian_model_needs_no_chain(strategy):
    def model():
        x = numpyro.sample("x", dist.Normal(jnp.zeros(2), 2.0))
        numpyro.sample("d", dist.Normal(A @ x, 0.5), obs=DATA)

    result = fitted(model, strategy=strategy)
    assert (result.plan.sampled, result.record.accuracy) == ((), "exact")
    covariance = np.linalg.inv(np.eye(2) / 4 + 4 * A.T @ A)
    assert_moments(result.draws["x"], covariance @ (4 * A.T @ DATA), np.sqrt(np.diag(covariance)))
