"""A diagonal plus a few dense rows, factorised in the space of those rows (Woodbury)."""

from dataclasses import dataclass

import numpy as np

from ..arrays import Array, SparseMap, cholesky, namespace, solve_triangular
from .contract import FLOP, PASS, Pattern, Precision
from .dense import dense_seconds, log_determinant, stacked, unstacked


@dataclass(frozen=True)
class LowRankFactor:
    """Q = R (I + U'U) R with R diagonal, and L L' = I + U U'."""

    root: Array
    rows: Array
    lower: Array

    @property
    def logdet(self) -> Array:
        return log_determinant(self.lower) + 2 * namespace(self.root).log(self.root).sum(axis=0)

    def _reduced(self, vector: Array, first: Array, second: Array) -> Array:
        """(I - U' second^-T first^-1 U) vector."""
        column = stacked(vector, len(self.lower))
        inner = solve_triangular(first, self.rows @ column, lower=True)
        return unstacked(column - self.rows.mT @ solve_triangular(second.mT, inner, lower=False))

    @property
    def _raised(self) -> Array:
        """L + I, from Andrews' square root of the Kalman update."""
        return self.lower + np.eye(self.lower.shape[-1])

    def draw(self, noise: Array) -> Array:
        return self._reduced(noise, self._raised, self.lower) / self.root

    def whiten(self, right: Array) -> Array:
        return self._reduced(right / self.root, self.lower, self._raised)


class LowRankSolver:
    """For fewer observations than latents. Needs a positive diagonal and true squares as rows."""

    name = "data space"

    def __init__(self, pattern: Pattern) -> None:
        self._diagonal = SparseMap(pattern.combination[np.argsort(pattern.rows)])
        rows, size = pattern.dense_rows, pattern.size
        self.seconds = dense_seconds(rows) + FLOP * rows**2 * size + 8 * PASS * rows * size
        self.elements = 2 * rows * (rows + size)

    @staticmethod
    def applies(pattern: Pattern) -> bool:
        diagonal = len(pattern.rows) == pattern.size and np.diff(pattern.combination.indptr).all()
        return bool(diagonal and pattern.dense.all() and pattern.dense_rows < pattern.size)

    def factor(self, precision: Precision) -> LowRankFactor:
        xp = namespace(precision)
        root = xp.sqrt(self._diagonal @ precision.basis)
        scaled = [each.left * xp.sqrt(each.weights)[..., None] for each in precision.rows]
        rows = xp.concatenate(scaled, axis=1) / root.T[:, None, :]
        return LowRankFactor(root, rows, cholesky(rows @ rows.mT + np.eye(rows.shape[1])))
