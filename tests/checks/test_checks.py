import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
import pytest
from arviz_stats.base import array_stats
from numpyro import sample
from scipy import stats
from scipy.special import logsumexp

import bayesplan as bp
from bayesplan.checks.finding import Subject
from bayesplan.checks.loo import leave_one_out
from tests.models.eight_schools import EFFECT, ERROR
from tests.models.eight_schools import model as schools
from tests.oracles import answered, fitted

RNG = np.random.default_rng(3)
X = RNG.normal(size=(200, 2))
Y = X @ [1.0, -0.5] + RNG.normal(size=200)
TRAIN, TEST = slice(100), slice(100, None)


def regression(x, y, prior=dist.Normal(0.0, 3.0)):  # noqa: B008
    beta = sample("beta", prior.expand([x.shape[1]]))
    sample("y", dist.Normal(x @ beta, sample("sigma", dist.HalfNormal(3.0))), obs=y)


@pytest.fixture(scope="module")
def fit():
    return fitted(regression, X[TRAIN], Y[TRAIN])


def test_a_correct_model_passes_every_check_and_each_says_what_that_does_not_show(fit):
    checks = bp.check(fit, held_out={"x": X[TEST], "y": Y[TEST]})
    assert [(each.applied, each.passed) for each in checks.values()] == [(True, True)] * 7
    assert checks
    assert all("does not show" in each.limits for each in checks.values())
    assert fit.checks == dict(checks)
    skipped = bp.check(fit, "held_out")["held_out"]
    assert (skipped.applied, skipped.passed) == (False, None)


def product(y):
    a, b = sample("a", dist.LogNormal()), sample("b", dist.LogNormal())
    sample("y", dist.Normal(a * b, 1.0), obs=y)


OUTLIER = np.vstack([X[:20], [30.0, 0.0]]), np.r_[Y[:20], -30.0]


@pytest.mark.parametrize(
    ("name", "model", "arguments", "finding"),
    [
        ("prior_predictive", regression, (X, 1e3 * Y), "of y is"),
        ("posterior_predictive", regression, (X, Y + RNG.standard_cauchy(200)), "imum of y"),
        ("loo", regression, OUTLIER, "above 0.7 for y at row 20"),
        ("held_out", regression, (X[TRAIN], X[TRAIN] @ [1, -0.5] + Y[TRAIN] / 9), "of 100 new"),
        (
            "identifiability",
            regression,
            (X[:, [0, 1, 0]] * [1, 1, 2], Y),
            "+1 beta[0] -0.5 beta[2]",
        ),
        ("identifiability", product, (Y[:3] + 1,), "+1 unconstrained a -1 unconstrained b"),
        ("prior_sensitivity", regression, (X, Y, dist.Normal(2.0, 0.1)), "conflict"),
    ],
)
def test_each_check_fails_on_a_model_built_to_fail_it(name, model, arguments, finding):
    result = fitted(model, *arguments)
    checks = bp.check(result, name, held_out={"x": X[TEST], "y": Y[TEST]})
    assert (checks.failed, bool(checks)) == ((name,), False)
    assert finding in " ".join(checks[name].findings)
    assert checks[name].remedy


def test_the_chain_check_fails_on_a_poor_approximation():
    def bimodal():
        sample("y", dist.Cauchy(sample("x", dist.Cauchy(0.0, 0.1)), 10.0), obs=9.0)

    assert bp.check(fitted(bimodal, sampler="laplace"), "chains").failed == ("chains",)


def test_hierarchies_offsets_and_one_large_event_are_identified():
    def non_centred():
        mu, tau = sample("mu", dist.Normal(0, 5)), sample("tau", dist.HalfNormal(5))
        sample(
            "y", dist.Normal(mu + tau * sample("z", dist.Normal().expand([8])), ERROR), obs=EFFECT
        )

    def process():
        length, noise = sample("length", dist.LogNormal()), sample("noise", dist.LogNormal())
        kernel = jnp.exp(-jnp.abs(X[:9, :1] - X[:9, 0]) / length) + noise * np.eye(9)
        sample("y", dist.MultivariateNormal(0.0, kernel), obs=Y[:9])

    years = np.vander(2000.0 + np.arange(30), 3)
    for arguments in [
        (schools, ERROR, EFFECT),
        (non_centred,),
        (process,),
        (regression, years, Y[:30]),
    ]:
        assert bp.check(fitted(*arguments), "identifiability")["identifiability"].passed


def test_a_check_that_cannot_apply_says_why():
    flat = dist.ImproperUniform(dist.constraints.real, (), ())
    found = bp.check(fitted(regression, X, Y, flat), "prior_predictive")["prior_predictive"]
    assert (found.applied, found.passed) == (False, None)
    assert "'beta' is flat" in found.findings[0]


def test_loo_equals_arviz(fit):
    expected = array_stats.loo(fit.log_likelihood["y"], chain_axis=0, draw_axis=1)[0]
    np.testing.assert_allclose(leave_one_out(Subject(fit)).elpd, expected, atol=1e-3)


def hierarchy(seen):
    mu, tau = sample("mu", dist.Normal(0, 5)), sample("tau", dist.HalfNormal(10))
    theta = sample("theta", dist.Normal(mu, tau).expand([8]))
    sample("y", dist.Normal(theta, ERROR / 3).mask(seen), obs=EFFECT)


def school_density(draws, k):
    return stats.norm.pdf(EFFECT[k], draws["mu"], np.hypot(draws["tau"], ERROR[k] / 3))


MIXED, COUNTS = (
    np.array([-0.3, 0.4, 0.1, 2.8, 3.5, 1.6, -0.8, 2.4]),
    np.array([0, 3, 1, 9, 2, 4, 0, 5]),
)


def mixture(seen):
    mean, weight = sample("mean", dist.Normal(3, 1)), sample("weight", dist.Beta(2.0, 2.0))
    z = sample("z", dist.Bernoulli(weight).expand([8]))
    sample("y", dist.Normal(mean * z, 0.8).mask(seen), obs=MIXED)


def mixture_density(draws, k):
    parts = stats.norm.pdf(MIXED[k], draws["mean"], 0.8), stats.norm.pdf(MIXED[k], 0, 0.8)
    return draws["weight"] * parts[0] + (1 - draws["weight"]) * parts[1]


def overdispersed(seen):
    rate = sample("rate", dist.Gamma(1.5, sample("b", dist.LogNormal())).expand([8]))
    sample("y", dist.Poisson(rate).mask(seen), obs=COUNTS)


def count_density(draws, k):
    return stats.nbinom.pmf(COUNTS[k], 1.5, draws["b"] / (1 + draws["b"]))


@pytest.mark.parametrize(
    ("model", "density", "latent"),
    [
        (hierarchy, school_density, "theta"),
        (mixture, mixture_density, "z"),
        (overdispersed, count_density, "rate"),
    ],
)
def test_loo_integrates_out_each_rows_own_latent_and_agrees_with_refits(model, density, latent):
    result = fitted(model, np.ones(8, bool))
    pointwise = np.log(np.stack([density(result.draws, k) for k in range(8)], -1))
    np.testing.assert_allclose(result.log_likelihood["y"], pointwise, atol=1e-4)
    found = leave_one_out(Subject(result))
    refits = result.plan.run_many({"seen": np.arange(8) != k} for k in range(8))
    expected = [np.log(density(each.draws, k).mean()) for k, each in enumerate(refits)]
    np.testing.assert_allclose(found.elpd, expected, atol=0.15)
    assert f"its own {latent}, which is integrated out" in found.sentences[0]


def test_compare_ranks_by_loo_and_gives_bayes_factors(fit):
    smaller = fitted(regression, X[TRAIN, :1], Y[TRAIN])
    table = bp.compare({"[small]": smaller, "full": fit})
    assert list(table) == ["full", "[small]"]
    gaps = np.subtract(*(leave_one_out(Subject(each)).elpd for each in (smaller, fit)))
    assert table["[small]"]["difference"] == pytest.approx(gaps.sum())
    assert table["[small]"]["difference_se"] == pytest.approx(10 * gaps.std())

    def evidence(x):
        grid = np.linspace(0.5, 2.5, 101)
        laws = (stats.multivariate_normal(cov=9 * x @ x.T + s**2 * np.eye(100)) for s in grid)
        return logsumexp([law.logpdf(Y[TRAIN]) for law in laws] + stats.halfnorm.logpdf(grid, 0, 3))

    row, expected = table["[small]"], evidence(X[TRAIN, :1]) - evidence(X[TRAIN])
    assert abs(row["log_bayes_factor"] - expected) < 4 * row["log_bayes_factor_se"]
    assert "[small]" in str(table)


def test_compare_refuses_other_data_and_gives_no_bayes_factor_under_an_improper_prior(fit):
    assert bp.compare([fit, fitted(regression, X[TEST], Y[TEST])]).premise == "different_data"
    halved = fitted(numpyro.handlers.scale(regression, 0.5), X[TRAIN], Y[TRAIN])
    assert bp.compare([fit, halved]).premise == "different_data"
    flat = fitted(
        regression, X[TRAIN], Y[TRAIN], dist.ImproperUniform(dist.constraints.real, (), ())
    )
    table = bp.compare({"proper": fit, "flat": flat})
    assert np.isnan(table["flat"]["log_evidence"])
    assert np.isfinite(table["flat"]["elpd"])
    assert "improper_prior" in table.notes[0]
    refusal = answered(bp.EvidenceTask(), flat.graph)
    assert bp.compare([answered(bp.EvidenceTask(), fit.graph), refusal]) is refusal
