"""Which sampler runs a part, and the last check on what it returns."""

from typing import NamedTuple

import numpy as np

from bayesplan_backends.samplers import kernels
from bayesplan_backends.samplers.target import Chains

from ...graph import Values
from ...planning import Part
from ...planning.points import COUNT
from .by_independence import by_independence
from .by_nuts import by_nuts, from_candidates, from_survey
from .convergence import Convergence
from .drawing import draw_back
from .gibbs_block import PartBlock
from .recheck import stayed_accurate
from .session import Session
from .starts import gradient_error, survey
from .symmetry import label_switching, twins


class Fit(NamedTuple):
    draws: Values
    stats: dict[str, np.ndarray]
    convergence: Convergence | None
    """None where no chain was run."""


def _chains(part: Part, session: Session) -> tuple[Part, Chains, Convergence]:
    if all(offer.elimination.integrates for offer in part.offers):
        with session.phase("modes"):
            found = survey(part, session)
            if (focused := part.near(found.modes[0].point)) is not part:
                part, found = focused, survey(focused, session)
        count = twins(found.modes)
        if count > 1:
            session.warnings.append(label_switching(part, found.modes))
        # With only some of the copies in hand, the independence sampler would not know.
        complete = count == (found.copies or min(count, 2))
        if (
            part.tries_independence
            and complete
            and (outcome := by_independence(part, found.modes, session))
        ):
            return part, *outcome
        launch = from_survey(part, found, session)
    else:  # no marginal to climb
        launch = from_candidates(
            part.coordinates.unconstrain(part.problem.points, COUNT), session, 200
        )
    if part.style == "gibbs":
        block = PartBlock(part, launch.points[0])
        return part, *by_nuts(
            part, kernels.hmc_gibbs(block), "HMCGibbs", launch, session, block.transitions
        )
    chains, verdict = by_nuts(part, kernels.nuts(part.target.log_density), "NUTS", launch, session)
    if verdict.acceptance == 0:
        raise gradient_error(part, launch.points[0])
    return part, chains, verdict


def _sampled(part: Part, session: Session) -> Fit | None:
    part, chains, verdict = _chains(part, session)
    with session.phase("diagnostics"):
        if not verdict.faults and not stayed_accurate(part, chains, session):
            return None
    kept = slice(None, None, session.judged_draws // session.draws)

    def requested(array: np.ndarray) -> np.ndarray:
        return array[:, kept][:, : session.draws]

    points = requested(chains.points)
    with session.phase("blocks"):
        blocks = {k: requested(v) for k, v in chains.blocks.items()} or draw_back(
            part, points, session
        )
        values, _ = part.coordinates.constrain(points.reshape(-1, points.shape[2]))
    draws = {k: np.array(v).reshape(*points.shape[:2], *v.shape[1:]) for k, v in values.items()}
    return Fit(draws | blocks, {k: requested(v) for k, v in chains.stats.items()}, verdict)


def fit(part: Part, session: Session) -> Fit:
    if not part.coordinates.dimension:
        with session.phase("blocks"):
            nothing = np.zeros((session.chains, session.draws, 0))
            empty = {
                n: np.zeros((*nothing.shape[:2], *part.problem.graph[n].shape))
                for n in part.coordinates.names
            }
            return Fit(draw_back(part, nothing, session) | empty, {}, None)
    return _sampled(part, session) or fit(part.unsolved(), session)
