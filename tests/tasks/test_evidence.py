import itertools

import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
import pytest
from numpyro import sample
from scipy import stats
from scipy.special import expit, logsumexp

import bayesplan as bp
from tests.models.eight_schools import EFFECT, ERROR
from tests.oracles import answered, fitted

RNG = np.random.default_rng(0)
X, Y = RNG.normal(size=(12, 3)), RNG.normal(size=12)
COVARIANCE = np.array([[2.0, 0.5, 0.0], [0.5, 1.0, -0.3], [0.0, -0.3, 0.7]])
COUNTS, ALPHA = np.array([4, 0, 7]), np.array([0.5, 2.0, 3.0])


def vector_prior():
    beta = sample("beta", dist.MultivariateNormal(np.ones(3), COVARIANCE))
    sample("y", dist.Normal(X @ beta, 0.7), obs=Y)


def zero_sum():
    sample("y", dist.Normal(X @ sample("beta", dist.ZeroSumNormal(1.5, (3,))), 0.7), obs=Y)


def unknown_variance():
    sd = jnp.sqrt(sample("variance", dist.InverseGamma(3.0, 2.0)))
    sample("y", dist.Normal(X @ sample("beta", dist.Normal(0, sd).expand([3])), sd), obs=Y)


def several_parts():
    sample("k", dist.Binomial(20, sample("p", dist.Beta(2.0, 3.0))), obs=7)
    sample("c", dist.Multinomial(11, sample("w", dist.Dirichlet(ALPHA))), obs=COUNTS)
    sample("fixed", dist.Poisson(2.0), obs=3)


def chain():
    state = 0
    for t in range(4):
        state = sample(f"z{t}", dist.Bernoulli(0.2 + 0.5 * state))
        sample(f"y{t}", dist.Normal(state, 1.0), obs=Y[t])


def normal(mean, covariance):
    return stats.multivariate_normal(mean, X @ covariance @ X.T + 0.49 * np.eye(12)).logpdf(Y)


CLOSED = {
    vector_prior: normal(X.sum(1), COVARIANCE),
    zero_sum: normal(np.zeros(12), 2.25 * (np.eye(3) - 1 / 3)),
    unknown_variance: stats.multivariate_t(None, (X @ X.T + np.eye(12)) * 2 / 3, 6).logpdf(Y),
    several_parts: stats.betabinom.logpmf(7, 20, 2, 3)
    + stats.dirichlet_multinomial.logpmf(COUNTS, ALPHA, 11)
    + stats.poisson.logpmf(3, 2),
    chain: logsumexp(
        [
            stats.bernoulli.logpmf(z, 0.2 + 0.5 * np.r_[0, z[:-1]]).sum()
            + stats.norm.logpdf(Y[:4], z).sum()
            for z in itertools.product((0, 1), repeat=4)
        ]
    ),
}


@pytest.mark.parametrize("model", CLOSED)
def test_evidence_equals_the_closed_form(model):
    result = answered(bp.EvidenceTask(), model)
    assert result.log_evidence == pytest.approx(CLOSED[model], abs=1e-8)
    assert (result.standard_error, result.record.accuracy) == (0, "exact")


def test_the_components_are_the_independent_parts():
    components = answered(bp.EvidenceTask(), several_parts).components
    assert [each.nodes for each in components] == [("p",), ("w",), ("fixed",)]
    assert components[0].log_evidence == pytest.approx(stats.betabinom.logpmf(7, 20, 2, 3))


def integral(log_density, *grids):
    cell = np.prod([grid[1] - grid[0] for grid in grids])
    return logsumexp(log_density(*np.meshgrid(*grids))) + np.log(cell)


def schools():
    mu, tau = sample("mu", dist.Normal(0, 5)), sample("tau", dist.HalfCauchy(5.0))
    theta = sample("theta", dist.Normal(mu, tau).expand([8]))
    sample("y", dist.Normal(theta, ERROR), obs=EFFECT)


def schools_on_grid(mu, u):
    spread = np.hypot(np.exp(u)[..., None], ERROR)
    prior = stats.norm.logpdf(mu, 0, 5) + stats.halfcauchy.logpdf(np.exp(u), 0, 5) + u
    return prior + stats.norm.logpdf(EFFECT, mu[..., None], spread).sum(-1)


def logistic():
    b = sample("b", dist.Normal(0, 2).expand([2]))
    sample("y", dist.Bernoulli(logits=X[:, :2] @ b), obs=Y > 0)


def logistic_on_grid(*b):
    logits = np.stack(b, -1) @ X[:, :2].T
    return stats.norm.logpdf(b, 0, 2).sum(0) + stats.bernoulli.logpmf(Y > 0, expit(logits)).sum(-1)


def two_modes():
    sample("y", dist.Normal(sample("x", dist.Normal(0.5, 2)) ** 2, 0.3), obs=9.0)


def rates():
    size = sample("size", dist.Uniform(1.0, 30.0))
    sample("k", dist.Binomial(10, sample("p", dist.Beta(2.0, size).expand([3]))), obs=COUNTS)


def rates_on_grid(size):
    return stats.betabinom.logpmf(COUNTS, 10, 2, size[..., None]).sum(-1) - np.log(29)


def mixture():
    mean = sample("mean", dist.Normal(0, 2))
    z = sample("z", dist.Bernoulli(0.3).expand([12]))
    sample("y", dist.Normal(mean * z, 0.8), obs=Y)


def mixture_on_grid(mean):
    rows = 0.3 * stats.norm.pdf(Y, mean[..., None], 0.8) + 0.7 * stats.norm.pdf(Y, 0, 0.8)
    return stats.norm.logpdf(mean, 0, 2) + np.log(rows).sum(-1)


WIDE = RNG.poisson(3.0, 70)


def many_dimensions():
    sample("y", dist.Poisson(jnp.exp(sample("x", dist.Logistic(1.0, 0.5).expand([70])))), obs=WIDE)


LINE = np.linspace(-12, 12, 4001)
ESTIMATED = {
    schools: integral(schools_on_grid, np.linspace(-25, 30, 200), np.linspace(-14, 7, 300)),
    logistic: integral(logistic_on_grid, LINE[::20], LINE[::20]),
    two_modes: integral(
        lambda x: stats.norm.logpdf(x, 0.5, 2) + stats.norm.logpdf(9, x**2, 0.3), LINE
    ),
    rates: integral(rates_on_grid, 1 + 29 * (np.arange(5000) + 0.5) / 5000),
    mixture: integral(mixture_on_grid, LINE),
    many_dimensions: sum(
        integral(
            lambda x, y=y: stats.logistic.logpdf(x, 1, 0.5) + stats.poisson.logpmf(y, np.exp(x)),
            LINE,
        )
        for y in WIDE
    ),
}


def errors_of(model, seeds):
    plan = bp.compile(bp.from_numpyro(model), bp.EvidenceTask())
    results = [plan.run(seed=seed) for seed in seeds]
    expected = "bridge sampling" if model is many_dimensions else "importance sampling"
    assert {each.record.backend for each in results} == {expected}
    return np.array([(r.log_evidence - ESTIMATED[model]) / r.standard_error for r in results])


@pytest.mark.parametrize("model", ESTIMATED)
def test_estimated_evidence_is_within_four_errors_of_quadrature(model):
    assert abs(errors_of(model, [0])[0]) < 4


@pytest.mark.parametrize(
    "model",
    [pytest.param(m, marks=() if m is two_modes else pytest.mark.long) for m in ESTIMATED],
)
def test_its_standard_errors_are_calibrated_over_fifty_seeds(model):
    errors = errors_of(model, range(50))
    print(f"{model.__name__}: mean {errors.mean():.2f}, sd {errors.std():.2f}")
    assert abs(errors.mean()) < 4 / np.sqrt(50)
    assert 0.65 < errors.std() < 1.4


class Unnormalised(dist.Distribution):
    support = dist.constraints.positive

    def __init__(self, log_constant):
        self.log_constant = log_constant
        super().__init__()

    def log_prob(self, value):
        return jnp.log(value) - 2 * value + self.log_constant


def with_prior(prior, factor=None):
    def model():
        x = sample("x", prior)
        if factor:
            numpyro.factor("extra", factor(x))
        sample("y", dist.Normal(x, 1.0), obs=0.4)

    return model


@pytest.mark.parametrize(
    ("model", "ground"),
    [
        (with_prior(dist.ImproperUniform(dist.constraints.real, (), ())), "flat"),
        (with_prior(dist.Normal().mask(False)), "masked"),
        (numpyro.handlers.scale(with_prior(dist.Normal()), 2.0), "scaled"),
        (with_prior(dist.Normal(), lambda x: -(x**2)), "factor 'extra'"),
        (with_prior(Unnormalised(0.0)), "integrates to 0.25"),
    ],
)
def test_a_prior_that_is_not_normalised_is_refused_but_can_be_fitted(model, ground):
    plan = bp.compile(bp.from_numpyro(model), bp.EvidenceTask())
    assert plan.run() is plan.refusal
    assert plan.refusal.premise == "improper_prior"
    assert ground in plan.refusal.grounds[0]
    with pytest.raises(AttributeError, match="improper_prior"):
        _ = plan.run().log_evidence
    assert fitted(model).draws["x"].shape == (4, 1000)


def test_a_normalised_law_of_ones_own_and_a_factor_that_is_vouched_for_are_accepted():
    assert answered(bp.EvidenceTask(), with_prior(Unnormalised(np.log(4))))
    model = with_prior(dist.Normal(), lambda x: dist.Normal(x, 1.0).log_prob(1.0))
    result = answered(bp.EvidenceTask(likelihoods="extra"), model)
    assert result.log_evidence == pytest.approx(
        stats.multivariate_normal.logpdf([0.4, 1.0], cov=1 + np.eye(2))
    )


def test_an_estimate_that_cannot_be_trusted_is_refused():
    def skewed():
        sample("y", dist.Cauchy(sample("x", dist.Gumbel().expand([1500])), 9.0), obs=np.ones(1500))

    def unbounded():
        sample("y", dist.Normal(sample("n", dist.Poisson(3.0)), 1.0), obs=2.0)

    for model in (skewed, unbounded):
        assert answered(bp.EvidenceTask(draws=500), model).premise == "unreliable_evidence"
