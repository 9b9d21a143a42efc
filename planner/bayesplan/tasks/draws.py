"""Arrays by name, some of which are worked out when they are first asked for."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import partial

import jax.numpy as jnp
import numpy as np

from bayesplan_backends.expressions import Expr, Program, stage, widest
from bayesplan_backends.threads import Workers, serial_blas, slices

from ..graph import Graph, Node, Values

MAX_DRAW_BYTES = 16e9


class Draws(Mapping[str, np.ndarray]):
    """NumPy arrays of shape (chain, draw, *shape)."""

    def __init__(
        self,
        known: Mapping[str, np.ndarray],
        pending: Mapping[str, Callable[[], np.ndarray]] = {},
        hint: str = "",
    ) -> None:
        """`hint` is for whoever asks for a name that is in neither."""
        self.known, self._pending, self._hint = dict(known), pending, hint
        self._names = dict.fromkeys([*pending, *known])

    def __getitem__(self, name: str) -> np.ndarray:
        if name not in self._names:
            raise KeyError(f"There is no {name!r}, only {list(self._names)}.{self._hint}")
        if name not in self.known:
            self.known[name] = self._pending[name]()
        return self.known[name]

    def __contains__(self, name: object) -> bool:
        return name in self._names

    def __iter__(self) -> Iterator[str]:
        return iter(self._names)

    def __len__(self) -> int:
        return len(self._names)

    def __repr__(self) -> str:
        return f"Draws({', '.join(self._names)})"


def batches(draws: int, elements: int) -> list[slice]:
    """Few enough draws at a time that a pass over them stays in the processor's cache."""
    return slices(draws, max(2**18 // max(elements, 1), 1))


def over_draws(
    function: Callable[[Values, int], np.ndarray],
    like: Expr,
    draws: Mapping[str, np.ndarray],
    others: Iterable[Expr] = (),
) -> np.ndarray:
    """A function of batches of values, shaped like `like`, which reads what it and `others` do."""
    arrays = {name: draws[name] for each in (like, *others) for name in each.symbols}
    chains, count = next(iter((arrays or draws).values())).shape[:2]
    if (needed := 8 * chains * count * like.size) > MAX_DRAW_BYTES:
        raise MemoryError(
            f"That array would take {needed / 1e9:,.0f} GB, and the limit is"
            f" {MAX_DRAW_BYTES / 1e9:.0f} GB. Fit with fewer draws."
        )
    result = np.empty((chains, count, *like.shape), like.dtype)

    def job(where: tuple[int, slice]) -> None:
        values = {name: array[where] for name, array in arrays.items()}
        result[where] = function(values, len(result[where]))

    pieces = batches(count, widest([like]))
    with serial_blas():
        Workers().map(job, [(chain, rows) for chain in range(chains) for rows in pieces])
    return result


def calculated(expr: Expr, draws: Mapping[str, np.ndarray]) -> np.ndarray:
    return over_draws(Program(expr), expr, draws)


def total_density(nodes: Iterable[Node], draws: Mapping[str, np.ndarray]) -> np.ndarray:
    """The sum of the nodes' log densities at each draw."""
    total = stage(lambda terms: sum(map(jnp.sum, terms), jnp.zeros(())), [n.density for n in nodes])
    return calculated(total, draws)


def evenly(count: int, held: int) -> slice | np.ndarray:
    """An index of `count` draws spread over those held, which makes no copy if that is all."""
    return slice(None) if count == held else np.arange(count) * held // count


def with_calculations(graph: Graph, known: Values) -> Draws:
    """In the graph's order, with every `det` node whose inputs are known."""
    pending = {
        name: partial(calculated, node.value, known)
        for name, node in graph.nodes.items()
        if name in known or (node.kind == "det" and node.value.symbols <= known.keys())
    }
    return Draws(
        known, pending, " See the task's `keep`." * (not known.keys() >= set(graph.latents))
    )
