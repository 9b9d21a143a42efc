"""A part's exact blocks as the Gibbs step of HMCGibbs."""

from collections.abc import Callable
from typing import cast

import jax
import jax.numpy as jnp
import numpy as np

from bayesplan_backends.arrays import Array

from ...graph import Density, Values
from ...planning import Part
from ...routes.contract import Stepping


class KeyNoise:
    """NumPy's generator interface on a JAX key."""

    def __init__(self, key: Array) -> None:
        self._key = key

    def _next(self) -> Array:
        self._key, key = jax.random.split(self._key)
        return key

    def standard_normal(self, size: tuple[int, ...]) -> Array:
        return jax.random.normal(self._next(), size)

    def standard_gamma(self, shape: Array) -> Array:
        return jax.random.gamma(self._next(), shape)

    def random(self, size: tuple[int, ...]) -> Array:
        return jax.random.uniform(self._next(), size)


class PartBlock:
    def __init__(self, part: Part, near: np.ndarray, keeps: Callable[[str], bool]) -> None:
        self._keeps = keeps
        self._part, self._density = part, Density(part.problem.terms)
        rest, _ = part.locate(near[None])
        self._steps = [cast(Stepping, offer.elimination).step(rest) for offer in part.offers]
        self._ends = np.cumsum([step.size for step in self._steps])
        self.size = int(self._ends[-1]) + 1  # the last element counts transitions
        # One NUTS transition does not forget its start; where draws are dear, several share one.
        self.transitions = 3 if part.block_seconds > 20 * self._density.seconds + 1e-3 else 1

    def update(self, key: Array, point: Array, state: Array) -> Array:
        def redrawn() -> Array:
            rest, noise = self._part.locate(point[None])[0], KeyNoise(key)
            return jnp.concatenate([step.draw(rest, noise) for step in self._steps])

        blocks = jax.lax.cond(state[-1] == 0, redrawn, lambda: state[:-1])
        return jnp.append(blocks, (state[-1] + 1) % self.transitions)

    def _latents(self, point: Array, state: Array) -> tuple[Values, Values, Array]:
        rest, log_jacobian = self._part.locate(point[None])
        blocks: Values = {}
        for step, own in zip(self._steps, jnp.split(state, self._ends)):
            values, volume = step.values(rest, own)
            blocks, log_jacobian = blocks | values, log_jacobian + volume
        return rest, blocks, log_jacobian

    def values(self, point: Array, state: Array) -> Values:
        """Of a latent that is not kept, one element: a failed solve shows there as NaN."""
        blocks = self._latents(point, state)[1]
        return {k: v[0] if self._keeps(k) else v.ravel()[:1] for k, v in blocks.items()}

    def log_density(self, point: Array, state: Array) -> Array:
        rest, blocks, log_jacobian = self._latents(point, state)
        return (self._density(rest | blocks, 1) + log_jacobian)[0]
