"""Where the posterior is: candidate points from the prior, and the modes that they climb to."""

from dataclasses import replace
from typing import NamedTuple

import jax
import numpy as np
import scipy.linalg

from bayesplan_backends.arrays import Array
from bayesplan_backends.compiling import compiled
from bayesplan_backends.samplers import independence, modes
from bayesplan_backends.samplers.modes import Mode
from bayesplan_backends.samplers.target import Target

from ...errors import ModelError
from ...graph import Density, Term
from ...graph.scatter import scatter
from ...planning import Part
from ...planning.points import COUNT
from ...planning.schedule import MODES
from .propriety import refuse_improper
from .session import Session
from .symmetry import mirror_images

_SEARCHES = 5
_SPREADS = (0.1, 0.7, 1.0, 1.5)


class Survey(NamedTuple):
    candidates: np.ndarray
    """Points of finite density spread about the prior, the best first."""
    modes: list[Mode]
    """The heaviest first."""
    complete: bool = True
    """False if new modes were still turning up when the search ended."""


def _prior_points(part: Part, session: Session, spreads: np.ndarray) -> np.ndarray:
    problem, rng = part.problem, session.rng("starts", part.problem.latents)
    values = scatter(problem.graph, problem.latents, spreads, rng)
    known = part.coordinates.unconstrain(problem.points, COUNT)[:1]
    plain = np.vstack([known, part.coordinates.unconstrain(values, len(spreads))])
    placed = rng.standard_normal((len(plain), part.dimension - plain.shape[1]))
    return np.hstack([plain, np.minimum(np.r_[0.1, spreads], 1)[:, None] * placed])


def _climbed(part: Part, session: Session) -> Survey:
    target, workers = part.target, session.workers
    by_differences = independence.is_affordable(target.dimension, target.seconds)
    evaluations = 15 * modes.stencil_size(target.dimension) if by_differences else 900
    # A marginal of scales rarely has false modes; a model with no structure often has.
    budget = 0.5 if part.offers else 10.0
    climb_seconds = evaluations * target.seconds
    fewest = 1 if part.offers and climb_seconds > 5 else 2
    count = int(np.clip(budget / climb_seconds, fewest, 16 if by_differences else 4))
    tried = 3 * max(count, 2)
    if part.sampler in MODES:  # no chain will come after, to find what the search has missed
        tried = int(
            np.clip(
                0.2 / (target.seconds + 1e-7 * part.problem.graph.size(part.problem.latents)),
                tried,
                4000,
            )
        )
    points = _prior_points(part, session, np.resize(_SPREADS, tried))
    heights = target.at(points, workers)
    order = np.argsort(-heights)[: np.isfinite(heights).sum()]
    if not len(order):
        raise ModelError("The density is not finite at any starting point.", part.sampled[0])
    if part.is_rugged or (not by_differences and part.sampler == "random_walk"):
        return Survey(points[order], [])
    # The best few find a mode soonest; the others, as they came, find the other modes.
    best = order[: (count + 1) // 2]
    starts = points[np.r_[best, np.setdiff1d(order, best)[::-1]][:count]]
    climb = modes.by_differences if by_differences else modes.by_gradient
    if not (found := climb(target, starts, workers)):
        raise gradient_error(part, starts[0])
    for _ in range(_SEARCHES if by_differences else 1):
        if not len(images := mirror_images(part, found, session)[: 32 if by_differences else 2]):
            return Survey(points[order], found)
        known, more = len(found), climb(target, images, workers)
        found = modes.ranked([*found, *more])
        if len(found) == known:
            return Survey(points[order], found)
    return Survey(points[order], found, complete=False)


def _fitted_geometry(part: Part, session: Session) -> tuple[Part, Mode]:
    """Alternates between the approximation at t, and the best t at that approximation's centre."""
    size = part.coordinates.dimension
    mode = Mode(
        part.coordinates.unconstrain(part.problem.points, COUNT)[0], 0.0, 0.3 * np.eye(size)
    )
    for remaining in reversed(range(6)):
        assert part.reshaping is not None
        geometry = part.reshaping.geometry.near(part.coordinates.constrain(mode.point[None])[0])
        part = replace(part, reshaping=replace(part.reshaping, geometry=geometry))
        whole = part.target
        if not (size and remaining and independence.is_affordable(size, whole.seconds)):
            break

        def centred(points: np.ndarray, whole: Target = whole) -> np.ndarray:
            return whole.log_density(np.pad(points, [(0, 0), (0, whole.dimension - size)]))

        guide = replace(whole, dimension=size, log_density=centred)
        found = modes.by_differences(guide, mode.point[None], session.workers)
        if not found or not found[0].settled:
            break
        if found[0].distance(mode.point) < 0.7:
            mode = found[0]
            break
        mode = found[0]
    return part, mode


def _reshaped(part: Part, session: Session) -> tuple[Part, Survey]:
    part, plain = _fitted_geometry(part, session)
    placed = part.dimension - len(plain.point)
    point, root = (
        np.pad(plain.point, (0, placed)),
        np.r_[np.linalg.norm(plain.root, axis=1), np.ones(placed)],
    )
    if part.dimension <= modes.MAX_DENSE / 4:
        root = scipy.linalg.block_diag(plain.root, np.eye(placed))
    found = [Mode(point, part.target.at(point[None], session.workers)[0], root, settled=True)]
    white = session.rng("starts", part.problem.latents).standard_normal((8, part.dimension))
    candidates = found[0].coloured(0.3 * white)
    if part.tries_independence:
        found = modes.by_differences(part.target, point[None], session.workers) or found
    return part, Survey(candidates, found)


def survey(part: Part, session: Session) -> tuple[Part, Survey]:
    """Also returns the part, refitted to where the posterior turns out to be."""
    if part.stepped:
        points = part.problem.points
        smooth = part.coordinates.unconstrain(points, COUNT)
        return part, Survey(np.hstack([smooth, part.stepped.flattened(points)]), [])
    if not all(offer.elimination.integrates for offer in part.offers):  # no marginal to climb
        return part, Survey(part.coordinates.unconstrain(part.problem.points, COUNT), [])
    with session.phase("modes"):
        part, found = (
            _reshaped(part, session) if part.reshaping else (part, _climbed(part, session))
        )
        if found.modes:
            refuse_improper(part, found.modes[0], session)
        focused = part.near(found.modes[0].point) if found.modes else part
        return focused, found if focused is part or part.reshaping else _climbed(focused, session)


def rigid_form(part: Part, found: Survey, session: Session) -> Part | None:
    """The part in cheaper coordinates, if their density is much the same well out in the tails."""
    if not (part.reshaping and found.modes):
        return None
    mode, size = found.modes[0], part.coordinates.dimension
    rigid = replace(part, rigid=part.reshaping.geometry.rigid(part.locate(mode.point[None])[0]))
    if rigid.rigid is None:
        return None
    white = session.rng("rigid", part.problem.latents).standard_normal((128, part.dimension))
    points = mode.coloured(white * np.where(np.arange(part.dimension) < size, 1.5, 1.0))
    gaps = rigid.target.at(points, session.workers) - part.target.at(points, session.workers)
    return rigid if gaps.std() < 1.5 else None


def gradient_error(part: Part, point: np.ndarray) -> ModelError:
    """Names a term that has a value at the point but no finite gradient."""

    def is_faulty(term: Term) -> bool:
        def value(x: Array) -> Array:
            return Density([term])(part.locate(x[None])[0], 1)[0]

        try:
            return not np.isfinite(compiled(jax.grad(value), point)(point)).all()
        except (NotImplementedError, ValueError):
            return True

    varying = (term for term in part.rest.terms if not term.log_density.is_constant)
    return ModelError(
        "its log density has a value but no finite gradient. Look for sqrt, log, a norm or a"
        " division at zero, also in the branch of a jnp.where that is not taken. If it has no"
        ' gradient at all, use PosteriorTask(sampler="random_walk").',
        next(filter(is_faulty, varying), part.problem.terms[-1]).node,
    )
