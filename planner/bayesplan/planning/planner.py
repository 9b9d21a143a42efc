"""Gather the routes' offers, check them, cost them, choose, and record why."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from ..graph import Graph
from ..graph.density import components, fitting_terms
from ..graph.outline import outlines
from ..graph.samplable import check_samplable
from ..routes import Decline, Problem
from ..structure.probes import judge_claims
from .aim import Aim
from .choosing import with_offers
from .describing import blocks_of, execution_of
from .discrete_choice import settled
from .parts import Part
from .points import sound_points
from .schedule import (
    Refusal,
    Refused,
    Sampler,
    Schedule,
    Strategy,
)
from .table import listed

MAX_ELEMENTS = 20_000_000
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
    problem: Problem, strategy: Strategy, sampler: Sampler, aim: Aim, declined: list[Decline]
) -> Part | None:
    """None if a discrete latent is left with no route."""
    sampler = "nuts" if (strategy, sampler) == ("nuts", "auto") else sampler
    strategy = "collapse" if aim.marginal and strategy == "auto" else strategy
    problem = replace(problem, fewest_reshaped=1) if sampler == "nested_laplace" else problem
    latents = tuple(name for name in problem.latents if name not in aim.held)
    part = with_offers(Part(problem, (), "sample", sampler), latents, strategy, declined)
    chosen = settled(part, strategy, declined) if problem.is_discrete(problem.latents) else part
    return chosen and aim.adapted(chosen)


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


def make_schedule(
    graph: Graph, strategy: Strategy, sampler: Sampler, aim: Aim | None = None
) -> tuple[Schedule, tuple[Part, ...]]:
    if (size := graph.size(graph.latents)) > MAX_ELEMENTS:
        raise Refused(
            "too_large",
            [f"The latents have {size:,} elements; the limit is {MAX_ELEMENTS:,}."],
            "Coarsen the model, or compress its data in batches with bp.compress.",
        )
    for name in graph.latents:
        check_samplable(graph[name])
    aim, terms = aim or Aim(), tuple(fitting_terms(graph))
    declined: list[Decline] = []
    whole = Problem(graph, graph.latents, terms, sound_points(graph, terms))
    chosen = [_part(problem, strategy, sampler, aim, declined) for problem in _problems(whole)]
    parts = tuple(part for part in chosen if part)
    solved = {name for part in parts for offer in part.offers for name in offer.variables}
    unsolved = (each for each in declined if not solved.issuperset(each.variables))
    refusal = _unmet(strategy, parts, declined) if all(chosen) else _left_discrete(graph, declined)
    return Schedule(
        strategy=strategy,
        nodes=outlines(graph),
        blocks=tuple(block for part in parts for block in blocks_of(part)),
        executions=tuple(execution_of(part, aim) for part in parts),
        declined=tuple(dict.fromkeys(unsolved)),
        claims=judge_claims(graph, whole.points) if graph.latents else (),
        notes=graph.notes,
        refusal=refusal,
    ), parts
