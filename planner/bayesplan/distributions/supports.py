"""Where a law for single numbers lives, and its density with nothing outside of that."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import numpyro.distributions as dist
from jax.scipy.special import xlog1py
from numpyro.distributions import constraints
from numpyro.distributions.discrete import ZeroInflatedLogits, ZeroInflatedProbs

from bayesplan_backends.arrays import namespace

from .logarithms import log_of
from .special import log_beta

NEGATIVE_BINOMIALS = (
    *(dist.GammaPoisson, dist.NegativeBinomial2),
    *(dist.NegativeBinomialProbs, dist.NegativeBinomialLogits),
)
NUMPYRO_ZERO_INFLATED = (ZeroInflatedProbs, ZeroInflatedLogits, dist.ZeroInflatedPoisson)


def known(value: Any) -> np.ndarray | None:
    """The numbers in an array, unless it is traced."""
    return None if value is None or isinstance(value, jax.core.Tracer) else np.asarray(value)


def parameter(value: Any) -> Any:
    """Lists and table columns become arrays; NumPy arrays stay the objects that they are."""
    return value if isinstance(value, jax.Array | np.ndarray | int | float) else np.asarray(value)


def real(value: Any) -> Any:
    return jnp.asarray(parameter(value), float)


def bare(law: dist.Distribution) -> dist.Distribution:
    while isinstance(law, dist.ExpandedDistribution | dist.MaskedDistribution):
        law = law.base_dist
    return law


def name_of(law: dist.Distribution) -> str:
    return type(bare(law)).__name__


def is_whole(law: dist.Distribution) -> bool:
    """Whether all its values are whole numbers."""
    return law.support.is_discrete and getattr(bare(law), "is_whole", True)


def has_atoms(law: dist.Distribution) -> bool:
    """Whether any single value has a probability of its own."""
    return law.support.is_discrete or getattr(bare(law), "has_atoms", False)


def ends(law: dist.Distribution) -> tuple[Any, Any]:
    """The bounds of the support, None where it has none."""
    support = law.support
    while isinstance(support, constraints.independent):
        support = support.base_constraint
    if isinstance(support, type(constraints.boolean)):
        return 0, 1
    return getattr(support, "lower_bound", None), getattr(support, "upper_bound", None)


def limits(law: dist.Distribution) -> tuple[Any, Any]:
    low, high = ends(law)
    return -np.inf if low is None else low, np.inf if high is None else high


def within(law: dist.Distribution, low: Any, high: Any) -> tuple[Any, Any]:
    """The ends of the part of the support from `low` to `high`, either of which may be None."""
    first, last = ends(law)
    xp = namespace(low, high, first, last)
    if low is not None:
        low = xp.ceil(low) if is_whole(law) else low
        first = low if first is None else xp.maximum(first, low)
    if high is not None:
        high = xp.floor(high) if is_whole(law) else high
        last = high if last is None else xp.minimum(last, high)
    return first, last


def closed(low: Any, high: Any, whole: bool) -> constraints.Constraint:
    if whole:
        low = -np.inf if low is None else low
        if high is None:
            return constraints.integer_greater_than(low)
        return constraints.integer_interval(low, high)
    if low is None:
        return constraints.real if high is None else constraints.less_than_eq(high)
    return constraints.greater_than_eq(low) if high is None else constraints.interval(low, high)


def interior(law: dist.Distribution) -> Any:
    """A harmless stand-in for values at which a formula is not to be used."""
    low, high = ends(law)
    if low is None or high is None:
        return (0.0 if high is None else high - 1.0) if low is None else low + 1.0
    return low * 1.0 if is_whole(law) else (low + high) / 2


def _negative_binomial(law: Any, k: Any) -> Any:
    size, rate = real(law.concentration), real(law.rate)
    is_zero = k == 0
    count = jnp.where(is_zero, 1.0, k)
    rest = -log_beta(size, count) - jnp.log(count) - xlog1py(count, jnp.where(is_zero, 1.0, rate))
    return jnp.where(is_zero, 0.0, rest) - size * jnp.log1p(1 / rate)


def beta_binomial_density(a: Any, b: Any, n: Any, k: Any) -> Any:
    ways = -log_beta(n - k + 1, k + 1) - log_of(n + 1)
    return ways + log_beta(k + a, n - k + b) - log_beta(a, b)


def log_density(law: dist.Distribution, value: Any) -> Any:
    """`log_prob`, but minus infinity outside the support whether or not NumPyro validates."""
    law, value = bare(law), real(value)
    if hasattr(law, "log_tails"):  # ours see to that themselves
        return law.log_prob(value)
    inside = law.support(value) & jnp.isfinite(value)
    x = jnp.where(inside, value, interior(law))
    # NumPyro computes these two through JAX's `betaln`; see `log_beta`.
    if type(law) in NEGATIVE_BINOMIALS:
        density = _negative_binomial(law, x)
    elif type(law) is dist.BetaBinomial:
        a, b, n = map(real, (law.concentration1, law.concentration0, law.total_count))
        density = beta_binomial_density(a, b, n, x)
    else:
        density = law.log_prob(x.astype(int) if is_whole(law) else x)
    return jnp.where(inside, density, -jnp.inf)


def univariate(law: Any, use: str) -> dist.Distribution:
    """The law under any expansion, if it is one for single real numbers."""
    if not isinstance(law, dist.Distribution):
        raise TypeError(
            f"{use} needs a distribution, such as dist.Normal(0, 1), not {type(law).__name__}."
        )
    if isinstance(law, dist.Independent):
        raise ValueError(f"{use} works on single numbers. Apply it before .to_event().")
    if law.event_shape or law.support is constraints.complex:
        raise ValueError(
            f"{use} does not exist for {name_of(law)}, whose values are not single real numbers."
            " Apply it to the law of one element."
        )
    if law.support is None:
        raise ValueError(f"{use} needs the support of {name_of(law)}. Give the class a `support`.")
    return bare(law)
