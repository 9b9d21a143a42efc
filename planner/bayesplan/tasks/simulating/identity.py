"""Which elements of a latent are the same things under new data, and which are new ones."""

import numpy as np

from bayesplan_backends.expressions import operations

from ...graph import Graph, Node, Values
from ...graph.retracing import Opened, observations
from ...structure.dependence import Dependence, Entangled


def is_continued(old: np.ndarray, new: np.ndarray) -> bool:
    """Whether the two agree as far as both go."""
    shared = tuple(map(slice, map(min, old.shape, new.shape)))
    return old.ndim == new.ndim and np.array_equal(old[shared], new[shared], equal_nan=True)


def _arrays(graph: Graph, observed: Values) -> Values:
    return {name: graph[name].value.cached for name in graph.names("const")} | observed


def replaced_rows(graph: Graph, new: Opened) -> set[tuple[int, int]]:
    """The old and the new length of each input whose rows are no longer the fitted ones."""
    before, after = _arrays(graph, observations(graph)), _arrays(new.graph, new.data)
    return {
        (len(before[name]), len(array))
        for name, array in after.items()
        if name in before
        and array.ndim
        and before[name].ndim
        and not is_continued(before[name], array)
    }


def _is_looked_up(graph: Graph, name: str) -> bool:
    """Through an array of indices, so that its elements go by their labels."""
    densities = [graph[each].density for each in graph.names("latent", "observed")]
    return any(
        op.name == "gather" and op.args[1].is_constant and name in op.args[0].symbols
        for op in operations(densities, lambda expr: name not in expr.symbols)
        if op.outputs[0].size > 1
    )


def _is_shared(graph: Graph, node: Node) -> bool:
    """Whether every observation that reads the latent reads all of it, as with coefficients."""
    readers = (graph[name].density for name in graph.names("observed"))
    try:
        links = [Dependence([node.value])(each) for each in readers if each.size > 1]
    except Entangled:
        return True
    counts = np.concatenate([np.zeros(0), *(np.diff(each.indptr) for each in links)])
    return bool(counts.any() and np.isin(counts, (0, node.value.size)).all())


def goes_by_row(graph: Graph, new: Node, rows: set[tuple[int, int]]) -> bool:
    """Whether the latent has an element for each row of an input whose rows were replaced."""
    old = graph[new.name]
    sizes = set(zip(old.shape, new.shape))
    grows_alike = any(b - a == d - c != 0 for a, b in sizes for c, d in rows)
    is_as_long = (
        any(a > 1 for a, _ in sizes & rows) and not grows_alike and not _is_shared(graph, old)
    )
    return (grows_alike or is_as_long) and not _is_looked_up(graph, new.name)


def resized(values: np.ndarray, shape: tuple[int, ...]) -> tuple[np.ndarray, np.ndarray]:
    """(chain, draw, ...) values cut or padded to `shape`, and where they are not padding."""
    if values.shape[2:] == shape:
        return values, np.asarray(True)
    shared = tuple(map(slice, map(min, values.shape[2:], shape)))
    padded, known = np.zeros((*values.shape[:2], *shape), values.dtype), np.zeros(shape, bool)
    padded[:, :, *shared], known[shared] = values[:, :, *shared], True
    return padded, known
