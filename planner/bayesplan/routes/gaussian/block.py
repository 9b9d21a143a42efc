"""The largest set of latents in which the log density is jointly of degree two."""

from collections.abc import Sequence
from functools import reduce

import numpy as np

from ...graph import Node, Term
from ...graph.charts import chart
from ...graph.laws import family
from ...structure import Degrees
from ..contract import Problem
from .coordinates import Chart, block_chart


def _degree(degrees: Degrees, term: Term) -> np.ndarray:
    guarded = (np.where(degrees(guard) > 0, np.inf, 0) for guard in term.guards)
    return reduce(np.maximum, guarded, degrees(term.log_density))


def _judge(block: Chart, candidates: Sequence[Sequence[str]]) -> tuple[Degrees, np.ndarray]:
    """The degree of each term (rows) in each candidate block (columns)."""
    symbols = [[block.free[name].name for name in names] for names in candidates]
    degrees = Degrees.of_blocks(symbols)
    table = [_degree(degrees, term) for term in block.terms]
    return degrees, np.array(table).reshape(len(table), len(candidates))


def _grow(block: Chart, preferred: Sequence[str]) -> list[str]:
    """Accept latents in order of preference, passing over each that spoils the block so far."""
    accepted: list[str] = []
    waiting = list(preferred)
    while waiting:
        prefixes = [[*accepted, *waiting[: k + 1]] for k in range(len(waiting))]
        count = int((_judge(block, prefixes)[1] <= 2).all(axis=0).sum())
        accepted, waiting = [*accepted, *waiting[:count]], waiting[count + 1 :]
        degrees = _judge(block, [[*accepted, name] for name in waiting])[1]
        waiting = [name for name, column in zip(waiting, degrees.T) if (column <= 2).all()]
    return accepted


def _alone(problem: Problem, block: Chart, reasons: dict[str, str]) -> list[str]:
    """The latents that are Gaussian given all the others. The rest get their reason."""
    names = list(block.free)
    degrees, table = _judge(block, [[name] for name in names])
    for k, name in enumerate(names):
        if not (bad := np.flatnonzero(table[:, k] > 2)).size:
            continue
        own = [block.terms[row] for row in bad if block.terms[row].node == name]
        term = own[0] if own else block.terms[bad[0]]
        node = problem.graph[term.node]
        where = (
            f"the factor {term.node}"
            if node.kind == "factor"
            else f"{term.node} ({family(node.law)})"
        )
        if own and not node.in_scan:
            reasons[name] = f"its prior is {family(node.law)}"
        elif degrees(term.log_density)[k] <= 2:
            reasons[name] = f"it bounds the support or a parameter of {where}"
        elif not may_be_gaussian(problem.graph[name], logs=False):
            reasons[name] = f"{where} is not Gaussian in its logarithm"
        else:
            primitive = degrees.culprit(term.log_density, k)
            reasons[name] = f"{where} is not Gaussian in it: it passes through `{primitive}`"
    return [name for name in names if name not in reasons]


def may_be_gaussian(node: Node, *, logs: bool = True) -> bool:
    """Whether the latent's chart is affine or, with `logs`, an exponential."""
    if node.is_discrete:
        return False
    own = chart(node)
    is_exponential = logs and own.natural.op is not None and own.natural.op.name == "exp"
    affine = Degrees.of_blocks([own.free.symbols])(own.natural)[0] <= 1
    return own.natural.symbols == own.free.symbols and (is_exponential or affine)


def largest_block(problem: Problem) -> tuple[Chart | None, dict[str, str]]:
    """The block in its coordinates, and why each other latent is not in it."""
    graph, reasons = problem.graph, {}
    for name in problem.latents:
        if not may_be_gaussian(graph[name]):
            reasons[name] = f"its prior is {family(graph[name].law)}"
    candidates = [name for name in problem.latents if name not in reasons]
    if not candidates:
        return None, reasons
    every = block_chart(problem, candidates, whiten=False)
    candidates = sorted(_alone(problem, every, reasons), key=lambda name: -graph.size([name]))
    chosen = _grow(every, candidates)
    if rivals := [name for name in candidates if name not in chosen]:
        chosen = max(chosen, _grow(every, [*rivals, *chosen]), key=graph.size)
        rivals = [name for name in candidates if name not in chosen]
        table = _judge(every, [[*chosen, name] for name in rivals])[1]
        for name, column in zip(rivals, table.T):
            node = every.terms[int(column.argmax())].node
            reasons[name] = (
                f"in {node} it multiplies a larger block, so the two are not jointly Gaussian"
            )
    return block_chart(problem, graph.ordered(chosen)) if chosen else None, reasons
