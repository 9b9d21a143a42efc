"""A law whose values beyond a bound are recorded as that bound."""

import math
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import numpyro.distributions as dist

from bayesplan_backends.arrays import namespace

from .bounded import Bounded, tighter
from .inversion import inverse
from .logarithms import Tails, chosen
from .quadrature import Rule, atoms, joined, rule_for
from .sampling import by_inversion, has_table
from .supports import NEGATIVE_BINOMIALS, known, log_density, parameter
from .tails import edges, log_tails

_DEAR_TAILS = (
    *(dist.Gamma, dist.Chi2, dist.StudentT, dist.Poisson, *NEGATIVE_BINOMIALS),
    *(dist.BinomialProbs, dist.BinomialLogits),
)
"""Their tails cost a quadrature each, so they are computed only for the values that need them."""


class Censored(Bounded):
    """See `censored`."""

    has_atoms = True

    def conditions(self) -> dict[str, Any]:
        conditions = super().conditions()
        for name, bound in (("low", self.low), ("high", self.high)):
            if self.is_whole and bound is not None:
                what = f"`{name}` of Censored must be a whole number, as the values are"
                conditions[what] = namespace(bound).floor(bound) == bound
        return conditions

    def _limits(self) -> tuple[Any, Any]:
        return -np.inf if self.low is None else self.low, np.inf if self.high is None else self.high

    def _at_bound(self, density: Any, value: Any, bound: Any, side: int) -> Any:
        """`density`, with the mass at and beyond the bound wherever `value` is that bound."""
        base, given, fixed = self.base_dist, known(value), known(bound)
        is_shared = math.prod(base.batch_shape) == 1 and jnp.size(bound) == 1
        if given is None or fixed is None or is_shared or type(base) not in _DEAR_TAILS:
            beyond = log_tails(base, bound, strict=side == 1)[side]
            return jnp.where(value == bound, beyond, density)
        shape = density.shape
        rows = np.flatnonzero(np.broadcast_to(given == fixed, shape))
        if not len(rows):
            return density
        base, bound = jax.tree.map(
            lambda a: jnp.broadcast_to(a, shape).ravel()[rows], (base, bound)
        )
        source = np.arange(density.size)
        source[rows] = density.size + np.arange(len(rows))
        beyond = log_tails(base, bound, strict=side == 1)[side]
        return jnp.concatenate([density.ravel(), beyond])[source].reshape(shape)

    def log_prob(self, value: Any) -> Any:
        value = parameter(value)
        density = self._batched(log_density(self.base_dist, value))
        for side, bound in enumerate((self.low, self.high)):
            density = density if bound is None else self._at_bound(density, value, bound, side)
        if self.low is not None and self.high is not None:
            density = jnp.where(self.low == self.high, 0.0, density)
        return jnp.where(self._holds(value), density, -jnp.inf)

    def log_tails(self, x: Any, strict: bool) -> Tails:
        low, high = self._limits()
        is_below, is_above = (x <= low, x > high) if strict else (x < low, x >= high)
        tails = chosen(is_above, (0.0, -jnp.inf), log_tails(self.base_dist, x, strict))
        return chosen(is_below, (-jnp.inf, 0.0), tails)

    def inverse(self, at: Tails) -> Any:
        return jnp.clip(inverse(self.base_dist, at), *self._limits())

    def rule(self, low: Any, high: Any, rank: int) -> Rule:
        rules = [rule_for(self.base_dist, *tighter((self.low, self.high), low, high), rank)]
        first, last = edges(self.base_dist, self.low, self.high)
        for bound, moved in ((self.low, first[0]), (self.high, last[1])):
            if bound is not None:
                rules.append(atoms(jnp.ones((1,) * (rank + 1)) * bound, moved, low, high))
        return joined(*rules)

    def sample(self, key: Any, sample_shape: tuple[int, ...] = ()) -> Any:
        if has_table(self, sample_shape):
            return by_inversion(self, key, sample_shape)
        drawn = self.base_dist.expand(self.batch_shape).sample(key, sample_shape)
        clipped = jnp.clip(drawn, *self._limits())
        return clipped.astype(int) if self.is_whole else clipped


def censored(law: dist.Distribution, low: Any = None, high: Any = None) -> Censored:
    """The law of clip(X, low, high): a value at a bound carries all the mass beyond it.

    None or an infinity leaves a side open, so each observation may have a bound or none.
    """
    return Censored(law, low, high)
