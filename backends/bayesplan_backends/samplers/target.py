"""What every sampler takes and gives."""

from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np

from ..arrays import Array
from ..threads import Workers, slices


def batch_size(elements: int) -> int:
    """How many points to evaluate together, if each holds this many numbers."""
    size = min(2**22 // max(elements, 1), 2048)
    return size if size >= 8 else 1  # NumPy's loops are slow over a short last axis


@dataclass(frozen=True)
class Target:
    dimension: int
    log_density: Callable[[Array], Array]
    """From (batch, dimension) points, NumPy or traced, to (batch,) values."""
    seconds: float
    """The estimated time for one point."""
    elements: int

    def at(self, points: np.ndarray, workers: Workers, *, threaded: bool = True) -> np.ndarray:
        """The log density at many points; minus infinity where it is not a number."""

        def part(rows: slice) -> np.ndarray:
            values = self.log_density(points[rows])
            workers.advance(len(values))
            return values

        size = batch_size(self.elements)
        if not threaded:
            return finite_or_lowest(np.concatenate([*map(part, slices(len(points), size))]))
        if self.seconds * len(points) > 0.01:  # worth two threads
            size = min(size, (len(points) + 1) // 2)
        return finite_or_lowest(np.concatenate(workers.map(part, slices(len(points), size))))


def finite_or_lowest(values: np.ndarray) -> np.ndarray:
    return np.where(np.isfinite(values), values, -np.inf)


@dataclass(frozen=True)
class Chains:
    """Every array starts with the axes (chain, draw)."""

    points: np.ndarray
    stats: dict[str, np.ndarray]
    thinning: int = 1
    divergences: int = 0
    """Counted over all transitions, those thinned away included."""
    saturations: int = 0
    """Transitions that stopped at the greatest tree depth."""
    blocks: dict[str, np.ndarray] = field(default_factory=dict)
    """Other variables that were drawn along the way."""

    def continued(self, more: "Chains") -> "Chains":
        """These draws thinned like `more`, and then `more`."""
        kept = slice(
            (self.points.shape[1] - 1) % (step := more.thinning // self.thinning), None, step
        )

        def joined(first: np.ndarray, second: np.ndarray) -> np.ndarray:
            return np.concatenate([first[:, kept], second], axis=1)

        return Chains(
            joined(self.points, more.points),
            {name: joined(array, more.stats[name]) for name, array in self.stats.items()},
            more.thinning,
            self.divergences + more.divergences,
            self.saturations + more.saturations,
            {name: joined(array, more.blocks[name]) for name, array in self.blocks.items()},
        )

    @property
    def transitions(self) -> int:
        return self.points.shape[0] * self.points.shape[1] * self.thinning
