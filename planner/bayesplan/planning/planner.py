"""Gather the routes' offers, check them, cost them, choose, and record why."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from math import inf

from ..graph import Graph
from ..graph.density import components, fitting_terms
from ..routes import ROUTES, Decline, Offer, Problem
from ..routes.contract import MAX_BYTES
from ..structure.probes import judge_claims
from . import costs
from .parts import Part
from .points import sound_points
from .schedule import SAMPLED, Block, Cost, Execution, Refusal, Schedule, Strategy, Style
from .self_check import self_check

MAX_PARTS = 4
"""Smaller independent parts beyond this many are fitted together."""


def _problems(whole: Problem) -> Iterator[Problem]:
    graph = whole.graph
    groups = sorted(components(whole.terms, whole.latents), key=graph.size, reverse=True)
    if len(groups) > MAX_PARTS:
        groups[MAX_PARTS - 1 :] = [[name for group in groups[MAX_PARTS - 1 :] for name in group]]
    for names in sorted(map(graph.ordered, groups), key=lambda each: graph.latents.index(each[0])):
        yield replace(whole, latents=names, terms=whole.touching(names))


def _estimates(part: Part) -> dict[Style, float]:
    """The time of a whole fit in each style that is open to the part."""
    plain, dimension = part.unsolved(), part.coordinates.dimension
    size, joint = plain.coordinates.dimension, plain.rest.seconds
    if not part.offers:
        return {"sample": costs.collapse_seconds(size, joint, 0.0)}
    collapse = costs.collapse_seconds(dimension, part.rest.seconds, part.block_seconds)
    if dimension == 0:
        return {"exact": collapse}
    integrates = all(offer.elimination.integrates for offer in part.offers)
    seconds: dict[Style, float] = {"collapse": collapse} if integrates else {}
    seconds["gibbs"] = costs.gibbs_seconds(dimension, joint, part.block_seconds)
    seconds["sample"] = costs.nuts_seconds(size, joint, hierarchical=True)
    return seconds


def _fastest(part: Part, strategy: Strategy) -> float:
    """With its blocks solved, in a style that the strategy allows."""
    allowed = {"exact", "collapse", "gibbs"} if strategy == "auto" else {"exact", strategy}
    return min((time for style, time in _estimates(part).items() if style in allowed), default=inf)


def _vetted(part: Part, strategy: Strategy) -> Offer | str:
    """The part's last offer with its check, or why it cannot be taken up."""
    offer = part.offers[-1]
    if (needed := 8 * offer.elimination.elements) > MAX_BYTES:
        return f"one evaluation by {offer.method} would hold {needed / 1e9:,.1f} GB"
    if (time := _fastest(part, strategy)) == inf:
        return "it is too large to integrate out, and can only be drawn in a Gibbs step"
    if strategy == "auto" and time > (nuts := _estimates(part).get("sample", inf)):
        return f"it would take about {time:,.0f} s, and NUTS about {nuts:,.0f} s"
    if not (check := self_check(offer, part.problem.points)).holds:
        return f"it failed the check against the model, by {check.departure:.2g} in log density"
    return replace(offer, certificates=(*offer.certificates, check))


def _with_offers(part: Part, strategy: Strategy, declined: list[Decline]) -> Part:
    """Each route sees the latents that the offers before it neither solve nor read."""
    problem = part.problem
    for route in ROUTES:
        offers, declines = route(problem)
        declined += declines
        rivals = [replace(part, offers=(*part.offers, offer)) for offer in offers]
        for rival in sorted(rivals, key=lambda each: _fastest(each, strategy)):
            offer, verdict = rival.offers[-1], _vetted(rival, strategy)
            if isinstance(verdict, str):
                declined.append(Decline(route=offer.route, variables=offer.variables, reason=verdict))
                continue
            part = replace(part, offers=(*part.offers, verdict))
            busy = {*offer.variables, *offer.elimination.reads}
            latents = tuple(name for name in problem.latents if name not in busy)
            terms = tuple(term for term in problem.terms if term not in offer.terms)
            problem = replace(problem, latents=latents, terms=terms)
            break
    return part


def _description(part: Part) -> str:
    count = part.coordinates.dimension
    dimensions = f"{count:,} dimension{'s' * (count != 1)}"
    sampler = f"NUTS on {dimensions}"
    if part.tries_independence:
        sampler = f"independence sampler on {dimensions} (NUTS if it fits poorly)"
    return {
        "exact": "independent exact draws, no chain",
        "collapse": f"integrate out, {sampler}, draw back exactly",
        "gibbs": f"HMCGibbs: exact conditional draws, {sampler}",
        "sample": sampler,
    }[part.style]


def _chosen(problem: Problem, strategy: Strategy, declined: list[Decline]) -> tuple[Part, Execution]:
    part = Part(problem, (), "sample", nuts_only=strategy == "nuts")
    part = part if strategy == "nuts" else _with_offers(part, strategy, declined)
    seconds, fastest = _estimates(part), _fastest(part, strategy)
    if part.offers:
        part = replace(part, style=next(style for style in seconds if seconds[style] == fastest))
    return part, Execution(
        variables=problem.latents, style=part.style, description=_description(part), seconds=seconds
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
    if names := part.coordinates.names:
        yield Block(
            variables=names,
            size=size(names),
            route=SAMPLED,
            exact=False,
            method="independence sampler" if part.tries_independence else "NUTS",
            cost=Cost(seconds=part.rest.seconds, bytes=8 * part.rest.elements),
        )


def _unmet(strategy: Strategy, parts: Sequence[Part], declined: Sequence[Decline]) -> Refusal | None:
    if strategy in ("auto", "nuts") or any(part.offers for part in parts):
        return None
    reasons = (f"{', '.join(each.variables)}: {each.reason}." for each in declined[:8])
    return Refusal(
        premise="strategy_unavailable",
        grounds=(f"Strategy {strategy!r} needs a block with a closed form, and none was found.", *reasons),
        remedies=('Use strategy="auto" or strategy="nuts".',),
    )


def _unfittable(graph: Graph) -> Refusal | None:
    if not graph.latents:
        return Refusal(
            premise="no_latents",
            grounds=("The model has no latent to infer.",),
            remedies=("Declare one with sample, leaving out obs.",),
        )
    if discrete := [name for name in graph.latents if graph[name].is_discrete]:
        return Refusal(
            premise="discrete_latents",
            grounds=(f"The latents {discrete} are discrete, and no route takes them.",),
            remedies=("Sum them out in the model, or pass the data for them as obs.",),
        )
    return None


def make_schedule(
    graph: Graph, strategy: Strategy, refusal: Refusal | None
) -> tuple[Schedule, tuple[Part, ...]]:
    """`refusal` is the task's own, if it has one; then nothing is planned."""
    refusal = _unfittable(graph) if refusal is None else refusal
    declined: list[Decline] = []
    chosen, claims = [], ()
    if refusal is None:
        terms = tuple(fitting_terms(graph))
        whole = Problem(graph, graph.latents, terms, sound_points(graph, terms))
        claims = judge_claims(graph, whole.points)
        chosen = [_chosen(problem, strategy, declined) for problem in _problems(whole)]
    parts = tuple(part for part, _ in chosen)
    solved = {name for part in parts for offer in part.offers for name in offer.variables}
    return Schedule(
        strategy=strategy,
        blocks=tuple(block for part in parts for block in _blocks(part)),
        executions=tuple(execution for _, execution in chosen),
        declined=tuple(each for each in declined if not solved.issuperset(each.variables)),
        claims=claims,
        notes=graph.notes,
        refusal=_unmet(strategy, parts, declined) if refusal is None else refusal,
    ), parts
