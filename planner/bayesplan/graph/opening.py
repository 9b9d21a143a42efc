"""A model whose observed nodes are symbols, so that what is drawn for them flows on."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from bayesplan_backends.expressions import Expr, operations, stage, value_of

from ..errors import ModelError
from .assembly import assemble
from .laws import filled, leaves, numpyro_alone
from .lineage import inputs_of
from .new_data import relabelled
from .nodes import Graph, Node
from .recording import run_sites
from .retracing import changed_source, unchanged_source
from .source import Reading


class Opened(NamedTuple):
    graph: Graph
    data: dict[str, np.ndarray]
    """What the model would have observed, where that has the right shape."""
    feeds: Mapping[str, str] = {}
    """For an observed node, the input that its data are, or are a view of."""
    reading: Reading | None = None


def _observed(reading: Reading, graph: Graph) -> dict[str, Expr]:
    def values(latents: dict[str, Any]) -> dict[str, Any]:
        sites = run_sites(reading.model, data=latents)
        return {name: jnp.asarray(sites[name]["value"]) for name in graph.names("observed")}

    with numpyro_alone():
        found = stage(values, {name: graph[name].value for name in graph.latents})
    return {name: expr for name, expr in found.items() if expr.is_constant}


def _is_view(expr: Expr, data: np.ndarray) -> bool:
    alike = expr.shape == data.shape and np.may_share_memory(expr.cached, data)
    return alike and np.array_equal(expr.cached, data, equal_nan=True)


def _rewritten(node: Node, earlier: list[tuple[np.ndarray, Expr]]) -> Node:
    """The node reading an observed node's symbol wherever it reads that node's very array."""
    outputs = [node.value, *leaves(node.law)]
    read = {*outputs, *(arg for op in operations(outputs, lambda e: False) for arg in op.args)}
    new = {
        each: stage(lambda x, dtype=each.dtype: x.astype(dtype), value)
        for each in read
        if each.op is None and each.is_constant and each.shape
        for data, value in earlier
        if _is_view(each, data)
    }
    if not new:
        return node
    parts = [node.value, node.log_density, node.guards, leaves(node.law), leaves(node.unpatched)]
    for op in operations(jax.tree.leaves(parts), set(new).__contains__):  # constant ones too
        new |= zip(op.outputs, op.on([new.get(arg, arg) for arg in op.args]).outputs)
    own, density, guards, law, unpatched = jax.tree.map(lambda each: new.get(each, each), parts)
    laws = {"law": filled(node.law, law), "unpatched": filled(node.unpatched, unpatched)}
    return replace(node, value=own, log_density=density, guards=guards, **laws)


def _flowing(graph: Graph, observed: Mapping[str, Expr]) -> Graph:
    """Models often read the argument that a node observes, and not what `sample` returns."""
    nodes, earlier = dict(graph.nodes), list[tuple[np.ndarray, Expr]]()
    for name, node in graph.nodes.items():
        if earlier and node.kind != "const" and not node.in_scan:
            nodes[name] = _rewritten(node, earlier)
        if name in observed and observed[name].shape == node.shape != ():
            earlier.append((value_of(observed[name]), node.value))
    return replace(graph, nodes=nodes)


def reopened(graph: Graph, data: Mapping[str, Any], dets: Iterable[str] = ()) -> Opened:
    """With the data as they are."""
    sites = [graph[name] for name in graph.names("observed")]
    names = {node.name: node.law.shape() != node.shape for node in sites}

    def build(reading: Reading) -> Opened:
        new = assemble(reading, names | dict.fromkeys(dets, False))
        observed, arrays, feeds = _observed(reading, new), {}, {}
        for name, expr in observed.items():
            feeds[name] = [*inputs_of(expr, reading.inputs), name][0]
            if expr.shape in ((), new[name].shape):
                arrays[name] = np.broadcast_to(value_of(expr), new[name].shape)
            elif name in data or feeds[name] in data:
                raise ModelError(
                    f"the new observations have shape {expr.shape} but their distribution has shape"
                    f" {new[name].shape}. Give every input that has a value for each row.",
                    name,
                )
        return Opened(_flowing(new, observed), arrays, feeds, reading)

    return changed_source(graph, data).build(build)


def in_fitted_terms(graph: Graph, data: Mapping[str, Any]) -> dict[str, Any]:
    """Categories and columns are matched to the fitted ones by their labels."""
    fitted, inputs = unchanged_source(graph).arguments, set(graph.names("const"))
    return {name: relabelled(value, fitted.get(name), name, inputs) for name, value in data.items()}
