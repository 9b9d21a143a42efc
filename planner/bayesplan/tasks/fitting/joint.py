"""Blocks proposed together with the rest, where factorising is what a draw costs.

The chain then moves on all latents at once. A block may come from its exact conditional, or from a
factorisation made at a nearby point: the Metropolis ratio holds its density either way.
"""

import numpy as np
from scipy.cluster.vq import kmeans2, vq

from bayesplan_backends.samplers.proposal import Proposal
from bayesplan_backends.samplers.target import batch_size
from bayesplan_backends.threads import slices

from ...graph import Density, Values
from ...planning import Part
from ...routes.contract import Reusable
from .drawing import draw_into
from .session import Session

DEAR = 2e-4
"""Blocks that take longer than this many seconds are not factorised twice for a draw."""
_ANCHORS, _ANCHOR_BYTES, _BATCH = 16, 3e8, 16
_MAX_NOISE = 0.6
"""The sd of the log ratios that reuse may add before it costs more acceptance than it saves."""


class Exactly:
    def __init__(self, part: Part, session: Session) -> None:
        self.part, self.workers = part, session.workers

    def heights(
        self, store: Values, chain: int, rng: np.random.Generator, points: np.ndarray
    ) -> np.ndarray:
        """The log density of each point, with its blocks left in `store`."""
        heights = np.empty(len(points))
        for rows in slices(len(points), batch_size(self.part.target.elements)):
            heights[rows], blocks = self.part.evaluate(points[rows])
            draw_into(store, chain, rows, blocks, rng)
            self.workers.advance(rows.stop - rows.start)
        return heights


class FromAnchors(Exactly):
    def __init__(self, part: Part, session: Session, block: Reusable, centres: np.ndarray) -> None:
        super().__init__(part, session)
        self.centres, self._density = centres, Density(part.problem.terms)
        self._anchors = session.workers.map(
            lambda x: block.anchor(part.locate(x[None])[0]), centres
        )

    def heights(
        self, store: Values, chain: int, rng: np.random.Generator, points: np.ndarray
    ) -> np.ndarray:
        heights, nearest = np.empty(len(points)), vq(np.nan_to_num(points), self.centres)[0]
        for number, anchor in enumerate(self._anchors):
            mine = np.flatnonzero(nearest == number)
            for rows in (mine[each] for each in slices(len(mine), _BATCH)):
                rest, log_jacobian = self.part.locate(points[rows])
                drawn, log_proposal = anchor.propose(rest, rng, len(rows))
                heights[rows] = self._density(rest | drawn, len(rows)) + log_jacobian - log_proposal
                for name in store:
                    store[name][chain, rows] = drawn[name]
                self.workers.advance(len(rows))
        return heights


def joint_proposer(part: Part, proposal: Proposal, session: Session) -> Exactly:
    """Reuses a few factorisations if a trial shows that they serve."""
    block, exactly = part.offers[0].elimination, Exactly(part, session)
    if len(part.offers) > 1 or not isinstance(block, Reusable):
        return exactly
    if block.seconds < 2.5 * (block.reuse_seconds + Density(part.problem.terms).seconds) + 2e-3:
        return exactly
    rng = session.rng("anchors", part.problem.latents)
    points = proposal.sample(rng, 1000)
    points = points[np.argsort(-proposal.log_density(points))[:970]]
    count = int(np.clip(_ANCHOR_BYTES / (4 * block.elements), 1, _ANCHORS))
    anchored = FromAnchors(part, session, block, kmeans2(points, count, 3, minit="++", rng=rng)[0])
    trial = rng.choice(points, 24)
    noise = anchored.heights({}, 0, rng, trial) - part.target.at(trial, session.workers)
    if not noise.std() < _MAX_NOISE:
        return exactly
    session.events.append(
        f"Proposed the {part.offers[0].route} block from {count} factorisations, corrected by the"
        " Metropolis step."
    )
    return anchored
