"""Cholesky factorisation of the whole matrix."""

from dataclasses import dataclass

import jax.numpy as jnp
import numpy as np

from ..arrays import Array, SparseMap, cholesky, is_traced, namespace, solve_triangular
from .contract import FLOP, PASS, Pattern, Precision, Rows


def dense_seconds(size: int) -> float:
    return FLOP * size**3 / 3 + 3 * PASS * size**2


def gram(rows: Rows) -> Array:
    product = (rows.left * rows.weights[..., None]).mT @ rows.right
    return product if rows.left is rows.right else (product + product.mT) / 2


def log_determinant(lower: Array) -> Array:
    xp = namespace(lower)
    return 2 * xp.log(xp.diagonal(lower, axis1=1, axis2=2)).sum(axis=1)


def stacked(columns: Array, matrices: int) -> Array:
    """(size, batch) as right-hand sides: one for each matrix, or all for a single matrix."""
    return columns[None] if matrices == 1 else columns.T[..., None]


def unstacked(right: Array) -> Array:
    return right[0] if len(right) == 1 else right[..., 0].T


@dataclass(frozen=True)
class DenseFactor:
    lower: Array
    order: np.ndarray

    @property
    def logdet(self) -> Array:
        return log_determinant(self.lower)

    def draw(self, noise: Array) -> Array:
        solution = solve_triangular(self.lower.mT, stacked(noise, len(self.lower)), lower=False)
        return unstacked(solution)[np.argsort(self.order)]

    def whiten(self, right: Array) -> Array:
        right = stacked(right[self.order], len(self.lower))
        return unstacked(solve_triangular(self.lower, right, lower=True))


class DenseSolver:
    name = "dense Cholesky"

    def __init__(self, pattern: Pattern) -> None:
        self._size, wide = pattern.size, int(pattern.dense.sum())
        self._order = np.argsort(~pattern.dense, kind="stable")  # dense rows fill a leading block
        place = np.argsort(self._order)
        rows, columns = place[pattern.rows], place[pattern.columns]
        self._places = np.maximum(rows, columns) * self._size + np.minimum(rows, columns)
        self._entries = SparseMap(pattern.combination)
        products = 2 * FLOP * pattern.dense_rows * wide**2 + PASS * pattern.combination.nnz
        self.seconds = dense_seconds(self._size) + products
        self.elements = 2 * self._size**2 + 2 * pattern.dense_rows * wide

    def factor(self, precision: Precision) -> DenseFactor:
        entries, size = (self._entries @ precision.basis).T, self._size
        matrix: Array
        if is_traced(entries):
            matrix = jnp.zeros((len(entries), size**2)).at[:, self._places].set(entries)
        else:
            matrix = np.zeros((len(entries), size**2))
            matrix[:, self._places] = entries
        matrix = matrix.reshape(len(entries), size, size)
        for rows in precision.rows:
            block = gram(rows)
            if gap := size - block.shape[-1]:
                block = namespace(block).pad(block, [(0, 0), (0, gap), (0, gap)])
            matrix = matrix + block
        return DenseFactor(cholesky(matrix), self._order)
