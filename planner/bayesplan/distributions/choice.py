"""A categorical law over any numbers."""

from typing import Any, ClassVar

import jax.numpy as jnp
import numpy as np
from numpyro.distributions import constraints

from bayesplan_backends.arrays import namespace

from .logarithms import Tails, log_of
from .quadrature import Rule, atoms
from .sampling import open_uniform
from .supports import known, parameter, real
from .tails import split_sums
from .univariate import Univariate, ranked


class OneOf(constraints.Constraint):
    is_discrete = True

    def __init__(self, values: Any) -> None:
        self.values = values

    def __call__(self, x: Any) -> Any:
        return (namespace(x, self.values).asarray(x)[..., None] == self.values).any(axis=-1)

    @property
    def lower_bound(self) -> Any:
        return self.values.min(axis=-1)

    @property
    def upper_bound(self) -> Any:
        return self.values.max(axis=-1)

    def feasible_like(self, prototype: Any) -> Any:
        return jnp.broadcast_to(self.values[..., 0], jnp.shape(prototype))

    def tree_flatten(self) -> tuple[Any, Any]:
        return (self.values,), (("values",), {})


class Choice(Univariate):
    """One of `values`, with probabilities in proportion to the last axis of `weights`.

    A value that is listed twice has both weights. With no weights, every entry is equally likely.
    """

    arg_constraints: ClassVar = {
        "values": constraints.real_vector,
        "weights": constraints.independent(constraints.nonnegative, 1),
    }

    def __init__(
        self, values: Any, weights: Any = None, *, validate_args: bool | None = None
    ) -> None:
        values = parameter(values)
        if jnp.ndim(values) != 1 or not len(values) or values.dtype.kind not in "biuf":
            raise ValueError(
                "`values` of Choice must be a flat list of at least one number. Encode labels as"
                " numbers."
            )
        weights = np.ones(len(values)) if weights is None else parameter(weights)
        if jnp.shape(weights)[-1:] != values.shape:
            raise ValueError(
                f"`weights` of Choice has shape {jnp.shape(weights)}, for {len(values)} values."
                " Give its last axis one entry for each value."
            )
        if (given := known(weights)) is not None and (given == 0).all(axis=-1).any():
            raise ValueError("`weights` of Choice are all zero. Give some value a positive weight.")
        given = known(values)
        if given is not None and ((np.round(given) == given) & (np.abs(given * 1.0) < 2**53)).all():
            values = given.astype(int, copy=False)
        self.values, self.weights = ranked(values, jnp.ndim(weights)), weights
        super().__init__(jnp.shape(weights)[:-1], validate_args=validate_args)

    @constraints.dependent_property(is_discrete=True, event_dim=0)
    def support(self) -> constraints.Constraint:
        return OneOf(self.values)

    @property
    def is_whole(self) -> bool:
        return self.values.dtype.kind in "iu"

    def _shares(self) -> Any:
        weights = real(self.weights)
        return weights / weights.sum(axis=-1, keepdims=True)

    def log_prob(self, value: Any) -> Any:
        is_it = real(value)[..., None] == self.values
        return log_of(jnp.where(is_it, self._shares(), 0.0).sum(axis=-1))

    def rule(self, low: Any, high: Any, rank: int) -> Rule:
        parts = real(self.values), log_of(self._shares())
        points, log_masses = (jnp.moveaxis(ranked(part, rank + 1), -1, 0) for part in parts)
        return atoms(points, log_masses, low, high)

    def log_tails(self, x: Any, strict: bool) -> Tails:
        points, log_masses = self.rule(None, None, max(x.ndim, len(self.batch_shape)))
        return split_sums(points < x if strict else points <= x, log_masses)

    def _reaching(self, p: Any) -> Any:
        xp = namespace(self.values)
        order, values = xp.argsort(self.values), xp.sort(self.values)
        totals = jnp.cumsum(jnp.take_along_axis(self._shares(), order, axis=-1), axis=-1)
        totals = totals / totals[..., -1:]
        if totals.ndim == 1:
            return jnp.asarray(values)[jnp.searchsorted(totals, p, method="scan_unrolled")]
        place = (totals < p[..., None]).sum(axis=-1, keepdims=True)
        return jnp.take_along_axis(ranked(values, place.ndim), place, axis=-1)[..., 0]

    def inverse(self, at: Tails) -> Any:
        return real(self._reaching(jnp.clip(jnp.exp(at[0]), jnp.finfo(float).tiny, 1.0)))

    def sample(self, key: Any, sample_shape: tuple[int, ...] = ()) -> Any:
        return self._reaching(open_uniform(key, self.shape(sample_shape)))

    @property
    def mean(self) -> Any:
        return self.rule(None, None, len(self.batch_shape)).moments()[0]

    @property
    def variance(self) -> Any:
        return self.rule(None, None, len(self.batch_shape)).moments()[1]
