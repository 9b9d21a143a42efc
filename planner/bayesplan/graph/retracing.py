"""The same model traced again: on other data, under other priors, or in another process."""

import copyreg
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import jax
import numpy as np
import numpyro.distributions as dist

from bayesplan_backends.expressions import value_of

from ..errors import ModelError
from .assembly import traced
from .data import clean
from .fingerprint import fingerprints
from .missing import counted
from .new_data import is_familiar, relabelled
from .nodes import Graph
from .source import Source


def _argument_observed(graph: Graph, source: Source, name: str) -> str | None:
    """The argument that is the node's data, and no other node's."""
    observed = observations(graph)
    for argument in source.arguments:
        given = graph.nodes.get(f"{argument} (input)", graph.nodes.get(argument))
        if given and given.kind == "const" and given.shape == graph[name].shape:
            users = [k for k, x in observed.items() if np.may_share_memory(x, given.value.cached)]
            if users == [name] and np.array_equal(observed[name], given.value.cached, True):
                return argument
    return None


def observing(graph: Graph, source: Source, name: str, values: Any) -> Source:
    """With one node's observations replaced, also where the model reads them as its argument."""
    if argument := _argument_observed(graph, source, name):
        is_traceable = isinstance(source.arguments[argument], jax.Array)
        array = clean(values, name).value
        return source.with_arguments({argument: jax.device_put(array) if is_traceable else array})
    return replace(source, observed={**source.observed, name: clean(values, name).value})


def changed_source(graph: Graph, data: Mapping[str, Any]) -> Source:
    """Each name is an argument of the model, or else an observed or a `const` node."""
    if not isinstance(data, Mapping):
        raise TypeError(f"`data` is a dict from names to values, not {type(data).__name__}.")
    assert graph.source is not None
    source, nodes = graph.source, graph.names("observed", "const")
    arguments = source.arguments
    for name, value in data.items():
        if name in arguments:
            source = source.with_arguments({name: value})
        elif name not in nodes:
            names = list(dict.fromkeys([*arguments, *nodes]))[:20]
            raise ModelError(f"There is no argument or data called {name!r}, only {names}.")
        elif graph[name].kind == "observed":
            if not (counted(graph[name]).all() or _argument_observed(graph, source, name)):
                raise ModelError(
                    "it has a mask, which would stay as it was. Replace the argument that its data"
                    f" and its mask come from, one of {list(arguments)}.",
                    name,
                )
            source = observing(graph, source, name, value)
        else:
            source = replace(source, constants={**source.constants, name: clean(value, name)})
    return source


def refitted_source(graph: Graph, data: Mapping[str, Any], *, same_labels: bool = False) -> Source:
    """Familiar categories and columns keep their places. Data with other labels are numbered
    afresh, unless they must have the `same_labels` as the graph's, with any new ones after."""
    assert graph.source is not None
    fitted = graph.source.arguments
    if isinstance(data, Mapping) and (same_labels or is_familiar(dict(data), fitted)):
        data = {name: relabelled(value, fitted.get(name), name) for name, value in data.items()}
    return changed_source(graph, data)


def restored(source: Source, expected: tuple[str, str]) -> Graph:
    if fingerprints(graph := traced(source)) != expected:
        raise ModelError(
            "The model function no longer gives the graph that it gave: a variable that it reads,"
            " or the order of a set, has changed. Restore that, and pass new values as `data`."
        )
    return graph


# A graph reaches another process as its source, and is traced again there.
copyreg.pickle(Graph, lambda graph: (restored, (graph.source, fingerprints(graph))))


def unchanged_source(graph: Graph) -> Source:
    restored(source := changed_source(graph, {}), fingerprints(graph))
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
