"""The mode of a part on the natural scale, with standard errors from the curvature there."""

from typing import NamedTuple

import numpy as np

from bayesplan_backends.samplers import independence, modes
from bayesplan_backends.samplers.modes import Mode
from bayesplan_backends.samplers.target import Target

from ...graph import Values
from ...planning import Part, Refused
from ...planning.self_check import self_check
from ...routes import Conditional
from ...routes.contract import Moments
from .session import Session
from .starts import survey

_REACHES = np.array([-3.0, 3.0, 0.0, 6.0, 12.0])
"""Towards a bound, in unconstrained units: 3 is a factor of 20."""
_STEP = 0.01


class Estimate(NamedTuple):
    moments: Moments
    distance: float = 0.0


def no_mode(grounds: str) -> Refused:
    return Refused(
        "no_mode",
        [grounds],
        'Use the mean, or estimate="marginal_mode" if the effects have an exact route.',
    )


def _at_bounds(part: Part, mode: Mode, session: Session) -> dict[int, float]:
    """The bounded coordinates along which the density never falls, each with a far-out value."""
    charts = part.coordinates.charts.values()
    is_bounded = np.repeat([c.natural is not c.free for c in charts], [c.free.size for c in charts])
    found = {}
    for k in np.flatnonzero(is_bounded).tolist():
        outward = _REACHES * (1 if mode.point[k] > 0 else -1)
        trials = mode.point + np.outer(outward, np.arange(part.dimension) == k)
        gains = part.target.at(trials, session.workers) - mode.log_density
        if gains.max() > 1:
            raise no_mode(f"The density grows without limit as {part.element(k)} nears its bound.")
        if gains[:2].max() > -0.01:  # on a plateau, where rounding alone may have made a peak
            found[k] = trials[gains.argmax(), k]
    return found


def _highest(part: Part, found: list[Mode], session: Session) -> tuple[Mode, float, list[int]]:
    """The mode, its distance from the true one, and the coordinates that lie at a bound."""
    mode, target = max(found, key=lambda each: each.log_density), part.target
    bounds = _at_bounds(part, mode, session)
    free = np.setdiff1d(np.arange(part.dimension), list(bounds))
    origin, embedding = mode.point.copy(), np.eye(part.dimension)[free] if bounds else None
    origin[free], origin[list(bounds)] = 0, list(bounds.values())
    if not len(free):
        return Mode(origin, 0.0, np.zeros((part.dimension, 0))), 0.0, list(bounds)
    if embedding is not None:
        whole = target.log_density
        target = Target(
            len(free), lambda x: whole(origin + x @ embedding), target.seconds, target.elements
        )
        is_small = independence.is_affordable(target.dimension, target.seconds)
        climb = modes.by_differences if is_small else modes.by_gradient
        mode = (climb(target, mode.point[None, free], session.workers) or [mode])[0]
    if not mode.settled:
        raise no_mode("The search found no point at which the density is level and curves down.")
    mode, distance = modes.polished(target, mode, session.workers)
    if embedding is not None:
        root = mode.root @ embedding if mode.root.ndim == 1 else embedding.T @ mode.root
        mode = Mode(origin + mode.point @ embedding, mode.log_density, root)
    return mode, distance, list(bounds)


def block_moments(block: Conditional, session: Session, name: object) -> Estimate:
    """At a single point: in closed form, or else from independent draws."""
    if block.moments:
        return Estimate(block.moments())
    rng, means, variances = session.rng("moments", name), [], []
    size = max(1, min(session.draws, 2**21 // sum(x.size for x in block.draw(rng, 1)[0].values())))
    count = size * -(-session.chains * session.draws // size)
    for _ in range(count // size):
        drawn = block.draw(rng, size)[0]
        means.append({name: values.mean(axis=0) for name, values in drawn.items()})
        variances.append({name: values.var(axis=0) for name, values in drawn.items()})
    moments = {}
    for latent in means[0]:
        parts = np.array([each[latent] for each in means])
        within = np.mean([each[latent] for each in variances], axis=0)
        moments[latent] = parts.mean(axis=0), within + parts.var(axis=0)
    return Estimate(moments, count**-0.5)


def _moving(part: Part, points: np.ndarray) -> Values:
    """The maximised latents at some points, and the Gaussian blocks' modes given them."""
    values = part.locate(points)[0]
    peaks = [each.peak()[0] for each in part.given(values, len(points)) if each.peak]
    return values | {name: value for each in peaks for name, value in each.items()}


def _lack_of_curvature(part: Part, mode: Mode, session: Session) -> str | None:
    if mode.root.ndim == 1:
        return f"the curvature is formed in up to {modes.MAX_DENSE} dimensions"
    if not (size := mode.root.shape[1]) or part.target.seconds > 0.01:
        return None
    steps = np.vstack([np.zeros(size), 0.1 * np.eye(size), -0.1 * np.eye(size)])
    heights = part.target.at(mode.coloured(steps), session.workers)
    curvatures = (2 * heights[0] - heights[1:].reshape(2, -1).sum(axis=0)) / 0.1**2
    return None if (np.abs(np.log(curvatures)) < 1).all() else "the density has a kink at its mode"


def _moments_at(part: Part, mode: Mode, session: Session) -> Estimate:
    values, distance = part.locate(mode.point[None])[0], 0.0
    moments = {name: (value[0], np.zeros(value.shape[1:])) for name, value in values.items()}
    for offer, block in zip(part.offers, part.given(values, 1)):
        estimate = block_moments(block, session, offer.variables)
        moments, distance = moments | estimate.moments, max(distance, estimate.distance)
    # Each axis of the mode's curvature adds to the variance of whatever moves along it.
    for axis in np.eye(mode.root.shape[1]) if mode.root.ndim == 2 else ():
        nudged = _moving(part, mode.coloured(_STEP * np.stack([axis, -axis])))
        for name, (up, down) in nudged.items():
            mean, variance = moments[name]
            moments[name] = mean, variance + np.abs((up - down) / (2 * _STEP)) ** 2
    return Estimate(moments, distance)


def optimum(part: Part, session: Session) -> Estimate:
    mode, distance, bounded = Mode(np.zeros(0), 0.0, np.zeros((0, 0))), 0.0, list[int]()
    if part.dimension:
        part, found = survey(part, session)
        if not found.modes:
            raise no_mode("An indicator switches a prior, so the highest point means little.")
        with session.phase("modes"):
            mode, distance, bounded = _highest(part, found.modes, session)
        if len(found.modes) > 1 and not bounded:
            session.warnings.append(f"There are {len(found.modes)} modes; this is the highest.")
        values = part.locate(mode.point[None])[0]
        if not all(self_check(offer, values, 0.01).holds for offer in part.offers):
            raise no_mode("The density rises until the digits run out, as a scale shrinks to zero.")
    with session.phase("blocks"):
        moments, noise = _moments_at(part, mode, session)
    session.warnings += [f"The mode lies at a bound of {part.element(k)}." for k in bounded]
    if lack := _lack_of_curvature(part, mode, session):
        session.warnings.append(f"No standard errors: {lack}. The mean has them in any case.")
    for name, (mean, variance) in moments.items():
        is_pinned = (variance == 0) & (name in part.sampled)
        moments[name] = mean, np.where(is_pinned | bool(lack), np.nan, variance)
    return Estimate(moments, max(distance, noise))
