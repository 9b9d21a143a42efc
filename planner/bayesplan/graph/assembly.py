"""From a model function to a checked graph. Both front ends end here."""

from collections.abc import Callable
from dataclasses import replace
from functools import cache
from typing import Any

import numpy as np

from bayesplan_backends.expressions import Op, constant

from .domains import checked_guards
from .indices import check_indices
from .lineage import labels_of, parents_of
from .missing import without_holes
from .nodes import Graph, Input, Node
from .recording import record
from .scatter import scatter


def assemble(model: Callable[[], Any], inputs: dict[str, Input]) -> Graph:
    with np.errstate(all="ignore"):
        sites = record(model, inputs)
        parents = parents_of(sites, inputs)
        sites = {name: replace(node, guards=checked_guards(node)) for name, node in sites.items()}
        seen: set[Op] = set()
        notes = [note for node in sites.values() for note in check_indices(node, inputs, seen)]
        unchecked = Graph(sites)

        @cache
        def probe() -> dict[str, np.ndarray]:
            point = scatter(unchecked, unchecked.latents, np.full(1, 0.3), np.random.default_rng(0))
            return {name: value[0] for name, value in point.items()}

        labels = labels_of(sites, inputs)
        sites = {name: without_holes(node, inputs, probe) for name, node in sites.items()}
    # An argument may share its name with the site that observes it.
    alias = {name: f"{name} (input)" if name in sites else name for name in inputs}
    nodes = {alias[k]: Node(alias[k], "const", constant(each.value)) for k, each in inputs.items()}
    for name, node in sites.items():
        own, read = parents[name]
        nodes[name] = replace(node, parents=(*own, *(alias[each] for each in read)))
    return Graph(nodes, tuple(dict.fromkeys(notes)), labels)
