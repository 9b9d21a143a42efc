"""A law whose values beyond a bound are recorded as that bound."""

from typing import Any

import jax.numpy as jnp
import numpy as np
import numpyro.distributions as dist

from bayesplan_backends.arrays import namespace

from .bounded import Bounded, tighter
from .inversion import inverse
from .logarithms import Tails, chosen
from .quadrature import Rule, atoms, joined, rule_for
from .sampling import by_inversion, has_table
from .supports import log_density, real
from .tails import edges, log_tails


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

    def log_prob(self, value: Any) -> Any:
        value, base = real(value), self.base_dist
        density = log_density(base, value)
        if self.low is not None:
            density = jnp.where(value == self.low, log_tails(base, self.low)[0], density)
        if self.high is not None:
            beyond = log_tails(base, self.high, strict=True)[1]
            beyond = beyond if self.low is None else jnp.where(self.low == self.high, 0.0, beyond)
            density = jnp.where(value == self.high, beyond, density)
        return self._batched(jnp.where(self._holds(value), density, -jnp.inf))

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
