"""The normal, gamma and beta integrals, in logs.

JAX's own underflow in the tails, and lack derivatives in the shapes. Here each smaller tail is one
fixed quadrature of a log-concave integrand: no loop to compile, and derivatives of every order.
"""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.scipy.special import erfc, gammaln

from .logarithms import LOG_HALF, Tails, chosen, from_one, log_add

_LOG_ROOT_2PI = float(0.5 * np.log(2 * np.pi))

# The trapezoid rule for an integral over (0, inf), after s = exp(u - exp(-u)).
_STEP = 0.14
_U = -3.4 + _STEP * np.arange(57)
_NODES = np.exp(_U - np.exp(-_U))
_WEIGHTS = _STEP * _NODES * (1 + np.exp(-_U))


def _normal_beyond(z: Any) -> Any:
    """log P(Z > z), for z that is not far below 0."""
    is_far = z > 25
    far, near = jnp.where(is_far, z, 25.0), jnp.where(is_far, 0.0, z)
    series, step = jnp.ones(()), 1 / far**2
    for odd in (13, 11, 9, 7, 5, 3, 1):
        series = 1 - odd * step * series
    logarithm = jnp.log(jnp.where(is_far, series / far, 0.5 * erfc(near * 0.5**0.5)))
    return logarithm - jnp.where(is_far, 0.5 * far**2 + _LOG_ROOT_2PI, 0.0)


@jax.jit
def normal_tails(z: Any) -> Tails:
    return from_one(_normal_beyond(jnp.where(z < 0, -z, z)), z < 0)


@jax.jit
def normal_inverse(lower: Any, upper: Any) -> Any:
    """Hastings' approximation (Abramowitz and Stegun 26.2.23), then Halley's method."""
    target = jnp.where(lower < upper, lower, upper)
    t = jnp.sqrt(-2 * target)
    z = t - (2.515517 + t * (0.802853 + t * 0.010328)) / (
        1 + t * (1.432788 + t * (0.189269 + t * 0.001308))
    )
    for _ in range(2):
        beyond = _normal_beyond(z)
        hazard = jnp.where(
            z > 1e4, z, jnp.exp(jnp.minimum(-0.5 * z**2 - _LOG_ROOT_2PI - beyond, 20))
        )
        step = (beyond - target) / hazard
        z = z + step / (1 + 0.5 * step * (hazard - z))
    return jnp.where(lower < upper, -z, z)


def _stirling_error(x: Any) -> Any:
    step = 1 / x**2
    return (1 / 12 - step * (1 / 360 - step * (1 / 1260 - step / 1680))) / x


@jax.jit
def log_beta(a: Any, b: Any) -> Any:
    """In JAX 0.10, `betaln` is good to only six digits once an argument reaches 8."""
    a, b = chosen(a < b, (a, b), (b, a))
    large = jnp.where(b < 20, 20.0, b)
    ratio = a - (large - 0.5) * jnp.log1p(a / large) - a * jnp.log(a + large)
    ratio += _stirling_error(large) - _stirling_error(a + large)
    return gammaln(a) + jnp.where(b < 20, gammaln(b) - gammaln(a + b), ratio)


def _steps(sign: Any, slope: Any, curvature: Any) -> tuple[Any, Any]:
    """Nodes on a new last axis, scaled to an integrand that starts to fall like this."""
    width = jax.lax.stop_gradient(1 / (jnp.abs(slope) + jnp.sqrt(curvature)))
    return (sign * width)[..., None] * _NODES, width


@jax.jit
def gamma_tails(a: Any, x: Any) -> Tails:
    """Of Gamma(a, 1) at x >= 0, integrated in log x.

    The lower tail uses P(a, x) = x^a e^-x / Gamma(a + 1) + P(a + 1, x), which decays quickly
    however small a is.
    """
    is_zero = x <= 0
    x = jnp.where(is_zero, 1.0, jnp.minimum(x, 1e300))
    is_lower = x < a + 1
    power = jnp.where(is_lower, a + 1, a)
    s, width = _steps(jnp.where(is_lower, -1.0, 1.0), power - x, x)
    rise = power[..., None] * s - x[..., None] * jnp.expm1(s)
    integral = width * (jnp.exp(rise) * _WEIGHTS).sum(axis=-1)
    factor = jnp.where(is_lower, (1 + x * integral) / a, integral)
    tails = from_one(a * jnp.log(x) - x - gammaln(a) + jnp.log(factor), is_lower)
    return chosen(is_zero, (-jnp.inf, 0.0), tails)


@jax.jit
def beta_tails(a: Any, b: Any, at: Tails) -> Tails:
    """Of Beta(a, b) at (log x, log(1 - x)), integrated in logit x.

    I(x; a, b) = x^a (1 - x)^b / (a B(a, b)) + I(x; a + 1, b), on whichever side is the smaller.
    """
    is_end = (at[0] == -jnp.inf) | (at[1] == -jnp.inf)
    log_x, log_y = chosen(is_end, (LOG_HALF, LOG_HALF), at)
    front = a * log_x + b * log_y - log_beta(a, b)
    is_lower = log_x - log_y < jnp.log((a + 1) / (b + 1))
    a, b = chosen(is_lower, (a, b), (b, a))
    x, y = map(jnp.exp, chosen(is_lower, (log_x, log_y), (log_y, log_x)))
    # Of the two equal ways to write the integrand, the one in the smaller of x and y cancels least.
    power, small = chosen(x < y, (a + 1, x), (b, y))
    total = a + b + 1
    s, width = _steps(jnp.where(x < y, -1.0, 1.0), power - total * small, total * x * y)
    rise = power[..., None] * s - total[..., None] * jnp.log1p(small[..., None] * jnp.expm1(s))
    integral = width * (jnp.exp(rise) * _WEIGHTS).sum(axis=-1)
    return chosen(is_end, at, from_one(front + jnp.log((1 + (a + b) * x * integral) / a), is_lower))


def odds_tails(log_odds: Any) -> Tails:
    return -log_add(0.0, -log_odds), -log_add(0.0, log_odds)


def student_log_peak(df: Any) -> Any:
    return -0.5 * jnp.log(df) - log_beta(0.5 * df, 0.5)


@jax.jit
def half_student_tails(df: Any, z: Any) -> Tails:
    return beta_tails(0.5, 0.5 * df, odds_tails(2 * jnp.log(z) - jnp.log(df)))


@jax.jit
def student_tails(df: Any, z: Any) -> Tails:
    is_central = jnp.abs(z) < 1e-6  # where log |z| would spoil the derivatives
    size = jnp.where(z < 0, -z, z)
    outer = half_student_tails(df, jnp.where(is_central, 1.0, size))[1]
    central = jnp.log1p(-2 * jnp.exp(student_log_peak(df)) * jnp.where(is_central, size, 0.0))
    return from_one(LOG_HALF + jnp.where(is_central, central, outer), z < 0)
