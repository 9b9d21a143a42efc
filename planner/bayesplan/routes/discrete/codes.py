"""Discrete latents as whole numbers that each range freely over an interval."""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np
import numpyro.distributions as dist
from numpyro.distributions import constraints

from bayesplan_backends.arrays import Array, namespace
from bayesplan_backends.expressions import value_of

from ...distributions.choice import OneOf
from ...distributions.supports import limits
from ...graph import Node
from ...graph.laws import elementwise, stage_law, unwrapped


class Code(NamedTuple):
    """One code for each element of a latent. Its functions allow leading batch axes."""

    low: np.ndarray
    high: np.ndarray
    """Flat, and infinite where there is no bound or it moves with other latents."""
    decode: Callable[[Array], Array] | None = None
    """None where the codes are the values."""
    encode: Callable[[np.ndarray], np.ndarray] = lambda values: values
    allows: Callable[[Array], Array] | None = None
    """Which codes stand for a value; None for all."""

    @property
    def is_finite(self) -> bool:
        return bool(np.isfinite(self.high - self.low).all())


def _fixed(node: Node, read: Callable[[dist.Distribution], Any]) -> np.ndarray | None:
    found = stage_law(lambda law: read(unwrapped(law)), node.law)
    return value_of(found) if found is not None and found.is_constant else None


def _spread(node: Node, array: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    if node.in_scan:  # its parameters are stacked along another axis
        array = array.reshape(array.shape + (1,) * (len(shape) - array.ndim))
    return np.broadcast_to(array, shape)


def _listed(node: Node, values: np.ndarray) -> Code:
    """A position in the list, so that the gaps between values cost nothing."""
    table, none = np.unique(values), np.zeros(node.value.size)
    return Code(
        none,
        none + len(table) - 1,
        lambda codes: namespace(codes).asarray(table)[codes],
        lambda values: np.searchsorted(table, values),
    )


def _counts(node: Node, totals: np.ndarray) -> Code:
    """The likeliest category of a multinomial takes whatever the others leave."""
    probs, size = _fixed(node, lambda law: law.probs), node.shape[-1]
    likeliest = np.asarray(size - 1) if probs is None else probs.argmax(axis=-1)
    takes_rest = _spread(node, likeliest, node.shape[:-1])[..., None] == np.arange(size)
    totals = _spread(node, totals.astype(int), node.shape[:-1])[..., None]

    def rest(codes: Array) -> Array:
        return totals - (codes * ~takes_rest).sum(axis=-1, keepdims=True)

    return Code(
        np.zeros(node.value.size),
        np.where(takes_rest, 0.0, totals).ravel(),
        lambda codes: namespace(codes).where(takes_rest, rest(codes).clip(0, None), codes),
        lambda values: values * ~takes_rest,
        lambda codes: rest(codes) >= 0,
    )


def code_of(node: Node) -> Code | None:
    """None if the elements of an event are tied in a way that no code here undoes."""

    def part(kind: type, name: str) -> np.ndarray | None:
        def read(law: dist.Distribution) -> Any:
            return getattr(law.support, name) if isinstance(law.support, kind) else None

        return _fixed(node, read)

    def end(side: int, default: float) -> np.ndarray:
        found = _fixed(node, lambda law: jnp.asarray(limits(law)[side], float))
        return _spread(node, np.asarray(default) if found is None else found, node.shape).ravel()

    law = unwrapped(node.law)
    if law.event_dim and (totals := part(constraints.multinomial, "upper_bound")) is not None:
        return _counts(node, totals)
    if stage_law(lambda d: elementwise(d.support).event_dim or None, law) is not None:
        return None
    if (values := part(OneOf, "values")) is not None:
        return _listed(node, values)
    return Code(end(0, -np.inf), end(1, np.inf))
