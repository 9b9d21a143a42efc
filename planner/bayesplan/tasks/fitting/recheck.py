"""The plan's own check again, at the edges of the posterior that the run found."""

from typing import NamedTuple

import numpy as np

from ...graph import Density, Values
from ...planning.self_check import self_check
from ...routes import Offer
from .convergence import Outcome

_EDGE = 0.0025
"""The share of the draws that lies beyond each point checked."""


class Inaccuracy(NamedTuple):
    description: str
    point: np.ndarray


def _breaks_down(offer: Offer, edge: Values, beyond: Values) -> bool:
    """Whether the marginal is NaN just outside the draws, where the model itself is fine.

    A sampler would take that for a boundary, and cut the posterior short.
    """
    if not (
        offer.elimination.integrates
        and np.isnan(offer.elimination.given(beyond, 1).log_marginal[0])
    ):
        return False
    drawn, _ = offer.elimination.given(edge, 1).draw(np.random.default_rng(0), 1)
    return bool(np.isfinite(Density(offer.terms)(beyond | drawn, 1)[0]))


def inaccuracy(outcome: Outcome) -> Inaccuracy | None:
    part, points = outcome.part, outcome.chains.points.reshape(-1, outcome.part.dimension)
    if not (offers := [each for each in part.offers if each not in part.unsolved().offers]):
        return None
    centre = np.median(points, axis=0)
    scores = (points - centre) / (points.std(axis=0) + 1e-300)
    for reach in (-scores.min(axis=1), scores.max(axis=1)):
        point = points[np.argsort(-reach)[int(_EDGE * len(points))]]
        outward = 0.15 * (point - centre) * (not part.stepped)
        edge, beyond = (part.locate(x[None])[0] for x in (point, point + outward))
        for offer in offers:
            if not (check := self_check(offer, edge, slack=0.05)).holds:
                fault = f"was off by {check.departure:.2g} in log density"
            elif _breaks_down(offer, edge, beyond):
                fault = "broke down"
            else:
                continue
            return Inaccuracy(
                f"The {offer.route} route {fault} at the edge of the posterior.", point
            )
    return None
