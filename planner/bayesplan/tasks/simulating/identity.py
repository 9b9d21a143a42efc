"""Which elements of a latent are the same things under new data, and which are new ones."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from bayesplan_backends.expressions import operations

from ...errors import ModelError
from ...graph import Graph, Node, Values
from ...graph.opening import Opened
from ...graph.retracing import observations
from ...structure.dependence import Dependence, Entangled


def is_continued(old: np.ndarray, new: np.ndarray) -> bool:
    """Whether the new array starts with the whole of the old."""
    has_nan = old.dtype.kind in "fc" and new.dtype.kind in "fc"
    return old.ndim == new.ndim and np.array_equal(old, new[*map(slice, old.shape)], has_nan)


def _arrays(values: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, np.ndarray]]:
    """By the names of inputs. A table that is not all numbers is compared as text."""
    for key, value in values.items():
        name = f"{prefix}[{key!r}]" if prefix else key
        if type(value) is dict:
            yield from _arrays(value, name)
        elif hasattr(value, "__array__") and (array := np.asarray(value)).ndim:
            yield name, array if array.dtype.kind in "biufc" else array.astype(str)


def _inputs(graph: Graph, arguments: Mapping[str, Any], observed: Values) -> Values:
    constants = {name: graph[name].value.cached for name in graph.names("const")}
    return dict(
        _arrays({k: v for k, v in arguments.items() if k not in constants} | constants | observed)
    )


def replaced_rows(graph: Graph, new: Opened, data: Mapping[str, Any]) -> set[tuple[int, int]]:
    """The old and the new length of each input whose rows are no longer the fitted ones."""
    assert graph.source is not None
    fitted = {name: value for name, value in graph.source.arguments.items() if name in data}
    before, after = _inputs(graph, fitted, observations(graph)), _inputs(new.graph, data, new.data)
    return {
        (len(before[name]), len(array))
        for name, array in after.items()
        if name in before and not is_continued(before[name], array)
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


def goes_by_row(graph: Graph, opened: Graph, new: Node, rows: set[tuple[int, int]]) -> bool:
    """Whether the latent has an element for each row of an input whose rows were replaced."""
    old = graph[new.name]
    sizes = set(zip(old.shape, new.shape))
    grows_alike = any(b - a == d - c != 0 for a, b in sizes for c, d in rows)
    is_as_long = (
        any(a > 1 for a, _ in sizes & rows) and not grows_alike and not _is_shared(graph, old)
    )
    return (grows_alike or is_as_long) and (new.in_scan or not _is_looked_up(opened, new.name))


def check_columns(graph: Graph, new: Graph) -> None:
    """Coefficients would silently be dropped, or drawn from their prior."""
    for name in set(graph.names("const")) & set(new.names("const")):
        before, after = graph[name].shape, new[name].shape
        sizes = {graph[k].shape + new[k].shape for k in graph.latents if k in new.nodes}
        if before[:1] != before[1:] != after[1:] and before[1:] + after[1:] in sizes:
            raise ModelError(f"its rows had shape {before[1:]} in the fit, not {after[1:]}.", name)


def resized(values: np.ndarray, shape: tuple[int, ...]) -> tuple[np.ndarray, np.ndarray]:
    """(chain, draw, ...) values cut or padded to `shape`, and where they are not padding."""
    if values.shape[2:] == shape:
        return values, np.asarray(True)
    shared = tuple(map(slice, map(min, values.shape[2:], shape)))
    padded, known = np.zeros((*values.shape[:2], *shape), values.dtype), np.zeros(shape, bool)
    padded[:, :, *shared], known[shared] = values[:, :, *shared], True
    return padded, known
