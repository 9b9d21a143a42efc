"""A part's exact blocks as the Gibbs step of HMCGibbs."""

import jax
import jax.numpy as jnp
import numpy as np

from bayesplan_backends.arrays import Array

from ...graph import Density, Values
from ...planning import Part


class KeyNoise:
    """NumPy's generator interface on a JAX key."""

    def __init__(self, key: Array) -> None:
        self._key = key

    def standard_normal(self, size: tuple[int, ...]) -> Array:
        self._key, key = jax.random.split(self._key)
        return jax.random.normal(key, size)


class PartBlock:
    def __init__(self, part: Part) -> None:
        self._part, graph = part, part.problem.graph
        self._nodes = [graph[name] for offer in part.offers for name in offer.variables]
        self._density = Density(part.problem.terms)
        self._starts = np.cumsum([0, *(node.value.size for node in self._nodes)])
        self.size = int(self._starts[-1])

    def update(self, key: Array, point: Array, state: Array) -> Array:
        rest, _ = self._part.coordinates.constrain(point[None])
        noise, drawn = KeyNoise(key), {}
        for block in self._part.given(rest, 1):
            drawn |= block.draw(noise, 1)[0]
        return jnp.concatenate([drawn[node.name].ravel() for node in self._nodes])

    def values(self, point: Array, state: Array) -> Values:
        return {
            node.name: state[start:stop].reshape(node.shape)
            for node, start, stop in zip(self._nodes, self._starts, self._starts[1:])
        }

    def log_density(self, point: Array, state: Array) -> Array:
        rest, log_jacobian = self._part.coordinates.constrain(point[None])
        blocks = {name: value[None] for name, value in self.values(point, state).items()}
        return (self._density(rest | blocks, 1) + log_jacobian)[0]
