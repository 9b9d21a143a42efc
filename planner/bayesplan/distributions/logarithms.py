"""Arithmetic on log probabilities. A probability of zero never makes a gradient NaN."""

from typing import Any, TypeAlias

import jax
import jax.numpy as jnp
import numpy as np

Tails: TypeAlias = tuple[Any, Any]
"""The logs of a probability and of its complement, so that both ends keep their digits."""

LOG_HALF = float(np.log(0.5))


@jax.jit
def log_of(p: Any) -> Any:
    return jnp.where(p <= 0, -jnp.inf, jnp.log(jnp.where(p <= 0, 1.0, p)))


@jax.jit
def tails_of(p: Any) -> Tails:
    return log_of(p), jnp.where(p >= 1, -jnp.inf, jnp.log1p(-jnp.where(p >= 1, 0.0, p)))


@jax.jit
def complement(a: Any) -> Any:
    """log(1 - e^a)."""
    near, certain = a > LOG_HALF, a >= 0
    close = jnp.log(-jnp.expm1(jnp.where(near & ~certain, a, -1.0)))
    far = jnp.log1p(-jnp.exp(jnp.where(near, -1.0, a)))
    return jnp.where(certain, -jnp.inf, jnp.where(near, close, far))


@jax.jit
def log_add(a: Any, b: Any) -> Any:
    """log(e^a + e^b)."""
    large, small = jnp.where(a > b, a, b), jnp.where(a > b, b, a)
    return large + jnp.log1p(jnp.exp(small - jnp.where(large == -jnp.inf, 0.0, large)))


@jax.jit
def log_total(terms: Any) -> Any:
    """The log of the sum of the exponentials along the first axis."""
    top = jax.lax.stop_gradient(terms.max(axis=0))
    top = jnp.where(top == -jnp.inf, 0.0, top)
    return top + log_of(jnp.exp(terms - top).sum(axis=0))


def chosen(condition: Any, first: Tails, second: Tails) -> Tails:
    return jnp.where(condition, first[0], second[0]), jnp.where(condition, first[1], second[1])


def from_one(log_p: Any, is_lower: Any) -> Tails:
    """Both tails from the one that is known accurately."""
    other = complement(log_p)
    return chosen(is_lower, (log_p, other), (other, log_p))


@jax.jit
def between(low: Tails, high: Tails) -> Any:
    """The log of the mass between two points, as a difference of the smaller tails."""
    large, small = chosen(high[0] < low[1], (high[0], low[0]), (low[1], high[1]))
    return large + complement(small - jnp.where(large == -jnp.inf, 0.0, large))


@jax.jit
def part_way(low: Tails, high: Tails, share: Tails) -> Tails:
    """The tails of the point that has `share` of the mass between two others below it."""
    mass = between(low, high)
    return log_add(low[0], share[0] + mass), log_add(high[1], share[1] + mass)
