"""Each family as NumPyro spells it, beside its density from SciPy."""

from collections.abc import Callable
from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
from numpyro.contrib.control_flow import scan
from scipy import linalg, special, stats

CATEGORIES, TRIALS = 3, 3


class Family(NamedTuple):
    support: str
    parameters: tuple[str, ...]
    """The kind of each one."""
    law: Callable
    log_density: Callable
    """Of (batch, size) values: one for each element or, if `is_joint`, one in all."""
    is_joint: bool = False


def _counts(x, rows):
    return np.take_along_axis(np.broadcast_to(rows, (*x.shape, CATEGORIES)), x[..., None], -1)[
        ..., 0
    ]


def _ordinal(x, predictor):
    cuts = np.array([-np.inf, -0.5, 0.8, np.inf])
    low, high = cuts[x] - predictor, cuts[x + 1] - predictor
    return special.log_expit(high) + special.log_expit(-low) + np.log(-np.expm1(low - high))


def _dirichlet(x, concentration):
    rows = x.reshape(len(x), -1, CATEGORIES)
    a = concentration[..., None] + np.array([1.0, 0.5, 2.0])
    return (
        special.xlogy(a - 1, rows).sum(-1) - special.gammaln(a).sum(-1) + special.gammaln(a.sum(-1))
    )


LOCATED, R, P, U = ("real", "spread"), ("real",), ("positive",), ("unit",)
ELEMENTWISE = {
    "Normal": Family("real", LOCATED, dist.Normal, stats.norm.logpdf),
    "Laplace": Family("real", LOCATED, dist.Laplace, stats.laplace.logpdf),
    "StudentT": Family(
        "real", LOCATED, lambda *p: dist.StudentT(4.0, *p), lambda x, *p: stats.t.logpdf(x, 4, *p)
    ),
    "AffineNormal": Family(
        "real",
        LOCATED,
        lambda m, s: dist.TransformedDistribution(
            dist.Normal(jnp.zeros(jnp.broadcast_shapes(jnp.shape(m), jnp.shape(s)))),
            dist.transforms.AffineTransform(m, s),
        ),
        stats.norm.logpdf,
    ),
    "TruncatedNormal": Family(
        "positive",
        LOCATED,
        lambda m, s: dist.TruncatedNormal(jnp.tanh(m), 1 + s, low=0.0),
        lambda x, m, s: (
            stats.norm.logpdf(x, np.tanh(m), 1 + s) - stats.norm.logsf(0, np.tanh(m), 1 + s)
        ),
    ),
    "LogNormal": Family(
        "positive",
        LOCATED,
        dist.LogNormal,
        lambda x, m, s: stats.norm.logpdf(np.log(x), m, s) - np.log(x),
    ),
    "HalfNormal": Family(
        "positive", P, dist.HalfNormal, lambda x, s: stats.halfnorm.logpdf(x, 0, s)
    ),
    "Gamma": Family(
        "positive",
        P + P,
        lambda r, a: dist.Gamma(1 + a, r),
        lambda x, r, a: stats.gamma.logpdf(x, 1 + a, scale=1 / r),
    ),
    "InverseGamma": Family(
        "positive",
        P + P,
        lambda r, a: dist.InverseGamma(2 + a, r),
        lambda x, r, a: stats.invgamma.logpdf(x, 2 + a, scale=r),
    ),
    "Exponential": Family(
        "positive", P, dist.Exponential, lambda x, r: stats.expon.logpdf(x, scale=1 / r)
    ),
    "Chi2": Family(
        "positive", P, lambda k: dist.Chi2(2 + k), lambda x, k: stats.chi2.logpdf(x, 2 + k)
    ),
    "Beta": Family(
        "unit",
        P + P,
        lambda a, b: dist.Beta(1 + a, 1 + b),
        lambda x, a, b: stats.beta.logpdf(x, 1 + a, 1 + b),
    ),
    "Flat": Family(
        "real", (), lambda: dist.ImproperUniform(dist.constraints.real, (), ()), np.zeros_like
    ),
    "Bounded": Family(
        "unit",
        R,
        lambda x: dist.Uniform(0.1 / (1 + x**2), 1.0),
        lambda x, low: stats.uniform.logpdf(x, low := 0.1 / (1 + low**2), 1 - low),
    ),
    "Uniform": Family("unit", (), lambda: dist.Uniform(0.0, 1.0), stats.uniform.logpdf),
    "Dirichlet": Family(
        "simplex",
        P,
        lambda a: dist.Dirichlet(jnp.asarray(a)[..., None] + np.array([1.0, 0.5, 2.0])),
        _dirichlet,
    ),
    "Bernoulli": Family("binary", U, dist.Bernoulli, stats.bernoulli.logpmf),
    "BernoulliLogits": Family(
        "binary",
        R,
        lambda x: dist.Bernoulli(logits=x),
        lambda x, logit: special.log_expit((2 * x - 1) * logit),
    ),
    "Binomial": Family(
        "trials",
        U,
        lambda p: dist.Binomial(TRIALS, p),
        lambda x, p: stats.binom.logpmf(x, TRIALS, p),
    ),
    "DiscreteUniform": Family(
        "from_one", (), lambda: dist.DiscreteUniform(1, 3), lambda x: stats.randint.logpmf(x, 1, 4)
    ),
    "Categorical": Family(
        "category", ("rows",), dist.Categorical, lambda x, p: np.log(_counts(x, p))
    ),
    "OrderedLogistic": Family(
        "category",
        R,
        lambda x: dist.OrderedLogistic(jnp.tanh(x), np.array([-0.5, 0.8])),
        lambda x, predictor: _ordinal(x, np.tanh(predictor)),
    ),
    "Multinomial": Family(
        "tally",
        ("rows",),
        lambda p: dist.Multinomial(TRIALS, p),
        lambda x, p: (
            special.gammaln(TRIALS + 1)
            + (
                special.xlogy(tally := x.reshape(len(x), -1, CATEGORIES), p)
                - special.gammaln(tally + 1)
            ).sum(-1)
        ),
    ),
    "Poisson": Family("count", P, dist.Poisson, stats.poisson.logpmf),
    "Geometric": Family("count", U, dist.Geometric, lambda x, p: stats.geom.logpmf(x + 1, p)),
    "NegativeBinomial": Family(
        "count",
        U,
        lambda p: dist.NegativeBinomialProbs(2.5, p),
        lambda x, p: stats.nbinom.logpmf(x, 2.5, 1 - p),
    ),
}


def _gaussian(law, covariance, spread="spread", mean=lambda loc: loc):
    """`covariance` is a function of the (batch, n) spreads."""

    def log_density(x, loc, s):
        lower = np.linalg.cholesky(covariance(np.broadcast_to(s, x.shape)))
        white = np.linalg.solve(lower, (x - mean(np.broadcast_to(loc, x.shape)))[..., None])[..., 0]
        return (stats.norm.logpdf(white) - np.log(np.diagonal(lower, 0, 1, 2))).sum(
            1, keepdims=True
        )

    return Family("real", ("real", spread), law, log_density, True)


def _flattened(law):
    reshape = dist.transforms.ReshapeTransform(law.event_shape[:1], law.event_shape)
    return dist.TransformedDistribution(law, reshape)


def joint_families(rng, n):
    """The families of whole vectors, around fixed matrices of this size."""
    tall, lags = rng.normal(size=(n, 2)), np.arange(n)
    shape = np.eye(n) + tall @ tall.T / 2
    ring = 0.5 ** np.minimum(lags, n - lags) + 0.3 * (lags == 0)
    path = np.eye(n, k=1) + np.eye(n, k=-1)
    neighbours = np.diag(path.sum(1)) - 0.8 * path
    walk, decay = np.minimum.outer(lags, lags) + 1.0, np.tril(0.6 ** (lags[:, None] - lags))
    ones = np.ones(n)

    def scaled(matrix):
        return lambda s: s[..., :, None] * matrix * s[..., None, :]

    def multivariate(name, matrix):
        return lambda m, s: dist.MultivariateNormal(m * ones, **{name: matrix(s * ones)})

    def centred(law, covariance):
        return _gaussian(lambda m, s: law(s), covariance, "one spread", np.zeros_like)

    def zero_sum(x, s):
        white = x @ linalg.null_space(ones[None])
        return stats.norm.logpdf(white, 0, s).sum(1, keepdims=True)

    return {
        "ByCovariance": _gaussian(multivariate("covariance_matrix", scaled(shape)), scaled(shape)),
        "ByPrecision": _gaussian(
            multivariate("precision_matrix", lambda s: scaled(shape)(1 / s)),
            scaled(np.linalg.inv(shape)),
        ),
        "ByFactor": _gaussian(
            multivariate("scale_tril", lambda s: s[:, None] * np.linalg.cholesky(shape)),
            scaled(shape),
        ),
        "LowRank": _gaussian(
            lambda m, s: dist.LowRankMultivariateNormal(m * ones, tall, s**2 * ones),
            lambda s: scaled(np.eye(n))(s) + tall @ tall.T,
        ),
        "Circulant": _gaussian(
            lambda m, s: dist.CirculantNormal(m * ones, covariance_row=s**2 * ring),
            scaled(linalg.circulant(ring)),
            "one spread",
        ),
        "CAR": _gaussian(
            lambda m, s: dist.CAR(m * ones, 0.8, s**-2.0, path),
            scaled(np.linalg.inv(neighbours)),
            "one spread",
        ),
        "StateSpace": _gaussian(
            lambda m, s: _flattened(
                dist.GaussianStateSpace(n, np.array([[0.6]]), scale_tril=s * np.eye(1))
            ),
            scaled(decay @ decay.T),
            "one spread",
            np.zeros_like,
        ),
        "MatrixNormal": _gaussian(
            lambda m, s: _flattened(
                dist.MatrixNormal((m * ones)[:, None], np.linalg.cholesky(shape), s * np.eye(1))
            ),
            scaled(shape),
            "one spread",
        ),
        "RandomWalk": centred(lambda s: dist.GaussianRandomWalk(s, n), scaled(walk)),
        "ZeroSum": Family(
            "zero_sum", ("one spread",), lambda s: dist.ZeroSumNormal(s, (n,)), zero_sum, True
        ),
        "NormalScan": _gaussian(
            _normal_scan(n),
            lambda s: decay @ scaled(np.eye(n))(s) @ decay.T,
            mean=lambda m: m @ decay.T,
        ),
        "MarkovScan": Family("category", ("transitions",), _markov_scan(n), _markov, True),
    }


def _normal_scan(n):
    def declare(name, loc, spread):
        def step(last, given):
            x = numpyro.sample(name, dist.Normal(0.6 * last + given[0], given[1]))
            return x, x

        return scan(step, 0.0, (loc * jnp.ones(n), spread * jnp.ones(n)))[1]

    return declare


def _markov_scan(n):
    def declare(name, transitions):
        def step(last, _):
            state = numpyro.sample(name, dist.Categorical(jnp.asarray(transitions)[last]))
            return state, state

        return scan(step, 0, None, n)[1]

    return declare


def _markov(x, transitions):
    tables = np.broadcast_to(transitions, (len(x), CATEGORIES, CATEGORIES))
    before = np.pad(x, ((0, 0), (1, 0)))[:, :-1]
    return np.log(tables[np.arange(len(x))[:, None], before, x]).sum(1, keepdims=True)


QUADRATIC = Family(
    "real",
    ("real", "positive"),
    lambda x, weight: 0.3 * x - weight * x**2 / 2,
    lambda _, x, weight: 0.3 * x - weight * x**2 / 2,
)
"""A factor, whose `law` is its log density."""

STATES = {"binary": (0, 1), "category": (0, 1, 2), "from_one": (1, 2, 3), "trials": (0, 1, 2, 3)}


def plausible(support, rng, shape):
    """Values that are inside the support and not extreme."""
    if support in STATES:
        return rng.choice(STATES[support], shape)
    return {
        "real": lambda: rng.normal(size=shape),
        "zero_sum": lambda: (x := rng.normal(size=shape)) - x.mean(-1, keepdims=True),
        "positive": lambda: rng.lognormal(0, 0.4, shape),
        "unit": lambda: rng.uniform(0.1, 0.9, shape),
        "count": lambda: rng.poisson(2.0, shape),
        "simplex": lambda: rng.dirichlet([4.0] * CATEGORIES, shape[:-1]),
        "tally": lambda: rng.multinomial(TRIALS, [1 / CATEGORIES] * CATEGORIES, shape[:-1]),
    }[support]()
