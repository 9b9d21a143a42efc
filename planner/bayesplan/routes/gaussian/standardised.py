"""What a Gibbs step holds fixed while NUTS moves the scales."""

from collections.abc import Callable

import jax.numpy as jnp

from bayesplan_backends.arrays import Array

from ...graph import Values
from ..contract import Noise
from .layout import Layout
from .systems import Spectral, System


class Standardised:
    """Holds z fixed, where x = m(t) + z / sqrt(diag Q(t)) and m is a Jacobi step to the mean.

    Element by element that is the centred form where the data speak and the non-centred form where
    they do not, so the scales mix at high and at low signal.
    """

    def __init__(
        self,
        layout: Layout,
        system: System,
        draw: Callable[[Values, Noise], Array],
        reference: Array | None,
    ) -> None:
        self._layout, self._system, self._draw, self._reference = layout, system, draw, reference
        self._is_complex = isinstance(system, Spectral)
        self.size = len(system.multiplicity) * (1 + self._is_complex)

    def _frame(self, rest: Values) -> tuple[Array, Array]:
        action, origin = self._system.at(rest, 1), self._reference
        if origin is None:
            return -action.gradient / action.diagonal, jnp.sqrt(action.diagonal)
        slope = action.apply(jnp.asarray(origin)) + action.gradient
        return origin - slope / action.diagonal, jnp.sqrt(action.diagonal)

    def draw(self, rest: Values, noise: Noise) -> Array:
        centre, root = self._frame(rest)
        z = ((self._draw(rest, noise) - centre) * root)[0]
        return jnp.concatenate([z.real, z.imag]) if self._is_complex else z

    def values(self, rest: Values, state: Array) -> tuple[Values, Array]:
        centre, root = self._frame(rest)
        z = state[: self.size // 2] + 1j * state[self.size // 2 :] if self._is_complex else state
        values, log_jacobian = self._layout.natural(
            rest, self._system.backward(centre + z / root).T
        )
        return values, log_jacobian - jnp.log(root) @ self._system.multiplicity
