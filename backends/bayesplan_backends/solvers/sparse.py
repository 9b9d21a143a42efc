"""Sparse LDL': eliminate an independent set in one vectorised step, repeat, finish densely.

Entries that are the same combination of the same numbers, up to a fixed scale, are computed once.
Groups of equal size and the steps of a regular chain then cost next to nothing to factorise.
"""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from ..arrays import Array, SparseMap, distinct_tuples, namespace, relabel
from .bordered import BorderedSolver
from .contract import PASS, Factor, Pattern, Precision, Solver
from .dense import DenseSolver
from .frontal import FrontalSolver
from .ordering import ROUND_SECONDS, next_pivots

MAX_ENTRIES = 3e7
MAX_ROUNDS = 200
MAX_FRONTAL = 100_000


def _distinct_rows(matrix: sparse.csr_array) -> tuple[sparse.csr_array, np.ndarray, np.ndarray]:
    """Write row k as `scale[k] * distinct[label[k]]`, with a positive scale."""
    matrix.sum_duplicates()
    counts = np.diff(matrix.indptr)
    scale = np.abs(np.append(matrix.data, 1.0)[matrix.indptr[:-1]])
    # Scales square at each round of a chain; left apart from their values they would underflow.
    scale[(scale < 1e-20) | (scale > 1e20) | (counts == 0)] = 1.0
    data = matrix.data / np.repeat(scale, counts)
    # Rows are compared by a 64-bit hash of their bits.
    salt = np.random.default_rng(0).integers(2**64, size=matrix.shape[1], dtype=np.uint64)
    mixed = data.view(np.uint64) ^ salt[matrix.indices]
    for multiplier in (0xBF58476D1CE4E5B9, 0x94D049BB133111EB):
        mixed = (mixed ^ (mixed >> np.uint64(31))) * np.uint64(multiplier)
    hashes = np.diff(np.append(np.uint64(0), np.cumsum(mixed))[matrix.indptr])
    _, first, label = np.unique(hashes, return_index=True, return_inverse=True)
    kept = np.sort(first)  # in the matrix's own order, for the sake of the cache
    normalised = sparse.csr_array((data, matrix.indices, matrix.indptr), matrix.shape)
    return normalised[kept], scale, np.searchsorted(kept, first)[label]


def _pairs_within(owner: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """All (i, j) with j <= i and the same owner; `owner` is sorted."""
    position = np.arange(len(owner))
    counts = position - np.searchsorted(owner, owner) + 1
    first = np.repeat(position, counts)
    return first, first - (np.arange(len(first)) - np.repeat(np.cumsum(counts) - counts, counts))


class Round:
    """The elimination of mutually independent pivots, and the Schur complement that it leaves."""

    def __init__(self, pattern: Pattern, chosen: np.ndarray) -> None:
        rows, columns = pattern.rows, pattern.columns
        distinct, scale, label = _distinct_rows(pattern.combination)
        self.values, count = SparseMap(distinct), distinct.shape[0]
        self.pivots, self.others = np.flatnonzero(chosen), np.flatnonzero(~chosen)
        place = np.where(chosen, np.cumsum(chosen), np.cumsum(~chosen)) - 1
        diagonal = np.flatnonzero((rows == columns) & chosen[rows])
        diagonal = diagonal[np.argsort(rows[diagonal])]
        self.place = np.argsort(np.r_[self.pivots, self.others])
        self.pivot_values, self.pivot_kind = relabel(label[diagonal], count)
        self.pivot_counts = np.bincount(self.pivot_kind).astype(float)
        self.root_scale, self.log_scales = (
            np.sqrt(scale[diagonal, None]),
            np.log(scale[diagonal]).sum(),
        )

        # Column `owner` of L holds `weight * ratios[ratio]` in row `other`.
        links = np.flatnonzero(chosen[rows] != chosen[columns])
        pivot = np.where(chosen[rows[links]], rows[links], columns[links])
        order = np.argsort(pivot, kind="stable")
        links, pivot = links[order], pivot[order]
        owner, other = place[pivot], place[rows[links] + columns[links] - pivot]
        weight = scale[links] / scale[diagonal][owner]
        self.quotients, ratio = distinct_tuples([label[links], label[diagonal][owner]], [count] * 2)
        ratios, size = len(self.quotients[0]), len(self.others)
        (self.owner, self.ratio), link = distinct_tuples([owner, ratio], [len(diagonal), ratios])
        self.spread = SparseMap(sparse.coo_array((weight, (other, link)), (size, len(self.owner))))
        self.collect = SparseMap.summing(self.owner, len(diagonal))

        i, j = _pairs_within(owner)
        self.factors, product = distinct_tuples([ratio[i], label[links][j]], [ratios, count])
        kept = np.flatnonzero(~chosen[rows] & ~chosen[columns])
        high = np.r_[place[rows[kept]], np.maximum(other[i], other[j])]
        low = np.r_[place[columns[kept]], np.minimum(other[i], other[j])]
        keys, entry = relabel(high * size + low, size**2)
        terms = np.r_[scale[kept], -weight[i] * scale[links][j]]
        sources = np.r_[label[kept], count + product]
        shape = len(keys), count + len(self.factors[0])
        combination = sparse.csr_array((terms, (entry, sources)), shape)
        dense, groups = pattern.dense[self.others], pattern.groups[self.others]
        self.complement = Pattern(
            size, *np.divmod(keys, max(size, 1)), combination, dense, pattern.dense_rows, groups
        )
        self.elements = shape[1] + ratios + len(self.owner) + pattern.size
        self.work = distinct.nnz + 3 * self.elements + 2 * len(links) + 4 * len(self.owner)


@dataclass(frozen=True)
class SparseFactor:
    rounds: list[tuple[Round, Array, Array]]
    """Each round with the square roots of its pivots, and its multipliers."""
    pivots_logdet: Array
    tail: Factor

    @property
    def logdet(self) -> Array:
        return self.pivots_logdet + self.tail.logdet

    def draw(self, noise: Array) -> Array:
        end = sum(len(roots) for _, roots, _ in self.rounds)
        solution = self.tail.draw(noise[end:])
        for step, roots, multipliers in reversed(self.rounds):
            head, end = noise[end - len(roots) : end] / roots, end - len(roots)
            head = head - step.collect @ (multipliers * (step.spread.transposed @ solution))
            solution = namespace(head).concatenate([head, solution])[step.place]
        return solution

    def whiten(self, right: Array) -> Array:
        heads = []
        for step, roots, multipliers in self.rounds:
            head = right[step.pivots]
            right = right[step.others] - step.spread @ (multipliers * head[step.owner])
            heads.append(head / roots)
        return namespace(right, heads).concatenate([*heads, self.tail.whiten(right)])


def _suits_fronts(pattern: Pattern) -> bool:
    is_sparse = len(pattern.rows) < pattern.size**2 / 4
    return 300 < pattern.size <= MAX_FRONTAL and is_sparse and not pattern.dense_rows


def _suits_border(pattern: Pattern, chosen: np.ndarray) -> bool:
    links, border = (chosen[pattern.rows] != chosen[pattern.columns]).sum(), (~chosen).sum()
    return border >= 8 and links > chosen.sum() * border / 4 and not pattern.dense_rows


class SparseSolver:
    name = "sparse LDL"

    def __init__(self, pattern: Pattern) -> None:
        self.rounds: list[Round] = []
        spent, endings, tried_fronts = 0.0, [], False

        def ending(tail: Solver) -> None:
            endings.append((spent + tail.seconds, len(self.rounds), tail))

        while len(self.rounds) < MAX_ROUNDS and 0 < len(pattern.rows) <= MAX_ENTRIES:
            chosen = next_pivots(pattern)
            # Once rounds stop paying well, fronts are the rival to beat.
            if (
                (chosen is None or chosen.mean() < 0.08)
                and not tried_fronts
                and _suits_fronts(pattern)
            ):
                tried_fronts = True
                ending(FrontalSolver(pattern))
            if chosen is not None and _suits_border(pattern, chosen):
                ending(BorderedSolver(pattern, chosen))
            best = min((seconds for seconds, _, _ in endings), default=np.inf)
            if chosen is None or spent + 20 * PASS * len(pattern.rows) > best:
                break
            self.rounds.append(Round(pattern, chosen))
            spent += PASS * self.rounds[-1].work + ROUND_SECONDS
            pattern = self.rounds[-1].__dict__.pop("complement")  # needed no longer, and large
        ending(DenseSolver(pattern))
        self.seconds, count, self._tail = min(endings, key=lambda each: each[0])
        self.rounds, finishes_densely = self.rounds[:count], isinstance(self._tail, DenseSolver)
        self.name = self.name if finishes_densely else self._tail.name
        self.is_dense = finishes_densely and not self.rounds
        self.elements = self._tail.elements + sum(step.elements for step in self.rounds)

    def factor(self, precision: Precision) -> SparseFactor:
        basis, rounds, logdet, xp = precision.basis, [], 0.0, namespace(precision.basis)
        for step in self.rounds:
            values = step.values @ basis
            ratios = values[step.quotients[0]] / values[step.quotients[1]]
            pivots = values[step.pivot_values]
            logdet = logdet + step.pivot_counts @ xp.log(pivots) + step.log_scales
            rounds.append(
                (step, step.root_scale * xp.sqrt(pivots)[step.pivot_kind], ratios[step.ratio])
            )
            basis = xp.concatenate([values, ratios[step.factors[0]] * values[step.factors[1]]])
        return SparseFactor(rounds, logdet, self._tail.factor(Precision(basis, precision.rows)))
