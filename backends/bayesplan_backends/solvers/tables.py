"""Variable elimination over tables of log weights, an independent set of variables a round.

A plate is summed out in one round and a chain in log2(length) rounds of linear total cost. Values
carry a trailing batch axis.
"""

from collections.abc import Iterator
from itertools import accumulate
from typing import NamedTuple

import numpy as np
from scipy import sparse

from ..arrays import Array, SparseMap, detached, namespace, with_rows
from .independent_sets import independent_set

IMPOSSIBLE = -1e100
"""Stands for a weight of zero: unlike minus infinity it gives no NaN in sums or gradients."""
MAX_CELLS = 3e7
MAX_ROUNDS = 300


class TooManyStates(Exception):
    def __init__(self, log10_states: float) -> None:
        self.log10_states = log10_states


class Tables(NamedTuple):
    """Table k holds `pool[start[k] + strides[k] @ states[scope[k]]]`. Scopes are padded with -1."""

    scope: np.ndarray
    strides: np.ndarray
    start: np.ndarray

    def where(self, which: np.ndarray) -> "Tables":
        return Tables(*(array[which] for array in self))


def padded_rows(matrix: sparse.csr_array) -> np.ndarray:
    """The columns of each row's entries, in order, padded with -1."""
    matrix.sort_indices()
    counts = np.diff(matrix.indptr)
    table = np.full((len(counts), counts.max(initial=0)), -1)
    table[np.arange(table.shape[1]) < counts[:, None]] = matrix.indices
    return table


def stacked_tables(parts: list[Tables]) -> Tables:
    width = max(part.scope.shape[1] for part in parts)

    def widened(array: np.ndarray, filler: int) -> np.ndarray:
        return np.pad(array, [(0, 0), (0, width - array.shape[1])], constant_values=filler)

    scope = np.vstack([widened(part.scope, -1) for part in parts])
    strides = np.vstack([widened(part.strides, 0) for part in parts])
    return Tables(scope, strides, np.concatenate([part.start for part in parts]))


def _alike(shapes: np.ndarray) -> Iterator[tuple[tuple[int, ...], np.ndarray]]:
    """Each distinct row of sizes, without its padding, and the rows that have it."""
    keys = shapes @ np.random.default_rng(0).integers(2**62, size=shapes.shape[1])
    for key in np.unique(keys):
        rows = np.flatnonzero(keys == key)
        yield tuple(int(size) for size in shapes[rows[0]] if size), rows


def _grid(shape: tuple[int, ...]) -> np.ndarray:
    return np.indices(shape).reshape(len(shape), int(np.prod(shape)))


def _packed(scope: np.ndarray, shape: tuple[int, ...], start: int) -> Tables:
    """Tables of one shape, stored cell by cell with the tables running fastest."""
    strides = [len(scope) * int(np.prod(shape[axis + 1 :])) for axis in range(len(shape))]
    return Tables(
        scope, np.broadcast_to(np.array(strides, int), scope.shape), start + np.arange(len(scope))
    )


class _Bucket:
    """Variables of one size whose neighbours have the same sizes, and their tables."""

    def __init__(
        self,
        clique: np.ndarray,
        shape: tuple[int, ...],
        tables: Tables,
        owner: np.ndarray,
        pool: int,
    ) -> None:
        self.variables, self.neighbours, self.states = clique[:, 0], clique[:, 1:], shape[0]
        self.message = _packed(self.neighbours, shape[1:], 0)
        grid, count = _grid(shape), len(clique)
        same = tables.scope[:, :, None] == clique[owner][:, None, :]
        strides = (tables.strides[:, :, None] * same).sum(axis=1)
        sources = tables.start[:, None] + strides @ grid
        cells = np.arange(grid.shape[1]) * count + owner[:, None]
        entries = np.ones(cells.size), (cells.ravel(), sources.ravel())
        self.join = SparseMap(sparse.coo_array(entries, (grid.shape[1] * count, pool)))
        self.size = grid.shape[1] * count // self.states


class Summation:
    """A plan for summing out variables with the given numbers of states."""

    def __init__(self, states: np.ndarray, tables: Tables, pool: int) -> None:
        self.count, self.cells, self.widest = len(states), 0, 1
        self._rounds: list[tuple[list[_Bucket], np.ndarray]] = []
        self._sizes = np.append(states, 0)
        remaining = np.ones(self.count, bool)
        while remaining.any():
            tables, pool = self._round(tables, pool, remaining)

    def _pivots(self, tables: Tables, remaining: np.ndarray) -> tuple[np.ndarray, sparse.csr_array]:
        table, slot = np.nonzero(tables.scope >= 0)
        shape = len(tables.start), self.count
        member = sparse.csr_array(
            (np.ones(len(table), bool), (table, tables.scope[table, slot])), shape
        )
        linked = sparse.csr_array(member.T @ member + sparse.diags_array(remaining, dtype=bool))
        weight = np.round(linked @ np.log10(self._sizes[:-1]), 9)
        lightest = weight[remaining].min()
        allowed = remaining & (weight == lightest)
        if allowed.sum() < 0.1 * remaining.sum():  # a long chain: take from its middle too
            allowed = remaining & (
                weight <= max(2 * lightest, np.quantile(weight[remaining], 0.1)) + 1e-6
            )
            allowed &= weight <= max(lightest, np.log10(MAX_CELLS / allowed.sum()))
        links, alive = linked[remaining][:, remaining].tocoo(), np.flatnonzero(remaining)
        chosen = alive[independent_set(links.row, links.col, allowed[alive], weight[alive])]
        cells = self.cells + (10 ** np.minimum(weight[chosen], 300)).sum()
        if cells > MAX_CELLS or len(self._rounds) == MAX_ROUNDS:
            raise TooManyStates(max(np.log10(cells), weight[chosen].max()))
        self.cells, self.widest = int(cells), max(self.widest, round(10 ** weight[chosen].max()))
        linked.setdiag(False)
        linked.eliminate_zeros()
        return chosen, linked[chosen]

    def _round(self, tables: Tables, pool: int, remaining: np.ndarray) -> tuple[Tables, int]:
        chosen, neighbours = self._pivots(tables, remaining)
        remaining[chosen] = False
        cliques = np.column_stack([chosen, padded_rows(neighbours)])
        number = np.full(self.count + 1, -1)
        number[chosen] = np.arange(len(chosen))
        owner = number[tables.scope].max(axis=1, initial=-1)
        buckets, parts, size = [], [], 0
        for shape, rows in _alike(self._sizes[cliques]):
            mine = np.isin(owner, rows)
            clique, within = cliques[rows, : len(shape)], np.searchsorted(rows, owner[mine])
            buckets.append(_Bucket(clique, shape, tables.where(mine), within, pool))
            if len(shape) > 1:
                parts.append(_packed(clique[:, 1:], shape[1:], size))
                size += buckets[-1].size
        waiting, carried = tables.where(owner < 0), [np.zeros(0, int)]
        for shape, rows in _alike(self._sizes[waiting.scope]):
            scope, strides, start = waiting.where(rows)
            carried.append((start[:, None] + strides[:, : len(shape)] @ _grid(shape)).T.ravel())
            parts.append(_packed(scope[:, : len(shape)], shape, size))
            size += len(carried[-1])
        self._rounds.append((buckets, np.concatenate(carried)))
        return stacked_tables(parts) if parts else waiting, size

    def forward(self, pool: Array) -> tuple[Array, list[tuple[_Bucket, Array]]]:
        """The log of the sum over all states, and each variable's weights given later ones."""
        xp, total, conditionals = namespace(pool), 0.0, []
        for buckets, carried in self._rounds:
            messages = []
            for bucket in buckets:
                joint = (bucket.join @ pool).reshape(bucket.states, bucket.size, pool.shape[1])
                top = detached(joint.max(axis=0))
                conditionals.append((bucket, xp.exp(joint - top)))
                message = xp.log(conditionals[-1][1].sum(axis=0)) + top
                if bucket.neighbours.size:
                    messages.append(message)
                else:
                    total = total + message.sum(axis=0)
            pool = xp.concatenate([*messages, pool[carried]])
        return xp.where(total > IMPOSSIBLE / 2, total, -np.inf), conditionals

    def backward(
        self, conditionals: list[tuple[_Bucket, Array]], uniform: Array
    ) -> tuple[Array, Array]:
        """A joint draw for each column of (variable, count) uniforms, and its log probability."""
        xp = namespace(uniform, [weights for _, weights in conditionals])
        states, log_probability = xp.zeros(uniform.shape, int), 0.0
        for bucket, weights in reversed(conditionals):
            if bucket.neighbours.size:
                scope, strides, start = bucket.message
                cell = start[:, None] + (strides[:, :, None] * states[scope]).sum(axis=1)
                batch = weights.shape[2]
                weights = weights.reshape(bucket.states, -1)[:, cell * batch + np.arange(batch)]
            totals = xp.cumsum(weights, axis=0) if bucket.states > 8 else list(accumulate(weights))
            threshold = (1 - uniform[bucket.variables]) * totals[-1]
            drawn = sum(
                (total < threshold for total in totals[:-1]), xp.zeros(threshold.shape, int)
            )
            chosen = xp.take_along_axis(weights, drawn[None], axis=0)[0]
            log_probability = log_probability + xp.log(chosen / totals[-1]).sum(axis=0)
            states = with_rows(states, bucket.variables, drawn)
        return states, log_probability
