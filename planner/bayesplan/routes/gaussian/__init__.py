"""Latents in which the log density is provably of degree two, however it is written."""

from bayesplan_backends.expressions import operations

from ...structure import Certificate, Quadratic
from ...structure.forms import NotSparse
from ...structure.probes import TOLERANCE, departure
from ..contract import Decline, Match, Offer, Problem, first_point
from .block import largest_block
from .conditioning import Conditioned
from .coordinates import Chart
from .elimination import Direct, Layout
from .states import in_states

NAME = "gaussian"


def _certificate(problem: Problem, chart: Chart, quadratic: Quadratic) -> Certificate:
    block = quadratic.sparsity.block
    sides = dict.fromkeys(s.expr for each in quadratic.products for s in (each.left, each.right))
    primitives = {op.name for op in operations(sides, lambda e: e.symbols.isdisjoint(block))}
    measured = departure([side for side in sides if side.op], quadratic.block, problem.points)
    return Certificate(
        claim="every residual is affine in the block",
        variables=tuple(chart.free),
        nodes=tuple(dict.fromkeys(term.node for term in chart.terms)),
        holds=measured <= TOLERANCE,
        proof=f"proved through {', '.join(sorted(primitives)) or 'no operation at all'}",
        departure=measured,
    )


def match(problem: Problem) -> Match:
    chart, reasons = largest_block(problem)
    declines = [Decline(route=NAME, variables=(k,), reason=why) for k, why in reasons.items()]
    if chart is None:
        return Match(None, declines)
    names = tuple(chart.free)

    def declined(reason: str) -> Match:
        return Match(None, [*declines, Decline(route=NAME, variables=names, reason=reason)])

    try:
        chart = in_states(chart)
        densities = [(term.node, term.log_density) for term in chart.terms]
        quadratic = Quadratic(densities, list(chart.free.values()))
        certificate = _certificate(problem, chart, quadratic)
        if not certificate.holds:
            return declined(f"a probe measured a departure of {certificate.departure:.2g} from affine")
        elimination = Conditioned(Direct(Layout(chart, quadratic)))
    except NotSparse:
        return declined("it is Gaussian, but its precision is too large and too full to form")
    method = ", ".join([*chart.changes, elimination.direct.solver.name])
    terms = problem.touching(names)
    if elimination.elements < 2e8:
        elimination = elimination.near(first_point(problem.points))
    return Match(Offer(NAME, names, method, (certificate,), terms, elimination), declines)
