"""From tail probabilities back to values: by formula where there is one, else by search."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import numpyro.distributions as dist
from jax.lax import stop_gradient
from jax.scipy.special import erfinv

from .logarithms import LOG_HALF, Tails, chosen, from_one
from .special import normal_inverse, odds_tails
from .supports import bare, ends, is_whole, limits, log_density, real
from .tails import is_tabulated, log_tails

_REACH = 705.0
"""The largest exponent tried."""


def _signed(size: Any, at: Tails) -> Any:
    return jnp.where(at[0] < at[1], -size, size)


def _smaller(at: Tails) -> Any:
    return jnp.where(at[0] < at[1], *at)


def _half_normal(law: Any, at: Tails) -> Any:
    near = 2**0.5 * erfinv(jnp.exp(jnp.minimum(at[0], LOG_HALF)))
    return law.scale * jnp.where(at[0] < at[1], near, normal_inverse(0.0, at[1] + LOG_HALF))


def _half_cauchy(law: Any, at: Tails) -> Any:
    tangent = jnp.tan(np.pi / 2 * jnp.exp(_smaller(at)))
    return law.scale * jnp.where(at[0] < at[1], tangent, 1 / tangent)


def _log_hazard(at: Tails) -> Any:
    is_tiny = at[0] < -37
    return jnp.where(is_tiny, at[0], jnp.log(-jnp.where(is_tiny, -1.0, at[1])))


_INVERSES: dict[type, Callable[[Any, Tails], Any]] = {
    dist.Normal: lambda d, at: d.loc + d.scale * normal_inverse(*at),
    dist.LogNormal: lambda d, at: jnp.exp(d.loc + d.scale * normal_inverse(*at)),
    dist.HalfNormal: _half_normal,
    dist.Cauchy: lambda d, at: (
        d.loc + d.scale * _signed(1 / jnp.tan(np.pi * jnp.exp(_smaller(at))), at)
    ),
    dist.HalfCauchy: _half_cauchy,
    dist.Laplace: lambda d, at: d.loc + d.scale * _signed(LOG_HALF - _smaller(at), at),
    dist.Logistic: lambda d, at: d.loc + d.scale * (at[0] - at[1]),
    dist.Gumbel: lambda d, at: d.loc - d.scale * _log_hazard(at[::-1]),
    dist.Uniform: lambda d, at: d.low + (d.high - d.low) * jnp.exp(at[0]),
    dist.Exponential: lambda d, at: -at[1] / d.rate,
    dist.Weibull: lambda d, at: d.scale * jnp.exp(_log_hazard(at) / d.concentration),
    dist.Pareto: lambda d, at: d.scale * jnp.exp(-at[1] / d.alpha),
}


def _guess(law: Any, fallback: Any) -> Any:
    try:
        return jnp.where(jnp.isfinite(law.mean), law.mean, fallback)
    except (NotImplementedError, ValueError):
        return fallback


def _chart(law: Any) -> tuple[Callable[[Any], Any], Any]:
    """A rising map from the real line onto the support, and where on the line to start."""
    low, high = ends(law)
    scale = getattr(law, "scale", 1.0)
    if low is None and high is None:
        centre = _guess(law, getattr(law, "loc", 0.0))
        return lambda t: centre + scale * jnp.sinh(t), 0.0
    if high is None:
        return lambda t: low + jnp.exp(t), jnp.log(_guess(law, low + scale) - low)
    if low is None:
        return lambda t: high - jnp.exp(-t), -jnp.log(high - _guess(law, high - scale))
    centre = _guess(law, (low + high) / 2)
    return lambda t: low + (high - low) * jax.nn.sigmoid(t), jnp.log(
        (centre - low) / (high - centre)
    )


def _solved(law: Any, target: Any) -> Any:
    """Where the log odds reach `target`: Newton's method on their asinh, inside a bracket."""
    placed, start = _chart(law)

    def odds(x: Any) -> tuple[Any, Any]:
        lower, upper = log_tails(law, x)
        return lower - upper, log_density(law, x) - lower - upper

    def improved(state: tuple[Any, ...]) -> tuple[Any, ...]:
        t, low, high, last, count = state
        x, stretch = jax.jvp(placed, (t,), (jnp.ones_like(t),))
        now, log_slope = odds(x)
        low, high = chosen(now < target, (t, high), (low, t))
        gap = (jnp.arcsinh(target) - jnp.arcsinh(now)) * jnp.hypot(1.0, now)
        newton = t + gap * jnp.exp(-log_slope - jnp.log(stretch))
        # Newton's steps can cycle, so a slow search halves its bracket at every other turn.
        trusted = (newton >= low) & (newton <= high) & ((count < 12) | (count % 2 == 0))
        new = jnp.where(trusted, newton, jnp.sinh((jnp.arcsinh(low) + jnp.arcsinh(high)) / 2))
        left = jnp.where(trusted, jnp.abs(now - target) / (1e-7 + 1e-13 * jnp.abs(target)), 2.0)
        is_done = last <= 1
        left = jnp.where(is_done | (high - low < 1e-14 * (1 + jnp.abs(t))), 0.0, left)
        return *stop_gradient((jnp.where(is_done, t, new), low, high, left)), count + 1

    full = jnp.ones(jnp.broadcast_shapes(target.shape, law.batch_shape))
    first = stop_gradient(jnp.nan_to_num(start * full, posinf=0.0, neginf=0.0))
    state = (first, -_REACH * full, _REACH * full, jnp.where(jnp.isnan(target), 0.0, 2 * full), 0)
    t = jax.lax.while_loop(lambda s: (s[3] > 1).any() & (s[4] < 150), improved, state)[0]
    x = stop_gradient(placed(t))
    # A step of length zero that carries the derivatives of the implicit function.
    now, log_slope = odds(x)
    step = (target - now) * stop_gradient(jnp.exp(-log_slope))
    return x + jnp.where(jnp.isfinite(step), step - stop_gradient(step), 0.0)


def _searched(law: Any, target: Any) -> Any:
    """The first whole number whose log odds reach `target`: strides that double, then halving."""

    def narrowed(state: tuple[Any, ...]) -> tuple[Any, ...]:
        k, short, enough, stride = state
        lower, upper = log_tails(law, k)
        short, enough = chosen(lower - upper < target, (k, enough), (short, k))
        middle = jnp.floor((short + enough) / 2)
        k = jnp.where(lower - upper < target, jnp.minimum(k + stride, middle), middle)
        k = jnp.where(lower - upper < target, k, jnp.maximum(enough - stride, middle))
        return jnp.maximum(k, short + 1), short, enough, 2 * stride

    low, high = limits(law)
    full = jnp.ones(jnp.broadcast_shapes(target.shape, law.batch_shape))
    try:
        guess = law.mean + jnp.sqrt(law.variance) * normal_inverse(*odds_tails(target))
    except (NotImplementedError, ValueError):
        guess = full
    first = jnp.clip(jnp.round(jnp.nan_to_num(guess * full, posinf=0.0, neginf=0.0)), low, high)
    state = stop_gradient((first, (low - 1.0) * full, high * full, 1.0))
    return jax.lax.while_loop(lambda s: (s[2] - s[1] > 1).any() & (s[3] < 1e33), narrowed, state)[2]


_COMPILED = {search: jax.jit(search) for search in (_searched, _solved)}


def has_formula(law: dist.Distribution) -> bool:
    """Whether its inverse needs no search."""
    while hasattr(law, "inverse") and hasattr(law, "base_dist"):
        law = law.base_dist
    return type(law) in _INVERSES or hasattr(law, "inverse")


def inverse(law: dist.Distribution, at: Tails) -> Any:
    """The least x at which P(X <= x) reaches the probability whose tails are `at`."""
    law, at = bare(law), (real(at[0]), real(at[1]))
    is_least, is_most = at[0] == -jnp.inf, at[1] == -jnp.inf
    at = chosen(is_least | is_most, (LOG_HALF, LOG_HALF), at)
    if hasattr(law, "inverse"):
        x = law.inverse(at)
    elif type(law) in _INVERSES:
        x = _INVERSES[type(law)](law, from_one(_smaller(at), at[0] < at[1]))
    else:
        search = _searched if is_whole(law) else _solved
        # Compiled once for each family and shape, where a bare loop would be at every call.
        x = (_COMPILED[search] if is_tabulated(law) else search)(law, at[0] - at[1])
    low, high = limits(law)
    x = jnp.where(is_least, low, jnp.where(is_most, high, x))
    return jnp.where(jnp.isnan(at[0] + at[1]), jnp.nan, x)
