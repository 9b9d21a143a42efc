"""Gather the routes' offers, check them, cost them, choose, and record why."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from ..graph import Graph
from ..graph.density import components, fitting_terms
from ..routes import Decline, Problem
from ..structure import Certificate
from ..structure.probes import judge_claims
from .choosing import choose, estimates
from .parts import Part
from .points import sound_points
from .schedule import (
    SAMPLED,
    SAMPLER_NAMES,
    Block,
    Cost,
    Execution,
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


def _sampler_name(part: Part) -> str:
    if part.sampler == "nested_laplace" and not part.reshaping:
        part = replace(part, sampler="auto")
    return "independence sampler" if part.tries_independence else SAMPLER_NAMES[part.sampler]


def _description(part: Part) -> str:
    name = _sampler_name(part)
    sampler = f"{name} on {part.dimension:,} dimension{'s' * (part.dimension != 1)}"
    sampler += " (NUTS if it fits poorly)" * name.startswith("independence")
    if part.stepped:
        smooth = part.coordinates.dimension
        sampler = (
            f"HMCGibbs: Metropolis steps on {part.stepped.size:,} discrete, NUTS on {smooth:,}"
        )
    if part.reshaping and part.sampler != "nested_laplace":
        sampler = f"reparameterise, {sampler}, which samples the true posterior"
    return {
        "exact": "independent exact draws, no chain",
        "collapse": f"integrate out, {sampler}, draw back exactly",
        "gibbs": f"HMCGibbs: exact conditional draws, {sampler}",
        "sample": sampler,
    }[part.style]


def _execution(part: Part) -> Execution:
    variables, seconds = part.problem.latents, estimates(part)
    return Execution(
        variables=variables, style=part.style, description=_description(part), seconds=seconds
    )


def _blocks(part: Part) -> Iterator[Block]:
    size = part.problem.graph.size
    for offer in part.offers:
        cost = Cost(seconds=offer.elimination.seconds, bytes=8 * offer.elimination.elements)
        yield Block(
            variables=offer.variables,
            size=size(offer.variables),
            route=offer.route,
            exact=True,
            method=offer.method,
            certificates=offer.certificates,
            cost=cost,
        )
    if block := part.reshaping:
        role = "approximate" if part.sampler == "nested_laplace" else "reparameterisation"
        yield Block(
            variables=block.variables,
            size=size(block.variables),
            route=block.route,
            exact=False,
            method=f"{role}, {block.geometry.method}",
            cost=Cost(seconds=block.geometry.seconds, bytes=8 * block.geometry.elements),
        )
    if part.stepped:
        names = tuple(node.name for node in part.stepped.nodes)
        cost = Cost(seconds=part.target.seconds, bytes=8 * part.target.elements)
        yield Block(
            variables=names,
            size=size(names),
            route=SAMPLED,
            exact=False,
            method=part.stepped.method,
            cost=cost,
        )
    if names := part.coordinates.names:
        yield Block(
            variables=names,
            size=size(names),
            route=SAMPLED,
            exact=False,
            method=_sampler_name(part),
            cost=Cost(seconds=part.rest.seconds, bytes=8 * part.rest.elements),
        )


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
        chosen = [choose(problem, strategy, sampler, declined) for problem in _problems(whole)]
        parts = tuple(part for part in chosen if part)
        refusal = (
            _unmet(strategy, parts, declined) if all(chosen) else _left_discrete(graph, declined)
        )
    solved = {name for part in parts for offer in part.offers for name in offer.variables}
    return Schedule(
        strategy=strategy,
        blocks=tuple(block for part in parts for block in _blocks(part)),
        executions=tuple(map(_execution, parts)),
        declined=tuple(
            dict.fromkeys(each for each in declined if not solved.issuperset(each.variables))
        ),
        claims=claims,
        notes=graph.notes,
        refusal=refusal,
    ), parts
