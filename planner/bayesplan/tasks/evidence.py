"""The marginal likelihood of the data."""

from collections.abc import Sequence
from functools import partial
from typing import Literal

import numpy as np

from bayesplan_backends.samplers.normalising import by_bridge, by_importance

from ..graph import Density, Graph
from ..graph.density import model_terms
from ..graph.priors import miscounted, unnormalised
from ..planning import Aim, Part, Refused, Schedule, Strategy, make_schedule
from ..planning.table import listed
from ..routes.contract import first_point
from .fitting import Fit, Session, sampled
from .posterior import concluded
from .record import Component
from .result import Result
from .task import Answer, Names, Run, Sampling, check_names, need_room

MAX_ERROR = 0.25
"""A larger standard error is itself too uncertain to report."""
_PROPER = "Give every latent a proper prior. The posterior can be fitted as it is."
_LONGER = "Raise `draws`, or compare the models by LOO with bp.compare."


def _described(part: Part, usual: str) -> str:
    if not part.dimension:
        return "closed form"
    method = "importance" if part.tries_independence else "bridge"
    return f"{'integrate out, ' * bool(part.offers)}{method} sampling over {listed(part.sampled)}"


class EvidenceTask(Sampling):
    kind: Literal["evidence"] = "evidence"
    likelihoods: Names = ()
    """Factors that you vouch for: likelihoods, or priors with their normalising constants."""

    def prepared(self, graph: Graph, strategy: Strategy) -> tuple[Schedule, Answer]:
        check_names(graph, "likelihoods", self.likelihoods, "factor")
        if strategy == "gibbs":
            raise ValueError('A Gibbs step gives no evidence. Use strategy="auto".')
        if flaws := list(unnormalised(graph, graph.latents, self.likelihoods)):
            vouch = "If a factor is a likelihood, or is normalised, name it in `likelihoods`."
            raise Refused(
                "improper_prior", flaws[:8], _PROPER, *[vouch][: len(graph.names("factor"))]
            )
        aim = Aim(marginal=True, described=_described)
        schedule, parts = make_schedule(graph, strategy, "auto", aim)
        if parts and (flaws := list(miscounted(graph, first_point(parts[0].problem.points)))):
            raise Refused("improper_prior", flaws[:8], "Include its normalising constant.")
        if stepped := [node.name for p in parts if p.stepped for node in p.stepped.nodes]:
            grounds = [f"The discrete latents {listed(stepped)} cannot be summed out."]
            raise Refused("unreliable_evidence", grounds, "Compare the models by LOO.")
        need_room(self.chains, self.draws, 3 * graph.size(schedule.sampled))
        self.need_time(schedule)
        return schedule, partial(self._answer, parts)

    def _answer(self, parts: Sequence[Part], run: Run) -> Result:
        session, fits = self.session(run), list[Fit]()
        components = [_component(part, session, fits) for part in parts]
        if fixed := [term for term in model_terms(run.graph) if not term.symbols]:
            nodes, value = tuple(term.node for term in fixed), Density(fixed)({}, 1)[0]
            components.append(Component(nodes=nodes, method="no latents", log_evidence=value))
        backend = ", ".join(dict.fromkeys(each.method for each in components))
        return concluded(
            self.kind, run, session, fits, {"backend": backend}, components=tuple(components)
        )


def _component(part: Part, session: Session, fits: list[Fit]) -> Component:
    latents = part.problem.latents
    if not part.dimension:
        with session.phase("blocks"):
            value = part.evaluate(np.zeros((1, 0)))[0][0]
        return Component(nodes=latents, method="closed form", log_evidence=value)
    part, chains, verdict, log_ratios = sampled(part, session)
    fits.append(Fit({}, {}, verdict))
    if verdict.faults:
        grounds = [f"The chains did not converge: {fault}." for fault in verdict.faults]
        raise Refused("unreliable_evidence", [*grounds, *session.warnings], _LONGER)
    method = "bridge sampling" if log_ratios is None else "importance sampling"
    with session.phase(method):
        rng = session.rng(method, latents)
        value, error = (
            by_bridge(part.target, chains.points, rng, session.workers)
            if log_ratios is None
            else by_importance(log_ratios)
        )
    if not error <= MAX_ERROR:
        grounds = [
            f"Over {part.dimension:,} dimensions, {method} has a standard error of {error:.2g};"
            f" the limit is {MAX_ERROR}."
        ]
        raise Refused("unreliable_evidence", grounds, _LONGER)
    value += part.log_constant
    return Component(nodes=latents, method=method, log_evidence=value, standard_error=error)
