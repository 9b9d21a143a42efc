"""Every elimination held against the user's untouched model.

log p(t, x, y) = log_marginal(t) + log p(x | t, y), for x drawn from its conditional. For a block
with no marginal, the two sides must differ by the same amount for two draws of x.
"""

import numpy as np

from bayesplan_backends.samplers.target import batch_size
from bayesplan_backends.threads import slices

from ..graph import Density, Values
from ..routes import Offer
from ..structure import Certificate
from .points import by_term


def self_check(offer: Offer, points: Values, slack: float = 1e-5) -> Certificate:
    rng, density = np.random.default_rng(0), Density(offer.terms)
    gaps, holds = [], True
    count = len(next(iter(points.values())))
    integrates = offer.elimination.integrates
    for part in slices(count, batch_size(offer.elimination.elements) if integrates else 1):
        rest, size = {name: each[part] for name, each in points.items()}, part.stop - part.start
        conditional = offer.elimination.given(rest, size)
        size = size if integrates else 2
        drawn, log_conditional = conditional.draw(rng, size)
        rest = {name: np.broadcast_to(x, (size, *x.shape[1:])) for name, x in rest.items()}
        terms = by_term(density, rest | drawn, size)
        implied = terms.sum(axis=0) - log_conditional
        gap = np.abs(implied - (conditional.log_marginal if integrates else implied[::-1]))
        allowed = slack + 1e-11 * np.abs(terms).sum(axis=0)
        if not (gap <= allowed).all():
            # The model itself rounds: see how far its density moves with the last digits.
            for _ in range(3):
                nudged = {
                    name: x * (1 + 4e-16 * rng.standard_normal(x.shape))
                    if x.dtype.kind != "i"
                    else x
                    for name, x in (rest | drawn).items()
                }
                moved = by_term(density, nudged, size).sum(axis=0) - terms.sum(axis=0)
                allowed = allowed + 10 * np.abs(moved)
        holds &= bool((gap <= allowed).all() and np.isfinite(gap).all())
        gaps.append(np.nan_to_num(gap, nan=np.inf, posinf=np.inf).max())
    return Certificate(
        claim="marginal times conditional equals the model's density"
        if integrates
        else "the conditional has the model's density ratios",
        variables=offer.variables,
        nodes=tuple(dict.fromkeys(term.node for term in offer.terms)),
        holds=holds,
        proof=f"compared at {count} points",
        departure=float(max(gaps)),
    )
