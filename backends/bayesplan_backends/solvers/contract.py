"""What every direct solver takes and gives.

Numbers carry a trailing batch axis: one column for each precision matrix.
"""

from dataclasses import dataclass
from typing import NamedTuple, Protocol

import numpy as np
from scipy import sparse

from ..arrays import Array


@dataclass(frozen=True)
class Pattern:
    """Symmetric matrices in which entry k of the lower triangle is `(combination @ basis)[k]`."""

    size: int
    rows: np.ndarray
    columns: np.ndarray
    combination: sparse.csr_array
    dense: np.ndarray
    """True for the columns that dense rows touch."""
    dense_rows: int
    groups: np.ndarray
    """A label for each column; columns that play the same part share one."""


class Rows(NamedTuple):
    """Adds the symmetric part of `left' diag(weights) right`. Here the batch axis leads."""

    left: Array
    weights: Array
    right: Array


class Precision(NamedTuple):
    basis: Array
    rows: tuple[Rows, ...] = ()


class Factor(Protocol):
    """A precision Q as W W' = Q^-1. Everything is NaN where Q is not positive definite."""

    @property
    def logdet(self) -> Array: ...

    def draw(self, noise: Array) -> Array:
        """W noise."""

    def whiten(self, right: Array) -> Array:
        """W' right, so that `draw(whiten(right))` solves Q x = right."""


class Solver(Protocol):
    name: str
    seconds: float
    """The estimated time to factorise one matrix and solve with it."""
    elements: int
    """The numbers held while doing so."""

    def factor(self, precision: Precision) -> Factor: ...


FLOP = 3.5e-11
"""Seconds for a floating-point operation in a dense factorisation."""
PASS = 1.2e-9
"""Seconds to move one number through a gather, a product or a sparse sum."""
