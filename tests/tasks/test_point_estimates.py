import jax.numpy as jnp
import numpy as np
import numpyro.distributions as dist
import pydantic
import pytest
from numpyro import sample
from scipy import optimize, stats

import bayesplan as bp
from benchmarks.workloads import WORKLOADS
from tests.models.eight_schools import EFFECT, ERROR
from tests.models.eight_schools import model as schools
from tests.oracles import answered, fitted

RNG = np.random.default_rng(1)
X = RNG.normal(size=(15, 2))
Y = X @ [1.0, -2.0] + RNG.normal(size=15)
MAP, MARGINAL = (bp.PointEstimateTask(estimate=each) for each in ("map", "marginal_mode"))


def test_the_mean_is_exact_for_gaussian_and_conjugate_latents():
    def model():
        sample("y", dist.Normal(X @ sample("beta", dist.Normal().expand([2])), 0.5), obs=Y)
        sample("k", dist.Binomial(10, sample("p", dist.Beta(2.0, 3.0))), obs=4)
        sample("n", dist.Poisson(2 * sample("rate", dist.Gamma(3.0, 1.0))), obs=5)

    result = answered(bp.PointEstimateTask(), model)
    covariance = np.linalg.inv(np.eye(2) + 4 * X.T @ X)
    np.testing.assert_allclose(result.values["beta"], covariance @ X.T @ Y * 4, rtol=1e-10)
    np.testing.assert_allclose(result.standard_errors["beta"] ** 2, np.diag(covariance))
    for name, law in {"p": stats.beta(6, 9), "rate": stats.gamma(8, scale=1 / 3)}.items():
        assert result.summary()[name] == pytest.approx(
            {"estimate": law.mean(), "standard_error": law.std()}
        )
    assert (result.record.distance, result.record.accuracy) == (0, "exact")


def test_the_mean_is_exact_under_a_common_unknown_variance():
    def model():
        sd = jnp.sqrt(sample("variance", dist.InverseGamma(3.0, 2.0)))
        sample("y", dist.Normal(X @ sample("beta", dist.Normal(0, sd).expand([2])), sd), obs=Y)

    result, inverse = answered(bp.PointEstimateTask(), model), np.linalg.inv(np.eye(2) + X.T @ X)
    mean = inverse @ X.T @ Y
    law = stats.invgamma(10.5, scale=2 + Y @ (Y - X @ mean) / 2)
    np.testing.assert_allclose(result.values["beta"], mean)
    np.testing.assert_allclose(result.standard_errors["beta"] ** 2, law.mean() * np.diag(inverse))
    np.testing.assert_allclose(list(result.summary()["variance"].values()), [law.mean(), law.std()])


def test_a_mean_from_draws_says_how_far_off_it_may_be():
    def switch():
        sample("y", dist.Normal(sample("z", dist.Bernoulli(0.5)), 1.0), obs=1.5)

    result = answered(bp.PointEstimateTask(), switch)
    gap = abs(result.values["z"] - 1 / (1 + np.exp(-1))) / result.standard_errors["z"]
    assert gap <= 4 * result.record.distance < 0.1
    result = answered(bp.PointEstimateTask(), schools, ERROR, EFFECT)
    assert result.values["tau"] == pytest.approx(fitted(schools, ERROR, EFFECT).draws["tau"].mean())
    assert 0.01 < result.record.distance < 0.05


def regression():
    beta, sigma = (
        sample("beta", dist.Normal(0, 3).expand([2])),
        sample("sigma", dist.Gamma(2.0, 1.0)),
    )
    sample("y", dist.Normal(X @ beta, sigma), obs=Y)


@pytest.mark.parametrize("strategy", ["auto", "nuts"])
def test_the_map_and_its_errors_are_those_of_the_joint_density_on_the_natural_scale(strategy):
    def energy(x):
        prior = stats.norm.logpdf(x[:2], 0, 3).sum() + stats.gamma.logpdf(x[2], 2)
        return -prior - stats.norm.logpdf(Y, X @ x[:2], x[2]).sum()

    best = optimize.minimize(energy, [1, -2, 1], method="Nelder-Mead", tol=1e-12).x
    steps = 1e-4 * np.eye(3)
    hessian = [
        [sum(s * t * energy(best + s * a + t * b) for s in (1, -1) for t in (1, -1)) for a in steps]
        for b in steps
    ]
    result = answered(MAP, regression, strategy=strategy)
    table = np.array([list(row.values()) for row in result.summary().values()])
    np.testing.assert_allclose(table[:, 0], best, atol=1e-4)
    np.testing.assert_allclose(table[:, 1] ** 2, np.diag(np.linalg.inv(hessian)) * 4e-8, rtol=0.01)
    assert result.record.distance < 1e-3


def test_the_marginal_mode_integrates_the_coefficients_out():
    def energy(sigma):
        covariance = 9 * X @ X.T + sigma**2 * np.eye(15)
        return -stats.gamma.logpdf(sigma, 2) - stats.multivariate_normal.logpdf(Y, cov=covariance)

    best = optimize.minimize_scalar(energy, (0.5, 1.0)).x
    assert answered(MARGINAL, regression).values["sigma"] == pytest.approx(best, abs=1e-4)


def test_the_marginal_mode_reproduces_lme4_on_insteval():
    task = bp.PointEstimateTask(estimate="marginal_mode", maximise=["intercept", "beta"])
    values = answered(task, WORKLOADS["insteval"]()).values
    found = [value for name, value in values.items() if name.startswith(("sd_", "sigma"))]
    np.testing.assert_allclose(found, [0.32553, 0.51498, 0.07854, 1.17749], rtol=1e-3)


def test_a_mode_at_a_bound_is_reported_as_such():
    result = answered(MARGINAL, schools, ERROR, EFFECT)
    weights = 1 / np.r_[ERROR, 5] ** 2
    assert result.values["tau"] < 1e-4
    assert np.isnan(result.standard_errors["tau"])
    assert result.values["mu"] == pytest.approx(np.average(np.r_[EFFECT, 0], weights=weights))
    assert "bound of tau" in result.warnings[0]


def test_a_density_without_a_mode_is_refused():
    assert answered(MAP, schools, ERROR, EFFECT).premise == "no_mode"
    assert answered(MAP, lambda: sample("z", dist.Bernoulli(0.3))).premise == "no_mode"


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: bp.PosteriorTask(draw=5), "did you mean 'draws'"),
        (lambda: bp.PosteriorTask(num_warmup=5), "it takes draws, chains"),
        (lambda: bp.PointEstimateTask(estimate="mle"), "'map' or 'marginal_mode'"),
        (lambda: bp.PredictiveTask(posterior={}), "instance of Result"),
        (lambda: bp.SimulationTask(values={"a": 1}, do={"a": 2}), "in both"),
    ],
)
def test_a_malformed_task_says_what_it_takes(make, message):
    with pytest.raises(pydantic.ValidationError, match=message):
        make()


def test_the_highest_of_many_modes_is_found_and_not_called_exact():
    times = np.linspace(0, 10, 40)

    def model():
        sample(
            "y",
            dist.Normal(jnp.sin(sample("w", dist.Uniform(0, 10)) * times), 0.3),
            obs=np.sin(7.3 * times),
        )

    plan = bp.compile(bp.from_numpyro(model), MAP)
    results = [plan.run(seed=seed) for seed in range(8)]
    np.testing.assert_allclose([each.values["w"] for each in results], 7.3, atol=1e-3)
    assert results[0].record.accuracy == "searched"


def test_a_kink_or_a_heavy_tail_is_not_given_a_confident_error():
    def lasso():
        sample(
            "y", dist.Normal(sample("b", dist.Laplace().expand([2])), 1.0), obs=np.array([0.2, 3])
        )

    result = answered(MAP, lasso)
    np.testing.assert_allclose(result.values["b"], [0, 2], atol=0.02)
    assert np.isnan(result.standard_errors["b"]).all()
    assert (
        "may not exist"
        in answered(
            bp.PointEstimateTask(), lambda: sample("x", dist.Cauchy().expand([5]))
        ).warnings[0]
    )
