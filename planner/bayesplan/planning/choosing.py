"""Which offers a part takes up, and in which style it runs."""

from dataclasses import replace
from math import inf

from ..routes import ROUTES, Decline, Offer, Problem, Route
from ..routes.contract import MAX_BYTES, Match, Reshaping
from ..routes.discrete.stepping import Stepped, with_possible_states
from . import costs
from .parts import Part
from .schedule import GAUSSIAN_APPROXIMATIONS, Sampler, Strategy, Style
from .self_check import self_check

MAX_STEPPING_SECONDS = 3600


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

    def __init__(self, part: Part, strategy: Strategy, declined: list[Decline]) -> None:
        self.part, self.problem, self.strategy, self.declined = (
            part,
            part.problem,
            strategy,
            declined,
        )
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
        return replace(offer, certificates=(*offer.certificates, check))

    def _take_offer(self, offers: list[Offer]) -> None:
        rivals = [replace(self.part, offers=(*self.part.offers, offer)) for offer in offers]
        for rival in sorted(rivals, key=lambda each: self.fastest(each)[0]):
            if isinstance(verdict := self._vetted(rival), str):
                self._decline(rival.offers[-1], verdict)
                continue
            self.part = replace(self.part, offers=(*self.part.offers, verdict))
            return self._set_aside(verdict, verdict.elimination.reads)

    def _take_reshaping(self, reshaping: Reshaping) -> None:
        part, plain = replace(self.part, reshaping=reshaping), self.part
        time, nuts = costs.nuts_seconds(part.dimension, part.target.seconds), _plain_seconds(plain)
        if part.sampler != "nested_laplace":
            if not reshaping.geometry.reads and plain.tries_independence:
                return None  # the sampler's own fit at the mode is the same thing
            if time > nuts or 8 * part.target.elements > MAX_BYTES:
                reason = f"it would take about {time:,.0f} s, and plain NUTS about {nuts:,.0f} s"
                return self._decline(reshaping, reason)
        self.part = part
        return self._set_aside(reshaping, reshaping.geometry.reads)

    def _set_aside(self, taken: Offer | Reshaping, reads: frozenset[str]) -> None:
        busy, problem = {*taken.variables, *reads}, self.problem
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


def _planned(
    part: Part, latents: tuple[str, ...], strategy: Strategy, declined: list[Decline]
) -> Part:
    """With the offers for `latents` taken up."""
    chooser = _Chooser(part, strategy, declined)
    chooser.problem = replace(part.problem, latents=latents)
    chooser.run()
    part = chooser.part
    if part.problem.is_discrete(part.sampled) and not part.stepped:
        return part
    return replace(part, style=chooser.fastest(part)[1]) if part.offers else part


def _switches_a_prior(part: Part) -> bool:
    """Summing out such an indicator leaves a sampler a spike beside a slab, and it finds one."""
    problem, sampled = part.problem, set(part.sampled)
    priors = (t for t in problem.terms if t.node in sampled and not problem.is_discrete([t.node]))
    return any(problem.is_discrete(term.symbols) for term in priors)


def _stepping(
    problem: Problem, strategy: Strategy, sampler: Sampler, declined: list[Decline]
) -> Part | None:
    """The discrete latents moved by Metropolis steps, and the others solved given them."""
    nodes = [problem.graph[name] for name in problem.latents if problem.graph[name].is_discrete]
    stepped = Stepped(nodes)
    if sampler not in ("auto", "nuts") or not (possible := with_possible_states(problem, stepped)):
        return None
    smooth = tuple(name for name in problem.latents if not problem.graph[name].is_discrete)
    part = Part(possible, (), "sample", sampler, stepped=stepped)
    return _planned(part, smooth, "nuts" if strategy == "nuts" else "collapse", declined)


def choose(
    problem: Problem, strategy: Strategy, sampler: Sampler, declined: list[Decline]
) -> Part | None:
    """None if a discrete latent is left with no route."""
    sampler = "nuts" if (strategy, sampler) == ("nuts", "auto") else sampler
    problem = replace(problem, fewest_reshaped=1) if sampler == "nested_laplace" else problem
    part = _planned(Part(problem, (), "sample", sampler), problem.latents, strategy, declined)
    if not problem.is_discrete(problem.latents):
        return part
    time = inf if problem.is_discrete(part.sampled) else estimates(part)[part.style]
    is_rugged = time < inf and _switches_a_prior(part)
    if time < 20 and not is_rugged:
        return part
    others: list[Decline] = []
    rival = _stepping(problem, strategy, sampler, others)
    rival_time = estimates(rival)[rival.style] if rival else inf
    smoother = is_rugged and rival is not None and not _switches_a_prior(rival)
    if rival and rival_time < min(MAX_STEPPING_SECONDS, max(time / 3, 300 * smoother)):
        if time < inf:
            reason = (
                "more can be integrated out given it"
                if smoother
                else f"it would take about {time:,.0f} s"
            )
            declined.append(
                Decline(
                    route=part.offers[0].route, variables=part.offers[0].variables, reason=reason
                )
            )
        declined += others
        return rival
    return part if time < inf else None
