"""Latents in which the log density is provably of degree two, however it is written."""

from collections.abc import Iterator
from contextlib import suppress

from bayesplan_backends.expressions import operations

from ...graph import Values
from ...structure import Certificate
from ...structure.forms import NotSparse
from ...structure.probes import TOLERANCE, departure
from ..contract import MAX_BYTES, Decline, Elimination, Match, Offer, Problem, first_point
from .block import largest_block
from .common_scale import CommonScale
from .conditioning import Conditioned
from .elimination import Direct
from .filters import find_filters
from .layout import Layout
from .matrix_free import Circulant, Iterative
from .states import in_states
from .systems import Plain, Spectral, System

NAME = "gaussian"
_SLOW = 0.03
"""A direct solve that takes longer than this many seconds gets an iterative rival."""


def _certificate(problem: Problem, layout: Layout) -> Certificate:
    quadratic, block = layout.quadratic, layout.quadratic.sparsity.block
    sides = dict.fromkeys(s.expr for each in quadratic.products for s in (each.left, each.right))
    primitives = {op.name for op in operations(sides, lambda e: e.symbols.isdisjoint(block))}
    measured = departure([side for side in sides if side.op], quadratic.block, problem.points)
    return Certificate(
        claim="every residual is affine in the block",
        variables=tuple(layout.chart.free),
        nodes=tuple(dict.fromkeys(term.node for term in layout.chart.terms)),
        holds=measured <= TOLERANCE,
        proof=f"proved through {', '.join(sorted(primitives)) or 'no operation at all'}",
        departure=measured,
    )


def _eliminations(layout: Layout, point: Values) -> Iterator[Elimination]:
    system: System | None = None
    if (filters := find_filters(layout.chart)) and not (extended := Layout(filters.extended)).dense:
        system = Spectral(extended, filters)
        if system.is_exact:
            yield Circulant(layout, system)
            return
    with suppress(NotSparse):
        direct = Conditioned(Direct(layout))
        yield (
            direct.near(point)
            if 8 * direct.elements < MAX_BYTES and direct.seconds < 30
            else direct
        )
        if direct.seconds < (_SLOW / 10 if system else _SLOW):
            return
    if Iterative.applies(layout):
        iterative = Iterative(layout, system or Plain(layout), point)
        yield from [iterative] if iterative.can_converge else []


def match(problem: Problem) -> Match:
    chart, reasons = largest_block(problem)
    declines = [Decline(route=NAME, variables=(k,), reason=why) for k, why in reasons.items()]
    if chart is None:
        return Match([], declines)
    names, offers = tuple(chart.free), []
    reason = "it is Gaussian, but its precision is too large and too full to form"
    with suppress(NotSparse):
        layout = Layout(in_states(chart))
        if (certificate := _certificate(problem, layout)).holds:
            for each in _eliminations(layout, first_point(problem.points)):
                method = ", ".join([*layout.chart.changes, each.method])
                offers.append(
                    Offer(NAME, names, method, (certificate,), problem.touching(names), each)
                )
                if isinstance(each, Conditioned) and (wider := CommonScale.of(problem, each)):
                    solved = problem.graph.ordered([*names, *(each.reads - wider.reads)])
                    method, terms = (
                        method.replace(each.method, wider.method),
                        problem.touching(solved),
                    )
                    wider = wider.near(first_point(problem.points))
                    offers.insert(0, Offer(NAME, solved, method, (certificate,), terms, wider))
        else:
            reason = f"a probe measured a departure of {certificate.departure:.2g} from affine"
    if not offers:
        declines.append(Decline(route=NAME, variables=names, reason=reason))
    return Match(offers, declines)
