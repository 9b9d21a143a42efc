"""Every elimination held against the user's untouched model.

log p(t, x, y) = log_marginal(t) + log p(x | t, y), for x drawn from its conditional. For a block
with no marginal, the two sides must differ by the same amount for two draws of x.
"""

from collections.abc import Callable

import numpy as np

from bayesplan_backends.samplers.target import batch_size
from bayesplan_backends.threads import slices

from ..graph import Density, Values
from ..graph.laws import leaves
from ..graph.scatter import scatter
from ..routes import Offer, Problem
from ..routes.contract import Reshaping, first_point
from ..structure import Certificate
from ..structure.switches import has_switch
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


def has_holes(taken: Offer | Reshaping, problem: Problem) -> bool:
    """Whether it gives NaN at some point where the model's density is finite.

    A branch that is not taken may hold NaN, which `where` discards and a product with zero does
    not. A sampler would just keep away, and the few points above may all lie on the other side.
    """
    graph, block = problem.graph, taken.variables
    sites = [graph[term.node] for term in taken.terms]
    written = leaves([(node.law, node.value, node.scale) for node in sites])
    if problem.is_discrete(block) or not has_switch(written, block):
        return False
    if isinstance(taken, Offer) and not taken.elimination.integrates:
        return False
    work = taken.elimination if isinstance(taken, Offer) else taken.geometry
    count = int(np.clip(0.3 / (work.seconds + 1e-9), 4, 48))
    points = scatter(graph, graph.latents, np.ones(count), np.random.default_rng(0))
    finite = np.isfinite(by_term(Density(taken.terms), points, count)).all(axis=0)
    with np.errstate(all="ignore"):
        height = _heights(taken, problem)
        found = [
            height({name: x[part] for name, x in points.items()}, part.stop - part.start)
            for part in slices(count, batch_size(work.elements))
        ]
    return bool((np.isnan(np.concatenate(found)) & finite).any())


def _heights(taken: Offer | Reshaping, problem: Problem) -> Callable[[Values, int], np.ndarray]:
    if isinstance(taken, Offer):
        return lambda rest, size: taken.elimination.given(rest, size).log_marginal
    geometry, density = taken.geometry.near(first_point(problem.points)), Density(taken.terms)

    def height(rest: Values, size: int) -> np.ndarray:
        values, log_jacobian = geometry.values(rest, np.zeros((size, geometry.size)))
        return density(rest | values, size) + log_jacobian

    return height
