"""Innovations pushed through cumsum or scan, exchanged for the states that they drive.

In the innovations such a chain has a full Jacobian; in its states it is banded. Each state takes
the place of an innovation that enters at its step and at no other.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import maximum_bipartite_matching

from bayesplan_backends.expressions import (
    Body,
    Expr,
    Op,
    constant,
    operations,
    rewrite,
    stage,
    symbol,
)

from ...graph import Term
from ...structure import Degrees, forms
from ...structure.coefficients import fixed_atoms
from ...structure.forms import OFFSET, NotSparse
from ...structure.sparsity import Sparsity, places
from ...structure.switches import vanishing_atoms
from .coordinates import Chart


class _Recurrence(NamedTuple):
    states: list[Expr]
    """A symbol for each carry after every step."""
    updates: list[Expr]
    """The same values, from the states one step before."""
    results: list[Expr]
    """The operation's results, from the states."""
    step: np.ndarray
    """The step of each element of the states."""


def _cumsum(op: Op) -> _Recurrence:
    state, axis = symbol("\0state", op.shape), op.params["axis"]
    shift = [(0, 0, 0)] * state.ndim
    shift[axis] = (-1, 1, 0) if op.params["reverse"] else (1, -1, 0)
    update = stage(lambda s, u: jax.lax.pad(s, 0.0, shift) + u, state, op.args[0])
    along = tuple(size if k == axis else 1 for k, size in enumerate(op.shape))
    return _Recurrence([state], [update], [state], places(along, op.shape).ravel())


def _scan(op: Op) -> _Recurrence:
    body = Body(op)
    if any(carry.dtype != float for carry in body.carries):
        raise NotSparse
    states = [symbol(f"\0state {k}", (body.length, *c.shape)) for k, c in enumerate(body.carries)]

    def stepped(states: list, constants: list, initial: list, series: list) -> Any:
        before = map(body.before, initial, states)
        varying = dict(zip(body.steps, series)) | dict(zip(body.carries, before))
        return body.every_step(body.updates, dict(zip(body.constants, constants)), varying)

    if body.emitted != body.updates:  # a scan that was too large to take apart
        raise NotSparse
    updates = stage(stepped, states, *map(list, (body.fixed, body.initial, body.series)))
    last = stage(lambda each: [s[0 if body.reverse else -1] for s in each], states)
    step = np.concatenate([np.repeat(np.arange(body.length), c.size) for c in body.carries])
    return _Recurrence(states, updates, [*last, *states], step)


def _flat(parts: Sequence[Any]) -> Any:
    return jnp.concatenate([part.ravel() for part in parts])


def _shaped(flat: Any, like: Sequence[Expr]) -> list[Any]:
    starts = np.cumsum([0, *(each.size for each in like)])
    return [
        flat[start : start + each.size].reshape(each.shape) for each, start in zip(like, starts)
    ]


class _Links(NamedTuple):
    """State `row` includes `value * source[atom]` times variable `column`."""

    row: np.ndarray
    column: np.ndarray
    atom: np.ndarray
    value: np.ndarray

    def where(self, keep: np.ndarray) -> "_Links":
        return _Links(*(array[keep] for array in self))


def _pivots(
    links: _Links, group: np.ndarray, needed: np.ndarray, tiers: list[np.ndarray]
) -> np.ndarray:
    """For each state a variable that enters only its group of states; -1 where there is none."""
    size = len(tiers[0])
    low, high = np.full(size, len(group)), np.full(size, -1)
    np.minimum.at(low, links.column, group[links.row])
    np.maximum.at(high, links.column, group[links.row])
    counts = sparse.csr_array((np.ones(len(links.row)), links[:2]), (len(group), size))
    private = (low == high) & (np.bincount(counts.indices, counts.data > 1, size) == 0)
    for allowed in tiers:
        usable = links.where((private & allowed)[links.column])
        graph = sparse.csr_array((np.ones(len(usable.row)), usable[:2]), (len(group), size))
        pivots = maximum_bipartite_matching(graph, perm_type="column")
        if (pivots[needed] >= 0).all():
            return pivots
    raise NotSparse


def _solver(links: _Links, group: np.ndarray, pivots: np.ndarray) -> Any:
    """A function from atoms and what the pivots must add, to the pivots and the log Jacobian."""
    rows = np.flatnonzero(pivots >= 0)
    owner = np.unique(group[rows], return_inverse=True)[1]
    order = np.argsort(owner, kind="stable")
    slot = np.empty_like(owner)
    slot[order] = np.arange(len(rows)) - np.searchsorted(owner[order], owner[order])
    width, position = slot.max() + 1, np.full(max(links.column.max() + 1, len(group)), -1)
    by_row, by_column = position.copy(), position
    by_row[rows] = by_column[pivots[rows]] = np.arange(len(rows))
    links = links.where(by_column[links.column] >= 0)
    i, j = by_row[links.row], by_column[links.column]
    if (i < 0).any():
        raise NotSparse
    table = np.zeros((owner.max() + 1, 3, width, width))  # atom, factor, identity for unused slots
    table[owner[i], 0, slot[i], slot[j]], table[owner[i], 1, slot[i], slot[j]] = (
        links.atom,
        links.value,
    )
    table[:, 2] = np.eye(width)
    table[owner, 2, slot, slot] = 0
    changes = np.r_[True, (table[1:] != table[:-1]).any(axis=(1, 2, 3))]
    distinct, kind = table[changes], np.cumsum(changes) - 1
    gathered = np.zeros((len(table), width), int)
    gathered[owner, slot] = rows

    def solve(atoms: Any, gaps: Any) -> tuple[Any, Any]:
        matrices = atoms[distinct[:, 0].astype(int)] * distinct[:, 1] + distinct[:, 2]
        if width == 1:
            inverses, logs = 1 / matrices, jnp.log(jnp.abs(matrices[:, 0, 0]))
        else:
            inverses, logs = jnp.linalg.inv(matrices), jnp.linalg.slogdet(matrices)[1]
        solved = (inverses[kind] * gaps[gathered][:, None, :]).sum(-1)
        return solved[owner, slot], -logs @ np.bincount(kind).astype(float)

    return solve


def _exchanged(chart: Chart, op: Op, used: np.ndarray) -> Chart:
    recurrence = _cumsum(op) if op.name == "cumsum" else _scan(op)
    block, size, count = list(chart.free.values()), len(used), len(recurrence.step)
    variables = [*block, *recurrence.states]
    starts = np.cumsum([0, *(each.size for each in variables)])
    leaves = {x: forms.variable(x.size, start) for x, start in zip(variables, starts)}
    names = frozenset(each.name for each in variables)
    update = stage(_flat, recurrence.updates)
    (piece,) = forms.consolidated(Sparsity(names, leaves)(update), at_most=1)
    entries = sparse.coo_array(piece.matrix)
    links = _Links(entries.row, piece.column[entries.col], piece.atom[entries.col], entries.data)
    links = links.where(links.value != 0)
    on_state, on_block = links.column >= size, (links.column < size) & (links.column != OFFSET)

    # A state that only copies an earlier one, as in a shift register, needs no variable.
    unit = fixed_atoms(piece.source) == 1
    alone = np.bincount(links.row, minlength=count)[links.row] == 1
    copies = links.where(on_state & alone & (links.value == 1) & unit[links.atom])
    original = np.arange(count)
    original[copies.row] = copies.column - size
    while (original[original] != original).any():
        original = original[original]
    needed = np.isin(np.arange(count), links.row[on_state]) & (original == np.arange(count))

    sizes = np.repeat(np.diff(starts)[: len(block)], np.diff(starts)[: len(block)])
    tiers = [~used & (2 * sizes >= len(np.unique(recurrence.step))), ~used, np.ones(size, bool)]
    try:
        group = np.arange(count)
        pivots = _pivots(links.where(on_block), group, needed, tiers)
    except NotSparse:  # correlated innovations: a small solve at each step
        group = recurrence.step
        pivots = _pivots(links.where(on_block), group, needed, tiers)
    rows = np.flatnonzero(pivots >= 0)
    # An innovation that can be switched off cannot be recovered from the states.
    gains = links.atom[np.isin(links.column, pivots[rows])]
    if not len(rows) or vanishing_atoms(piece.source)[gains].any():
        raise NotSparse
    solve = _solver(links.where(on_block), group, pivots)
    is_pivot = np.isin(np.arange(size), pivots[rows])

    def update_given(states: Sequence[Expr], variables: Sequence[Expr]) -> Expr:
        return rewrite(update, dict(zip([*recurrence.states, *block], [*states, *variables])))

    fresh = [symbol(each.name, each.shape) for each in block]
    quiet = stage(lambda x: _shaped(jnp.where(is_pivot, 0.0, _flat(x)), block), fresh)
    direct = update_given([constant(np.zeros(s.shape)) for s in recurrence.states], quiet)
    place = np.where(pivots >= 0, pivots, size + np.arange(count))[original]
    flat_states = stage(lambda x, rest: _flat([*x, rest])[place], fresh, direct)
    states = stage(lambda flat: _shaped(flat, recurrence.states), flat_states)

    def innovations(x: Any, atoms: Any, wanted: Any, without: Any) -> tuple[list[Any], Any]:
        values, log_jacobian = solve(atoms, wanted - without)
        return _shaped(_flat(x).at[pivots[rows]].set(values), block), log_jacobian

    old, log_jacobian = stage(
        innovations, fresh, piece.source, flat_states, update_given(states, quiet)
    )
    touched = np.add.reduceat(is_pivot, starts[: len(block)])
    replaced = {x: new if touch else f for x, new, f, touch in zip(block, old, fresh, touched)}
    results = rewrite(recurrence.results, dict(zip(recurrence.states, states)))
    chart = chart.rewritten(replaced | dict(zip(op.outputs, results)))
    used |= is_pivot
    return replace(
        chart,
        free=dict(zip(chart.free, fresh)),
        log_jacobians=(*chart.log_jacobians, log_jacobian),
        terms=(*chart.terms, Term(chart.terms[0].node, log_jacobian)),
        changes=tuple(dict.fromkeys([*chart.changes, "in states"])),
    )


def in_states(chart: Chart) -> Chart:
    """The chart with as many of its recurrences exchanged as can be."""
    names = [each.name for each in chart.free.values()]
    used = np.zeros(sum(each.size for each in chart.free.values()), bool)
    passed = 0
    while True:
        degree = Degrees.of_blocks([names])
        densities = [term.log_density for term in chart.terms]
        ops = operations(densities, lambda expr: expr.symbols.isdisjoint(names))
        loops = [op for op in ops if op.name in ("cumsum", "scan") and op.outputs[-1].size]
        loops = [op for op in loops if max(degree(e)[0] for e in op.outputs) == 1]
        if passed >= len(loops):
            return chart
        try:
            chart = _exchanged(chart, loops[passed], used)
        except NotSparse:
            passed += 1
