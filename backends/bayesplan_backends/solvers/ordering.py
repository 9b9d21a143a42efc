"""Which variables to eliminate next: an independent set whose removal saves the most work."""

import numpy as np

from .contract import PASS, Pattern
from .dense import dense_seconds
from .independent_sets import independent_set

ROUND_SECONDS = 3e-6
"""What a round costs whatever its size, shared over a batch."""
MAX_UPDATES = 2e7


def next_pivots(pattern: Pattern) -> np.ndarray | None:
    """A mask of the variables to eliminate, or None when a dense finish is cheaper."""
    off = pattern.rows != pattern.columns
    degree = np.bincount(np.r_[pattern.rows[off], pattern.columns[off]], minlength=pattern.size)
    updates = degree * (degree + 1) / 2
    column_seconds = dense_seconds(pattern.size) - dense_seconds(pattern.size - 1)
    allowed = ~pattern.dense & (4 * PASS * updates < column_seconds)
    if not allowed.any():
        return None
    lowest = degree[allowed].min()
    low = allowed & (degree <= max(2 * lowest + 2, np.quantile(degree[allowed], 0.3)))
    options = [independent_set(pattern.rows, pattern.columns, low, degree)]
    # With crossed effects one whole factor is independent; a few low-degree levels of another
    # would block most of it.
    largest = allowed & (pattern.groups == np.bincount(pattern.groups[allowed]).argmax())
    if not (largest[pattern.rows[off]] & largest[pattern.columns[off]]).any():
        options.append(largest)

    def saving(pivots: np.ndarray) -> float:
        work = updates[pivots].sum()
        cost = PASS * (4 * work + len(pattern.rows)) + ROUND_SECONDS
        saved = dense_seconds(pattern.size) - dense_seconds(pattern.size - int(pivots.sum()))
        return saved - cost if work <= MAX_UPDATES else -np.inf

    best = max(options, key=saving)
    return best if saving(best) > 0 else None
