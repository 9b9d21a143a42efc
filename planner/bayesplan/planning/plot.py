"""A plan as a picture: the graph in layers, its latents coloured by route."""

import re
from typing import Any

import networkx as nx
import numpy as np

from .schedule import SAMPLED, Schedule
from .table import plain

_ROUTES = ("#8ecae6", "#b7e4a8", "#f5c6ec", "#fdf0a6", "#c8b6ff")
_OTHERS = {SAMPLED: "#ffb86b", "observed": "#c9c9c9", "calculated": "white", "latent": "#f0f0f0"}
_KINDS = {"det": "calculated", "const": "calculated", "factor": "observed"}
_CROWD = 30
"""Beyond this many nodes, those whose names differ only in their digits are drawn as one."""


def _network(plan: Schedule) -> nx.DiGraph:
    routes = {name: block.route for block in plan.blocks for name in block.variables}
    is_crowded = len(plan.nodes) > _CROWD
    stems = {n.name: re.sub(r"\d+", "#", n.name) if is_crowded else n.name for n in plan.nodes}
    network: nx.DiGraph = nx.DiGraph()
    for node in plan.nodes:
        stem, role = stems[node.name], routes.get(node.name, _KINDS.get(node.kind, node.kind))
        count = network.nodes.get(stem, {}).get("count", 0) + 1
        network.add_node(stem, node=node, role=role, count=count)
    for node in plan.nodes:
        network.add_edges_from((stems[parent], stems[node.name]) for parent in node.parents)
    network.remove_edges_from(list(nx.selfloop_edges(network)))
    network.remove_nodes_from(
        [k for k in nx.isolates(network) if network.nodes[k]["node"].kind == "const"]
    )
    return network


def _layers(network: nx.DiGraph) -> list[list[str]]:
    """Each node just above its first child, and near the middle of its children."""
    groups = nx.condensation(network)
    order, layers, places = list(network), list[list[str]](), dict[str, float]()
    for generation in nx.topological_generations(groups.reverse()):
        names = sorted((k for g in generation for k in groups.nodes[g]["members"]), key=order.index)
        names.sort(key=lambda k: np.mean([places[c] for c in network[k] if c in places] or [0]))
        places |= {name: (k + 0.5) / len(names) for k, name in enumerate(names)}
        layers.append(names)
    return layers


def plotted(plan: Schedule, ax: Any) -> Any:
    from matplotlib import patches, pyplot  # noqa: PLC0415

    network = _network(plan)
    layers = _layers(network)
    if ax is None:
        inches = 1 + 1.5 * max([3, *map(len, layers)]), 1 + 1.1 * len(layers)
        ax = pyplot.subplots(figsize=np.minimum(inches, 60), layout="constrained")[1]
    roles = dict.fromkeys(nx.get_node_attributes(network, "role").values())
    colours = _OTHERS | dict(zip((role for role in roles if role not in _OTHERS), _ROUTES * 9))
    boxes, depth = {}, {}
    for y, names in enumerate(layers):
        for x, name in enumerate(names):
            node, role, count = (network.nodes[name][key] for key in ("node", "role", "count"))
            size = f"{count} nodes" if count > 1 else " x ".join(f"{n:,}" for n in node.shape)
            lines = (plain(name[:24]).plain, node.family, size)
            shape = "round,pad=0.45" if node.kind == "latent" else "square,pad=0.4"
            box = {"boxstyle": shape, "facecolor": colours[role], "edgecolor": "#444444"}
            label, place = "\n".join(filter(None, lines)), ((x + 0.5) / len(names), y)
            text = {"ha": "center", "va": "center", "fontsize": 9, "parse_math": False}
            boxes[name], depth[name] = ax.text(*place, label, bbox=box, **text), y
    for parent, child in network.edges:
        ends = {"patchA": boxes[parent].get_bbox_patch(), "patchB": boxes[child].get_bbox_patch()}
        bend = f"arc3,rad={0.25 * (depth[parent] - depth[child] != 1)}"
        arrow = {"arrowstyle": "-|>", "color": "#444444", "connectionstyle": bend} | ends
        ax.annotate("", boxes[child].get_position(), boxes[parent].get_position(), arrowprops=arrow)
    keys = [
        patches.Patch(facecolor=colours[role], edgecolor="#444444", label=role) for role in roles
    ]
    ax.legend(handles=keys, loc="upper center", bbox_to_anchor=(0.5, 0), ncols=5, frameon=False)
    ax.set(xlim=(0, 1), ylim=(-0.5, len(layers) - 0.5))
    ax.set_axis_off()
    return ax
