"""One value for each latent, with a standard error."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Literal

import numpy as np

from bayesplan_backends.samplers.diagnostics import diagnose, suspects

from ..graph import Graph
from ..planning import Aim, Part, Schedule, Strategy, make_schedule
from ..planning.table import listed
from ..routes.contract import first_point
from .fitting import Fit, Session, fit
from .fitting.optimising import Estimate, block_moments, no_mode, optimum
from .posterior import concluded
from .result import Result
from .task import Answer, Names, Run, Sampling, check_names, need_latents, need_room


def _has_outlier(draws: np.ndarray, mean: np.ndarray, variance: np.ndarray) -> bool:
    farthest = np.maximum(draws.max(axis=(0, 1)) - mean, mean - draws.min(axis=(0, 1)))
    return bool((farthest**2 > np.prod(draws.shape[:2]) * variance / 5 + 1e-300).any())


def _mean(part: Part, session: Session, fits: list[Fit]) -> Estimate:
    if not part.dimension:
        with session.phase("blocks"):
            blocks = zip(part.offers, part.given({}, 1))
            found = [block_moments(block, session, offer.variables) for offer, block in blocks]
        moments = {name: pair for each in found for name, pair in each.moments.items()}
        return Estimate(moments, max(each.distance for each in found))
    fits.append(fit(part, session))
    draws, count = fits[-1].draws, session.chains * session.draws
    flat = (each.real.reshape(*each.shape[:2], -1) for each in draws.values())
    sizes = np.concatenate([diagnose(each[..., suspects(each)]).ess_bulk for each in flat])
    moments = {k: (each.mean(axis=(0, 1)), each.var(axis=(0, 1))) for k, each in draws.items()}
    session.warnings += [
        f"One draw of {name!r} makes up a fifth of its variance, so its mean and sd may not exist."
        " Use the posterior's quantiles."
        for name, values in draws.items()
        if count > 500 and values.dtype.kind == "f" and _has_outlier(values, *moments[name])
    ]
    return Estimate(moments, np.nanmin([*sizes, count]) ** -0.5)


class PointEstimateTask(Sampling):
    kind: Literal["point_estimate"] = "point_estimate"
    estimate: Literal["mean", "map", "marginal_mode"] = "mean"
    maximise: Names = ()
    """Latents that the marginal mode maximises over although they could be integrated out."""

    def _adapted(self, part: Part) -> Part:
        assert self.estimate != "mean"
        offers = part.offers
        if self.estimate == "map":
            point = first_point(part.problem.points)
            offers = tuple(each for each in offers if each.elimination.given(point, 1).peak)
        style = part.style if offers else "sample"
        return replace(part, offers=offers, sampler=self.estimate, style=style)

    def _described(self, part: Part, usual: str) -> str:
        if not part.dimension:
            return "closed form, or independent exact draws where there is none"
        if self.estimate == "mean":
            return f"{usual}, average"
        blocks = "solve for the block's mode, " if self.estimate == "map" else "integrate out, "
        return f"{blocks * bool(part.offers)}maximise over {listed(part.sampled)}"

    def prepared(self, graph: Graph, strategy: Strategy) -> tuple[Schedule, Answer]:
        need_latents(graph)
        check_names(graph, "maximise", self.maximise, "latent")
        if self.maximise and self.estimate != "marginal_mode":
            raise ValueError('`maximise` goes with estimate="marginal_mode".')
        if self.estimate == "mean":
            schedule, parts = make_schedule(graph, strategy, "auto", Aim(described=self._described))
            drawn = (name for part in parts if part.dimension for name in part.problem.latents)
            need_room(self.chains, self.draws, graph.size(drawn))
            self.need_time(schedule)
            return schedule, partial(self._answer, parts)
        if strategy == "gibbs":
            raise ValueError('A Gibbs step has no mode to find. Use strategy="auto".')
        maximised = graph.latents if self.estimate == "map" else self.maximise
        if discrete := [name for name in maximised if graph[name].is_discrete]:
            raise no_mode(f"{listed(discrete)} is discrete, so it cannot be climbed.")
        aim = Aim(True, frozenset(self.maximise), self._adapted, self._described)
        schedule, parts = make_schedule(graph, strategy, "laplace", aim)
        return schedule, partial(self._answer, parts)

    def _answer(self, parts: Sequence[Part], run: Run) -> Result:
        session, fits = self.session(run), list[Fit]()
        is_mean = self.estimate == "mean"
        found = [_mean(p, session, fits) if is_mean else optimum(p, session) for p in parts]
        moments = {name: pair for each in found for name, pair in each.moments.items()}
        distance, recorded = max(each.distance for each in found), {}
        if not fits:
            climbed = any(part.dimension for part in parts)
            recorded = {
                "backend": "optimiser" if climbed else "exact draws" if distance else "closed form",
                "stopped": "converged" if climbed else "exact",
                "accuracy": "searched" if climbed else "monte_carlo" if distance else "exact",
            }
        return concluded(
            self.kind,
            run,
            session,
            fits,
            recorded | {"distance": distance},
            values={name: np.array(moments[name][0]) for name in run.graph.latents},
            standard_errors={
                name: np.asarray(np.sqrt(moments[name][1])) for name in run.graph.latents
            },
        )
