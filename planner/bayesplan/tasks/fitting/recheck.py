"""The plan's own check again, at the edges of the posterior that the run found."""

import numpy as np

from bayesplan_backends.samplers.target import Chains

from ...graph import Density, Values
from ...planning import Part
from ...planning.self_check import self_check
from ...routes import Offer
from .session import Session


def _breaks_down(offer: Offer, edge: Values, beyond: Values) -> bool:
    """Whether the marginal is NaN just outside the draws, where the model itself is fine.

    A sampler would take that for a boundary, and cut the posterior short.
    """
    lost = np.isnan(offer.elimination.given(beyond, 2).log_marginal) & offer.elimination.integrates
    if not lost.any():
        return False
    drawn, _ = offer.elimination.given(edge, 2).draw(np.random.default_rng(0), 2)
    return bool((lost & np.isfinite(Density(offer.terms)(beyond | drawn, 2))).any())


def stayed_accurate(part: Part, chains: Chains, session: Session) -> bool:
    points = chains.points.reshape(-1, chains.points.shape[2])
    centre = np.median(points, axis=0)
    scores = (points - centre) / (points.std(axis=0) + 1e-300)
    furthest = points[[scores.min(axis=1).argmin(), scores.max(axis=1).argmax()]]
    edge, beyond = (
        part.locate(x)[0] for x in (furthest, 1.05 * furthest - 0.05 * centre)
    )
    for offer in (each for each in part.offers if each not in part.unsolved().offers):
        check = self_check(offer, edge, slack=0.05)
        if not check.holds or _breaks_down(offer, edge, beyond):
            fault = (
                "broke down" if check.holds else f"was off by {check.departure:.2g} in log density"
            )
            session.events.append(
                f"Dropped the {offer.route} route, which {fault} at the edge of the posterior."
                " Its latents were sampled."
            )
            return False
    return True
