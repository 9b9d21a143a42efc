"""Approximations, made only on request, each measured against the true density."""

from dataclasses import dataclass, replace

import numpy as np

from bayesplan_backends.samplers import modes
from bayesplan_backends.samplers.independence import Weights
from bayesplan_backends.samplers.modes import Mode
from bayesplan_backends.samplers.target import batch_size, finite_or_lowest
from bayesplan_backends.samplers.variational import variational
from bayesplan_backends.threads import slices

from ...graph import Density, Values
from ...graph.laws import numpyro_alone
from ...planning import Part, Refused
from ...planning.schedule import SAMPLER_NAMES, Sampler
from ...routes import Conditional, Offer
from ...routes.contract import Geometry
from .by_independence import by_independence
from .session import Session
from .starts import Survey

_CHECKED = 2000


@dataclass(frozen=True, eq=False)
class Approximation:
    """Of the latents that had no exact route."""

    method: str
    variables: tuple[str, ...]
    pareto_k: float
    """Of the ratios of the true density to this one. Above 0.7 it is not to be trusted."""
    mode: Values | None = None
    """The Gaussian's centre, on the natural scale."""
    covariance: np.ndarray | None = None
    """Of the unconstrained elements, in the order of `variables`. Mean-field gives its diagonal."""
    log_evidence: float | None = None
    """Laplace's estimate for this part of the model."""
    axes: Values | None = None
    """The latents a small step up and down each of the Gaussian's axes, for the delta method."""


DELTA_STEP = 1e-3


def _refused(grounds: str) -> Refused:
    remedy = "Leave out `sampler`, for draws from the true posterior."
    return Refused("approximation_unavailable", [grounds], remedy)


def gaussian(part: Part, found: Survey, method: Sampler, session: Session) -> Mode:
    if not found.modes:
        raise _refused("An indicator switches a prior, so no one Gaussian describes the posterior.")
    best = found.modes[0]
    if method == "laplace":
        if not best.settled or best.root.ndim == 1:
            limit = f"in at most {modes.MAX_DENSE:,} dimensions"
            raise _refused(
                f"Laplace's method needs a smooth mode {limit}, and none was found. A centred"
                ' hierarchy has none; sampler="nested_laplace" suits it.'
            )
        return best
    start = best if best.settled else Mode(found.candidates[0], 0.0, np.ones(part.dimension))
    with session.phase("optimisation"), numpyro_alone():
        rng = session.rng(method, part.problem.latents)
        return variational(part.target, start, rng, full_rank=method == "fullrank")


def _widths(mode: Mode) -> np.ndarray:
    return mode.root if mode.root.ndim == 1 else np.linalg.norm(mode.root, axis=1)


def gaussian_draws(
    part: Part, found: Survey, session: Session
) -> tuple[Part, np.ndarray, Approximation]:
    fit, size, name = (
        gaussian(part, found, part.sampler, session),
        part.dimension,
        SAMPLER_NAMES[part.sampler],
    )
    streams = (session.rng(name, part.problem.latents, k) for k in range(-1, session.chains))
    white = next(streams).standard_normal((_CHECKED, size))
    ratios = part.target.at(fit.coloured(white), session.workers) + (white**2).sum(axis=1) / 2
    shrunk = _widths(fit) / _widths(found.modes[0])
    if found.modes[0].settled and shrunk.min() < 0.8:
        session.warnings.append(
            f"The approximation is too narrow: it gives {part.element(int(shrunk.argmin()))}"
            f" {shrunk.min():.0%} of the sd that the curvature at the mode implies."
        )
    if len(found.modes) > 1:
        session.warnings.append(f"The posterior has {len(found.modes)} modes, and this covers one.")
    steps = (
        DELTA_STEP * np.vstack([np.eye(size), -np.eye(size)]) if size <= modes.MAX_DENSE else None
    )
    approximation = Approximation(
        name,
        part.sampled,
        Weights.of(ratios).tail_index,
        {key: value[0] for key, value in part.locate(fit.point[None])[0].items()},
        fit.root**2 if fit.root.ndim == 1 else fit.root @ fit.root.T,
        fit.log_mass + part.log_constant + size * np.log(2 * np.pi) / 2
        if part.sampler == "laplace"
        else None,
        None if steps is None else part.locate(fit.coloured(steps))[0],
    )
    points = np.stack([fit.coloured(rng.standard_normal((session.draws, size))) for rng in streams])
    return part, points, approximation


class _Nested:
    """A geometry's Laplace approximation, standing in for an elimination."""

    integrates = True

    def __init__(self, geometry: Geometry) -> None:
        self._geometry, self.method = geometry, geometry.method
        self.seconds, self.elements = 8 * geometry.seconds, 4 * geometry.elements

    def given(self, rest: Values, batch: int) -> Conditional:
        return self._geometry.approximate(rest, batch)

    def near(self, rest: Values) -> "_Nested":
        return self


def nested_laplace(
    part: Part, found: Survey, session: Session
) -> tuple[Part, np.ndarray, Approximation]:
    block = part.reshaping
    assert block is not None
    offer = Offer(block.route, block.variables, "", (), block.terms, _Nested(block.geometry))
    variables, start = part.sampled, found.modes[0].point[: part.coordinates.dimension]
    part = replace(part, offers=(*part.offers, offer), reshaping=None, sampler="auto")
    points = np.zeros((session.chains, session.judged_draws, 0))
    if part.dimension:
        found_modes = part.tries_independence and modes.by_differences(
            part.target, start[None], session.workers
        )
        if not (
            found_modes
            and (outcome := by_independence(part, Survey(start[None], found_modes), session))
        ):
            raise _refused("Nested Laplace needs a few hyperparameters with a smooth posterior.")
        points = outcome.chains.points
    rng, density, ratios = session.rng("nested", part.problem.latents), Density(block.terms), []
    checked = (
        points.reshape(points.shape[0] * points.shape[1], -1)[:_CHECKED]
        if part.dimension
        else np.zeros((_CHECKED, 0))
    )
    for rows in slices(len(checked), batch_size(part.target.elements)):
        count, (rest, _) = rows.stop - rows.start, part.locate(checked[rows])
        conditional = offer.elimination.given(rest, count)
        drawn, log_density = conditional.draw(rng, count)
        ratios.append(density(rest | drawn, count) - conditional.log_marginal - log_density)
    k = Weights.of(finite_or_lowest(np.concatenate(ratios))).tail_index
    return (
        part,
        points[:, : session.draws],
        Approximation(SAMPLER_NAMES["nested_laplace"], variables, k),
    )
