"""Draws by name, with calculations worked out when they are first asked for."""

from collections.abc import Iterator, Mapping

import numpy as np

from bayesplan_backends.expressions import Program, widest
from bayesplan_backends.samplers.target import batch_size
from bayesplan_backends.threads import Workers, serial_blas, slices

from ..graph import Graph, Values


class Draws(Mapping[str, np.ndarray]):
    """NumPy arrays of shape (chain, draw, *shape), for every latent and `det` node."""

    def __init__(self, graph: Graph, latents: Values) -> None:
        self._graph, self._known = graph, dict(latents)
        self._names = graph.names("latent", "det")

    def __getitem__(self, name: str) -> np.ndarray:
        if name not in self._names:
            raise KeyError(f"There are no draws of {name!r}, only of {list(self._names)}.")
        if name not in self._known:
            self._known[name] = self._calculated(name)
        return self._known[name]

    def _calculated(self, name: str) -> np.ndarray:
        expr = self._graph[name].value
        program, (chains, draws) = Program(expr), self._known[self._graph.latents[0]].shape[:2]
        result = np.empty((chains, draws, *expr.shape), expr.dtype)

        def job(where: tuple[int, slice]) -> None:
            values = {latent: self._known[latent][where] for latent in expr.symbols}
            result[where] = program(values, len(result[where]))

        pieces = slices(draws, batch_size(4 * widest([expr])))
        with serial_blas():
            Workers().map(job, [(chain, rows) for chain in range(chains) for rows in pieces])
        return result

    def __contains__(self, name: object) -> bool:
        return name in self._names

    def __iter__(self) -> Iterator[str]:
        return iter(self._names)

    def __len__(self) -> int:
        return len(self._names)

    def __repr__(self) -> str:
        return f"Draws({', '.join(self._names)})"
