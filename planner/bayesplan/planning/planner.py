"""Gather the routes' offers, check them, cost them, choose, and record why."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from ..graph import Graph
from ..graph.density import components, fitting_terms
from ..routes import Decline, Problem
from ..structure import Certificate
from ..structure.probes import judge_claims
from .choosing import with_offers
from .describing import blocks_of, execution_of
from .discrete_choice import settled
from .parts import Part
from .points import sound_points
from .schedule import (
    Refusal,
    Sampler,
    Schedule,
    Strategy,
)
from .table import listed

MAX_PARTS = 4
"""Smaller independent parts beyond this many are fitted together."""


def _problems(whole: Problem) -> Iterator[Problem]:
    graph = whole.graph
    groups = sorted(components(whole.terms, whole.latents), key=graph.size, reverse=True)
    if len(groups) > MAX_PARTS:
        groups[MAX_PARTS - 1 :] = [[name for group in groups[MAX_PARTS - 1 :] for name in group]]
    for names in sorted(map(graph.ordered, groups), key=lambda each: graph.latents.index(each[0])):
        yield replace(whole, latents=names, terms=whole.touching(names))


def _part(
    problem: Problem, strategy: Strategy, sampler: Sampler, declined: list[Decline]
) -> Part | None:
    """None if a discrete latent is left with no route."""
    sampler = "nuts" if (strategy, sampler) == ("nuts", "auto") else sampler
    problem = replace(problem, fewest_reshaped=1) if sampler == "nested_laplace" else problem
    part = with_offers(Part(problem, (), "sample", sampler), problem.latents, strategy, declined)
    return settled(part, strategy, declined) if problem.is_discrete(problem.latents) else part


def _unmet(
    strategy: Strategy, parts: Sequence[Part], declined: Sequence[Decline]
) -> Refusal | None:
    if strategy in ("auto", "nuts") or any(part.offers for part in parts):
        return None
    reasons = (f"{', '.join(each.variables)}: {each.reason}." for each in declined[:8])
    return Refusal(
        premise="strategy_unavailable",
        grounds=(
            f"Strategy {strategy!r} needs a block with a closed form, and none was found.",
            *reasons,
        ),
        remedies=('Use strategy="auto" or strategy="nuts".',),
    )


def _left_discrete(graph: Graph, declined: Sequence[Decline]) -> Refusal:
    discrete = [
        each for each in declined if any(graph[name].is_discrete for name in each.variables)
    ]
    return Refusal(
        premise="too_many_states",
        grounds=tuple(f"{listed(each.variables)}: {each.reason}." for each in discrete[:8]),
        remedies=(
            'Metropolis steps need sampler="auto", a possible state to start from, and elements few'
            " enough to visit one by one.",
            "Sum the latent out by hand, or replace it by a continuous one.",
        ),
    )


_NO_LATENTS = Refusal(
    premise="no_latents",
    grounds=("The model has no latent to infer.",),
    remedies=("Declare one with sample, leaving out obs.",),
)


def make_schedule(
    graph: Graph, strategy: Strategy, sampler: Sampler, refusal: Refusal | None
) -> tuple[Schedule, tuple[Part, ...]]:
    """`refusal` is the task's own, if it has one; then nothing is planned."""
    refusal = refusal if graph.latents else _NO_LATENTS
    declined: list[Decline] = []
    parts: tuple[Part, ...] = ()
    claims: tuple[Certificate, ...] = ()
    if refusal is None:
        terms = tuple(fitting_terms(graph))
        whole = Problem(graph, graph.latents, terms, sound_points(graph, terms))
        claims = judge_claims(graph, whole.points)
        chosen = [_part(problem, strategy, sampler, declined) for problem in _problems(whole)]
        parts = tuple(part for part in chosen if part)
        refusal = (
            _unmet(strategy, parts, declined) if all(chosen) else _left_discrete(graph, declined)
        )
    solved = {name for part in parts for offer in part.offers for name in offer.variables}
    return Schedule(
        strategy=strategy,
        blocks=tuple(block for part in parts for block in blocks_of(part)),
        executions=tuple(map(execution_of, parts)),
        declined=tuple(
            dict.fromkeys(each for each in declined if not solved.issuperset(each.variables))
        ),
        claims=claims,
        notes=graph.notes,
        refusal=refusal,
    ), parts
