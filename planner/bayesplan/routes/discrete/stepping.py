"""Discrete latents that are not summed out, but moved by Metropolis steps beside NUTS."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from bayesplan_backends.arrays import Array, namespace

from ...graph import Density, Node, Values
from ..contract import Problem
from ..natural_step import unflattened
from .codes import Code, code_of


class Stepped:
    """Places the latents in a sampler's vector, as whole numbers."""

    method, seconds, elements = "Metropolis steps", 0.0, 0

    def __init__(self, nodes: Sequence[Node]) -> None:
        self.nodes, self.size = nodes, sum(node.value.size for node in nodes)
        found = [code_of(node) for node in nodes]
        self.can_move = all(found)
        self._codes = [
            code or Code(np.zeros(node.value.size), np.full(node.value.size, np.inf))
            for node, code in zip(nodes, found)
        ]
        self.low = np.concatenate([code.low for code in self._codes])
        self._top = np.concatenate([code.high for code in self._codes])
        # The sampler takes a finite top to mean a finite range; the density still enforces it.
        self.high = np.where(np.isfinite(self.low), self._top, np.inf)

    def values(self, rest: Values, z: Array) -> tuple[Values, Array]:
        values, log_weight = unflattened(self.nodes, z), 0.0
        for node, code in zip(self.nodes, self._codes):
            if code.allows:
                allowed = code.allows(values[node.name]).reshape(len(z), -1).all(axis=1)
                log_weight = log_weight + namespace(z).where(allowed, 0.0, -np.inf)
            if code.decode:
                values[node.name] = code.decode(values[node.name])
        return values, log_weight

    def flattened(self, values: Values) -> np.ndarray:
        pairs = zip(self.nodes, self._codes)
        return np.hstack([c.encode(values[n.name]).reshape(-1, n.value.size) for n, c in pairs])

    def trials(self, rng: np.random.Generator) -> np.ndarray:
        """States to start from: scattered ones first, then high and low ones."""
        is_open = ~np.isfinite(self.low)
        origin = np.where(is_open, np.minimum(self._top, 0), self.low)
        reach = np.minimum(self._top - origin, 2.0 ** np.arange(2, 24)[:, None])
        scattered = np.floor(
            rng.random((8, self.size)) * (np.minimum(self._top - origin, 1000) + 1)
        )
        scattered = np.where(np.isfinite(self._top), scattered, reach[:8])
        below = -(2.0 ** np.arange(24 * is_open.any())[:, None]) * is_open
        return origin + np.vstack([scattered, reach, np.zeros(self.size), below])


def with_possible_states(problem: Problem, stepped: Stepped) -> Problem | None:
    """The problem with states of positive probability at its points, if any can be found."""
    if not stepped.can_move:
        return None
    density, trials, found = Density(problem.terms), stepped.trials(np.random.default_rng(0)), []
    for k in range(len(next(iter(problem.points.values())))):
        point = {name: values[k : k + 1] for name, values in problem.points.items()}
        for trial in [*trials[k:], *trials[:k]]:
            values, log_weight = stepped.values({}, trial[None])
            if np.isfinite(density(point | values, 1) + log_weight)[0]:
                found.append(trial)
                break
        else:
            return None
    return replace(problem, points=problem.points | stepped.values({}, np.array(found))[0])
