"""Draws by inversion, which takes the same time however little mass a truncation keeps."""

import math
from typing import Any

import jax
import jax.numpy as jnp
import numpyro.distributions as dist

from .inversion import has_formula, inverse
from .special import odds_tails
from .supports import has_atoms, is_whole, limits
from .tails import is_tabulated, log_tails

_MANY = 50_000
"""From this many draws of one law, a table of it repays its cost."""
_STATES = 256
_KNOTS = 4096
_WIDEST = 37.0
"""No log odds of a 52-bit uniform lie further out."""


def open_uniform(key: Any, shape: tuple[int, ...]) -> Any:
    """Uniform draws that are never 0 or 1."""
    return jax.random.uniform(key, shape) + jnp.finfo(float).eps / 2


def _exact(law: dist.Distribution, odds: Any) -> Any:
    return inverse(law, odds_tails(odds))


def _looked_up(law: dist.Distribution, odds: Any) -> Any:
    first = _exact(law, -_WIDEST)
    lower, upper = log_tails(law, first + jnp.arange(_STATES))
    table = lower - upper

    def found() -> Any:
        return first + jnp.searchsorted(table, odds, method="scan_unrolled")

    return jax.lax.cond(table[-1] >= odds.max(), found, lambda: _exact(law, odds))


def _interpolated(law: dist.Distribution, odds: Any) -> Any:
    """Quintics through exact quantiles, used if they predict others between their knots."""
    step = 2 * _WIDEST / (_KNOTS - 6)
    fine = (jnp.arange(2 * _KNOTS) / 2 - 2) * step - _WIDEST
    quantiles = _exact(law, fine)

    def at(points: Any) -> Any:
        place = (points + _WIDEST) / step
        start = jnp.clip(jnp.floor(place), 0, _KNOTS - 6)
        u, index = place - start + 2, 2 * start.astype(int)
        shares = [math.prod((u - m) / (j - m) for m in range(6) if m != j) for j in range(6)]
        return sum(share * quantiles[index + 2 * j] for j, share in enumerate(shares))

    error = jnp.abs(at(fine[5:-7:2]) - quantiles[5:-7:2])
    allowed = 1e-8 * (quantiles[6:-6:2] - quantiles[4:-8:2]) + 1e-13 * jnp.abs(quantiles[5:-7:2])
    is_good = ((error <= allowed) | (jnp.abs(fine[5:-7:2]) > 12)).all()
    is_inner = jnp.abs(odds) <= 12
    # The rare draws beyond the knots that were checked are solved one by one.
    room = 64 + odds.size // 10_000
    rare = jnp.flatnonzero(~is_inner, size=room, fill_value=odds.size)

    def quick() -> Any:
        solved = _exact(law, odds.at[rare].get(mode="clip"))
        return at(odds).at[rare].set(solved, mode="drop")

    return jax.lax.cond(is_good & ((~is_inner).sum() <= room), quick, lambda: _exact(law, odds))


def has_table(law: dist.Distribution, sample_shape: tuple[int, ...]) -> bool:
    """Whether these draws are counts looked up in a table, which beats JAX's own samplers."""
    is_many = math.prod(sample_shape) >= _MANY and not law.batch_shape
    return is_many and is_whole(law) and is_tabulated(law)


def by_inversion(law: dist.Distribution, key: Any, sample_shape: tuple[int, ...]) -> Any:
    u = open_uniform(key, law.shape(sample_shape))
    if has_formula(law) or u.size < _MANY or law.batch_shape:
        x = inverse(law, (jnp.log(u), jnp.log1p(-u)))
    else:
        way = _looked_up if is_whole(law) else _exact if has_atoms(law) else _interpolated
        x = jnp.clip(way(law, jnp.log(u / (1 - u)).ravel()).reshape(u.shape), *limits(law))
    return x.astype(int) if is_whole(law) else x
