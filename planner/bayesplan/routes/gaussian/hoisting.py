"""The data summed once, into Gram matrices, so that an evaluation costs nothing per row."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from scipy import sparse

from bayesplan_backends.arrays import Array, SparseMap, compact, distinct_tuples, relabel
from bayesplan_backends.expressions import Expr

from ...structure import forms
from ...structure.coefficients import ONE, Coefficients, joined
from ...structure.forms import Form, Piece


class SparseProduct(NamedTuple):
    left: Form
    right: Form
    precision: Coefficients

    @property
    def entries(self) -> float:
        """An upper bound on the number of entries in its Gram matrices."""
        sides = (self.left, self.right)
        widths = [sum(len(piece.column) for piece in form) for form in sides]
        counts = [sum(piece.row_counts for piece in form) for form in sides]
        classes = 1 if compact(self.precision.atom).size == 1 else self.precision.source.size
        return min(float(np.sum(counts[0] * 1.0 * counts[1])), classes * widths[0] * widths[1])


class _Entries(NamedTuple):
    """Each adds value/2 * atoms[weight] * atoms[left] * atoms[right] * x[row] * x[column]."""

    value: np.ndarray
    weight: np.ndarray
    left: np.ndarray
    right: np.ndarray
    row: np.ndarray
    column: np.ndarray


def _gram(left: forms.Matrix, right: forms.Matrix) -> sparse.coo_array:
    if isinstance(left, np.ndarray) or isinstance(right, np.ndarray):
        return sparse.coo_array(
            (right.T @ left).T if isinstance(left, np.ndarray) else left.T @ right
        )
    single = all(
        m.nnz == m.shape[0] and np.diff(m.indptr).max(initial=1) == 1 for m in (left, right)
    )
    if not single:
        return (left.T @ right).tocoo()
    sizes = [left.shape[1], right.shape[1]]  # one entry a row: a table of counts
    cells, label = relabel(left.indices * np.int64(sizes[1]) + right.indices, sizes[0] * sizes[1])
    sums = np.bincount(label, left.data * right.data, len(cells))
    return sparse.coo_array((sums, np.divmod(cells, sizes[1])), sizes)


def _entries(product: SparseProduct, starts: dict[Expr, int]) -> Iterator[_Entries]:
    source, index, factor = product.precision
    is_square, uniform = product.left is product.right, compact(factor).size == 1

    def by_class(form: Form) -> list[tuple[Piece, np.ndarray]]:
        return [forms.split(piece, index, source.size) for piece in form]

    lefts = by_class(product.left)
    rights = lefts if is_square else by_class(product.right)
    for i, (left, kind) in enumerate(lefts):
        weighted = left.matrix if uniform else forms.rescaled(left.matrix, factor)
        for j, (right, _) in enumerate(rights[: i + 1] if is_square else rights):
            gram = _gram(weighted, right.matrix)
            a, b, value = gram.row, gram.col, gram.data * (factor[0] if uniform else 1)
            if is_square:  # one triangle stands for both
                count = 1 + np.sign(a - b) if i == j else np.full(len(a), 2)
                a, b, value = a[count > 0], b[count > 0], (value * count)[count > 0]
            yield _Entries(
                value,
                starts[source] + kind[a],
                starts[left.source] + left.atom[a],
                starts[right.source] + right.atom[b],
                left.column[a],
                right.column[b],
            )


class Gram:
    """The energy x'Qx/2 + g'x + c/2, where Q, g and c are linear in a vector of basis values."""

    def __init__(self, products: Sequence[SparseProduct], size: int) -> None:
        pieces = [piece for each in products for piece in (*each.left, *each.right)]
        sources = [ONE, *(each.precision.source for each in products), *(p.source for p in pieces)]
        self.atoms, starts = joined(sources)
        zeros, every = np.zeros(size, int), np.arange(size)
        parts = [_Entries(np.zeros(size), zeros, zeros, zeros, every, every)]  # a full diagonal
        parts += [each for product in products for each in _entries(product, starts)]
        value, weight, left, right, row, column = map(np.concatenate, zip(*parts))
        triples = [weight, np.minimum(left, right), np.maximum(left, right)]
        self.triples, basis = distinct_tuples(triples, [self.atoms.size] * 3)
        row, column = row.astype(np.int64) % (size + 1), column.astype(np.int64) % (size + 1)
        keys = np.maximum(row, column) * (size + 1) + np.minimum(row, column)
        keys, entry = relabel(keys, (size + 1) ** 2)
        value = np.where(row == column, value, value / 2)
        table = sparse.csr_array((value, (entry, basis)), (len(keys), len(self.triples[0])))
        table.eliminate_zeros()
        rows, columns = np.divmod(keys, size + 1)
        inner = int(np.searchsorted(rows, size))
        self.rows, self.columns, self.combination = rows[:inner], columns[:inner], table[:inner]
        border = SparseMap.summing(columns[inner:], size + 1).matrix @ table[inner:]
        self.gradient, self.constant = SparseMap(border[:size]), SparseMap(border[size:])
        self.magnitude = SparseMap(abs(border[size:]))
        self.diagonal = SparseMap(self.combination[np.flatnonzero(self.rows == self.columns)])
        self.work = 5 * table.shape[1] + border.nnz + self.diagonal.matrix.nnz

    def basis(self, atoms: Array) -> Array:
        """From (atoms, batch) values."""
        weight, left, right = self.triples
        return atoms[weight] * atoms[left] * atoms[right]
