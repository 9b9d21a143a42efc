"""Take out of a scan everything that is not truly sequential.

Most of a scan's body reads only its inputs, a step counter, or a value that the step before merely
passed on. That part becomes plain array code, which shows its structure and runs in parallel. What
is left is one small scan for each group of carries that feed back into themselves.
"""

import itertools
from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
import networkx as nx

from .compat import scan_layout
from .expr import Expr, Op, operations, symbol
from .inlining import inline, simplified
from .tracing import replay

MAX_ELEMENTS = 5e7
"""A scan whose widest value, over all steps at once, would exceed this is left alone."""

_bodies = itertools.count()


class Body:
    """One step of a scan, as expressions of its constants, carries and per-step inputs."""

    def __init__(self, op: Op) -> None:
        fixed, carried = scan_layout(op.params)
        moving = fixed + carried
        self.length, self.reverse = op.params["length"], op.params["reverse"]
        self.fixed, self.initial, self.series = (
            op.args[:fixed],
            op.args[fixed:moving],
            op.args[moving:],
        )
        tag = next(_bodies)
        inputs = [
            symbol(f"{tag} {k}", arg.shape[k >= moving :], arg.dtype)
            for k, arg in enumerate(op.args)
        ]
        self.constants, self.carries, self.steps = (
            inputs[:fixed],
            inputs[fixed:moving],
            inputs[moving:],
        )
        results = inline(op.params["jaxpr"], inputs)
        self.updates, self.emitted = results[:carried], results[carried:]

    def before(self, initial: Any, after: Any) -> Any:
        """The carry that enters each step, from the carry that leaves it."""
        parts = [after[1:], initial[None]] if self.reverse else [initial[None], after[:-1]]
        return jnp.concatenate(parts)

    def every_step(self, outputs: Sequence[Expr], fixed: dict, varying: dict) -> list[Any]:
        """`outputs` at all steps at once."""
        at_step = jax.vmap(
            lambda values: replay(outputs, fixed | dict(zip(varying, values))),
            axis_size=self.length,
        )
        return at_step(list(varying.values()))


def _increment(carry: Expr, update: Expr) -> Expr | None:
    """The constant that a counter adds at each step."""
    op = update.op
    is_counter = op and op.name == "add" and op.args[0] is carry and op.args[1].is_constant
    return op.args[1] if op and is_counter and carry.dtype.kind == "i" else None


def _recur(body: Body, group: list[int], initial: list, fixed: dict, varying: dict) -> list[Any]:
    """The values that a group of mutually dependent carries take after each step."""
    carries, updates = [body.carries[k] for k in group], [body.updates[k] for k in group]
    if len(group) == 1 and (increment := _increment(carries[0], updates[0])):
        counts = jnp.arange(1, body.length + 1, dtype=carries[0].dtype)
        counts = jnp.expand_dims(
            counts[::-1] if body.reverse else counts, range(1, carries[0].ndim + 1)
        )
        return [initial[0] + counts * replay([increment], {})[0]]
    # Whatever varies by step but does not read these carries is computed before the loop.
    looped = frozenset().union(*(carry.symbols for carry in carries))
    ops = operations(updates, lambda expr: not expr.symbols & looped)
    read = dict.fromkeys([*updates, *(arg for op in ops for arg in op.args)])
    outside = [expr for expr in read if expr.symbols and not expr.symbols & looped]
    steady = frozenset().union(*(expr.symbols for expr in fixed))
    same = [expr for expr in outside if expr.symbols <= steady]
    ahead = [expr for expr in outside if not expr.symbols <= steady]
    known = dict(zip(same, replay(same, fixed)))

    def step(state: list, inputs: list) -> tuple[list, list]:
        new = replay(updates, known | dict(zip(carries, state)) | dict(zip(ahead, inputs)))
        return new, new

    inputs = body.every_step(ahead, fixed, varying)
    return jax.lax.scan(step, initial, inputs, body.length, body.reverse)[1]


def _unrolled(body: Body, constants: list, initial: list, series: list) -> list[Any]:
    fixed, varying = dict(zip(body.constants, constants)), dict(zip(body.steps, series))
    feeds: nx.DiGraph = nx.DiGraph()
    feeds.add_nodes_from(range(len(initial)))
    for (source, carry), (target, update) in itertools.product(
        enumerate(body.carries), enumerate(body.updates)
    ):
        if carry.symbols <= update.symbols:
            feeds.add_edge(source, target)
    groups, final = nx.condensation(feeds), list(initial)
    for label in nx.topological_sort(groups):
        group = sorted(groups.nodes[label]["members"])
        if body.updates[group[0]] is body.carries[group[0]]:
            fixed[body.carries[group[0]]] = initial[group[0]]
            continue
        if len(group) == 1 and not feeds.has_edge(group[0], group[0]):
            after = body.every_step([body.updates[group[0]]], fixed, varying)
        else:
            after = _recur(body, group, [initial[k] for k in group], fixed, varying)
        for k, values in zip(group, after):
            varying[body.carries[k]] = body.before(initial[k], values)
            final[k] = values[0 if body.reverse else -1]
    return [*final, *body.every_step(body.emitted, fixed, varying)]


def split_scan(op: Op) -> Sequence[Expr]:
    """The scan's results, with only its true recurrences left in loops."""
    if op.params["length"] == 0 or op.params["jaxpr"].effects:
        return op.outputs
    body = Body(op)
    steps = operations([*body.updates, *body.emitted])
    sizes = [expr.size for step in steps for expr in step.outputs]
    if max(sizes, default=0) * body.length > MAX_ELEMENTS:
        return op.outputs
    parts = [list(body.fixed), list(body.initial), list(body.series)]
    shapes = jax.tree.map(lambda expr: jax.ShapeDtypeStruct(expr.shape, expr.dtype), parts)
    closed = jax.make_jaxpr(lambda *values: _unrolled(body, *values))(*shapes)
    return inline(closed, op.args, simplified)
