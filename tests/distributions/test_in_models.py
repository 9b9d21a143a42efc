"""The laws as latents and as observations, against posteriors from SciPy's densities."""

import itertools

import jax.numpy as jnp
import numpy as np
import numpyro.distributions as dist
import pytest
from numpyro import sample
from numpyro.contrib.control_flow import scan
from scipy import special, stats

import bayesplan as bp
from bayesplan.distributions import (
    Choice,
    HalfStudentT,
    censored,
    gamma_mean_sd,
    hurdle,
    jeffreys,
    truncated,
    zero_inflated,
)
from bayesplan.routes.discrete.stepping import Stepped
from tests.distributions.references import LAWS, SHARES
from tests.oracles import assert_mean, assert_moments, assert_quadrature, fitted

ONLY_OBSERVED = (
    *("censored weibull", "hurdle weibull", "censored hurdle"),
    *("choice", "zero-inflated poisson", "hurdle counts"),
)
QUARTILES = np.array([0.25, 0.5, 0.75])


def test_every_law_as_a_latent_and_as_an_observation_has_scipys_density():
    latents = {k: v.ppf(QUARTILES)[1] for k, (_, v) in LAWS.items() if k not in ONLY_OBSERVED}

    def model():
        for name, (make, reference) in LAWS.items():
            sample(f"seen {name}", make(), obs=reference.ppf(QUARTILES) * 1.0)
            if name in latents:
                sample(name, make())
        sample("flags", dist.Bernoulli(0.3), obs=np.array([True, False]))

    expected = np.log(0.3 * 0.7) + sum(v.logpdf(v.ppf(QUARTILES)).sum() for _, v in LAWS.values())
    expected += sum(LAWS[name][1].logpdf(np.array([x]))[0] for name, x in latents.items())
    assert bp.log_joint(bp.from_numpyro(model), latents) == pytest.approx(expected, abs=1e-4)


def test_new_laws_as_latents_have_their_own_distribution():
    names = [*("half student", "gamma by moments", "truncated normal", "truncated gamma")]
    names += ["truncated poisson", "censored counts"]

    def model():
        for name in names:
            sample(name, LAWS[name][0]())

    draws = fitted(model).draws
    for name in names:
        for x in LAWS[name][1].ppf(QUARTILES)[:2]:
            assert_mean(draws[name] <= x, LAWS[name][1].cdf(np.array([x]))[0])


def test_bounded_counts_listed_values_and_multinomials_are_summed_out():
    values, weights = np.array([-3, 1, 1_000_000_000, 1]), np.array([1.0, 2, 3, 4])

    def model():
        k = sample("k", truncated(dist.Poisson(3.5), 2, 6))
        c = sample("c", Choice(values, weights))
        m = sample("m", dist.Multinomial(5, SHARES))
        sample("y", dist.Normal(k + jnp.sign(c) + m[0] - m[1], 1.0), obs=6.5)

    states = [
        (k, c, *m, w * stats.poisson.pmf(k, 3.5) * stats.multinomial.pmf(m, 5, SHARES))
        for k, (c, w) in itertools.product(range(2, 7), zip(values, weights))
        for m in itertools.product(range(6), repeat=3)
        if sum(m) == 5
    ]
    k, c, *m, prior = np.transpose(states)
    posterior = prior * stats.norm.pdf(6.5, k + np.sign(c) + m[0] - m[1])
    result = fitted(model)
    assert "summed out" in str(result.plan)
    for name, each in {"k": k, "c": c, "m": np.transpose(m)}.items():
        assert_mean(result.draws[name], np.average(each, axis=0, weights=posterior))


def test_steps_reach_every_state_of_counts_that_cannot_be_summed():
    def model():
        sample("far", truncated(dist.Poisson(3.5), 400))
        low = sample("low", dist.DiscreteUniform(-9, -5))
        sample("moving", dist.DiscreteUniform(low, 0))
        sample("m", dist.Multinomial(40, SHARES))

    graph = bp.from_numpyro(model)
    stepped = Stepped([graph[name] for name in graph.latents])
    assert stepped.low.tolist() == [400, -9, -np.inf, 0, 0, 0]
    assert stepped.high.tolist() == [np.inf, -5, np.inf, 40, 0, 40]
    values, log_weight = stepped.values({}, np.array([[400, -9, -3, k, 0, 10] for k in (30, 31)]))
    assert values["m"][0].tolist() == [30, 0, 10] and log_weight.tolist() == [0, -np.inf]


def test_steps_keep_the_total_of_a_large_multinomial():
    def model():
        sample("m", dist.Multinomial(60, sample("p", dist.Dirichlet(np.full(6, 30.0)))))

    result, exact = fitted(model), stats.betabinom(60, 30, 150)
    assert result.record.backend == "HMCGibbs" and (result.draws["m"].sum(-1) == 60).all()
    assert_moments(result.draws["m"], exact.mean(), exact.std())


def test_zero_inflated_counts_work_as_latents_once_they_are_bounded():
    law = truncated(zero_inflated(0.3, dist.Poisson(100.0)), high=300)
    draws = fitted(lambda: sample("k", law)).draws["k"]
    assert_mean(draws == 0, 0.3)
    assert_mean(draws, 70.0)


def test_censored_rows_of_a_count_regression_have_scipys_density():
    x, k = np.linspace(-1, 2, 6), np.array([[1, 1, 3, 2, 5, 5], [2, 1, 1, 5, 4, 5]])

    def model():
        sample("k", censored(dist.Poisson(jnp.exp(sample("b", dist.Normal()) * x)), 1, 5), obs=k)

    law = stats.poisson(np.exp(0.8 * x))
    expected = np.select([k == 1, k == 5], [law.logcdf(1), law.logsf(4)], law.logpmf(k)).sum()
    found = bp.log_joint(bp.from_numpyro(model), {"b": 0.8})
    assert found == pytest.approx(expected + stats.norm.logpdf(0.8), abs=1e-10)


def test_censored_weibull_regression_matches_quadrature():
    rng = np.random.default_rng(0)
    x, end = rng.normal(size=40), rng.uniform(0.5, 3, 40)
    time = np.exp(0.6 * x) * rng.weibull(1.5, 40)
    is_cut, time = time > end, np.minimum(time, end)

    def model(x, time, end):
        slope, shape = sample("slope", dist.Normal(0, 1)), sample("shape", gamma_mean_sd(2.0, 1.0))
        sample("time", censored(dist.Weibull(jnp.exp(slope * x), shape), high=end), obs=time)

    slopes, shapes = np.linspace(-0.5, 2, 120), np.linspace(0.4, 4, 120)
    law = stats.weibull_min(shapes[:, None], scale=np.exp(slopes[:, None, None] * x))
    table = np.where(is_cut, law.logsf(time), law.logpdf(time)).sum(-1)
    table += stats.norm.logpdf(slopes)[:, None] + stats.gamma.logpdf(shapes, 4, scale=0.5)
    result = fitted(model, x, time, np.where(is_cut, end, np.inf))
    assert_quadrature(result.draws["slope"], slopes, special.logsumexp(table, axis=1))
    assert_quadrature(result.draws["shape"], shapes, special.logsumexp(table, axis=0))


def test_truncated_and_censored_normals_are_not_taken_for_gaussians():
    y, grid = np.array([0.0, 0.0, 0.3, 1.2]), np.linspace(-9, 9, 4001)

    def model():
        a, b = sample("a", dist.Normal(0, 2)), sample("b", dist.Normal(0, 2))
        sample("cut", truncated(dist.Normal(a, 1.0), 0.0), obs=y)
        sample("clipped", censored(dist.Normal(b, 1.0), 0.0), obs=y)
        sample("plain", dist.Normal(sample("c", truncated(dist.Normal(0, 2), 1.0)), 1.0), obs=y)

    plain = stats.norm.logpdf(y[:, None], grid)
    prior, draws = stats.norm.logpdf(grid, 0, 2), fitted(model).draws
    assert_quadrature(draws["a"], grid, prior + (plain - stats.norm.logcdf(grid)).sum(0))
    assert_quadrature(draws["b"], grid, prior + plain[2:].sum(0) + 2 * stats.norm.logcdf(-grid))
    above = np.linspace(1, 6, 20001)
    density = stats.norm.logpdf(above, 0, 2) + stats.norm.logpdf(y[:, None], above).sum(0)
    assert_quadrature(draws["c"], above, density)


def test_latent_shapes_and_zero_probabilities_match_quadrature():
    y, k = np.array([1.2, 2.5, 4.0, 1.1, 7.0]), np.array([0, 0, 3, 9, 9])
    grid, unit = np.linspace(0.01, 25, 5000), np.linspace(0.0005, 0.9995, 2000)

    def model():
        shape, size = (sample(name, dist.LogNormal(0.5, 0.5)) for name in ("shape", "size"))
        sample("y", truncated(dist.Gamma(shape, 1.0), 1.0), obs=y)
        sample("k", censored(dist.NegativeBinomial2(5.0, size), high=9), obs=k)
        sample("z", zero_inflated(sample("p", dist.Beta(2, 2)), dist.Poisson(1.0)), obs=k)

    prior, draws = stats.lognorm.logpdf(grid, 0.5, scale=np.exp(0.5)), fitted(model).draws
    gamma, negative = stats.gamma(grid), stats.nbinom(grid, grid / (grid + 5))
    assert_quadrature(
        draws["shape"], grid, prior + sum(gamma.logpdf(v) - gamma.logsf(1) for v in y)
    )
    likelihood = sum(negative.logpmf(v) for v in k[:3]) + 2 * negative.logsf(8)
    assert_quadrature(draws["size"], grid, prior + likelihood)
    zeros = 2 * np.log(unit + (1 - unit) / np.e) + 3 * np.log1p(-unit)
    assert_quadrature(draws["p"], unit, stats.beta.logpdf(unit, 2, 2) + zeros)


def test_the_jeffreys_prior_of_a_binomial_gives_its_beta_posterior():
    def coin(p):
        return dist.Binomial(10, p)

    def model():
        p = bp.sample("p", dist.Uniform(0.0, 1.0))
        bp.joint_prior("jeffreys", jeffreys(coin), p)
        bp.observe("heads", coin, p, obs=1)

    exact = stats.beta(1.5, 9.5)
    assert_moments(bp.compile(bp.trace(model)).run(seed=0).draws["p"], exact.mean(), exact.std())


def test_parameters_of_different_ranks_line_up_in_a_scan():
    y, lows = np.arange(1.0, 10).reshape(3, 3), np.array([0.0, 0.5, -1.0])

    def model():
        def step(level, row):
            sample("y", truncated(dist.Normal(level, 2.0), lows), obs=row)
            sample("k", hurdle(0.3, dist.Poisson(level + lows + 2)), obs=row)
            return level + 1, None

        scan(step, sample("start", HalfStudentT(3.0)), y)

    level = 0.5 + np.arange(3)[:, None]
    expected = stats.truncnorm.logpdf(y, (lows - level) / 2, np.inf, level, 2).sum()
    counts = stats.poisson(level + lows + 2)
    expected += (counts.logpmf(y) - counts.logsf(0) + np.log(0.7)).sum()
    expected += stats.t.logpdf(0.5, 3) + np.log(2)
    assert bp.log_joint(bp.from_numpyro(model), {"start": 0.5}) == pytest.approx(expected)


@pytest.mark.parametrize(
    ("make", "cure"),
    [
        (lambda: censored(dist.Normal(), 0.0), "point masses.*jnp.clip"),
        (lambda: hurdle(0.3, dist.Gamma(2.0)).expand((3,)), "point masses.*Bernoulli"),
        (lambda: zero_inflated(0.3, dist.Poisson(100.0)), "miss its zeros.*truncated"),
        (lambda: dist.ZeroInflatedPoisson(0.3, 100.0), "miss its zeros.*Bernoulli"),
        (lambda: Choice([0.5, 1.5]), "whole numbers.*Categorical"),
        (lambda: truncated(dist.Normal(), np.array([0, -np.inf])), "infinite.*split"),
    ],
)
def test_a_law_that_cannot_be_a_latent_says_what_to_write(make, cure):
    with pytest.raises(bp.ModelError, match=f"'x'.*{cure}"):
        bp.compile(bp.from_numpyro(lambda: sample("x", make())))


@pytest.mark.parametrize(
    ("make", "value", "message"),
    [
        (lambda: HalfStudentT(-1.0), 1.0, "`df` of HalfStudentT"),
        (lambda: gamma_mean_sd(1.0, -2.0), 1.0, "`sd` of gamma_mean_sd"),
        (lambda: Choice([1, 2], [-1.0, 2.0]), 1, "`weights` of Choice"),
        (lambda: Choice([1, 3]), 2, "outside the support.*one of its `values`"),
        (lambda: zero_inflated(1.5, dist.Poisson(1.0)), 1, "`p_zero` of ZeroInflated"),
        (lambda: hurdle(0.5, dist.Poisson(-1.0)), 1, "`rate` of Hurdle"),
        (lambda: hurdle(0.5, dist.Poisson(1.0)), 2.5, "outside the support"),
        (lambda: truncated(dist.Normal(), 2.0, 1.0), 1.5, "`low` of Truncated must be below"),
        (lambda: truncated(dist.Normal(), np.nan), 1.5, "`low` of Truncated must be below"),
        (lambda: truncated(dist.Poisson(1.0), 2.2, 2.8), 2, "some of Poisson between"),
        (lambda: truncated(dist.Poisson(1.0), 2, 6), 7, "whole number from 2 to 6"),
        (lambda: censored(dist.Poisson(1.0), 0.5), 1, "`low` of Censored must be a whole"),
        (lambda: censored(dist.Normal(), high=1.0), 2.0, "at most 1.*np.clip"),
        (lambda: dist.Uniform(2.0, 1.0), 1.5, "`low` of Uniform must be below"),
        (lambda: dist.DiscreteUniform(0, 2.5), 1, "both whole numbers"),
        (lambda: dist.NegativeBinomial2(-1.0, 2.0), 1, "`mean` of NegativeBinomial2"),
    ],
)
def test_bad_parameters_and_observations_are_refused_by_name(make, value, message):
    with pytest.raises(bp.ModelError, match=message):
        bp.from_numpyro(lambda: sample("y", make(), obs=value))
