import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
import pandas as pd
import polars as pl
import pytest
from numpyro import sample
from numpyro.contrib.control_flow import scan
from scipy import stats

import bayesplan as bp
from bayesplan.distributions import censored
from tests.oracles import answered, assert_mean, assert_moments, fitted

RNG = np.random.default_rng(2)
X, GROUP = RNG.normal(size=30), pd.Categorical(np.array(list("abc"))[np.arange(30) % 3])
Y = 2 * X + np.array([-1.0, 0, 1])[GROUP.codes] + RNG.normal(0, 0.5, 30)


def grouped(x, group, y=None):
    slope, tau = sample("slope", dist.Normal(0, 3)), sample("tau", dist.LogNormal(0, 0.3))
    effect = sample("effect", dist.Normal(0, tau).expand([group.max() + 1]))
    sample("y", dist.Normal(numpyro.deterministic("mean", slope * x + effect[group]), 0.5), obs=y)


def native(x, group, y):
    slope, tau = bp.sample("slope", dist.Normal(0, 3)), bp.sample("tau", dist.LogNormal(0, 0.3))
    effect = bp.sample("effect", lambda t: dist.Normal(0, t).expand([3]), tau)
    inputs = bp.const("X", x), bp.const("G", group)
    mean = bp.det("mean", lambda b, u, x, g: b * x + u[g], slope, effect, *inputs)
    bp.observe("y", lambda m: dist.Normal(m, 0.5), mean, obs=y)


@pytest.fixture(scope="module")
def fit():
    return fitted(grouped, X, GROUP, Y)


def predicted(result, **task):
    return answered(bp.PredictiveTask(posterior=result, **task), result.graph)


def test_replicates_add_the_noise_to_each_draw_and_score_the_data(fit):
    result = predicted(fit)
    assert_moments(result.draws["y"] - fit.draws["mean"], 0.0, 0.5)
    expected = stats.norm.logpdf(Y, fit.draws["mean"], 0.5)
    np.testing.assert_allclose(result.log_likelihood["y"], expected)
    np.testing.assert_allclose(fit.log_likelihood["y"], expected)
    assert list(result.summary())[:2] == ["y[0]", "y[1]"]
    assert predicted(fit, draws=7).draws["y"].shape == (4, 7, 30)


@pytest.mark.parametrize("extra", [{}, {"y": None}, {"y": [1.0, np.nan]}])
def test_new_inputs_recompute_every_det_and_labels_keep_their_groups(fit, extra):
    result = predicted(fit, data={"x": [10.0, -3.0], "group": ["c", "a"]} | extra)
    mean = fit.draws["slope"][..., None] * [10, -3] + fit.draws["effect"][..., [2, 0]]
    np.testing.assert_allclose(result.draws["mean"], mean)
    assert_moments(result.draws["y"] - mean, 0.0, 0.5)
    assert result.main == ("y",)
    if extra.get("y"):
        np.testing.assert_allclose(
            result.log_likelihood["y"], stats.norm.logpdf(extra["y"], mean, 0.5)
        )
    else:
        assert not result.log_likelihood


def test_the_native_tracer_takes_new_constants():
    fit = bp.compile(bp.trace(native, X, GROUP.codes, Y)).run()
    result = predicted(fit, data={"X": [4.0], "G": [1]})
    assert_moments(
        result.draws["y"][..., 0] - 4 * fit.draws["slope"] - fit.draws["effect"][..., 1], 0, 0.5
    )
    with pytest.raises(bp.ModelError, match="holds 3"):
        predicted(fit, data={"X": [4.0], "G": [3]})
    with pytest.raises(bp.ModelError, match="no argument or data called 'Z'"):
        predicted(fit, data={"Z": [4.0]})


def test_each_unseen_group_gets_one_new_effect_shared_by_its_rows(fit):
    labels = [*np.repeat([f"new {k}" for k in range(20)], 2), "b"]
    result = predicted(fit, data={"x": np.zeros(41), "group": pd.Categorical(labels)})
    mean = result.draws["mean"]
    assert np.array_equal(mean[..., :40:2], mean[..., 1:40:2])
    assert np.array_equal(mean[..., 40], fit.draws["effect"][..., 1])
    standard = mean[..., :40:2] / fit.draws["tau"][..., None]
    assert_moments(standard, 0.0, 1.0)
    assert_mean(standard[..., 0] * standard[..., 1], 0.0)
    assert "effect[new 19]" in result.summary("effect")


def test_latents_that_go_by_row_are_new_for_new_rows_and_summed_out_of_their_density():
    def mixture(y):
        mean = sample("mean", dist.Normal(3.0, 1.0))
        z = sample("z", dist.Bernoulli(0.3).expand([len(y)]))
        sample("y", dist.Normal(mean * z, 0.5), obs=y)

    old, new = np.array([3.1, 2.9, 0.1, 3.0]), np.array([0.0, 0.2, 2.5, -0.3])
    fit = fitted(mixture, old)
    result = predicted(fit, data={"y": new})
    assert_mean(result.draws["z"], 0.3)
    assert "'z' has an element for each row" in result.warnings[0]
    for found, y in ((fit, old), (result, new)):
        parts = stats.norm.pdf(y, fit.draws["mean"][..., None], 0.5), stats.norm.pdf(y, 0, 0.5)
        np.testing.assert_allclose(
            found.log_likelihood["y"], np.log(0.3 * parts[0] + 0.7 * parts[1])
        )
    assert np.array_equal(predicted(fit, data={"y": new}, reuse="z").draws["z"], fit.draws["z"])


def walk(y, ahead=0):
    level = sample("level", dist.GaussianRandomWalk(0.5, len(y) + ahead))
    sample("y", dist.Normal(level[: len(y)], 0.3), obs=y)


def scanned(y, ahead=0):
    def step(level, _):
        level = sample("level", dist.Normal(level, 0.5))
        return level, level

    sample("y", dist.Normal(scan(step, 0.0, None, len(y) + ahead)[1][: len(y)], 0.3), obs=y)


def process(y, ahead=0):
    times = np.arange(1.0, len(y) + ahead + 1)
    level = sample("level", dist.MultivariateNormal(0.0, 0.25 * np.minimum.outer(times, times)))
    sample("y", dist.Normal(level[: len(y)], 0.3), obs=y)


@pytest.mark.parametrize("model", [walk, scanned, process])
def test_a_forecast_continues_each_draws_own_path(model):
    fit = fitted(model, Y[:6])
    level = predicted(fit, data={"ahead": 3}).draws["level"]
    np.testing.assert_allclose(level[..., :6], fit.draws["level"], atol=1e-12)
    assert_moments(np.diff(level[..., 5:]), 0.0, 0.5)


def test_forecast_observations_feed_the_steps_after_them():
    def autoregression(y, ahead=0):
        phi = sample("phi", dist.Normal(0.0, 0.5))
        with numpyro.handlers.condition(data={"y": y}):
            scan(
                lambda last, _: (sample("y", dist.Normal(phi * last, 1.0)), None),
                0.0,
                None,
                len(y) + ahead,
            )

    fit = fitted(autoregression, jnp.asarray(Y))
    y, phi = predicted(fit, data={"ahead": 2}).draws["y"], fit.draws["phi"]
    assert_moments(y[..., 29] - phi * Y[28], 0.0, 1.0)
    assert_moments(y[..., 30] - phi * Y[29], 0.0, 1.0)
    assert_moments(y[..., 31] - phi * y[..., 30], 0.0, 1.0)


def test_masked_values_are_predicted_unless_their_inputs_are_missing_too():
    def model(x, y):
        rate = bp.sample("rate", dist.Gamma(2.0, 1.0))
        parents = rate, bp.const("x", x)
        bp.observe("y", lambda r, x: dist.Poisson(r * x), *parents, obs=y, mask=~np.isnan(y))

    fit = bp.compile(bp.trace(model, [1, 2, np.nan], np.array([4, np.nan, np.nan]))).run()
    y = predicted(fit).draws["y"]
    assert_mean(y[..., 1], 6.0)
    assert np.isnan(y[..., 2]).all()
    assert np.isnan(fit.log_likelihood["y"][0, 0]).tolist() == [False, True, True]


def test_the_hidden_part_of_a_normal_row_is_predicted_from_the_part_that_was_seen():
    def model():
        y, covariance = np.array([[2.0, np.nan]]), np.array([[1, 0.8], [0.8, 1]])
        law = lambda m: dist.MultivariateNormal(m * jnp.ones(2), covariance)  # noqa: E731
        bp.observe("y", law, bp.sample("m", dist.Normal()), obs=y, mask=~np.isnan(y))

    fit = bp.compile(bp.trace(model)).run()
    m = fit.draws["m"]
    assert_moments(predicted(fit).draws["y"][..., 0, 1] - m - 0.8 * (2 - m), 0.0, 0.6)


def test_a_posterior_from_another_model_or_other_data_is_refused(fit):
    for graph, posterior, ground in [
        (bp.from_numpyro(grouped, X, GROUP, Y + 1), fit, "other data"),
        (bp.from_numpyro(walk, Y), fit, "another model"),
        (fit.graph, None, "none was given"),
        (fit.graph, predicted(fit), "predictive result"),
    ]:
        refusal = answered(bp.PredictiveTask(posterior=posterior), graph)
        assert (refusal.premise, ground in refusal.grounds[0]) == ("wrong_posterior", True)


def test_a_latent_that_cannot_grow_is_refused():
    def model(group, y):
        effect = sample("effect", dist.ZeroSumNormal(1.0, (int(group.max()) + 1,)))
        sample("y", dist.Normal(effect[group], 1.0), obs=y)

    assert predicted(fitted(model, GROUP, Y), data={"group": ["d"]}).premise == "cannot_extend"


def test_a_model_that_standardises_or_recodes_its_own_inputs_is_refused():
    def standardised(table):
        z = ((table.x - table.x.mean()) / table.x.std()).to_numpy()
        sample("y", dist.Normal(sample("b", dist.Normal()) * z, 1.0), obs=table.y)

    def recoded(group, y=None):
        labels, codes = np.unique(group, return_inverse=True)
        sample("y", dist.Normal(sample("a", dist.Normal().expand([len(labels)]))[codes]), obs=y)

    table = pd.DataFrame({"x": X, "y": Y})
    for fit, data in [
        (fitted(standardised, table), {"table": table[:3]}),
        (fitted(standardised, table), {"table": pd.concat([table, table + 1])}),
        (fitted(recoded, GROUP.codes, Y), {"group": [2, 1]}),
    ]:
        assert predicted(fit, data=data).premise == "shifting_rows"


def test_new_data_that_do_not_line_up_are_errors(fit):
    def linear(x, y=None):
        sample("y", dist.Normal(x @ sample("b", dist.Normal().expand([x.shape[1]]))), obs=y)

    dummies = fitted(linear, pd.get_dummies(GROUP, dtype=float), Y)
    for result, data, message in [
        (dummies, {"x": pd.get_dummies(["c", "b"])}, r"differ in the columns \['a'\]"),
        (dummies, {"x": np.ones((2, 4))}, r"shape \(3,\) in the fit"),
        (fit, {"y": Y[:5]}, "every input"),
    ]:
        with pytest.raises(bp.ModelError, match=message):
            predicted(result, data=data)
    assert "y" in predicted(fit, data={"x": -X, "y": Y}).log_likelihood


def test_fewer_rows_that_look_like_the_first_fitted_ones_are_new_rows():
    def model(exposure, y=None):
        rate = sample("rate", dist.Gamma(2.0, 1.0).expand([len(exposure)]))
        sample("y", dist.Poisson(rate * exposure), obs=y)

    fit = fitted(model, np.ones(4), [30, 0, 1, 2])
    assert_mean(predicted(fit, data={"exposure": np.ones(2)}).draws["y"], 2.0)


def test_a_new_series_gets_new_hidden_states():
    def chain(y):
        def step(state, y):
            state = sample("state", dist.Bernoulli(0.1 + 0.8 * state))
            sample("y", dist.Categorical(jnp.array([[0.9, 0.1], [0.1, 0.9]])[state]), obs=y)
            return state, None

        scan(step, 0, y)

    fit = fitted(chain, jnp.ones(5, int))
    assert_mean(predicted(fit, data={"y": jnp.zeros(5, int)}).draws["state"][..., 0], 0.1)
    assert not np.isnan(bp.check(fit, "loo")["loo"].figures["pareto_k"])


def test_obs_mask_rows_are_replicated_or_imputed():
    def model():
        mean = sample("mean", dist.Normal())
        with numpyro.plate("row", 2):
            sample("y", dist.Normal(mean), obs=np.array([3.0, 0.0]), obs_mask=np.arange(2) == 0)

    assert_moments(predicted(fitted(model)).draws["y"], 1.5, 1.5**0.5)


def test_censoring_known_only_for_censored_rows_raises_no_false_alarm():
    def survival(months, relapsed):
        law = dist.Exponential(sample("rate", dist.Gamma(2.0, 10.0)))
        sample("y", censored(law, high=np.where(relapsed, np.inf, months)), obs=months)

    months = np.minimum(RNG.exponential(8.0, 200), 8.0)
    checks = bp.check(fitted(survival, months, months < 8))
    assert checks
    assert not checks["posterior_predictive"].applied


@pytest.mark.parametrize("library", [pd, pl])
def test_the_categories_of_a_tables_column_keep_their_fitted_codes(library):
    def table_of(labels):
        column = (
            pd.Categorical(labels)
            if library is pd
            else pl.Series(labels, dtype=pl.Enum(sorted({*labels})))
        )
        return library.DataFrame({"group": column})

    def model(table, y=None):
        codes = table["group"].cat.codes if library is pd else table["group"].to_physical()
        level = bp.sample("level", dist.Normal(0.0, 3.0).expand([3]))
        bp.observe("y", lambda a, g: dist.Normal(a[g], 0.5), level, bp.const("codes", codes), obs=y)

    fit = bp.compile(bp.trace(model, table_of(list(GROUP)), Y)).run()
    y = predicted(fit, data={"table": table_of(["c", "b"])}).draws["y"]
    assert_moments(y - fit.draws["level"][..., [2, 1]], 0.0, 0.5)
