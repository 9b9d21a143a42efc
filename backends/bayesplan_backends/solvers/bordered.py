"""Independent pivots that all touch the same few variables: one matrix product eliminates them."""

from dataclasses import dataclass

import numpy as np

from ..arrays import Array, SparseMap, cholesky, namespace
from .contract import FLOP, PASS, Pattern, Precision
from .dense import DenseFactor, dense_seconds, stacked, unstacked


def bordered_seconds(pivots: int, border: int) -> float:
    return dense_seconds(border) + pivots * border * (5 * PASS + 2 * FLOP * border)


@dataclass(frozen=True)
class BorderedFactor:
    solver: "BorderedSolver"
    roots: Array
    across: Array
    """L21 transposed, (batch, pivots, border)."""
    tail: DenseFactor

    @property
    def logdet(self) -> Array:
        return 2 * namespace(self.roots).log(self.roots).sum(axis=0) + self.tail.logdet

    def draw(self, noise: Array) -> Array:
        count = len(self.roots)
        border = self.tail.draw(noise[count:])
        head = noise[:count] - unstacked(self.across @ stacked(border, len(self.across)))
        return namespace(head).concatenate([head / self.roots, border])[self.solver.place]

    def whiten(self, right: Array) -> Array:
        right, count = right[np.argsort(self.solver.place)], len(self.roots)
        head = right[:count] / self.roots
        border = right[count:] - unstacked(self.across.mT @ stacked(head, len(self.across)))
        return namespace(head).concatenate([head, self.tail.whiten(border)])


class BorderedSolver:
    name = "bordered Cholesky"

    def __init__(self, pattern: Pattern, chosen: np.ndarray) -> None:
        self.place = np.argsort(np.argsort(~chosen, kind="stable"))
        self._pivots, self._border = pivots, border = int(chosen.sum()), int((~chosen).sum())
        rows, columns = self.place[pattern.rows], self.place[pattern.columns]
        high, low = np.maximum(rows, columns), np.minimum(rows, columns)
        cells = np.where(high < pivots, high, low * border + high)  # the diagonal, then the border
        self.elements = pivots + pattern.size * border
        self._cells = SparseMap(
            SparseMap.summing(cells, self.elements).matrix @ pattern.combination
        )
        self.seconds = bordered_seconds(pivots, border) + PASS * pattern.combination.nnz

    def factor(self, precision: Precision) -> BorderedFactor:
        cells, pivots = self._cells @ precision.basis, self._pivots
        roots = namespace(cells).sqrt(cells[:pivots])
        border = cells[pivots:].T.reshape(cells.shape[1], pivots + self._border, self._border)
        across = border[:, :pivots] / roots.T[..., None]
        lower = cholesky(border[:, pivots:].mT - across.mT @ across)
        return BorderedFactor(self, roots, across, DenseFactor(lower, np.arange(self._border)))
