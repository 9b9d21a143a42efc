import io

import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
import pytest
from numpyro import sample
from rich.console import Console
from scipy import special

import bayesplan as bp
from tests.oracles import fitted
from tests.tasks.test_samplers import mixed_model

COVARIANCE = np.array([[1.0, 2.85], [2.85, 9.0]])


def correlated():
    x = sample("x", dist.MultivariateNormal(np.array([1.0, -2.0]), COVARIANCE))
    numpyro.deterministic("product", x[0] * x[1])


def report(result):
    console = Console(file=io.StringIO(), width=200)
    bp.audit(result, console)
    return console.file.getvalue()


def test_mean_field_is_too_narrow_on_a_correlated_posterior_and_the_report_says_so():
    result = fitted(correlated, strategy="nuts", sampler="meanfield")
    conditional_sd = np.diag(np.linalg.inv(COVARIANCE)) ** -0.5
    assert result.draws["x"].std(axis=(0, 1)) == pytest.approx(conditional_sd, rel=0.1)
    assert result.record.pareto_k > 0.6
    text = report(result)
    assert text.splitlines()[1].startswith("Approximate")
    assert "too narrow" in text
    assert "R-hat" not in text
    assert "rhat" not in text


@pytest.mark.parametrize("sampler", ["laplace", "fullrank"])
def test_full_covariances_are_recovered_and_labelled_everywhere(sampler):
    result = fitted(correlated, strategy="nuts", sampler=sampler)
    assert result.approximations[0].covariance == pytest.approx(COVARIANCE, rel=0.1)
    assert result.record.accuracy == result.to_arviz().posterior.attrs["accuracy"] == "approximate"
    assert result.summary()["x[0]"]["pareto_k"] < 0.5
    for text in (str(result.plan), repr(result), str(result.summary()), result.warnings[0]):
        assert "approximat" in text


def test_laplace_gives_the_mode_the_evidence_and_delta_method_errors():
    def model():
        rate = sample("rate", dist.ImproperUniform(dist.constraints.positive, (), ()))
        numpyro.factor("kernel", 29 * jnp.log(rate) - 2 * rate)
        numpyro.deterministic("wait", 1 / rate)

    result = fitted(model, sampler="laplace")
    (laplace,) = result.approximations
    assert laplace.mode["rate"] == pytest.approx(15, rel=1e-3)
    assert laplace.covariance == pytest.approx(1 / 30, rel=1e-2)
    stirling_error = 1 / (12 * 30)
    exact = special.gammaln(30) - 30 * np.log(2)
    assert laplace.log_evidence == pytest.approx(exact - stirling_error, abs=2e-3)
    assert result.delta("wait") == pytest.approx((1 / 15, 1 / 15 / np.sqrt(30)), rel=1e-2)


def test_the_delta_method_also_covers_latents_that_were_solved_exactly():
    value, sd = fitted(correlated).delta("product")
    slope = np.array([-2.0, 1.0])
    assert (value, sd) == pytest.approx((-2, np.sqrt(slope @ COVARIANCE @ slope)), rel=0.1)


def test_nested_laplace_is_close_to_the_true_posterior():
    approximate, true = (
        fitted(mixed_model("poisson"), sampler=s) for s in ("nested_laplace", "auto")
    )
    assert approximate.record.accuracy == "approximate"
    assert approximate.record.pareto_k < 0.7
    for name in ("s", "beta", "u"):
        a, b = approximate.draws[name], true.draws[name]
        assert (np.abs(a.mean((0, 1)) - b.mean((0, 1))) < 0.4 * b.std((0, 1))).all()
        assert a.std((0, 1)) == pytest.approx(b.std((0, 1)), rel=0.12)


def test_laplace_is_refused_where_there_is_no_mode():
    refusal = fitted(
        lambda: sample("y", dist.Uniform(0, sample("a", dist.HalfNormal())), obs=1.0),
        sampler="laplace",
    )
    assert refusal.premise == "approximation_unavailable"
