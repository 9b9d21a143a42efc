import jax
import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
import pytest
from numpyro import sample
from numpyro.infer.util import log_density
from scipy import special, stats

import bayesplan as bp
from tests.oracles import assert_mean, assert_moments, fitted, parts_of

UNIT, COUNTS = np.array([0, 1, 1, 0, 1]), np.array([0, 3, 1, 2, 5])
SIZES = np.array([0.5, 2.0, 1.3, 0.2, 3.1])
PRIORS = {
    "beta": dist.Beta(2.0, 3.5),
    "uniform": dist.Uniform(0, 1),
    "gamma": dist.Gamma(3.0, 2.0),
    "exponential": dist.Exponential(0.7),
    "inverse": dist.InverseGamma(4.0, 3.0),
}
PAIRS = [
    ("beta", lambda p: dist.Bernoulli(p), COUNTS % 2),
    ("beta", lambda p: dist.Binomial(COUNTS + 2, 1 - p), COUNTS),
    ("beta", lambda p: dist.NegativeBinomialProbs(SIZES, p), COUNTS),
    ("beta", lambda p: dist.Geometric(p), COUNTS),
    ("uniform", lambda p: dist.Binomial(7, p).mask(COUNTS != 1), COUNTS),
    ("gamma", lambda r: dist.Poisson(r * SIZES), COUNTS),
    ("gamma", lambda r: dist.Poisson(jnp.exp(jnp.log(r) + SIZES / 3)).to_event(1), COUNTS),
    ("gamma", lambda r: dist.Exponential(2 * r), SIZES),
    ("gamma", lambda r: dist.Gamma(1.0 + COUNTS, r / SIZES), SIZES),
    ("gamma", lambda r: dist.InverseGamma(2.0, r), SIZES),
    ("gamma", lambda r: dist.Normal(1.0, 1 / jnp.sqrt(r)), SIZES),
    ("exponential", lambda r: dist.LogNormal(0.2, SIZES * r**-0.5), SIZES),
    ("inverse", lambda v: dist.Normal(COUNTS, jnp.sqrt(v * SIZES)), SIZES),
    ("inverse", lambda v: dist.Exponential(1 / v), SIZES),
]


@pytest.mark.parametrize(("prior", "child", "data"), PAIRS)
def test_each_pair_equals_quadrature(prior, child, data):
    def model():
        with numpyro.plate("unit", 2):
            x = sample("x", PRIORS[prior])
        with numpyro.handlers.scale(scale=0.8):
            sample("y", child(x[UNIT]), obs=data)

    free = np.linspace(-14, 14, 201)
    transform = dist.biject_to(PRIORS[prior].support)
    grid = np.stack(np.meshgrid(free, free), -1).reshape(-1, 2)

    def height(u):
        x = transform(u)
        return x, log_density(model, (), {}, {"x": x})[0] + transform.log_abs_det_jacobian(
            u, x
        ).sum()

    values, heights = map(np.asarray, jax.vmap(height)(grid))
    (part,) = parts_of(model)
    assert part.style == "exact"
    expected = special.logsumexp(heights) + 2 * np.log(0.14)
    assert part.given({}, 1)[0].log_marginal == pytest.approx(expected, abs=1e-5)
    mean = special.softmax(heights) @ np.log(values)
    sd = np.sqrt(special.softmax(heights) @ (np.log(values) - mean) ** 2)
    assert_moments(np.log(fitted(model).draws["x"]), mean, sd)


def test_dirichlet_rows_gather_their_categorical_and_multinomial_counts():
    alpha, table = np.array([0.02, 1.0, 2.5]), np.array([[0, 2, 2], [1, 0, 3]])

    def model():
        p = sample("p", dist.Dirichlet(alpha).expand([2]))
        sample("label", dist.Categorical(p[UNIT]), obs=1.0 + COUNTS % 2)
        sample("table", dist.Multinomial(4, p), obs=table)

    counts = table.copy()
    np.add.at(counts, (UNIT, 1 + COUNTS % 2), 1)
    posterior = alpha + counts
    orderings = special.gammaln(5) * 2 - special.gammaln(table + 1).sum()
    ratios = special.gammaln(posterior).sum() - special.gammaln(posterior.sum(1)).sum()
    prior = special.gammaln(alpha).sum() - special.gammaln(alpha.sum())
    assert parts_of(model)[0].given({}, 1)[0].log_marginal == pytest.approx(
        orderings + ratios - 2 * prior
    )
    expected = special.digamma(posterior) - special.digamma(posterior.sum(1, keepdims=True))
    assert_mean(np.log(fitted(model).draws["p"]), expected)


def test_counts_in_the_millions_lose_no_precision():
    counts = np.array([3_000_017, 2_950_222, 3_100_001])

    def model():
        rate = sample("rate", dist.Gamma(500.0, sample("b", dist.LogNormal())).expand([3]))
        sample("y", dist.Poisson(rate), obs=counts)

    b = 500 / 3e6
    expected = stats.nbinom.logpmf(counts, 500, b / (1 + b)).sum()
    marginal = parts_of(model)[0].given({"b": np.array([b])}, 1)[0].log_marginal
    assert marginal == pytest.approx(expected, abs=1e-6)


@pytest.mark.parametrize(
    ("prior", "children", "reason"),
    [
        (PRIORS["gamma"], [lambda r: dist.Poisson(r + 0.1)], "`rate` of y0 is not provably"),
        (PRIORS["gamma"], [lambda r: dist.Poisson(r**2)], "`rate` of y0 is not provably"),
        (PRIORS["gamma"], [lambda r: dist.Normal(0.0, r)], r"x ** -0.5"),
        (PRIORS["gamma"], [lambda r: dist.Normal(r, r**-0.5)], "other than as its `scale`"),
        (PRIORS["gamma"], [lambda r: dist.Gamma(r, 1.0)], "other than as its `rate`"),
        (PRIORS["beta"], [lambda p: dist.Bernoulli(p**2)], "`probs` of y0 is not provably"),
        (PRIORS["beta"], [lambda p: dist.Bernoulli(0.9 * p)], "`probs` of y0 is not provably"),
        (PRIORS["beta"], [dist.Bernoulli, dist.Cauchy], "y1 (Cauchy) is not conjugate"),
        (PRIORS["beta"], [lambda p: dist.Bernoulli(p).mask(p < 0.97)], "other than as its `probs`"),
        (PRIORS["gamma"], [lambda r: dist.Poisson(2.0).mask(r > 1)], "other than as its `rate`"),
        (dist.Uniform(0, 0.5), [dist.Bernoulli], "is bounded"),
        (dist.TruncatedNormal(0.5, 1.0, low=0.0, high=1.0), [dist.Bernoulli], "Truncated"),
    ],
)
def test_near_misses_are_declined_with_the_reason(prior, children, reason):
    def model():
        x = sample("x", prior)
        for k, child in enumerate(children):
            sample(f"y{k}", child(x), obs=np.ones(2))

    plan = bp.compile(bp.from_numpyro(model))
    assert plan.sampled == ("x",)
    assert any(reason in each.reason for each in plan.declined)


@pytest.mark.parametrize("offset", [0.0, 1e7])
@pytest.mark.parametrize("spelling", ["centred", "non-centred", "precision"])
def test_normal_inverse_gamma_regression_is_exact(spelling, offset):
    design = np.column_stack([np.ones(5), SIZES])

    def model():
        if spelling == "precision":
            sd = sample("v", dist.Gamma(4.0, 3.0)) ** -0.5
        else:
            sd = jnp.sqrt(sample("v", dist.InverseGamma(4.0, 3.0)))
        centre = np.array([offset, 0.0])
        if spelling == "non-centred":
            beta = numpyro.deterministic(
                "beta", centre + 2 * sd * sample("z", dist.Normal().expand([2]))
            )
        else:
            beta = sample("beta", dist.Normal(centre, 2 * sd))
        sample("y", dist.Normal(design @ beta, sd), obs=offset + COUNTS)

    result = fitted(model)
    assert result.plan.sampled == ()
    inverse = np.linalg.inv(design.T @ design + np.eye(2) / 4)
    mean = inverse @ design.T @ COUNTS
    shape, rate = 4 + 5 / 2, 3 + (COUNTS @ COUNTS - COUNTS @ design @ mean) / 2
    precision = result.draws["v"] ** (1 if spelling == "precision" else -1)
    assert_moments(precision, shape / rate, np.sqrt(shape) / rate)
    white = (result.draws["beta"] - [offset, 0] - mean) * np.sqrt(precision)[..., None]
    assert_moments(white, 0.0, np.sqrt(np.diag(inverse)))


def test_a_variance_that_does_not_scale_the_prior_is_sampled():
    def model():
        sd = jnp.sqrt(sample("v", dist.InverseGamma(4.0, 3.0)))
        sample("y", dist.Normal(sample("mu", dist.Normal().expand([2]))[UNIT], sd), obs=SIZES)

    assert bp.compile(bp.from_numpyro(model)).sampled == ("v",)


@pytest.mark.parametrize("hole", [np.nan, 0.0])
def test_a_hole_under_a_mask_leaves_the_gradient_as_it_is_without_that_row(hole):
    def gradient(y, mask):
        def model():
            sd, centre = sample("p", dist.Gamma(2.0, 1.0)) ** -0.5, sample("m", dist.Laplace())
            sample("y", dist.LogNormal(centre, sd).mask(mask), obs=y)

        (part,) = parts_of(model)
        return jax.jit(jax.grad(lambda x: part.target.log_density(x[None])[0]))(np.array([0.3]))

    expected = gradient(np.array([0.5, 2.0]), True)
    assert gradient(np.array([0.5, hole, 2.0]), np.arange(3) != 1) == pytest.approx(expected)
