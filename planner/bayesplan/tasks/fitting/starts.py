"""Where the posterior is: candidate points from the prior, and the modes that they climb to."""

from typing import NamedTuple

import jax
import numpy as np

from bayesplan_backends.arrays import Array
from bayesplan_backends.compiling import compiled
from bayesplan_backends.samplers import independence, modes
from bayesplan_backends.samplers.modes import Mode

from ...errors import ModelError
from ...graph import Density, Term
from ...graph.scatter import scatter
from ...planning import Part
from ...routes.contract import first_point
from .session import Session
from .symmetry import relabelled

_SPREADS = (0.1, 0.7, 1.0, 1.5)


class Survey(NamedTuple):
    candidates: np.ndarray
    """Points of finite density spread about the prior, the best first."""
    modes: list[Mode]
    copies: int = 0
    """How many modes a renumbering of components implies, if one was found to change nothing."""


def prior_points(part: Part, session: Session, spreads: np.ndarray) -> np.ndarray:
    problem = part.problem
    values = scatter(
        problem.graph, problem.latents, spreads, session.rng("starts", problem.latents)
    )
    sound = part.coordinates.unconstrain(first_point(problem.points), 1)
    return np.vstack([sound, part.coordinates.unconstrain(values, len(spreads))])


def survey(part: Part, session: Session) -> Survey:
    target, workers = part.target, session.workers
    by_differences = independence.is_affordable(target.dimension, target.seconds)
    climb_seconds = target.seconds * (
        15 * modes.stencil_size(target.dimension) if by_differences else 900
    )
    count = int(np.clip(0.5 / climb_seconds, 2, 16 if by_differences else 4))
    points = prior_points(part, session, np.resize(_SPREADS, 3 * count))
    heights = target.at(points, workers)
    order = np.argsort(-heights)[: np.isfinite(heights).sum()]
    # The best few find a mode soonest; the others, as they came, find the other modes.
    best = order[: (count + 1) // 2]
    starts = points[np.r_[best, np.setdiff1d(order, best)[::-1]][:count]]
    climb = modes.by_differences if by_differences else modes.by_gradient
    if not (found := climb(target, starts, workers) if len(starts) else []):
        raise gradient_error(part, starts[0] if len(starts) else points[0])
    images, copies = relabelled(part, found[0], session) if found[0].settled else ((), 0)
    if copies:
        more = images if by_differences else images[:1]
        found = climb(target, np.vstack([*(each.point for each in found), more]), workers)
    return Survey(points[order], found, copies)


def gradient_error(part: Part, point: np.ndarray) -> ModelError:
    """Names a term whose gradient is not finite at a point where its value is."""

    def is_faulty(term: Term) -> bool:
        def value(x: Array) -> Array:
            return Density([term])(part.coordinates.constrain(x[None])[0], 1)[0]

        return not np.isfinite(compiled(jax.grad(value), point)(point)).all()

    term = next(filter(is_faulty, part.rest.terms), part.problem.terms[-1])
    return ModelError(
        "its log density has a value but no finite gradient at any starting point. Look for sqrt,"
        " log, a norm or a division at zero, also in the branch of a jnp.where that is not taken.",
        term.node,
    )
