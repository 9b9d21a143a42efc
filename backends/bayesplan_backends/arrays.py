"""Helpers for code that runs both on NumPy arrays and, traced, inside a JAX program."""

from collections.abc import Sequence
from functools import cached_property
from types import ModuleType
from typing import Any, TypeAlias

import jax
import jax.numpy as jnp
import numpy as np
import scipy.linalg
from scipy import sparse

Array: TypeAlias = Any
"""A NumPy array or a JAX tracer."""


def is_traced(*trees: Any) -> bool:
    return any(isinstance(leaf, jax.Array) for leaf in jax.tree.leaves(trees))


def namespace(*trees: Any) -> ModuleType:
    return jnp if is_traced(*trees) else np


def detached(array: Array) -> Array:
    return jax.lax.stop_gradient(array) if is_traced(array) else array


def with_rows(array: Array, rows: np.ndarray, values: Array) -> Array:
    """The array with some rows replaced. A NumPy array is changed in place."""
    if is_traced(array, values):
        return jnp.asarray(array).at[rows].set(values)
    array[rows] = values
    return array


def compact(array: np.ndarray) -> np.ndarray:
    """Undo a broadcast: every repeated axis shrinks to length one."""
    if 0 not in array.strides:
        return array
    return array[tuple(slice(None) if stride else slice(0, 1) for stride in array.strides)]


def relabel(keys: np.ndarray, bound: int) -> tuple[np.ndarray, np.ndarray]:
    """The distinct keys, all below `bound`, and each key's position among them."""
    if bound > 4 * keys.size + 1024:
        return np.unique(keys, return_inverse=True)
    present = np.zeros(bound, bool)
    present[keys] = True
    return np.flatnonzero(present), (np.cumsum(present) - 1)[keys]


def distinct_tuples(
    columns: Sequence[np.ndarray], bounds: Sequence[int]
) -> tuple[list[np.ndarray], np.ndarray]:
    """The distinct rows of a table of indices, column by column, and each row's label."""
    distinct, labels = relabel(np.asarray(columns[0], np.int64), bounds[0])
    table = [distinct]
    for column, bound in zip(columns[1:], bounds[1:]):
        if bound == 1:
            table.append(np.zeros_like(table[0]))
            continue
        keys, labels = relabel(labels * bound + column, len(table[0]) * bound)
        table = [*(earlier[keys // bound] for earlier in table), keys % bound]
    return table, labels


class SparseMap:
    """A fixed sparse matrix that multiplies (columns, batch) arrays."""

    def __init__(self, matrix: sparse.sparray) -> None:
        self.matrix = sparse.csr_array(matrix)

    @classmethod
    def summing(cls, targets: np.ndarray, size: int) -> "SparseMap":
        """The map that adds element k into position `targets[k]`."""
        count = len(targets)
        return cls(sparse.coo_array((np.ones(count), (targets, np.arange(count))), (size, count)))

    @cached_property
    def transposed(self) -> "SparseMap":
        return SparseMap(self.matrix.T)

    def __matmul__(self, array: Array) -> Array:
        if not is_traced(array):
            return self.matrix @ array
        rows, columns = self.matrix.shape
        if rows * columns <= 6 * self.matrix.nnz + 256:
            return self.matrix.toarray() @ array
        entries = self.matrix.tocoo()
        products = entries.data[:, None] * array[entries.col]
        return jax.ops.segment_sum(products, entries.row, rows, indices_are_sorted=True)


def cholesky(matrices: Array) -> Array:
    """Lower factors from the lower triangles; NaN for a matrix that is not positive definite."""
    if is_traced(matrices):
        lower = jnp.tril(matrices)
        return jnp.linalg.cholesky(lower + jnp.tril(matrices, -1).mT)
    try:
        return np.linalg.cholesky(matrices)
    except np.linalg.LinAlgError:
        if matrices.ndim == 2:
            return np.full_like(matrices, np.nan)
        return np.stack([cholesky(matrix) for matrix in matrices])


def solve_triangular(matrices: Array, right: Array, *, lower: bool) -> Array:
    """Solve stacks of triangular systems, (..., n, n) against (..., n, k)."""
    if is_traced(matrices, right):
        return jax.scipy.linalg.solve_triangular(matrices, right, lower=lower)
    size = matrices.shape[-1]
    batch = np.broadcast_shapes(matrices.shape[:-2], right.shape[:-2])
    solution = np.empty((*batch, *right.shape[-2:]), np.result_type(matrices, right))
    if not solution.size:
        return solution
    if size * right.shape[-1] < np.prod(batch) or size < 4:
        # Many small systems: a Python step a row is cheaper than one a system.
        for i in range(size) if lower else reversed(range(size)):
            done = slice(0, i) if lower else slice(i + 1, size)
            known = np.einsum("...j,...jk->...k", matrices[..., i, done], solution[..., done, :])
            solution[..., i, :] = (right[..., i, :] - known) / matrices[..., i, i, None]
        return solution
    matrices = np.broadcast_to(matrices, (*batch, size, size))
    right = np.broadcast_to(right, solution.shape)
    (trtrs,) = scipy.linalg.get_lapack_funcs(("trtrs",), (solution,))
    for at in np.ndindex(batch):
        flip = not matrices[at].flags.f_contiguous  # LAPACK reads a C array as its transpose
        matrix = matrices[at].T if flip else matrices[at]
        answer, singular = trtrs(matrix, right[at], lower=lower != flip, trans=flip)
        solution[at] = np.nan if singular else answer
    return solution
