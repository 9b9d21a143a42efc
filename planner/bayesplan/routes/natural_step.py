"""The plain Gibbs step: the latents themselves are held fixed while NUTS moves the others."""

from collections.abc import Sequence

import jax.numpy as jnp
import numpy as np

from bayesplan_backends.arrays import Array

from ..graph import Node, Values
from .contract import Elimination, Noise


def unflattened(nodes: Sequence[Node], flat: Array) -> Values:
    """(batch, size) values of several latents, by name."""
    ends = np.cumsum([node.value.size for node in nodes])
    return {
        node.name: flat[:, end - node.value.size : end]
        .reshape(len(flat), *node.shape)
        .astype(node.value.dtype)
        for node, end in zip(nodes, ends)
    }


class NaturalStep:
    def __init__(self, elimination: Elimination, nodes: Sequence[Node]) -> None:
        self._elimination, self._nodes = elimination, nodes
        self.size = sum(node.value.size for node in nodes)

    def draw(self, rest: Values, noise: Noise) -> Array:
        drawn, _ = self._elimination.given(rest, 1).draw(noise, 1)
        return jnp.concatenate([drawn[node.name].ravel().astype(float) for node in self._nodes])

    def values(self, rest: Values, state: Array) -> tuple[Values, Array]:
        return unflattened(self._nodes, state[None]), 0.0
