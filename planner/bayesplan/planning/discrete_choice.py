"""Whether discrete latents are summed out, or stepped through with the rest solved given them."""

from math import inf

from ..routes import Decline, Problem
from ..routes.discrete.stepping import Stepped, with_possible_states
from .choosing import estimates, with_offers
from .parts import Part
from .schedule import Sampler, Strategy

_QUICK_SECONDS = 20
"""Summing out that takes no longer than this needs no rival."""
_SMOOTHING_SECONDS = 300
"""What steps may take if they spare a sampler a spike beside a slab."""
MAX_STEPPING_SECONDS = 3600


def _stepping(
    problem: Problem, strategy: Strategy, sampler: Sampler, declined: list[Decline]
) -> Part | None:
    smooth = tuple(name for name in problem.latents if not problem.graph[name].is_discrete)
    stepped = Stepped([problem.graph[name] for name in problem.latents if name not in smooth])
    if sampler not in ("auto", "nuts") or not (possible := with_possible_states(problem, stepped)):
        return None
    part = Part(possible, (), "sample", sampler, stepped=stepped)
    return with_offers(part, smooth, "nuts" if strategy == "nuts" else "collapse", declined)


def settled(summed: Part, strategy: Strategy, declined: list[Decline]) -> Part | None:
    """`summed` is the part as the routes left it. None if neither way will do."""
    is_summed = not summed.problem.is_discrete(summed.sampled)
    time = estimates(summed)[summed.style] if is_summed else inf
    if time < _QUICK_SECONDS and not summed.is_rugged:
        return summed
    others: list[Decline] = []
    if rival := _stepping(summed.problem, strategy, summed.sampler, others):
        is_smoother = is_summed and summed.is_rugged and not rival.is_rugged
        allowed = max(time / 3, _SMOOTHING_SECONDS * is_smoother)
        if estimates(rival)[rival.style] < min(allowed, MAX_STEPPING_SECONDS):
            reason = (
                "more is integrated out given it" if is_smoother else f"it would take {time:,.0f} s"
            )
            declined += [
                Decline(route=o.route, variables=o.variables, reason=reason)
                for o in summed.offers[:1]
            ]
            declined += others
            return rival
    return summed if is_summed else None
