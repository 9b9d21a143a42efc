"""The same model traced again: on other data, or with its observations left open."""

import copyreg
from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np
import numpyro.distributions as dist

from bayesplan_backends.expressions import stage, value_of

from ..errors import ModelError
from .assembly import assemble, traced
from .data import relabelled
from .fingerprint import fingerprints
from .laws import numpyro_alone
from .nodes import Graph
from .recording import run_sites
from .source import Reading, Source


def changed_source(graph: Graph, data: Mapping[str, Any]) -> Source:
    if not isinstance(data, Mapping):
        raise TypeError(f"`data` is a dict from names to values, not {type(data).__name__}.")
    assert graph.source is not None
    kinds = {name: graph[name].kind for name in graph.names("observed", "const")}
    return graph.source.with_data(data, kinds)


def _restored(source: Source, expected: tuple[str, str]) -> Graph:
    if fingerprints(graph := traced(source)) != expected:
        raise ModelError(
            "The model function no longer gives the graph that it gave: an argument or a variable"
            " that it reads has changed. Restore that, and pass new values as `data`."
        )
    return graph


# A graph reaches another process as its source, and is traced again there.
copyreg.pickle(Graph, lambda graph: (_restored, (graph.source, fingerprints(graph))))


def _unchanged_source(graph: Graph) -> Source:
    _restored(source := changed_source(graph, {}), fingerprints(graph))
    return source


def with_priors(graph: Graph, priors: Mapping[str, Any]) -> Graph:
    for name, law in priors.items():
        if not isinstance(law, dist.Distribution) or graph[name].in_scan:
            raise ModelError("give a NumPyro distribution for a latent outside any scan.", name)
    source = _unchanged_source(graph)
    return traced(replace(source, priors={**source.priors, **priors}))


def observations(graph: Graph) -> dict[str, np.ndarray]:
    """The data of each observed node, unless they are computed from latents."""
    nodes = (graph[name] for name in graph.names("observed"))
    return {node.name: value_of(node.value) for node in nodes if node.value.is_constant}


class Opened(NamedTuple):
    """A model whose observed nodes are symbols, so that what is drawn for them flows on."""

    graph: Graph
    data: dict[str, np.ndarray]
    """What the model would have observed, where that has the right shape."""
    reading: Reading | None = None


def _given(reading: Reading, graph: Graph) -> dict[str, np.ndarray]:
    def observed(latents: dict[str, Any]) -> dict[str, Any]:
        sites = run_sites(reading.model, data=latents)
        return {name: jnp.asarray(sites[name]["value"]) for name in graph.names("observed")}

    with numpyro_alone():
        found = stage(observed, {name: graph[name].value for name in graph.latents})
    return {
        name: np.broadcast_to(value_of(expr), graph[name].shape)
        for name, expr in found.items()
        if expr.is_constant and expr.shape in ((), graph[name].shape)
    }


def opened(graph: Graph, data: Mapping[str, Any], dets: Iterable[str] = ()) -> Opened:
    """Categories and columns in `data` are matched to the fitted ones by their labels."""
    fitted = _unchanged_source(graph).arguments
    data = {name: relabelled(value, fitted.get(name), name) for name, value in data.items()}
    observed = [graph[name] for name in graph.names("observed")]
    names = {node.name: node.law.shape() != node.shape for node in observed}

    def build(reading: Reading) -> Opened:
        new = assemble(reading, names | dict.fromkeys(dets, False))
        return Opened(new, _given(reading, new), reading)

    return changed_source(graph, data).build(build)
