"""Which offers a part takes up, and in which style it runs."""

from dataclasses import replace
from math import inf

from ..routes import ROUTES, Decline, Offer, Problem, Route
from ..routes.contract import MAX_BYTES, Match, Reshaping
from . import costs
from .parts import Part
from .schedule import GAUSSIAN_APPROXIMATIONS, Strategy, Style
from .self_check import has_holes, self_check

_UNDEFINED = "it is undefined at some values of the other latents that the model allows"


def estimates(part: Part) -> dict[Style, float]:
    """The time of a whole fit in each style that is open to the part."""
    plain, dimension, blocks = part.unsolved(), part.dimension, part.block_seconds
    collapse = costs.collapse_seconds(dimension, part.target.seconds - blocks, blocks)
    if part.stepped:
        time = costs.stepping_seconds(dimension, part.stepped.size, part.target.seconds)
        return {"collapse" if part.offers else "sample": time}
    if not part.offers or not dimension:
        return {"exact" if part.offers else "sample": collapse}
    integrates = all(offer.elimination.integrates for offer in part.offers)
    seconds: dict[Style, float] = {"collapse": collapse} if integrates else {}
    if part.sampler in ("auto", "nuts") and not part.placed:
        seconds["gibbs"] = costs.gibbs_seconds(dimension, plain.target.seconds, blocks)
    if plain.offers != part.offers:
        seconds["sample"] = _plain_seconds(plain)
    return seconds


def _plain_seconds(plain: Part) -> float:
    return costs.nuts_seconds(plain.dimension, plain.target.seconds, hierarchical=True)


class _Chooser:
    """Offers are taken largest first. Each leaves a smaller problem to the other routes."""

    def __init__(
        self, part: Part, problem: Problem, strategy: Strategy, declined: list[Decline]
    ) -> None:
        self.part, self.problem = part, problem
        self.strategy, self.declined = strategy, declined
        self.matches: dict[Route, Match | None] = dict.fromkeys(ROUTES)

    def fastest(self, part: Part) -> tuple[float, Style]:
        """With its blocks solved, in a style that the strategy allows."""
        free = {"auto": ("collapse", "gibbs"), "nuts": ("collapse",)}
        allowed = ("exact", *free.get(self.strategy, (self.strategy,)))
        options = [(time, style) for style, time in estimates(part).items() if style in allowed]
        return min(options, default=(inf, "sample"))

    def _decline(self, offer: Offer | Reshaping, reason: str) -> None:
        self.declined.append(Decline(route=offer.route, variables=offer.variables, reason=reason))

    def _vetted(self, part: Part) -> Offer | str:
        """The part's last offer with its check, or why it cannot be taken up."""
        offer, time = part.offers[-1], self.fastest(part)[0]
        if (needed := 8 * offer.elimination.elements) > MAX_BYTES:
            return f"one evaluation by {offer.method} would hold {needed / 1e9:,.1f} GB"
        if time == inf:
            return "it is too large to integrate out, and can only be drawn in a Gibbs step"
        if self.strategy == "auto" and time > (nuts := estimates(part).get("sample", inf)):
            return f"it would take about {time:,.0f} s, and NUTS about {nuts:,.0f} s"
        if not (check := self_check(offer, part.problem.points)).holds:
            return f"it failed the check against the model, by {check.departure:.2g} in log density"
        if has_holes(offer, part.problem):
            return _UNDEFINED
        return replace(offer, certificates=(*offer.certificates, check))

    def _take_offer(self, offers: list[Offer]) -> None:
        rivals = [replace(self.part, offers=(*self.part.offers, offer)) for offer in offers]
        for rival in sorted(rivals, key=lambda each: self.fastest(each)[0]):
            if isinstance(verdict := self._vetted(rival), str):
                self._decline(rival.offers[-1], verdict)
                continue
            self.part = replace(self.part, offers=(*self.part.offers, verdict))
            return self._set_aside(verdict)

    def _take_reshaping(self, reshaping: Reshaping) -> None:
        part, plain = replace(self.part, reshaping=reshaping), self.part
        time, nuts = costs.nuts_seconds(part.dimension, part.target.seconds), _plain_seconds(plain)
        if part.sampler != "nested_laplace":
            if not reshaping.geometry.reads and plain.tries_independence:
                return None  # the sampler's own fit at the mode is the same thing
            if time > nuts or 8 * part.target.elements > MAX_BYTES:
                reason = f"it would take about {time:,.0f} s, and plain NUTS about {nuts:,.0f} s"
                return self._decline(reshaping, reason)
        if has_holes(reshaping, part.problem):
            return self._decline(reshaping, _UNDEFINED)
        self.part = part
        return self._set_aside(reshaping)

    def _set_aside(self, taken: Offer | Reshaping) -> None:
        """No other route may solve a latent that the taken terms read."""
        busy, problem = set(taken.variables).union(*(t.symbols for t in taken.terms)), self.problem
        latents = tuple(name for name in problem.latents if name not in busy)
        terms = tuple(term for term in problem.terms if term not in taken.terms)
        self.problem = replace(problem, latents=latents, terms=terms)
        for route, match in self.matches.items():
            if match and (lost := busy.intersection(match.variables)):
                reason = f"it shares a term with the larger {taken.route} block"
                name = (match.reshaping or match.offers[0]).route
                variables = problem.graph.ordered(lost)
                self.declined += [Decline(route=name, variables=variables, reason=reason)]
                self.declined += match.declines
                self.matches[route] = None

    def _rank(self, route: Route) -> tuple[bool, int]:
        """Discrete latents come first, since no sampler can take them."""
        match = self.matches[route] = self.matches[route] or route(self.problem)
        spoken_for = [*match.variables, *(name for d in match.declines for name in d.variables)]
        size = self.problem.graph.size(match.variables)
        if match.reshaping:
            wanted = self.part.sampler not in GAUSSIAN_APPROXIMATIONS and self.strategy != "gibbs"
            wanted = wanted and not self.part.stepped
            size = match.reshaping.gain if wanted else -1
        return self.problem.is_discrete(spoken_for), size

    def run(self) -> None:
        while self.matches:
            if self.problem.is_discrete(self.problem.latents):
                route = next((each for each in self.matches if self._rank(each)[0]), None)
                if route:
                    self._take(route)
                if self.problem.is_discrete(self.problem.latents):
                    return
            elif self.strategy == "nuts":
                return
            else:
                self._take(max(self.matches, key=self._rank))

    def _take(self, route: Route) -> None:
        size = self._rank(route)[1]
        match = self.matches.pop(route) or Match([], [])
        self.declined += match.declines
        if match.reshaping is None:
            self._take_offer(match.offers)
        elif size > 0:
            self._take_reshaping(match.reshaping)


def with_offers(
    part: Part, latents: tuple[str, ...], strategy: Strategy, declined: list[Decline]
) -> Part:
    """The part with the offers for `latents` taken up, in its fastest style."""
    chooser = _Chooser(part, replace(part.problem, latents=latents), strategy, declined)
    chooser.run()
    part = chooser.part
    return replace(part, style=chooser.fastest(part)[1]) if part.offers else part
