"""Densities and draws of the added laws beside SciPy's: python -m benchmarks.distributions

Ours are compiled first, with parameters as arguments, and that time is shown apart. Where SciPy
lacks a law, its side is what one would write with `scipy.stats` and NumPy. In a regression each
value has parameters of its own.
"""

import time
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import numpy as np
import numpyro.distributions as dist
from scipy import stats

from bayesplan.distributions import (
    Choice,
    HalfStudentT,
    censored,
    gamma_mean_sd,
    hurdle,
    truncated,
    zero_inflated,
)

SIZE = 1_000_000
RNG = np.random.default_rng(0)


class Rival(NamedTuple):
    density: Callable[[np.ndarray], np.ndarray]
    draws: Callable[[], np.ndarray]


def _log_density(law: Any) -> Callable[[np.ndarray], np.ndarray]:
    return getattr(law, "logpmf", None) or law.logpdf


def _plain(law: Any) -> Rival:
    return Rival(_log_density(law), lambda: law.rvs(size=SIZE, random_state=RNG))


def _truncated(law: Any, low: float, high: float) -> Rival:
    def ends() -> tuple[Any, Any]:
        return law.cdf(low - hasattr(law.dist, "pmf")), law.cdf(high)

    def density(x: np.ndarray) -> np.ndarray:
        first, last = ends()
        inside = (x >= low) & (x <= high)
        return np.where(inside, _log_density(law)(x) - np.log(last - first), -np.inf)

    return Rival(density, lambda: law.ppf(RNG.uniform(*ends(), SIZE)))


def _censored(law: Any, high: float) -> Rival:
    beyond = law.logsf(high - hasattr(law.dist, "pmf"))
    return Rival(
        lambda x: np.where(x == high, beyond, _log_density(law)(x)),
        lambda: np.minimum(_plain(law).draws(), high),
    )


def _with_zeros(p_zero: float, rest: Rival, own_zero: Any = 0.0) -> Rival:
    zero = np.log(p_zero + (1 - p_zero) * own_zero)
    return Rival(
        lambda x: np.where(x == 0, zero, np.log1p(-p_zero) + rest.density(x)),
        lambda: np.where(RNG.random(SIZE) < p_zero, 0, rest.draws()),
    )


def _listed(values: np.ndarray, shares: np.ndarray) -> Rival:
    return _plain(stats.rv_discrete(values=(values, shares)))


def _cases() -> dict[str, tuple[dist.Distribution, Rival]]:
    student, poisson, gamma = stats.t(4, 0, 2), stats.poisson(3.5), stats.gamma(2.25, scale=4 / 3)
    weibull, negative = stats.weibull_min(1.5, scale=2), stats.nbinom(2.5, 2.5 / 8.5)
    lognormal, means = stats.lognorm(0.7), RNG.uniform(0.5, 3.0, SIZE)
    values, shares = np.array([1, 2, 5, 10, 20]), np.array([0.1, 0.2, 0.3, 0.25, 0.15])
    half = Rival(lambda x: student.logpdf(x) + np.log(2), lambda: abs(_plain(student).draws()))
    return {
        "HalfStudentT": (HalfStudentT(4.0, 2.0), half),
        "gamma_mean_sd": (gamma_mean_sd(3.0, 2.0), _plain(gamma)),
        "Choice": (Choice(values, shares), _listed(values, shares)),
        "truncated normal": (truncated(dist.Normal(), -1.0, 2.0), _plain(stats.truncnorm(-1, 2))),
        "truncated gamma": (truncated(gamma_mean_sd(3.0, 2.0), 1.0, 6.0), _truncated(gamma, 1, 6)),
        "truncated Student-t": (
            truncated(dist.StudentT(4.0, 0.0, 2.0), -1.0, 6.0),
            _truncated(student, -1, 6),
        ),
        "truncated Poisson": (truncated(dist.Poisson(3.5), 2, 6), _truncated(poisson, 2, 6)),
        "censored Weibull": (censored(dist.Weibull(2.0, 1.5), high=3.0), _censored(weibull, 3)),
        "censored negative binomial": (
            censored(dist.NegativeBinomial2(6.0, 2.5), high=9),
            _censored(negative, 9),
        ),
        "zero-inflated Poisson": (
            zero_inflated(0.3, dist.Poisson(3.5)),
            _with_zeros(0.3, _plain(poisson), poisson.pmf(0)),
        ),
        "hurdle Poisson": (
            hurdle(0.3, dist.Poisson(3.5)),
            _with_zeros(0.3, _truncated(poisson, 1, np.inf)),
        ),
        "hurdle log-normal": (
            hurdle(0.3, dist.LogNormal(0.0, 0.7)),
            _with_zeros(0.3, _plain(lognormal)),
        ),
        "truncated normal, regression": (
            truncated(dist.Normal(means), -1.0, 2.0),
            _plain(stats.truncnorm(-1 - means, 2 - means, means)),
        ),
        "truncated gamma, regression": (
            truncated(dist.Gamma(2.25, 1 / means), 1.0, 6.0),
            _truncated(stats.gamma(2.25, scale=means), 1, 6),
        ),
        "zero-inflated Poisson, regression": (
            zero_inflated(0.3, dist.Poisson(means)),
            _with_zeros(0.3, _plain(stats.poisson(means)), np.exp(-means)),
        ),
    }


def _seconds(function: Callable[..., Any], *args: Any, repeats: int = 3) -> float:
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        jax.block_until_ready(function(*args))
        times.append(time.perf_counter() - start)
    return min(times)


def main() -> None:
    print("| Law | Job | Ours, ms | SciPy, ms | Ratio | Compiling, s |\n|---|---|--:|--:|--:|--:|")
    density = jax.jit(lambda law, x: law.log_prob(x))
    draws = jax.jit(lambda law, key: law.sample(key, () if law.batch_shape else (SIZE,)))
    for name, (law, rival) in _cases().items():
        x = rival.draws()
        jobs = {
            "density": (density, x, _seconds(rival.density, x)),
            "draws": (draws, jax.random.key(0), _seconds(rival.draws)),
        }
        for job, (ours, argument, theirs) in jobs.items():
            first, later = _seconds(ours, law, argument, repeats=1), _seconds(ours, law, argument)
            print(
                f"| {name} | {job} | {1e3 * later:.0f} | {1e3 * theirs:.0f} |"
                f" {later / theirs:.2f} | {max(first - later, 0):.1f} |",
                flush=True,
            )
        np.testing.assert_allclose(density(law, x), rival.density(x), atol=1e-9)


if __name__ == "__main__":
    main()
