"""A law given that its value lies between two bounds."""

from typing import Any

import jax.numpy as jnp
import numpy as np
import numpyro.distributions as dist

from .bounded import Bounded, tighter
from .inversion import inverse
from .logarithms import Tails, between, complement, from_one, log_total, part_way
from .quadrature import Rule, rule_for
from .sampling import by_inversion
from .supports import ends, has_atoms, known, limits, log_density, real, within
from .tails import edges, leading, log_tails, whole_range

_FEW = 32
"""Up to this many terms, a sum costs less than two tails."""


class Truncated(Bounded):
    """See `truncated`."""

    @property
    def has_atoms(self) -> bool:
        return has_atoms(self.base_dist)

    def _edges(self) -> tuple[Tails, Tails]:
        return edges(self.base_dist, self.low, self.high)

    def _log_mass(self) -> Any:
        base, (first, last) = self.base_dist, within(self.base_dist, self.low, self.high)
        if self.is_whole and (points := whole_range(first, last, _FEW)) is not None:
            points = leading(points, len(self.batch_shape))
            return log_total(jnp.where(self._holds(points), log_density(base, points), -jnp.inf))
        least, start = known(ends(base)[0]), known(first)
        is_open = self.is_whole and self.high is None
        if is_open and least is not None and start is not None and np.all(start == least + 1):
            return complement(log_density(base, least))  # only one value is lost
        return between(*self._edges())

    def log_prob(self, value: Any) -> Any:
        value, mass = real(value), self._log_mass()
        is_empty = mass == -jnp.inf
        density = log_density(self.base_dist, value) - jnp.where(is_empty, 0.0, mass)
        return self._batched(jnp.where(self._holds(value) & ~is_empty, density, -jnp.inf))

    def log_tails(self, x: Any, strict: bool) -> Tails:
        (first, last), at = self._edges(), log_tails(self.base_dist, x, strict)
        lower, upper = between(first, at), between(at, last)
        return from_one(
            jnp.where(lower < upper, lower, upper) - between(first, last), lower < upper
        )

    def inverse(self, at: Tails) -> Any:
        return jnp.clip(inverse(self.base_dist, part_way(*self._edges(), at)), *limits(self))

    def rule(self, low: Any, high: Any, rank: int) -> Rule:
        rule = rule_for(self.base_dist, *tighter((self.low, self.high), low, high), rank)
        return rule.reweighted(-self._log_mass())

    def sample(self, key: Any, sample_shape: tuple[int, ...] = ()) -> Any:
        return by_inversion(self, key, sample_shape)


def truncated(law: dist.Distribution, low: Any = None, high: Any = None) -> Truncated:
    """`law` given that low <= X <= high. None or an infinity leaves a side open."""
    return Truncated(law, low, high)
