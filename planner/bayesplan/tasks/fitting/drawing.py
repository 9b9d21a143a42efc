"""The blocks that were integrated out, drawn back exactly."""

from collections.abc import Iterable

import numpy as np

from bayesplan_backends.samplers.target import batch_size
from bayesplan_backends.threads import slices

from ...graph import Values
from ...planning import Part
from ...routes import Conditional
from .session import Session


def storage(part: Part, *shape: int) -> Values:
    nodes = [part.problem.graph[name] for offer in part.offers for name in offer.variables]
    return {node.name: np.empty((*shape, *node.shape), node.value.dtype) for node in nodes}


def draw_into(
    store: Values, chain: int, rows: slice, blocks: Iterable[Conditional], rng: np.random.Generator
) -> None:
    for block in blocks:
        for name, values in block.draw(rng, rows.stop - rows.start)[0].items():
            store[name][chain, rows] = values


def draw_back(part: Part, points: np.ndarray, session: Session) -> Values:
    """For (chain, draw, dimension) points."""
    chains, draws, dimension = points.shape
    store = storage(part, chains, draws)
    size = part.problem.graph.size(store)
    pieces = slices(draws, batch_size(part.target.elements if dimension else 4 * size))
    session.workers.begin("drawing blocks", chains * draws)
    fixed = None if dimension else part.given({}, 1)  # nothing varies: factorise once

    def job(item: tuple[int, slice]) -> None:
        chain, rows = item
        rng, count = (
            session.rng("blocks", part.problem.latents, chain, rows.start),
            rows.stop - rows.start,
        )
        blocks = fixed or part.given(part.coordinates.constrain(points[chain, rows])[0], count)
        draw_into(store, chain, rows, blocks, rng)
        session.workers.advance(count)

    if part.offers:
        session.workers.map(job, [(chain, rows) for chain in range(chains) for rows in pieces])
    return store
