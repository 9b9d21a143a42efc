"""Gaussian latents under any other likelihood. Nothing is solved: NUTS gets better coordinates."""

from dataclasses import replace

import numpy as np

from ...graph import Term
from ...structure import Degrees
from ...structure.forms import NotSparse
from ..contract import Decline, Match, Problem, Reshaping, first_point
from ..gaussian.block import largest_block, may_be_gaussian
from ..gaussian.states import in_states
from .expansion import Expansion
from .geometry import Whitening
from .predictors import Predictor, predictors_of

NAME = "latent gaussian"


def _has_curved_likelihood(problem: Problem) -> bool:
    """A quick look, to spare Gaussian models the rest."""
    graph = problem.graph
    degrees = Degrees.of_blocks(
        [[name] for name in problem.latents if may_be_gaussian(graph[name], logs=False)]
    )
    likelihoods = (term for term in problem.terms if graph[term.node].kind != "latent")
    return any((degrees(term.log_density) > 2).any() for term in likelihoods)


def _with_gaussian_priors(problem: Problem) -> list[str]:
    """Largest first. A latent that scales another's prior is not among them."""
    priors = tuple(term for term in problem.terms if problem.graph[term.node].kind == "latent")
    chart, _ = largest_block(replace(problem, terms=priors))
    return sorted(chart.free if chart else (), key=lambda name: -problem.graph.size([name]))


def _surrogate(
    problem: Problem, candidates: list[str]
) -> tuple[Problem, list[Predictor], set[str]]:
    """The problem with Gaussian stand-ins for its other likelihoods, and what those read."""
    degrees, terms = Degrees.of_blocks([[name] for name in candidates]), []
    predictors: list[Predictor] = []
    barred: set[str] = set()
    covered: set[str] = set()
    for term in problem.terms:
        node, curved = problem.graph[term.node], degrees(term.log_density) > 2
        if node.kind == "latent" or not curved.any():
            terms.append(term)
            continue
        found, besides = predictors_of(term, node, candidates[int(curved.argmax())])
        terms += [Term(term.node, each.surrogate) for each in found]
        predictors, barred, covered = predictors + found, barred | besides, covered | term.symbols
    latents = tuple(name for name in problem.latents if name in candidates and name not in barred)
    return replace(problem, latents=latents, terms=tuple(terms)), predictors, covered


def match(problem: Problem) -> Match:
    if problem.graph.size(problem.latents) < problem.fewest_reshaped or not _has_curved_likelihood(
        problem
    ):
        return Match([], [])
    if not (candidates := _with_gaussian_priors(problem)):
        return Match([], [])
    surrogate, predictors, covered = _surrogate(problem, candidates)
    chart, _ = largest_block(surrogate) if predictors else (None, None)
    if chart is None or covered.isdisjoint(chart.free):
        return Match([], [])
    names, terms = tuple(chart.free), problem.touching(chart.free)
    used = [each for each in predictors if not each.value.symbols.isdisjoint(names)]
    try:
        chart = in_states(chart)
        expansion = Expansion(problem, chart, names, used)
    except NotSparse:
        reason = "its precision is too large to factorise"
        return Match([], [Decline(route=NAME, variables=names, reason=reason)])
    if not expansion.can_start(first_point(problem.points)):
        reason = "its likelihood is zero at the origin, where the expansion would start"
        return Match([], [Decline(route=NAME, variables=names, reason=reason)])
    reads = frozenset().union(*(term.symbols for term in terms)) - set(names)
    geometry = Whitening(
        expansion, reads, expansion.direct.solver.name, np.zeros((expansion.size, 1))
    )
    gain = problem.graph.size(covered.intersection(names))
    return Match([], [], Reshaping(NAME, names, terms, geometry, gain))
