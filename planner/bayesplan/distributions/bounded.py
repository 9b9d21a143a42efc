"""What truncation and censoring share: a base law and two bounds."""

from typing import Any, ClassVar

import jax.numpy as jnp
import numpy as np
import numpyro.distributions as dist
from numpyro.distributions import constraints

from bayesplan_backends.arrays import namespace

from .quadrature import rule_for
from .summaries import tail_powers
from .supports import closed, has_atoms, is_whole, known, parameter, within
from .univariate import Univariate, as_base, ranked


def _bound(value: Any, absent: float) -> Any:
    if value is None:
        return None
    given = known(value := parameter(value))
    return None if given is not None and (given == absent).all() else value


def tighter(own: tuple[Any, Any], low: Any, high: Any) -> tuple[Any, Any]:
    """The overlap of two ranges, any of whose ends may be None."""
    xp = namespace(own, low, high)
    low = own[0] if low is None else low if own[0] is None else xp.maximum(own[0], low)
    high = own[1] if high is None else high if own[1] is None else xp.minimum(own[1], high)
    return low, high


class Bounded(Univariate):
    arg_constraints: ClassVar = dict.fromkeys(("low", "high"), constraints.dependent(event_dim=0))
    pytree_data_fields = ("base_dist", "low", "high")

    def __init__(
        self,
        base_dist: dist.Distribution,
        low: Any = None,
        high: Any = None,
        *,
        validate_args: bool | None = None,
    ) -> None:
        given = [None if each is None else parameter(each) for each in (low, high)]
        self.base_dist, shape = as_base(base_dist, type(self).__name__.lower(), *given)
        self.low = ranked(_bound(low, -np.inf), len(shape))
        self.high = ranked(_bound(high, np.inf), len(shape))
        super().__init__(shape, validate_args=validate_args)
        if self._validate_args:
            for what, good in self.conditions().items():
                if known(good) is not None and not np.all(good):
                    raise ValueError(f"{what}, but got low={low} and high={high}.")

    def conditions(self) -> dict[str, Any]:
        """What the bounds must satisfy, and where they do."""
        first, last = within(self.base_dist, self.low, self.high)
        first, last = -np.inf if first is None else first, np.inf if last is None else last
        is_roomy = first <= last if has_atoms(self.base_dist) else first < last
        name, base = type(self).__name__, type(self.base_dist).__name__
        return {f"`low` of {name} must be below `high`, with some of {base} between them": is_roomy}

    @property
    def is_whole(self) -> bool:
        return is_whole(self.base_dist)

    @constraints.dependent_property(event_dim=0)
    def support(self) -> constraints.Constraint:
        return closed(*within(self.base_dist, self.low, self.high), self.is_whole)

    def _holds(self, value: Any) -> Any:
        above = True if self.low is None else value >= self.low
        return above & (True if self.high is None else value <= self.high)

    @property
    def tail_powers(self) -> tuple[Any, Any]:
        def beside(bound: Any, power: Any) -> Any:
            xp = namespace(bound, power)
            return power if bound is None else xp.where(xp.isfinite(bound), np.inf, power)

        left, right = tail_powers(self.base_dist)
        return beside(self.low, left), beside(self.high, right)

    def _moment(self, order: int) -> Any:
        value = rule_for(self, None, None, len(self.batch_shape)).moments()[order - 1]
        return self._batched(jnp.where(jnp.minimum(*self.tail_powers) > order, value, jnp.nan))

    @property
    def mean(self) -> Any:
        return self._moment(1)

    @property
    def variance(self) -> Any:
        return self._moment(2)
