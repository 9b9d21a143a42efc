"""log P(X <= x) and log P(X > x), each accurate where it is tiny. One row for each family."""

from collections.abc import Callable
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import numpyro.distributions as dist
from jax.scipy.special import erf

from .logarithms import LOG_HALF, Tails, chosen, complement, from_one, log_add, log_total, tails_of
from .special import beta_tails, gamma_tails, normal_tails, odds_tails, student_tails
from .supports import (
    NEGATIVE_BINOMIALS,
    NUMPYRO_ZERO_INFLATED,
    bare,
    beta_binomial_density,
    ends,
    interior,
    is_whole,
    known,
    limits,
    log_density,
    name_of,
    real,
)

_BLOCK = 32
_MOST_TERMS = 2000


def leading(points: Any, rank: int) -> Any:
    """A vector along a new first axis, ahead of `rank` others."""
    return points.reshape(-1, *[1] * rank)


def split_sums(is_below: Any, log_masses: Any) -> Tails:
    """The masses along the first axis, summed on each side."""
    lower = log_total(jnp.where(is_below, log_masses, -jnp.inf))
    upper = log_total(jnp.where(is_below, -jnp.inf, log_masses))
    return from_one(jnp.where(lower < upper, lower, upper), lower < upper)


def whole_range(low: Any, high: Any, most: int) -> np.ndarray | None:
    """The whole numbers that cover these bounds, if they are known and few."""
    low, high = known(low), known(high)
    if low is None or high is None or not low.size * high.size:
        return None
    return np.arange(low.min(), high.max() + 1.0) if 0 <= high.max() - low.min() < most else None


def _standard(law: Any, x: Any) -> Any:
    return (x - law.loc) / law.scale


def _by_hazard(log_hazard: Any) -> Tails:
    """P(X > x) = exp(-H), given log H."""
    hazard = jnp.exp(jnp.clip(log_hazard, -700, 700))
    is_tiny = log_hazard < -37
    return jnp.where(is_tiny, log_hazard, complement(-jnp.where(is_tiny, 1.0, hazard))), -hazard


def _upper(log_p: Any) -> Tails:
    return complement(log_p), log_p


def _symmetric(beyond: Callable[[Any], Any], law: Any, x: Any) -> Tails:
    z = _standard(law, x)
    return from_one(beyond(jnp.where(z < 0, -z, z)), z < 0)


def _half_normal(law: Any, x: Any) -> Tails:
    z = x / law.scale
    beyond = normal_tails(z)[1] - LOG_HALF
    return from_one(jnp.where(z < 1, jnp.log(erf(z * 0.5**0.5)), beyond), z < 1)


def _half_cauchy(law: Any, x: Any) -> Tails:
    near, far = chosen(x < law.scale, (x, law.scale), (law.scale, x))
    return from_one(jnp.log(jnp.arctan(near / far) * 2 / np.pi), x < law.scale)


def _chances(law: Any) -> Tails:
    by_logits = type(law).__name__.endswith("Logits")
    return odds_tails(real(law.logits)) if by_logits else tails_of(real(law.probs))


def _binomial(law: Any, k: Any) -> Tails:
    return beta_tails(k + 1, jnp.maximum(law.total_count - k, 1), _chances(law))[::-1]


def _negative_binomial(law: Any, k: Any) -> Tails:
    return beta_tails(real(law.concentration), k + 1, odds_tails(jnp.log(real(law.rate))))


def _beta_binomial_sums(a: Any, b: Any, n: Any, k: Any) -> Tails:
    def more(state: tuple[Any, Any, Any]) -> tuple[Any, Any, Any]:
        start, lower, upper = state
        j = start + leading(jnp.arange(_BLOCK), k.ndim)
        terms = jnp.where(j <= n, beta_binomial_density(a, b, n, jnp.minimum(j, n)), -jnp.inf)
        lower = log_add(lower, log_total(jnp.where(j <= k, terms, -jnp.inf)))
        return start + _BLOCK, lower, log_add(upper, log_total(jnp.where(j > k, terms, -jnp.inf)))

    nothing = jnp.full(k.shape, -jnp.inf)
    return jax.lax.while_loop(lambda state: (state[0] <= n).any(), more, (0, nothing, nothing))[1:]


_looped_sums = jax.custom_jvp(_beta_binomial_sums)


@_looped_sums.defjvp
def _looped_slopes(primals: tuple[Any, ...], tangents: tuple[Any, ...]) -> tuple[Tails, Tails]:
    """A loop of unknown length has no reverse mode, so both slopes are taken forwards."""
    a, b, n, k = primals
    sums, by_a = jax.jvp(lambda a: _beta_binomial_sums(a, b, n, k), (a,), (jnp.ones_like(a),))
    by_b = jax.jvp(lambda b: _beta_binomial_sums(a, b, n, k), (b,), (jnp.ones_like(b),))[1]
    lower, upper = (p * tangents[0] + q * tangents[1] for p, q in zip(by_a, by_b))
    return sums, (lower, upper)


def _by_summation(law: Any, k: Any) -> Tails | None:
    if not is_whole(law) or (points := whole_range(*ends(law), _MOST_TERMS)) is None:
        return None
    points = leading(points, max(k.ndim, len(law.batch_shape)))
    return split_sums(points <= k, log_density(law, points))


def _categorical(law: Any, k: Any) -> Tails:
    points = leading(np.arange(ends(law)[1] + 1), max(k.ndim, len(law.batch_shape)))
    return split_sums(points <= k, log_density(law, points))


def _beta_binomial(law: Any, k: Any) -> Tails:
    if (tails := _by_summation(law, k)) is not None:
        return tails
    arguments = map(real, (law.concentration1, law.concentration0, law.total_count, k))
    lower, upper = _looped_sums(*jnp.broadcast_arrays(*arguments))
    return from_one(jnp.where(lower < upper, lower, upper), lower < upper)


def _zero_inflated(law: Any, k: Any) -> Tails:
    outer = jnp.where(k < 0, *log_tails(law.base_dist, k))
    return from_one(tails_of(real(law.gate))[1] + outer, k < 0)


def _by_own_cdf(law: Any, x: Any) -> Tails:
    if (tails := _by_summation(law, x)) is not None:
        return tails
    try:
        return tails_of(law.cdf(x))
    except NotImplementedError:
        raise NotImplementedError(
            f"{name_of(law)} has no distribution function here. Give the class a `cdf` method."
        ) from None


_TAILS: dict[type, Callable[[Any, Any], Tails]] = {
    dist.Normal: lambda d, x: normal_tails(_standard(d, x)),
    dist.LogNormal: lambda d, x: normal_tails(_standard(d, jnp.log(x))),
    dist.HalfNormal: _half_normal,
    dist.StudentT: lambda d, x: student_tails(real(d.df), _standard(d, x)),
    dist.Cauchy: partial(_symmetric, lambda z: jnp.log(jnp.arctan2(1.0, z) / np.pi)),
    dist.HalfCauchy: _half_cauchy,
    dist.Laplace: partial(_symmetric, lambda z: LOG_HALF - z),
    dist.Logistic: lambda d, x: odds_tails(_standard(d, x)),
    dist.Gumbel: lambda d, x: _by_hazard(-_standard(d, x))[::-1],
    dist.Uniform: lambda d, x: tails_of((x - d.low) / (d.high - d.low)),
    dist.Exponential: lambda d, x: _upper(-d.rate * x),
    dist.Weibull: lambda d, x: _by_hazard(d.concentration * (jnp.log(x) - jnp.log(d.scale))),
    dist.Pareto: lambda d, x: _upper(-d.alpha * jnp.log(x / d.scale)),
    **dict.fromkeys(
        (dist.Gamma, dist.Chi2), lambda d, x: gamma_tails(real(d.concentration), d.rate * x)
    ),
    dist.InverseGamma: lambda d, x: gamma_tails(real(d.concentration), d.rate / x)[::-1],
    **dict.fromkeys(
        (dist.Beta, dist.BetaProportion),
        lambda d, x: beta_tails(real(d.concentration1), real(d.concentration0), tails_of(x)),
    ),
    dist.Poisson: lambda d, k: gamma_tails(k + 1, real(d.rate))[::-1],
    **dict.fromkeys(NEGATIVE_BINOMIALS, _negative_binomial),
    **dict.fromkeys((dist.BernoulliProbs, dist.BernoulliLogits), lambda d, k: _chances(d)[::-1]),
    **dict.fromkeys((dist.BinomialProbs, dist.BinomialLogits), _binomial),
    **dict.fromkeys(
        (dist.GeometricProbs, dist.GeometricLogits), lambda d, k: _upper((k + 1) * _chances(d)[1])
    ),
    **dict.fromkeys((dist.CategoricalProbs, dist.CategoricalLogits), _categorical),
    **dict.fromkeys(NUMPYRO_ZERO_INFLATED, _zero_inflated),
    dist.BetaBinomial: _beta_binomial,
    dist.DiscreteUniform: lambda d, k: tails_of((k + 1 - d.low) / (d.high + 1 - d.low)),
}
"""Each row is given only values inside the support. A subclass may have another density."""


def is_tabulated(law: dist.Distribution) -> bool:
    """Whether its tails are sure to be known, and it is safe to treat as a pytree."""
    is_built = hasattr(law, "log_tails") or type(law) in NUMPYRO_ZERO_INFLATED
    if is_built and hasattr(law, "base_dist"):
        return is_tabulated(bare(law.base_dist))
    return type(law) in _TAILS or hasattr(law, "log_tails")


def log_tails(law: dist.Distribution, x: Any, strict: bool = False) -> Tails:
    """log P(X <= x) and its complement; log P(X < x) and its complement if `strict`."""
    law, x = bare(law), real(x)
    if hasattr(law, "log_tails"):
        return law.log_tails(x, strict)
    low, high = limits(law)
    if is_whole(law):
        x = jnp.ceil(x) - 1 if strict else jnp.floor(x)
    is_below, is_above = (x < low if is_whole(law) else x <= low), x >= high
    inner = jnp.where(is_below | is_above, interior(law), x)
    tails = _TAILS.get(type(law), _by_own_cdf)(law, inner)
    return chosen(is_below, (-jnp.inf, 0.0), chosen(is_above, (0.0, -jnp.inf), tails))


def edges(law: dist.Distribution, low: Any, high: Any) -> tuple[Tails, Tails]:
    """The tails just outside the range from `low` to `high`, either of which may be None."""
    return (
        (-np.inf, 0.0) if low is None else log_tails(law, low, strict=True),
        (0.0, -np.inf) if high is None else log_tails(law, high),
    )
