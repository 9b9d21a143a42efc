"""Far tails, gradients, and the ways of drawing."""

import jax
import jax.numpy as jnp
import numpy as np
import numpyro.distributions as dist
import pytest
from scipy import special, stats

from bayesplan.distributions import (
    Choice,
    HalfStudentT,
    cdf,
    censored,
    hurdle,
    mean,
    quantile,
    truncated,
    variance,
    zero_inflated,
)
from tests.distributions.references import LAWS
from tests.distributions.test_laws import quickly


def cut(law, low, high, x):
    density = getattr(law, "logpmf", None) or law.logpdf
    return density(x) - np.log(law.sf(low) - law.sf(high))


TIMES, ENDS = np.array([0.5, 2.0, 60.0]), np.array([np.inf, 2.0, 60.0])
X = np.array([-1.0, 0.3, 0.8])

DENSITIES = {
    "normal from 40 to 41": (
        lambda a, b: truncated(dist.Normal(a, b), 40, 41).log_prob(40.5),
        lambda a, b: stats.truncnorm.logpdf(40.5, (40 - a) / b, (41 - a) / b, a, b),
        (0.0, 1.0),
    ),
    "narrow normal, far away": (
        lambda a, b: truncated(dist.Normal(a, b), -20, -1).log_prob(-15.0),
        lambda a, b: stats.truncnorm.logpdf(-15, (-20 - a) / b, (-1 - a) / b, a, b),
        (1.35, 0.01),
    ),
    "poisson from 2 to 6": (
        lambda a, b: truncated(dist.Poisson(a * b), 2, 6).log_prob(3.0),
        lambda a, b: cut(stats.poisson(a * b), 1, 6, 3),
        (3.5, 1.0),
    ),
    "censored weibull regression": (
        lambda a, b: censored(dist.Weibull(jnp.exp(a * X), b), high=ENDS).log_prob(TIMES).sum(),
        lambda a, b: np.where(
            TIMES == ENDS,
            stats.weibull_min.logsf(TIMES, b, scale=np.exp(a * X)),
            stats.weibull_min.logpdf(TIMES, b, scale=np.exp(a * X)),
        ).sum(),
        (0.6, 2.5),
    ),
    "gamma's shape and bound": (
        lambda a, b: truncated(dist.Gamma(a, 1.0), b).log_prob(301.0),
        lambda a, b: cut(stats.gamma(a), b, np.inf, 301),
        (2.5, 300.0),
    ),
    "student cut at its centre": (
        lambda a, b: truncated(dist.StudentT(a, b), 0.0, 9.0).log_prob(1.0),
        lambda a, b: cut(stats.t(a, b), 0, 9, 1),
        (3.0, 0.0),
    ),
    "censored negative binomial": (
        lambda a, b: censored(dist.NegativeBinomial2(a, b), 0, 200).log_prob([0, 7, 200]).sum(),
        lambda a, b: (d := stats.nbinom(b, b / (a + b))).logpmf([0, 7]).sum() + np.log(d.sf(199)),
        (6.0, 2.5),
    ),
    "beta-binomial of traced size": (
        lambda a, b: censored(dist.BetaBinomial(a, b, jnp.array(50)), 4).log_prob(4),
        lambda a, b: stats.betabinom.logcdf(4, 50, a, b),
        (2.0, 3.0),
    ),
    "hurdle with an infinite density at zero": (
        lambda a, b: hurdle(a, dist.Gamma(b)).log_prob([0, 2]).sum(),
        lambda a, b: np.log(a * (1 - a)) + stats.gamma.logpdf(2, b),
        (0.3, 0.5),
    ),
    "gamma's quantile": (
        lambda a, b: quantile(dist.Gamma(a), b),
        lambda a, b: stats.gamma.ppf(b, a),
        (2.5, 0.9),
    ),
}


@pytest.mark.parametrize("name", DENSITIES)
def test_values_and_gradients_are_scipys(name):
    ours, theirs, point = DENSITIES[name]
    value, gradient = quickly(jax.value_and_grad(lambda p: ours(*p)), point := np.array(point))
    steps = 1e-5 * np.diag(np.where(point == 0, 1, point))
    slopes = [(theirs(*point + h) - theirs(*point - h)) / (2 * h.sum()) for h in steps]
    np.testing.assert_allclose(value, theirs(*point), 1e-13, 1e-10)
    np.testing.assert_allclose(gradient, slopes, 1e-6, 1e-7)


def test_tails_go_on_where_scipys_underflow():
    def far():
        return [
            censored(dist.Gamma(3.0), high=2000.0).log_prob(2000.0),
            censored(dist.Poisson(2000.0), 3).log_prob(3),
            censored(dist.Binomial(5000, 0.5), high=4998).log_prob(4998),
        ]

    expected = [
        np.log(1 + 2000 + 2000**2 / 2) - 2000,
        special.logsumexp(stats.poisson.logpmf(range(4), 2000)),
        special.logsumexp(stats.binom.logpmf([4998, 4999, 5000], 5000, 0.5)),
    ]
    np.testing.assert_allclose(quickly(far), expected, 1e-13)


def test_quantiles_hold_for_shapes_of_any_size():
    a = np.array([0.05, 0.5, 3, 200, 1e5])[:, None, None]
    b, p = a.reshape(-1, 1), np.array([1e-6, 0.02, 0.4, 0.9, 1 - 1e-6])
    laws = [dist.Gamma(a), dist.Beta(a, b), dist.StudentT(a), dist.GammaPoisson(a, 1 / b)]
    expected = [stats.gamma(a), stats.beta(a, b), stats.t(a), stats.nbinom(a, 1 / (1 + b))]
    for found, theirs in zip(quickly(lambda: [quantile(law, p) for law in laws]), expected):
        np.testing.assert_allclose(found, theirs.ppf(p), 1e-7)


def test_a_quantile_undoes_the_cdf_and_reaches_the_ends():
    law, k = dist.Poisson(3.5), np.arange(20.0)
    found = quickly(lambda: quantile(law, jnp.append(cdf(law, k), jnp.array([0, 1, 1.5]))))
    np.testing.assert_array_equal(found, [*k, 0, np.inf, np.nan])


@pytest.mark.parametrize("name", ["truncated gamma", "hurdle counts"])
def test_many_draws_from_a_table_are_the_exact_quantiles(name):
    make, reference = LAWS[name]
    key = jax.random.key(0)
    drawn, uniform = quickly(
        lambda: (make().sample(key, (60_000,)), jax.random.uniform(key, 60_000))
    )
    np.testing.assert_allclose(drawn, reference.ppf(uniform), 1e-9)


def test_draws_follow_each_elements_own_parameters_under_vmap():
    def draw(rate, key):
        laws = (
            truncated(dist.Poisson(rate), np.array([1, 30])),
            Choice([1, 5], jnp.stack([rate, 1])),
        )
        return [law.sample(key) for law in laws]

    rates = np.repeat([1e-9, 1e9], 50)
    counts, picks = quickly(jax.vmap(draw), rates, jax.random.split(jax.random.key(0), 100))
    assert (counts[:50] == [1, 30]).all() and (abs(counts[50:] - 1e9) < 2e5).all()
    assert counts.dtype == int and picks.tolist() == [5] * 50 + [1] * 50


@pytest.mark.parametrize(
    ("ask", "message"),
    [
        (lambda: mean(dist.Cauchy()), "mean of Cauchy does not exist"),
        (lambda: mean(dist.HalfCauchy().expand((2,)).to_event(1)), "does not exist"),
        (lambda: variance(dist.StudentT(2.0)), "variance of StudentT does not exist"),
        (lambda: variance(dist.InverseGamma(1.5)), "does not exist"),
        (lambda: mean(HalfStudentT(1.0)), "does not exist"),
        (lambda: mean(truncated(dist.Cauchy(), 0.0)), "does not exist"),
        (lambda: mean(zero_inflated(0.5, dist.HalfCauchy())), "does not exist"),
        (lambda: quantile(dist.Normal(), [0.5, 95]), "`p` of quantile.*95"),
        (lambda: HalfStudentT(3.0, -1.0), "scale"),
        (lambda: hurdle(-0.1, dist.Poisson(1.0)), "p_zero"),
        (lambda: truncated(dist.Normal(), 1.0, 0.0), "`low` of Truncated must be below `high`"),
        (lambda: truncated(dist.Normal(np.zeros(2)).to_event(1), 0.0), "before .to_event"),
        (lambda: censored(dist.Normal(np.zeros(2)), np.zeros(3)), "shapes that broadcast"),
        (lambda: Choice([1, 2], [0, 0]), "all zero"),
        (lambda: Choice(["a", "b"]), "Encode labels"),
    ],
)
def test_what_does_not_exist_or_is_out_of_its_domain_raises(ask, message):
    with pytest.raises(ValueError, match=message):
        ask()
