"""Multifrontal Cholesky: small dense factorisations up a tree, for patterns that fill in."""

from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import splu

from ..arrays import Array, SparseMap, cholesky, namespace, solve_triangular
from .contract import FLOP, PASS, Pattern, Precision
from .dense import log_determinant, stacked, unstacked

_FRONT_SECONDS = 1.2e-4
"""What a front costs whatever its size."""


def _front_seconds(pivots: int, border: int) -> float:
    flops = pivots**3 / 3 + pivots**2 * border + pivots * border**2
    return _FRONT_SECONDS + FLOP * flops + PASS * (2 * (pivots + border) ** 2 + 2 * border**2)


@dataclass
class _Front:
    """Pivots eliminated together, and the later variables that they touch, in elimination order."""

    pivots: list[int]
    border: np.ndarray
    children: list["_Front"] = field(default_factory=list)

    @property
    def seconds(self) -> float:
        return _front_seconds(len(self.pivots), len(self.border))


def _tree(pattern: Pattern) -> tuple[np.ndarray, list[_Front]]:
    """Each variable's place in a minimum-degree order, and the fronts, children first."""
    size = pattern.size
    links = sparse.csc_array(
        (np.ones(len(pattern.rows)), (pattern.rows, pattern.columns)), (size, size)
    )
    links = links + links.T
    # SuperLU supplies the order and the fill, from a stand-in matrix in which nothing cancels.
    stand_in = sparse.csc_array(sparse.diags_array(links.sum(axis=0) + 1e-3) - links)
    factors = splu(stand_in, "MMD_AT_PLUS_A", 0.0, options={"SymmetricMode": True})
    lower = factors.L
    lower.sort_indices()
    waiting: list[list[_Front]] = [[] for _ in range(size + 1)]
    for column in range(size):
        front = _Front([column], lower.indices[lower.indptr[column] + 1 : lower.indptr[column + 1]])
        for child in sorted(waiting[column], key=lambda each: -len(each.border)):
            together = _front_seconds(len(front.pivots) + len(child.pivots), len(front.border))
            if together < front.seconds + child.seconds:
                child.pivots += front.pivots
                front.pivots, front.children = child.pivots, front.children + child.children
            else:
                front.children.append(child)
        waiting[front.border[0] if len(front.border) else size].append(front)
    fronts = list(waiting[size])
    for front in fronts:
        fronts.extend(front.children)
    return factors.perm_c, fronts[::-1]


class _Assembly:
    """How one front gathers the matrix's entries and its children's updates."""

    def __init__(
        self, front: _Front, rows: np.ndarray, columns: np.ndarray, children: list[int]
    ) -> None:
        self.pivots, self.children = np.sort(front.pivots), children
        variables = np.r_[self.pivots, front.border]
        self.size = size = len(variables)
        self.borders = [np.searchsorted(variables, child.border) for child in front.children]
        targets = [np.searchsorted(variables, rows) * size + np.searchsorted(variables, columns)]
        sources, start = [np.arange(len(rows))], len(rows)
        for border in self.borders:
            i, j = np.tril_indices(len(border))
            targets.append(border[i] * size + border[j])
            sources.append(start + i * len(border) + j)
            start += len(border) ** 2
        entries = np.concatenate(targets).astype(np.int32), np.concatenate(sources).astype(np.int32)
        self.matrix = SparseMap(
            sparse.coo_array((np.ones(len(entries[0])), entries), (size**2, start))
        )
        self.vector = SparseMap.summing(
            np.concatenate([np.arange(len(self.pivots)), *self.borders]), size
        )


@dataclass(frozen=True)
class FrontalFactor:
    solver: "FrontalSolver"
    blocks: list[tuple[Array, Array]]
    """For each front L11, and L21 transposed."""

    @property
    def logdet(self) -> Array:
        return sum(log_determinant(lower) for lower, _ in self.blocks)

    def draw(self, noise: Array) -> Array:
        white, ends = stacked(noise, len(self.blocks[0][0])), self.solver.ends
        heads = [white[:, start:stop] for start, stop in zip([0, *ends], ends)]
        xp, solved = namespace(heads, self.blocks), []
        borders: dict[int, Array] = {}
        for k in reversed(range(len(heads))):
            front, (lower, across), head = self.solver.fronts[k], self.blocks[k], heads[k]
            border = borders.pop(k, head[:, :0])
            solved.append(solve_triangular(lower.mT, head - across @ border, lower=False))
            whole = xp.concatenate([solved[-1], border], axis=1)
            borders |= {
                child: whole[:, places] for child, places in zip(front.children, front.borders)
            }
        return unstacked(xp.concatenate(solved[::-1], axis=1))[self.solver.position]

    def whiten(self, right: Array) -> Array:
        xp, heads = namespace(right, self.blocks), []
        updates: dict[int, Array] = {}
        for k, (front, (lower, across)) in enumerate(zip(self.solver.fronts, self.blocks)):
            parts = [right[self.solver.variable[front.pivots]], *map(updates.pop, front.children)]
            whole, count = (
                stacked(front.vector @ xp.concatenate(parts), len(lower)),
                len(front.pivots),
            )
            heads.append(solve_triangular(lower, whole[:, :count], lower=True))
            updates[k] = unstacked(whole[:, count:] - across.mT @ heads[-1])
        return unstacked(xp.concatenate(heads, axis=1))


class FrontalSolver:
    name = "multifrontal Cholesky"

    def __init__(self, pattern: Pattern) -> None:
        self._pattern = pattern
        self._place, self._tree = _tree(pattern)
        self.seconds = sum(front.seconds for front in self._tree) + PASS * pattern.combination.nnz
        widths = [
            (len(front.pivots), len(front.pivots) + len(front.border)) for front in self._tree
        ]
        self.elements = sum(p * width for p, width in widths) + 3 * max(w for _, w in widths) ** 2
        self.variable = np.argsort(self._place)
        self.ends = np.cumsum([count for count, _ in widths])
        in_order = np.concatenate([np.sort(front.pivots) for front in self._tree])
        self.position = np.argsort(in_order)[self._place]

    @cached_property
    def _layout(self) -> tuple[list[_Assembly], SparseMap, np.ndarray]:
        """Worked out only for a solver that is chosen."""
        rows, columns = self._place[self._pattern.rows], self._place[self._pattern.columns]
        rows, columns = np.maximum(rows, columns), np.minimum(rows, columns)
        owner = np.searchsorted(self.ends, self.position[self.variable[columns]], side="right")
        order = np.argsort(owner, kind="stable")
        bounds = np.searchsorted(owner[order], np.arange(len(self._tree) + 1))
        number = {id(front): k for k, front in enumerate(self._tree)}
        fronts = [
            _Assembly(front, rows[mine], columns[mine], [number[id(c)] for c in front.children])
            for front, mine in zip(self._tree, np.split(order, bounds[1:-1]))
        ]
        return fronts, SparseMap(self._pattern.combination[order]), bounds

    @property
    def fronts(self) -> list[_Assembly]:
        return self._layout[0]

    def factor(self, precision: Precision) -> FrontalFactor:
        fronts, combination, bounds = self._layout
        entries, blocks = combination @ precision.basis, []
        updates: dict[int, Array] = {}
        xp, batch = namespace(entries), entries.shape[1]
        for k, front in enumerate(fronts):
            parts = [entries[bounds[k] : bounds[k + 1]], *map(updates.pop, front.children)]
            matrix = (front.matrix @ xp.concatenate(parts)).T.reshape(batch, front.size, front.size)
            count = len(front.pivots)
            lower = cholesky(matrix[:, :count, :count])
            across = solve_triangular(lower, matrix[:, count:, :count].mT, lower=True)
            update = matrix[:, count:, count:] - across.mT @ across
            updates[k] = update.reshape(batch, (front.size - count) ** 2).T
            blocks.append((lower, across))
        return FrontalFactor(self, blocks)
