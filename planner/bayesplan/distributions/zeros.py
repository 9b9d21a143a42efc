"""Laws with a probability of zero that is set apart from the rest."""

from typing import Any, ClassVar

import jax
import jax.numpy as jnp
import numpyro.distributions as dist
from numpyro.distributions import constraints

from bayesplan_backends.arrays import namespace

from .inversion import inverse
from .logarithms import Tails, between, complement, from_one, log_add, log_of, tails_of
from .quadrature import Rule, atoms, joined, rule_for
from .sampling import by_inversion, has_table
from .summaries import mean, tail_powers, variance
from .supports import closed, ends, has_atoms, is_whole, log_density, parameter, real
from .tails import edges, log_tails
from .univariate import Univariate, as_base, ranked


class WithZeros(Univariate):
    """Away from zero, the density is the base's times a weight."""

    arg_constraints: ClassVar = {"p_zero": constraints.unit_interval}
    pytree_data_fields = ("p_zero", "base_dist")
    has_atoms = True
    _use: ClassVar[str]
    _keeps_zeros: ClassVar[bool]
    """Whether the base's own zeros are added to `p_zero`, or shared among its other values."""

    def __init__(
        self, p_zero: Any, base_dist: dist.Distribution, *, validate_args: bool | None = None
    ) -> None:
        if isinstance(p_zero, dist.Distribution):
            raise TypeError(f"the probability comes first: write {self._use}(p_zero, law).")
        self.base_dist, shape = as_base(base_dist, self._use, parameter(p_zero))
        self.p_zero = ranked(parameter(p_zero), len(shape))
        super().__init__(shape, validate_args=validate_args)

    @property
    def is_whole(self) -> bool:
        return is_whole(self.base_dist)

    @constraints.dependent_property(event_dim=0)
    def support(self) -> constraints.Constraint:
        low, high = ends(self.base_dist)
        low = None if low is None else namespace(low).minimum(low, 0)
        high = None if high is None else namespace(high).maximum(high, 0)
        return closed(low, high, self.is_whole)

    @property
    def tail_powers(self) -> tuple[Any, Any]:
        return tail_powers(self.base_dist)

    def _masses(self) -> tuple[Any, Any]:
        """The logs of the probability of zero and of the weight."""
        zero, rest = tails_of(real(self.p_zero))
        base = self.base_dist
        if not has_atoms(base):
            return zero, rest
        own = log_density(base, 0.0) if self.is_whole else between(*edges(base, 0.0, 0.0))
        if self._keeps_zeros:
            return log_add(zero, rest + own), rest
        return zero, jnp.where(own < 0, rest - complement(own), -jnp.inf)

    def log_prob(self, value: Any) -> Any:
        value, (zero, weight) = real(value), self._masses()
        # A density may be infinite at zero; a value outside every support is passed over safely.
        other = log_density(self.base_dist, jnp.where(value == 0, jnp.inf, value))
        return self._batched(jnp.where(value == 0, zero, weight + other))

    def log_tails(self, x: Any, strict: bool) -> Tails:
        is_left = x <= 0 if strict else x < 0
        outer = jnp.where(is_left, *log_tails(self.base_dist, x, strict))
        return from_one(self._masses()[1] + outer, is_left)

    def inverse(self, at: Tails) -> Any:
        weight, (below, above) = self._masses()[1], edges(self.base_dist, 0.0, 0.0)
        is_left, is_right = at[0] <= weight + below[0], at[1] < weight + above[1]
        outer = jnp.where(is_left | is_right, jnp.where(is_left, *at) - weight, -1.0)
        return jnp.where(is_left | is_right, inverse(self.base_dist, from_one(outer, is_left)), 0.0)

    def rule(self, low: Any, high: Any, rank: int) -> Rule:
        zero, weight = self._masses()
        points, log_weights = rule_for(self.base_dist, low, high, rank)
        rest = Rule(points, log_weights + weight + log_of(1.0 * (points != 0)))
        return joined(rest, atoms(jnp.zeros((1,) * (rank + 1)), zero, low, high))

    def sample(self, key: Any, sample_shape: tuple[int, ...] = ()) -> Any:
        is_mixture = self._keeps_zeros or not has_atoms(self.base_dist)
        if not is_mixture or has_table(self, sample_shape):
            return by_inversion(self, key, sample_shape)
        gate, rest = jax.random.split(key)
        drawn = self.base_dist.expand(self.batch_shape).sample(rest, sample_shape)
        return jnp.where(jax.random.uniform(gate, drawn.shape) < self.p_zero, 0, drawn)

    @property
    def mean(self) -> Any:
        return self._batched(jnp.exp(self._masses()[1]) * mean(self.base_dist))

    @property
    def variance(self) -> Any:
        weight, base = jnp.exp(self._masses()[1]), self.base_dist
        return self._batched(weight * (variance(base) + (1 - weight) * mean(base) ** 2))


class ZeroInflated(WithZeros):
    """See `zero_inflated`."""

    _use, _keeps_zeros = "zero_inflated", True


class Hurdle(WithZeros):
    """See `hurdle`."""

    _use, _keeps_zeros = "hurdle", False


def zero_inflated(p_zero: Any, law: dist.Distribution) -> ZeroInflated:
    """Zero with probability `p_zero`, and otherwise a draw from `law`, which may be zero too."""
    return ZeroInflated(p_zero, law)


def hurdle(p_zero: Any, law: dist.Distribution) -> Hurdle:
    """Zero with probability `p_zero`, and otherwise a draw from `law` given that it is not zero."""
    return Hurdle(p_zero, law)
