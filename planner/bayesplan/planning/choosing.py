"""Which offers a part takes up, and in which style it runs."""

from dataclasses import replace
from math import inf

from ..routes import ROUTES, Decline, Offer, Problem, Route
from ..routes.contract import MAX_BYTES, Match
from . import costs
from .parts import Part
from .schedule import Strategy, Style
from .self_check import self_check


def estimates(part: Part) -> dict[Style, float]:
    """The time of a whole fit in each style that is open to the part."""
    plain, dimension = part.unsolved(), part.coordinates.dimension
    collapse = costs.collapse_seconds(dimension, part.rest.seconds, part.block_seconds)
    if not part.offers or not dimension:
        return {"exact" if part.offers else "sample": collapse}
    integrates = all(offer.elimination.integrates for offer in part.offers)
    seconds: dict[Style, float] = {"collapse": collapse} if integrates else {}
    joint = plain.target.seconds
    seconds["gibbs"] = costs.gibbs_seconds(dimension, joint, part.block_seconds)
    if plain.offers != part.offers:
        seconds["sample"] = costs.nuts_seconds(plain.target.dimension, joint, hierarchical=True)
    return seconds


def _fastest(part: Part, strategy: Strategy) -> tuple[float, Style]:
    """With its blocks solved, in a style that the strategy allows."""
    allowed = {"auto": ("collapse", "gibbs"), "nuts": ("collapse",)}.get(strategy, (strategy,))
    options = [
        (time, style) for style, time in estimates(part).items() if style in ("exact", *allowed)
    ]
    return min(options, default=(inf, "sample"))


def _vetted(part: Part, strategy: Strategy) -> Offer | str:
    """The part's last offer with its check, or why it cannot be taken up."""
    offer = part.offers[-1]
    if (needed := 8 * offer.elimination.elements) > MAX_BYTES:
        return f"one evaluation by {offer.method} would hold {needed / 1e9:,.1f} GB"
    if (time := _fastest(part, strategy)[0]) == inf:
        return "it is too large to integrate out, and can only be drawn in a Gibbs step"
    if strategy == "auto" and time > (nuts := estimates(part).get("sample", inf)):
        return f"it would take about {time:,.0f} s, and NUTS about {nuts:,.0f} s"
    if not (check := self_check(offer, part.problem.points)).holds:
        return f"it failed the check against the model, by {check.departure:.2g} in log density"
    return replace(offer, certificates=(*offer.certificates, check))


def _best(
    part: Part, offers: list[Offer], strategy: Strategy, declined: list[Decline]
) -> Offer | None:
    rivals = [replace(part, offers=(*part.offers, offer)) for offer in offers]
    for rival in sorted(rivals, key=lambda each: _fastest(each, strategy)[0]):
        if not isinstance(verdict := _vetted(rival, strategy), str):
            return verdict
        offer = rival.offers[-1]
        declined.append(Decline(route=offer.route, variables=offer.variables, reason=verdict))
    return None


def _without(problem: Problem, offer: Offer) -> Problem:
    """The latents that the offer neither solves nor reads, and the terms that it leaves."""
    busy = {*offer.variables, *offer.elimination.reads}
    latents = tuple(name for name in problem.latents if name not in busy)
    return replace(
        problem, latents=latents, terms=tuple(t for t in problem.terms if t not in offer.terms)
    )


def choose(problem: Problem, strategy: Strategy, declined: list[Decline]) -> Part | None:
    """Offers are taken largest first. None if a discrete latent is left with no route."""
    part = Part(problem, (), "sample", nuts_only=strategy == "nuts")
    matches: dict[Route, Match | None] = dict.fromkeys(ROUTES)
    while matches:
        must = problem.is_discrete(problem.latents)
        if strategy == "nuts" and not must:
            break
        sizes = {}
        for route in matches:
            match = matches[route] = matches[route] or route(problem)
            solved = max((each.variables for each in match.offers), key=len, default=())
            sizes[route] = problem.is_discrete(solved), problem.graph.size(solved)
            if must and problem.is_discrete(
                [*solved, *(v for d in match.declines for v in d.variables)]
            ):
                break  # the others would only have to be asked again
        route = max(sizes, key=sizes.__getitem__)
        offers, declines = matches.pop(route) or ([], [])
        declined += declines
        offer = _best(part, offers, strategy, declined) if sizes[route][0] == must else None
        if offer is None and must:
            declined += [d for each in matches.values() if each for d in each.declines]
            return None
        if offer is not None:
            part, problem = replace(part, offers=(*part.offers, offer)), _without(problem, offer)
            for other, rival in matches.items():
                if lost := {v for o in (rival.offers if rival else ()) for v in o.variables} - {
                    *problem.latents
                }:
                    reason = f"it shares a term with the larger {offer.route} block"
                    names = problem.graph.ordered(lost)
                    declined.append(
                        Decline(route=rival.offers[0].route, variables=names, reason=reason)
                    )
                    declined += rival.declines
                    matches[other] = None
    return replace(part, style=_fastest(part, strategy)[1]) if part.offers else part
