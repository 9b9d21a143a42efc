"""Each law beside SciPy's, or beside one built from SciPy's by plain sums and quadrature."""

import numpy as np
import numpyro.distributions as dist
from scipy import integrate, stats

from bayesplan.distributions import (
    Choice,
    HalfStudentT,
    censored,
    gamma_mean_sd,
    hurdle,
    truncated,
    zero_inflated,
)

COUNTS = np.arange(-5, 3000)


class Listed:
    """A discrete law from its masses."""

    def __init__(self, points, masses):
        self.atoms, self.masses = np.asarray(points)[masses > 0], masses[masses > 0] / masses.sum()

    def logpdf(self, x):
        with np.errstate(divide="ignore"):
            return np.log((x[:, None] == self.atoms) @ self.masses)

    def cdf(self, x):
        return (x[:, None] >= self.atoms) @ self.masses

    def ppf(self, p):
        return self.atoms[np.searchsorted(np.cumsum(self.masses), p)]

    def stats(self):
        mean = self.atoms @ self.masses
        return mean, (self.atoms - mean) ** 2 @ self.masses


def counts(law, low=-np.inf, high=np.inf):
    logs = np.where((low <= COUNTS) & (high >= COUNTS), law.logpmf(COUNTS), -np.inf)
    return Listed(COUNTS, np.exp(logs - logs.max()))


def clipped_counts(law, low, high):
    return Listed(COUNTS, np.bincount(COUNTS.clip(low, high) + 5, law.pmf(COUNTS), len(COUNTS)))


def with_zeros(p_zero, law, keep):
    masses = law.pmf(COUNTS) * (keep | (COUNTS != 0))
    return Listed(COUNTS, p_zero * (COUNTS == 0) + (1 - p_zero) * masses / masses.sum())


class Cut:
    """The density of `law` from `low` to `high`, beside `atoms` as {value: mass}."""

    def __init__(self, law, low, high, atoms=None):
        self.law, self.low, self.high, self.atoms = law, low, high, atoms or {}
        self.weight = (1 - sum(self.atoms.values())) / (law.sf(low) - law.sf(high))
        self.start = sum(mass for at, mass in self.atoms.items() if at <= low)

    def logpdf(self, x):
        inside = (x >= self.low) & (x <= self.high)
        density = np.where(inside, self.law.logpdf(x) + np.log(self.weight), -np.inf)
        for at, mass in self.atoms.items():
            density[x == at] = np.log(mass)
        return density

    def cdf(self, x):
        smooth = self.law.sf(self.low) - self.law.sf(np.clip(x, self.low, self.high))
        return self.weight * smooth + sum(mass * (x >= at) for at, mass in self.atoms.items())

    def ppf(self, p):
        tail = np.clip(self.law.sf(self.low) - (p - self.start) / self.weight, 0, 1)
        return np.clip(self.law.isf(tail), self.low, self.high)

    def stats(self):
        def expected(f):
            smooth = integrate.quad(
                lambda x: f(x) * self.weight * self.law.pdf(x), self.low, self.high, epsabs=1e-11
            )
            return smooth[0] + sum(mass * f(at) for at, mass in self.atoms.items())

        mean = expected(lambda x: x)
        return mean, expected(lambda x: (x - mean) ** 2)


def clipped(law, low, high):
    ends = {low: law.cdf(low), high: law.sf(high)}
    return Cut(law, low, high, {at: mass for at, mass in ends.items() if mass > 0})


SHARES, INF = np.array([0.2, 0.5, 0.3]), np.inf
GAMMA, STUDENT = stats.gamma(2.5, scale=1 / 1.5), stats.t(4.5, 1, 2)
WEIBULL, NEGATIVE = stats.weibull_min(1.5, scale=2), stats.nbinom(2.5, 2.5 / 8.5)

LAWS = {
    "normal": (lambda: dist.Normal(1.0, 2.0), stats.norm(1, 2)),
    "uniform": (lambda: dist.Uniform(-1.0, 3.0), stats.uniform(-1, 4)),
    "exponential": (lambda: dist.Exponential(2.0), stats.expon(scale=0.5)),
    "gamma": (lambda: dist.Gamma(2.5, 1.5), GAMMA),
    "beta": (lambda: dist.Beta(0.7, 3.0), stats.beta(0.7, 3)),
    "student": (lambda: dist.StudentT(4.5, 1.0, 2.0), STUDENT),
    "chi-squared": (lambda: dist.Chi2(3.0), stats.chi2(3)),
    "log-normal": (lambda: dist.LogNormal(0.5, 0.7), stats.lognorm(0.7, scale=np.exp(0.5))),
    "half-normal": (lambda: dist.HalfNormal(2.0), stats.halfnorm(scale=2)),
    "cauchy": (lambda: dist.Cauchy(1.0, 2.0), stats.cauchy(1, 2)),
    "half-cauchy": (lambda: dist.HalfCauchy(2.0), stats.halfcauchy(scale=2)),
    "weibull": (lambda: dist.Weibull(2.0, 1.5), WEIBULL),
    "laplace": (lambda: dist.Laplace(1.0, 2.0), stats.laplace(1, 2)),
    "inverse gamma": (lambda: dist.InverseGamma(6.0, 2.0), stats.invgamma(6, scale=2)),
    "gumbel": (lambda: dist.Gumbel(1.0, 2.0), stats.gumbel_r(1, 2)),
    "poisson": (lambda: dist.Poisson(3.5), counts(stats.poisson(3.5))),
    "negative binomial": (lambda: dist.NegativeBinomial2(6.0, 2.5), counts(NEGATIVE)),
    "bernoulli": (lambda: dist.Bernoulli(0.3), counts(stats.bernoulli(0.3))),
    "categorical": (lambda: dist.Categorical(SHARES), Listed([0, 1, 2], SHARES)),
    "binomial": (lambda: dist.Binomial(12, 0.3), counts(stats.binom(12, 0.3))),
    "discrete uniform": (lambda: dist.DiscreteUniform(-2, 4), counts(stats.randint(-2, 5))),
    "beta-binomial": (lambda: dist.BetaBinomial(2.0, 3.0, 9), counts(stats.betabinom(9, 2, 3))),
    "half student": (lambda: HalfStudentT(5.0, 2.0), Cut(stats.t(5, 0, 2), 0, INF)),
    "gamma by moments": (lambda: gamma_mean_sd(3.0, 2.0), stats.gamma(2.25, scale=4 / 3)),
    "choice": (
        lambda: Choice([2.5, -1, 2.5, 40, 7], [1, 2, 3, 4, 0]),
        Listed([-1, 2.5, 40], np.array([2, 4, 4.0])),
    ),
    "truncated normal": (lambda: truncated(dist.Normal(), 40, 41), stats.truncnorm(40, 41)),
    "truncated gamma": (lambda: truncated(dist.Gamma(2.5, 1.5), 30.0), Cut(GAMMA, 30, INF)),
    "truncated student": (
        lambda: truncated(dist.StudentT(4.5, 1.0, 2.0), high=1.0),
        Cut(STUDENT, -INF, 1),
    ),
    "truncated cauchy": (lambda: truncated(dist.Cauchy(), -2, 5), Cut(stats.cauchy(), -2, 5)),
    "truncated poisson": (
        lambda: truncated(dist.Poisson(3.5), 2, 6),
        counts(stats.poisson(3.5), 2, 6),
    ),
    "poisson's far tail": (
        lambda: truncated(dist.Poisson(3.5), 400),
        counts(stats.poisson(3.5), 400),
    ),
    "censored weibull": (
        lambda: censored(dist.Weibull(2.0, 1.5), 0.5, 3.0),
        clipped(WEIBULL, 0.5, 3),
    ),
    "censored counts": (
        lambda: censored(dist.NegativeBinomial2(6.0, 2.5), 2, 9),
        clipped_counts(NEGATIVE, 2, 9),
    ),
    "zero-inflated poisson": (
        lambda: zero_inflated(0.3, dist.Poisson(3.5)),
        with_zeros(0.3, stats.poisson(3.5), keep=True),
    ),
    "numpyro's zero-inflated poisson, truncated": (
        lambda: truncated(dist.ZeroInflatedPoisson(0.3, 3.5), high=200),
        with_zeros(0.3, stats.poisson(3.5), keep=True),
    ),
    "hurdle counts": (
        lambda: hurdle(0.3, dist.NegativeBinomial2(6.0, 2.5)),
        with_zeros(0.3, NEGATIVE, keep=False),
    ),
    "hurdle on both sides": (
        lambda: hurdle(0.4, dist.DiscreteUniform(-2, 4)),
        with_zeros(0.4, stats.randint(-2, 5), keep=False),
    ),
    "hurdle weibull": (lambda: hurdle(0.3, dist.Weibull(2.0, 1.5)), Cut(WEIBULL, 0, INF, {0: 0.3})),
    "censored hurdle": (
        lambda: censored(hurdle(0.3, dist.Weibull(2.0, 1.5)), high=3.0),
        Cut(WEIBULL, 0, 3, {0: 0.3, 3: 0.7 * WEIBULL.sf(3)}),
    ),
}

COVARIANCE, CENTRING = np.array([[2, 0.6, 0], [0.6, 1, 0.3], [0, 0.3, 1.5]]), np.eye(3) - 1 / 3
VECTORS = {
    "dirichlet": (
        lambda: dist.Dirichlet(10 * SHARES),
        stats.dirichlet(10 * SHARES).logpdf,
        [stats.beta(10 * p, 10 - 10 * p) for p in SHARES],
    ),
    "multinomial": (
        lambda: dist.Multinomial(7, SHARES),
        stats.multinomial(7, SHARES).logpmf,
        [stats.binom(7, p) for p in SHARES],
    ),
    "multivariate normal": (
        lambda: dist.MultivariateNormal(SHARES, COVARIANCE),
        stats.multivariate_normal(SHARES, COVARIANCE).logpdf,
        [stats.norm(m, v**0.5) for m, v in zip(SHARES, np.diag(COVARIANCE))],
    ),
    "zero-sum normal": (
        lambda: dist.ZeroSumNormal(2.0, (3,)),
        stats.multivariate_normal(cov=4 * CENTRING, allow_singular=True).logpdf,
        [stats.norm(0, (8 / 3) ** 0.5)] * 3,
    ),
}
