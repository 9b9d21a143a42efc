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

    def _reduced(self, vector: Array, first: Array) -> Array:
        """R^-1 (I - U' L^-T first^-1 U) vector."""
        column = stacked(vector, len(self.lower))
        inner = solve_triangular(first, self.rows @ column, lower=True)
        inner = solve_triangular(self.lower.mT, inner, lower=False)
        return unstacked(column - self.rows.mT @ inner) / self.root

    def solve(self, right: Array) -> Array:
        return self._reduced(right / self.root, self.lower)

    def draw(self, noise: Array) -> Array:
        # Andrews' square root of the Kalman update.
        return self._reduced(noise, self.lower + np.eye(self.lower.shape[-1]))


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
