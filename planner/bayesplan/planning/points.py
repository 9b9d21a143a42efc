"""A few points at which the model's density is finite, or an error that says why there are none."""

from collections.abc import Sequence

import numpy as np

from bayesplan_backends.samplers.target import batch_size
from bayesplan_backends.threads import slices

from ..errors import ModelError
from ..graph import Density, Graph, Term, Values
from ..graph.laws import family
from ..graph.scatter import scatter

COUNT = 3
_SEARCHES = (np.array([0.3, 0.5, 0.2]), np.repeat([0.02, 0.3, 1.0, 1.5, 3.0, 6.0], 20))


def by_term(density: Density, values: Values, count: int) -> np.ndarray:
    """A (term, point) table of log densities."""
    parts = [
        (
            part,
            density.by_term({k: each[part] for k, each in values.items()}, part.stop - part.start),
        )
        for part in slices(count, batch_size(density.elements))
    ]
    return np.hstack(
        [np.reshape(values, (len(density.terms), part.stop - part.start)) for part, values in parts]
    )


def sound_points(graph: Graph, terms: Sequence[Term]) -> Values:
    """Terms with a discrete latent are left out: some of its states may well be impossible."""
    terms = [term for term in terms if not any(graph[name].is_discrete for name in term.symbols)]
    density, rng = Density(terms), np.random.default_rng(0)
    for spreads in _SEARCHES:
        values = scatter(graph, graph.latents, spreads, rng)
        finite = np.isfinite(by_term(density, values, len(spreads)))
        found = np.flatnonzero(finite.all(axis=0))
        if len(found) >= COUNT or (len(found) and spreads is _SEARCHES[-1]):
            return {name: each[np.resize(found, COUNT)] for name, each in values.items()}
    node = graph[terms[int(finite.sum(axis=1).argmin())].node]
    raise ModelError(
        f"the value of its log density ({family(node.law)}) is not finite at any of the"
        f" {len(spreads)} starting points tried. Check that its parameters stay in their domain"
        " (a scale above 0, a probability within [0, 1]) and that the priors allow the data.",
        node.name,
    )
