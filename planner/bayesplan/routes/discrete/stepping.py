"""Discrete latents that are not summed out, but moved by Metropolis steps beside NUTS."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from bayesplan_backends.arrays import Array

from ...graph import Density, Node, Values
from ...graph.laws import unwrapped
from ..contract import Problem
from ..natural_step import unflattened
from .elimination import bounds


class Stepped:
    """Places the latents in a sampler's vector, as whole numbers."""

    method, seconds, elements = "Metropolis steps", 0.0, 0

    def __init__(self, nodes: Sequence[Node]) -> None:
        self.nodes, self.size = nodes, sum(node.value.size for node in nodes)
        open_ended = [
            (np.zeros(node.value.size), np.full(node.value.size, np.inf)) for node in nodes
        ]
        limits = [bounds(node) or fallback for node, fallback in zip(nodes, open_ended)]
        self.low, self.high = (np.concatenate(each).astype(float) for each in zip(*limits))

    def values(self, rest: Values, z: Array) -> tuple[Values, Array]:
        return unflattened(self.nodes, z), 0.0

    def flattened(self, values: Values) -> np.ndarray:
        return np.hstack([values[node.name].reshape(-1, node.value.size) for node in self.nodes])

    def trials(self, rng: np.random.Generator) -> np.ndarray:
        """States to start from: scattered ones first, then high and low ones."""
        reach = np.minimum(self.high - self.low, 2.0 ** np.arange(2, 24)[:, None])
        scattered = np.floor(
            rng.random((8, self.size)) * (np.minimum(self.high - self.low, 1000) + 1)
        )
        scattered = np.where(np.isfinite(self.high), scattered, reach[:8])
        return self.low + np.vstack([scattered, reach, np.zeros(self.size)])


def with_possible_states(problem: Problem, stepped: Stepped) -> Problem | None:
    """The problem with states of positive probability at its points, if any can be found."""
    if any(unwrapped(node.law).event_dim for node in stepped.nodes):
        return None  # one element of a multinomial cannot move alone
    density, trials, found = Density(problem.terms), stepped.trials(np.random.default_rng(0)), []
    for k in range(len(next(iter(problem.points.values())))):
        point = {name: values[k : k + 1] for name, values in problem.points.items()}
        for trial in [*trials[k:], *trials[:k]]:
            if np.isfinite(density(point | stepped.values({}, trial[None])[0], 1)[0]):
                found.append(trial)
                break
        else:
            return None
    return replace(problem, points=problem.points | stepped.values({}, np.array(found))[0])
