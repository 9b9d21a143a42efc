"""The same model traced again: on other data, under other priors, or in another process."""

import copyreg
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import numpyro.distributions as dist

from bayesplan_backends.expressions import value_of

from ..errors import ModelError
from .assembly import traced
from .fingerprint import fingerprints
from .nodes import Graph
from .source import Source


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


def unchanged_source(graph: Graph) -> Source:
    _restored(source := changed_source(graph, {}), fingerprints(graph))
    return source


def with_priors(graph: Graph, priors: Mapping[str, Any]) -> Graph:
    for name, law in priors.items():
        if not isinstance(law, dist.Distribution) or graph[name].in_scan:
            raise ModelError("give a NumPyro distribution for a latent outside any scan.", name)
    source = unchanged_source(graph)
    return traced(replace(source, priors={**source.priors, **priors}))


def observations(graph: Graph) -> dict[str, np.ndarray]:
    """The data of each observed node, unless they are computed from latents."""
    nodes = (graph[name] for name in graph.names("observed"))
    return {node.name: value_of(node.value) for node in nodes if node.value.is_constant}
