"""Finite discrete latents: mixtures, occupancy, change points, small networks, hidden chains."""

import numpy as np

from bayesplan_backends.solvers.tables import MAX_CELLS, TooManyStates

from ...graph.laws import family
from ...structure import Certificate
from ...structure.dependence import Entangled
from ..contract import Decline, Match, Offer, Problem
from .elimination import SummedOut, bounds

NAME = "discrete"


def match(problem: Problem) -> Match:
    nodes = [problem.graph[name] for name in problem.latents if problem.graph[name].is_discrete]
    if not nodes:
        return Match([], [])
    names, limits = tuple(node.name for node in nodes), [bounds(node) for node in nodes]
    unbounded = "it has infinitely many states, or no fixed list of them ({})"
    if declines := [
        Decline(route=NAME, variables=(node.name,), reason=unbounded.format(family(node.law)))
        for node, limit in zip(nodes, limits)
        if limit is None
    ]:
        return Match([], declines)
    terms = problem.touching(names)
    try:
        elimination = SummedOut(nodes, limits, terms)
    except (TooManyStates, Entangled) as error:
        power = (
            error.log10_states if isinstance(error, TooManyStates) else error.args[0] * np.log10(2)
        )
        count = f"{10 ** (power % 1):.2f}e{int(power)}"
        reason = f"summing it out takes {count} states or more, and the limit is {MAX_CELLS:.0e}"
        return Match([], [Decline(route=NAME, variables=names, reason=reason)])
    certificate = Certificate(
        claim="each element of the density reads only the discrete elements of its table",
        variables=names,
        nodes=tuple(dict.fromkeys(term.node for term in terms)),
        holds=True,
        proof="proved from the program's indices",
    )
    return Match([Offer(NAME, names, elimination.method, (certificate,), terms, elimination)], [])
