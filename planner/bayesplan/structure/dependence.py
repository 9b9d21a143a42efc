"""Which elements of a value can depend on which elements of some latents, in any way at all."""

from collections.abc import Sequence
from typing import TypeAlias

import numpy as np
from scipy import sparse

from bayesplan_backends.expressions import (
    IS_ELEMENTWISE,
    Expr,
    Op,
    matmul_layout,
    operations,
    positions,
    primal,
    rearranged,
)

from .rules import fixed_move
from .sparsity import places

MAX_LINKS = 5e7

Links: TypeAlias = sparse.csr_array


class Entangled(Exception):
    """A value has too many links to list. The argument is the number of elements that it reads."""


def _rows(links: Links, rows: np.ndarray) -> Links:
    rows = rows.ravel()
    if (counts := np.diff(links.indptr))[rows].sum() > MAX_LINKS:
        raise Entangled(int(counts.max()))
    return links[rows]


def _merged(links: Links, groups: np.ndarray, count: int) -> Links:
    """Row g of the result is the union of the rows in group g."""
    members = np.ones(groups.size, bool), (groups.ravel(), np.arange(groups.size))
    return sparse.csr_array(members, (count, groups.size)) @ links


def _across(links: Links, shape: tuple[int, ...], axes: Sequence[int]) -> tuple[Links, np.ndarray]:
    """The union along some axes, and which of those unions each element falls in."""
    kept = tuple(1 if axis in axes else size for axis, size in enumerate(shape))
    groups = places(kept, shape)
    return _merged(links, groups, int(np.prod(kept))), groups.ravel()


class Dependence:
    def __init__(self, variables: Sequence[Expr]) -> None:
        self.starts = np.cumsum([0, *(each.size for each in variables)])
        self._names = frozenset().union(*(each.symbols for each in variables))
        identity = sparse.eye_array(int(self.starts[-1]), dtype=bool, format="csr")
        self._known = {x: identity[a:b] for x, a, b in zip(variables, self.starts, self.starts[1:])}

    def _none(self, size: int) -> Links:
        return sparse.csr_array((size, int(self.starts[-1])), dtype=bool)

    def __call__(self, expr: Expr) -> Links:
        """One row for each flat element of `expr`, one column for each element of the variables."""
        for op in operations([expr], lambda e: e in self._known or not e.symbols & self._names):
            self._known.update(zip(op.outputs, self._rule(op)))
        return self._known[expr] if expr in self._known else self._none(expr.size)

    def _rule(self, op: Op) -> list[Links]:
        if (body := primal(op)) is not None:
            return [self(each) for each in body]
        if (data := fixed_move(op)) is not None:
            starts = np.cumsum([0, *(op.args[k].size for k in data)])
            numbered = {k: start + places(op.args[k].shape) for k, start in zip(data, starts)}
            joined = sparse.vstack([self(op.args[k]) for k in data], format="csr")
            return [_rows(joined, origin) for origin in rearranged(op, numbered)]
        reads = [(k, self(arg)) for k, arg in enumerate(op.args) if arg.symbols & self._names]
        return [
            sum(
                (self._through(op, k, links, result) for k, links in reads), self._none(result.size)
            )
            for result in op.outputs
        ]

    @staticmethod
    def _through(op: Op, k: int, links: Links, result: Expr) -> Links:
        """The links that one argument passes on to a result."""
        shape = op.args[k].shape
        if op.name in IS_ELEMENTWISE:
            return links if shape == result.shape else _rows(links, places(shape, result.shape))
        if op.name.startswith(("reduce_", "arg")) and "axes" in op.params:
            return _across(links, shape, op.params["axes"])[0]
        if op.name == "gather" and k == 1:
            window = op.params["dimension_numbers"].offset_dims
            outer = tuple(1 if axis in window else size for axis, size in enumerate(result.shape))
            return _rows(_across(links, shape, [len(shape) - 1])[0], places(outer, result.shape))
        if op.name == "gather":
            unions, group = _across(links, shape, op.params["dimension_numbers"].start_index_map)
            anywhere = positions(op, np.zeros((1, *op.args[1].shape), int), remember=False)[0]
            return _rows(unions, group[anywhere])
        if op.name == "dot_general":
            (order, (batch, free, _)), other = matmul_layout(op, k), matmul_layout(op, 1 - k)[1][1]
            unions, group = _across(links, shape, op.params["dimension_numbers"][0][k])
            own = group.reshape(shape).transpose(order).reshape(batch, free, -1)[:, :, :1]
            return _rows(unions, np.broadcast_to(own, (batch, free, other)).swapaxes(1, 1 + k))
        if op.name in ("cholesky", "triangular_solve"):  # each matrix of a stack keeps to itself
            unions = _across(links, shape, [len(shape) - 2, len(shape) - 1])[0]
            return _rows(unions, places((*shape[:-2], 1, 1), result.shape))
        return _rows(_across(links, shape, range(len(shape)))[0], np.zeros(result.size, int))
