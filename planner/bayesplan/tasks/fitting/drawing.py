"""The blocks that were integrated out, drawn back exactly."""

from collections.abc import Iterable

import numpy as np

from bayesplan_backends.samplers.target import batch_size
from bayesplan_backends.threads import slices

from ...graph import Values
from ...planning import Part
from ...routes import Conditional
from .session import Session


def storage(part: Part, session: Session, *shape: int, sampled: bool = False) -> Values:
    """Empty arrays for the solved latents, or for the sampled ones."""
    graph = part.problem.graph
    names = (name for name in part.problem.latents if (name in part.sampled) == sampled)
    nodes = [graph[name] for name in names if session.keeps(name)]
    return {node.name: np.empty((*shape, *node.shape), node.value.dtype) for node in nodes}


def draw_into(
    store: Values, chain: int, rows: slice, blocks: Iterable[Conditional], rng: np.random.Generator
) -> None:
    for block in blocks:
        for name, values in block.draw(rng, rows.stop - rows.start)[0].items():
            if name in store:
                store[name][chain, rows] = values


def located(part: Part, points: np.ndarray, session: Session) -> Values:
    """The sampled latents at (chain, draw, dimension) points."""
    chains, draws, _ = points.shape
    store = storage(part, session, chains, draws, sampled=True)
    pieces = slices(draws, batch_size(part.target.elements if part.placed else part.dimension))

    def job(where: tuple[int, slice]) -> None:
        values, _ = part.locate(points[where])
        for name in store:
            store[name][where] = values[name]

    session.workers.map(job, [(chain, rows) for chain in range(chains) for rows in pieces])
    return store


def draw_back(part: Part, points: np.ndarray, session: Session) -> Values:
    """For (chain, draw, dimension) points."""
    chains, draws, dimension = points.shape
    store = storage(part, session, chains, draws)
    size = part.problem.graph.size(set(part.problem.latents) - set(part.sampled))
    pieces = slices(draws, batch_size(part.target.elements if dimension else 4 * size))
    session.workers.begin("drawing blocks", chains * draws)
    fixed = None if dimension else part.given({}, 1)  # nothing varies: factorise once

    def job(item: tuple[int, slice]) -> None:
        chain, rows = item
        rng, count = (
            session.rng("blocks", part.problem.latents, chain, rows.start),
            rows.stop - rows.start,
        )
        blocks = fixed or part.given(part.locate(points[chain, rows])[0], count)
        draw_into(store, chain, rows, blocks, rng)
        session.workers.advance(count)

    if store:
        session.workers.map(job, [(chain, rows) for chain in range(chains) for rows in pieces])
    return store
