import io

import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
import pytest
from arviz_stats.base import array_stats
from numpyro import sample
from rich.console import Console
from scipy import stats

import bayesplan as bp
from bayesplan.tasks import progress
from bayesplan_backends.samplers.diagnostics import diagnose
from tests.models.eight_schools import EFFECT, ERROR
from tests.models.eight_schools import model as schools
from tests.oracles import assert_mean, assert_moments, assert_quadrature, fitted


@pytest.fixture(scope="module")
def result():
    return fitted(schools, ERROR, EFFECT, seed=3)


def test_an_unseeded_run_records_its_seed(result):
    first = result.plan.run(seed=None)
    assert np.array_equal(first.draws["mu"], result.plan.run(seed=first.record.seed).draws["mu"])


def test_fingerprints_tell_data_from_model(result):
    other = fitted(schools, ERROR, EFFECT + 1).record
    assert other.model_fingerprint == result.record.model_fingerprint
    assert other.data_fingerprint != result.record.data_fingerprint
    priors = dist.Uniform(0, 1), dist.Uniform(1, 2), dist.Normal(0, 1), dist.Normal(0, 2)
    records = [fitted(lambda prior: sample("x", prior), each).record for each in priors]
    assert len({each.model_fingerprint for each in records}) == 4


def test_a_terminal_gets_a_progress_bar(result, monkeypatch):
    console = Console(file=io.StringIO(), force_terminal=True)
    monkeypatch.setattr(progress, "Console", lambda stderr: console)
    monkeypatch.setattr(progress, "QUIET_SECONDS", 0.0)
    result.plan.run()
    assert "%" in console.file.getvalue()


def test_the_summary_holds_the_usual_statistics(result):
    row, draws = result.summary()["theta[2]"], result.draws["theta"][..., 2]
    assert row["mean"] == pytest.approx(draws.mean())
    assert row["sd"] == pytest.approx(draws.std(ddof=1))
    assert row["q95"] == pytest.approx(np.quantile(draws, 0.95))
    assert row["mcse"] == pytest.approx(array_stats.mcse(draws, method="mean"))
    assert row["ess_bulk"] == pytest.approx(array_stats.ess(draws, method="bulk"))
    assert row["ess_tail"] == pytest.approx(
        array_stats.ess(draws, method="tail", prob=(0.05, 0.95))
    )
    assert row["rhat"] == pytest.approx(array_stats.rhat(draws))
    assert list(result.summary("tau")) == ["tau"]


@pytest.mark.parametrize("shape", [(4, 1000), (1, 301), (3, 9)])
def test_the_diagnostics_are_arvizs(shape):
    noise = np.random.default_rng(0).normal(size=(*shape, 4))
    draws = np.dstack([noise, noise.cumsum(1), np.round(noise), noise - np.roll(noise, 1, 1)])
    found, axes = diagnose(draws), {"chain_axis": 0, "draw_axis": 1}
    np.testing.assert_allclose(found.ess_bulk, array_stats.ess(draws, method="bulk", **axes))
    tail = array_stats.ess(draws, method="tail", prob=(0.05, 0.95), **axes)
    np.testing.assert_allclose(found.ess_tail, tail)
    np.testing.assert_allclose(found.mcse, array_stats.mcse(draws, method="mean", **axes))
    if shape[0] > 1 and shape[1] % 2 == 0:
        np.testing.assert_allclose(found.rhat, array_stats.rhat(draws, **axes))


@pytest.mark.parametrize(("chains", "draws"), [(1, 1), (1, 300), (3, 777)])
def test_any_number_of_draws_may_be_asked_for(chains, draws):
    result = fitted(schools, ERROR, EFFECT, chains=chains, draws=draws)
    assert result.draws["theta"].shape == (chains, draws, 8)
    assert len(result.summary()) == 10


@pytest.mark.parametrize("strategy", ["auto", "gibbs", "nuts"])
def test_bounds_that_move_with_another_latent_are_right(strategy):
    def model():
        a = sample("a", dist.Gamma(4.0, 2.0))
        b = sample("b", dist.Uniform(0.0, a).expand([2]).to_event(1))
        sample("y", dist.Normal(sample("x", dist.Normal(b[0], 0.6)), 0.8), obs=2.5)

    grid = np.linspace(1e-4, 14, 3000)
    likelihood = (stats.norm.cdf(grid - 2.5) - stats.norm.cdf(-2.5)) / grid
    log_density = stats.gamma.logpdf(grid, 4, scale=0.5) + np.log(likelihood)
    assert_quadrature(fitted(model, strategy=strategy).draws["a"], grid, log_density)


def test_a_narrow_prior_far_from_zero_needs_no_help():
    def model():
        sample("y", dist.Poisson(jnp.exp(sample("a", dist.Normal(55.0, 0.1)) - 54)), obs=3)

    grid = np.linspace(54, 56, 2001)
    log_density = stats.norm.logpdf(grid, 55, 0.1) + stats.poisson.logpmf(3, np.exp(grid - 54))
    assert_quadrature(fitted(model).draws["a"], grid, log_density)


def two_modes():
    x = sample("x", dist.Normal(0.5, 2.0))
    sample("y", dist.Normal(x**2, 0.3), obs=9.0)


def test_two_separate_modes_are_found_in_proportion():
    grid = np.linspace(-4, 4, 8001)
    density = stats.norm.pdf(grid, 0.5, 2) * stats.norm.pdf(9, grid**2, 0.3)
    assert_mean(fitted(two_modes).draws["x"] > 0, np.average(grid > 0, weights=density))


def test_chains_that_cannot_mix_escalate_and_then_raise_with_their_draws():
    with pytest.raises(bp.ConvergenceError, match="R-hat") as caught:
        fitted(two_modes, strategy="nuts")
    result = caught.value.result
    assert result.draws["x"].shape == (4, 1000)
    assert result.record.stopped == "budget"
    assert any("again" in event for event in result.record.events)
    assert result.warnings[0].startswith("The chains did not converge")


def test_many_dimensions_without_structure_go_to_nuts():
    scales = np.geomspace(0.01, 100, 80)
    result = fitted(lambda: sample("x", dist.Logistic(3.0, scales)))
    assert result.record.backend == "NUTS"
    assert_moments(result.draws["x"], 3.0, scales * np.pi / np.sqrt(3))


def test_a_gradient_that_is_never_finite_is_blamed_on_its_node():
    def model():
        x = sample("x", dist.Logistic().expand([70]))
        numpyro.factor("root", jnp.where(x < 1e3, 0.0, jnp.sqrt(x - 1e3)))

    with pytest.raises(bp.ModelError, match=r"'root'.*gradient"):
        fitted(model)
