"""From a model function to a checked graph. Both front ends end here."""

from collections.abc import Mapping
from dataclasses import replace
from functools import cache

import numpy as np

from bayesplan_backends.expressions import Op, constant

from .domains import checked_guards
from .indices import check_indices
from .lineage import labels_of, parents_of
from .missing import without_holes
from .nodes import Graph, Node
from .recording import record
from .scatter import scatter
from .source import Reading, Source


def assemble(reading: Reading, opened: Mapping[str, bool] | None = None) -> Graph:
    """`opened` is as for `record`."""
    model, inputs, declared = reading
    with np.errstate(all="ignore"):
        sites = record(model, inputs, opened or {})
        parents = parents_of(sites, inputs)
        sites = {name: replace(node, guards=checked_guards(node)) for name, node in sites.items()}
        seen: set[Op] = set()
        notes = [note for node in sites.values() for note in check_indices(node, inputs, seen)]
        unchecked = Graph(sites)

        @cache
        def probe() -> dict[str, np.ndarray]:
            point = scatter(unchecked, unchecked.latents, np.full(1, 0.3), np.random.default_rng(0))
            ones = {name: np.ones(sites[name].shape) for name in opened or () if name in sites}
            return ones | {name: value[0] for name, value in point.items()}

        labels, codings = labels_of(sites, inputs)
        sites = {name: without_holes(node, inputs, probe) for name, node in sites.items()}
    # An argument may share its name with the site that observes it.
    alias = {name: f"{name} (input)" if name in sites else name for name in inputs}
    nodes = {alias[k]: Node(alias[k], "const", constant(each.value)) for k, each in inputs.items()}
    for name, node in sites.items():
        own, read = parents[name]
        nodes[name] = replace(node, parents=(*own, *(alias[each] for each in read)))
    if declared is not None:
        nodes = {name: replace(nodes[name], **details) for name, details in declared.items()}
    return Graph(nodes, tuple(dict.fromkeys(notes)), labels, codings)


def traced(source: Source) -> Graph:
    return replace(source.build(assemble), source=source)
