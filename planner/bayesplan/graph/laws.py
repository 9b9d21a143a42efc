"""NumPyro distributions whose parameters are expressions.

NumPyro's own pytree support drops the attributes that a user's distribution does not declare, so
these helpers walk the attributes themselves.
"""

import threading
import weakref
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, TypeVar

import jax
import jax.numpy as jnp
import numpyro.distributions as dist
from numpyro.distributions.constraints import Constraint
from numpyro.distributions.distribution import validation_enabled
from numpyro.distributions.transforms import Transform

from bayesplan_backends.expressions import Expr, stage

Holder = TypeVar("Holder")

_HOLDERS = (dist.Distribution, Transform, Constraint)
_WRAPPERS = (dist.ExpandedDistribution, dist.Independent, dist.MaskedDistribution)
_numpyro_lock = threading.RLock()


@contextmanager
def numpyro_alone() -> Iterator[None]:
    """NumPyro's handler stack and validation switch are process-wide: one tracer at a time.

    Its validation is off meanwhile, since ours names the node and knows about masks.
    """
    with _numpyro_lock, validation_enabled(False):
        yield


def map_leaves(function: Callable[[Any], Any], holder: Holder) -> Holder:
    """A copy of a distribution, transform, constraint or pytree with every leaf mapped."""
    if isinstance(holder, _HOLDERS):
        if not vars(holder):
            return holder
        clone = object.__new__(type(holder))
        for name, value in vars(holder).items():
            stale = isinstance(value, weakref.ref)  # a transform's cached inverse
            vars(clone)[name] = None if stale else map_leaves(function, value)
        if isinstance(holder, dist.Distribution):
            vars(clone)["_validate_args"] = False
        return clone
    return jax.tree.map(
        lambda leaf: map_leaves(function, leaf) if isinstance(leaf, _HOLDERS) else function(leaf),
        holder,
        is_leaf=lambda leaf: isinstance(leaf, _HOLDERS),
    )


def leaves(holder: Any, kind: type | tuple[type, ...] = Expr) -> list[Any]:
    found: list[Any] = []
    map_leaves(lambda leaf: found.append(leaf) if isinstance(leaf, kind) else None, holder)
    return found


def filled(holder: Holder, values: list[Any], kind: type | tuple[type, ...] = Expr) -> Holder:
    """The inverse of `leaves`."""
    remaining = iter(values)
    return map_leaves(lambda leaf: next(remaining) if isinstance(leaf, kind) else leaf, holder)


def stage_law(function: Callable[..., Any], holder: Any, *args: Any) -> Any:
    """`function(holder, *args)` as expressions, where `holder` has expressions among its leaves."""
    with numpyro_alone():
        return stage(
            lambda parameters, *rest: jax.tree.map(
                jnp.asarray, function(filled(holder, parameters), *rest)
            ),
            leaves(holder),
            *args,
        )


def unwrapped(law: dist.Distribution) -> dist.Distribution:
    """The distribution under any expansion, event reshaping and masks."""
    while isinstance(law, _WRAPPERS):
        law = law.base_dist
    return law


def in_support(law: dist.Distribution, value: Expr) -> Expr:
    """Whether every element of the value is in the support, masked or not."""
    return stage_law(lambda law, x: unwrapped(law).support(x).all(), law, value)


def is_masked(law: dist.Distribution) -> bool:
    while isinstance(law, _WRAPPERS) and not isinstance(law, dist.MaskedDistribution):
        law = law.base_dist
    return isinstance(law, dist.MaskedDistribution)


def mask_of(law: dist.Distribution) -> Any:
    """Where the elements of `unwrapped(law)` count, broadcastable against its batch shape."""
    mask, base = jnp.asarray(True), unwrapped(law)
    while isinstance(law, _WRAPPERS):
        if isinstance(law, dist.MaskedDistribution):
            own = jnp.asarray(law._mask)
            mask = mask & own.reshape(own.shape + (1,) * (law.event_dim - base.event_dim))
        law = law.base_dist
    return mask


def elementwise(constraint: Constraint) -> Constraint:
    """The constraint under any grouping of elements into events."""
    while isinstance(constraint, dist.constraints.independent):
        constraint = constraint.base_constraint
    return constraint


def reads(holder: Any) -> frozenset[str]:
    """The symbols that a law's parameters depend on."""
    return frozenset().union(*(each.symbols for each in leaves(holder)))


def is_real(constraint: Constraint) -> bool:
    return isinstance(elementwise(constraint), type(dist.constraints.real))


def family(law: dist.Distribution) -> str:
    return type(unwrapped(law)).__name__
