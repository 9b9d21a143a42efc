"""Affine arrays as fixed sparse matrices times a few varying numbers.

A form is a sum of pieces. A piece is `matrix @ (source[atom] * x[column])`, where x is the block
with a one appended, at column OFFSET. The matrices come from the program's indices and constants.
"""

from collections.abc import Sequence
from typing import NamedTuple, TypeAlias

import numpy as np
from scipy import sparse

from bayesplan_backends.arrays import compact, distinct_tuples
from bayesplan_backends.expressions import Expr

from .coefficients import ONE, Coefficients, joined

OFFSET = -1
MAX_ENTRIES = 1e8
_FEW_PIECES = 8

Matrix: TypeAlias = np.ndarray | sparse.csr_array


class NotSparse(Exception):
    """The expression is affine, but has no form of an affordable size."""


class Piece(NamedTuple):
    matrix: Matrix
    source: Expr
    atom: np.ndarray
    column: np.ndarray

    @property
    def coefficients(self) -> Coefficients:
        return Coefficients(self.source, self.atom, np.broadcast_to(1.0, self.atom.shape))

    @property
    def row_counts(self) -> np.ndarray:
        if isinstance(self.matrix, np.ndarray):
            return np.broadcast_to(self.matrix.shape[1], len(self.matrix))
        return np.diff(self.matrix.indptr)

    def features(self, which: np.ndarray) -> "Piece":
        return Piece(self.matrix[:, which], self.source, self.atom[which], self.column[which])


Form: TypeAlias = list[Piece]


def one_a_row(data: np.ndarray, columns: np.ndarray, width: int) -> sparse.csr_array:
    pointers = np.arange(len(data) + 1, dtype=np.int32)
    return sparse.csr_array((data, columns.astype(np.int32), pointers), (len(data), width))


def variable(size: int, start: int) -> Form:
    identity = one_a_row(np.ones(size), np.arange(size), size)
    return [Piece(identity, ONE, np.broadcast_to(0, size), start + np.arange(size))]


def offset(coefficients: Coefficients) -> Form:
    """An array that does not depend on the block."""
    source, index, factor = coefficients.rows()
    if not compact(factor).any():
        return []
    if source.size == 1:
        return [Piece(factor[:, None], source, np.zeros(1, int), np.full(1, OFFSET))]
    matrix = one_a_row(np.array(factor), index, source.size)
    matrix.eliminate_zeros()
    return [Piece(matrix, source, np.arange(source.size), np.full(source.size, OFFSET))]


def tidied(matrix: Matrix) -> Matrix:
    """Dense or sparse, whichever suits how full it is."""
    if isinstance(matrix, np.ndarray):
        sample = matrix[:: max(len(matrix) // 2000, 1)]
        return sparse.csr_array(matrix) if np.count_nonzero(sample) < 0.08 * sample.size else matrix
    return matrix.toarray() if matrix.nnz > 0.25 * np.prod(matrix.shape) else matrix


def consolidated(form: Form, at_most: int = _FEW_PIECES) -> Form:
    """Many small pieces, as a Python loop leaves them, merged into a full and a sparse one."""
    if len(form) <= at_most:
        return form
    source, starts = joined([piece.source for piece in form])
    matrix = sparse.hstack([sparse.csr_array(piece.matrix) for piece in form], format="csr")
    atom = np.concatenate([piece.atom + starts[piece.source] for piece in form])
    merged = Piece(matrix, source, atom, np.concatenate([piece.column for piece in form]))
    if at_most == 1:
        return [merged]
    counts = np.bincount(matrix.indices, minlength=matrix.shape[1])
    is_full = counts > 0.25 * matrix.shape[0]
    parts = [merged.features(np.flatnonzero(each)) for each in (is_full, ~is_full & (counts > 0))]
    return [part._replace(matrix=tidied(part.matrix)) for part in parts if len(part.column)]


def _affordable(entries: float) -> None:
    if entries > MAX_ENTRIES:
        raise NotSparse


def selected(form: Form, rows: np.ndarray | None) -> Form:
    """Row k of the result is row `rows[k]` of the form, or empty where that is negative."""
    if rows is None or not form:
        return form
    count = form[0].matrix.shape[0]
    if len(rows) == count and np.array_equal(rows, np.arange(count)):
        return form
    present = rows >= 0
    if not present.all():
        entries = np.ones(present.sum()), (np.flatnonzero(present), rows[present])
        return mapped(form, sparse.csr_array(entries, (len(rows), count)))
    pieces = []
    for piece in consolidated(form):
        matrix, counts = piece.matrix, piece.row_counts
        if isinstance(matrix, sparse.csr_array) and (counts == 1).all():
            matrix = one_a_row(matrix.data[rows], matrix.indices[rows], matrix.shape[1])
        else:
            _affordable(counts[rows].sum())
            matrix = matrix[rows]
        pieces.append(piece._replace(matrix=matrix))
    return pieces


def mapped(form: Form, linear: Matrix) -> Form:
    """`linear @ form`."""
    pieces = []
    for piece in consolidated(form):
        matrix = piece.matrix
        if isinstance(linear, np.ndarray):
            _affordable(len(linear) * matrix.shape[1])
            is_identity = (
                isinstance(matrix, sparse.csr_array)
                and matrix.shape[0] == matrix.shape[1] == matrix.nnz
                and (matrix.diagonal() == 1).all()
            )
            if not isinstance(matrix, np.ndarray) and np.prod(matrix.shape) <= 1e6:
                matrix = matrix.toarray()
            matrix = linear if is_identity else linear @ matrix
        else:
            _affordable(
                min(piece.row_counts[linear.indices].sum(), linear.shape[0] * len(piece.atom))
            )
            matrix = linear @ matrix
            if isinstance(matrix, np.ndarray):
                matrix = tidied(matrix)
        pieces.append(piece._replace(matrix=matrix))
    return pieces


def rescaled(matrix: Matrix, factor: np.ndarray) -> Matrix:
    """Each row times its factor."""
    factor = compact(factor)
    if factor.size == 1:
        return matrix if factor[0] == 1 else matrix * factor[0]
    if isinstance(matrix, np.ndarray):
        return matrix * factor[:, None]
    data = matrix.data * np.repeat(factor, np.diff(matrix.indptr))
    return sparse.csr_array((data, matrix.indices, matrix.indptr), matrix.shape)


def split(piece: Piece, classes: np.ndarray, count: int) -> tuple[Piece, np.ndarray]:
    """The piece with a separate feature for each class of rows, and the class of each feature."""
    if compact(classes).size == 1:
        return piece, np.broadcast_to(classes[0], len(piece.atom))
    matrix = sparse.csr_array(piece.matrix)
    of_entry = np.repeat(classes, np.diff(matrix.indptr))
    (kind, old), new = distinct_tuples([of_entry, matrix.indices], [count, matrix.shape[1]])
    matrix = sparse.csr_array((matrix.data, new, matrix.indptr), (matrix.shape[0], len(old)))
    return Piece(matrix, piece.source, piece.atom[old], piece.column[old]), kind


def scaled(form: Form, by: Coefficients) -> Form:
    """Each row times its coefficient."""
    source, index, factor = by.rows()
    if (compact(factor) == 0).any():
        form = selected(form, np.where(factor == 0, -1, np.arange(len(factor))))
    pieces = []
    for piece in form if source is ONE else consolidated(form):
        piece = piece._replace(matrix=rescaled(piece.matrix, factor))
        if source is not ONE:
            piece, kind = split(piece, index, source.size)
            atoms = piece.coefficients.times(Coefficients(source, kind, np.ones(())))
            piece = piece._replace(source=atoms.source, atom=atoms.atom)
        pieces.append(piece)
    return pieces


def summed(form: Form, targets: np.ndarray, size: int) -> Form:
    """Row k added into row `targets[k]`; dropped where that is negative."""
    kept = np.flatnonzero(targets >= 0)
    shape = size, len(targets)
    return mapped(form, sparse.csr_array((np.ones(len(kept)), (targets[kept], kept)), shape))


def total(form: Form) -> Form:
    return [piece._replace(matrix=piece.matrix.sum(axis=0)[None]) for piece in form]


def columns_of(forms: Sequence[Form]) -> np.ndarray:
    columns = np.unique(np.concatenate([[OFFSET], *(p.column for form in forms for p in form)]))
    return columns[1:]
