"""A saved result read back."""

import copyreg
from collections import defaultdict
from dataclasses import replace

import numpy as np

from bayesplan_backends.archive import FilePath, damaged, read_archive

from ..errors import ModelError
from ..graph import Graph
from ..graph.assembly import traced
from ..graph.fingerprint import fingerprints
from ..graph.source import Source
from .draws import Draws
from .fitting.approximating import Approximation
from .plan import Plan
from .posterior import derived
from .result import Result
from .saving import FORMAT, GROUPS, KIND, Manifest, packed

_HINT = " A large `det` node is not saved: bp.load(path, graph) works it out again."


def _assembled(manifest: Manifest, arrays: list[np.ndarray]) -> Result:
    groups: dict[str, dict[str, np.ndarray]] = defaultdict(dict)
    for (group, name), array in zip(manifest.arrays, arrays, strict=True):
        groups[group][name] = array
    plan, budget = Plan.model_validate(manifest.plan), manifest.record.budget
    shapes = {node.name: node.shape for node in plan.nodes}
    for group, leading in (("draws", (budget["chains"], budget["draws"])), ("values", ())):
        for name, array in groups[group].items():
            if array.shape != (*leading, *shapes[name]):
                raise ValueError(f"{name!r} has the wrong shape")
    approximations = tuple(
        Approximation(
            **dict(each),
            mode=groups.get(f"mode {k}"),
            axes=groups.get(f"axes {k}"),
            covariance=groups[f"covariance {k}"].get(""),
        )
        for k, each in enumerate(manifest.approximations)
    )
    return Result(
        manifest.kind,
        plan,
        manifest.record,
        manifest.warnings,
        None,
        **{group: Draws(groups[group], hint=_HINT * (group == "draws")) for group in GROUPS},
        approximations=approximations,
        components=manifest.components,
        checks={each.name: each for each in manifest.checks},
    )


def _attached(result: Result, graph: Graph) -> Result:
    if (result.record.model_fingerprint, result.record.data_fingerprint) != fingerprints(graph):
        raise ModelError(
            "The result came from another model or other data than this graph, or was traced by"
            " other versions of JAX or NumPyro. Load it without a graph."
        )
    if result.kind != "posterior":
        return replace(result, graph=graph)
    latents = {name: result.draws[name] for name in graph.latents if name in result.draws}
    return replace(result, graph=graph, **derived(graph, latents))


def load(path: FilePath, graph: Graph | None = None) -> Result:
    """What `result.save` wrote. With the graph that it came from, it can be checked again."""
    content, arrays = read_archive(path, KIND, FORMAT)
    try:
        result = _assembled(Manifest.model_validate(content), arrays)
    except (ValueError, KeyError) as error:
        raise damaged(path, error) from error
    return result if graph is None else _attached(result, graph)


def _unpickled(manifest: Manifest, arrays: list[np.ndarray], source: Source | None) -> Result:
    result = _assembled(manifest, arrays)
    try:
        return result if source is None else _attached(result, traced(source))
    except ModelError:
        lost = (
            "The model function no longer gives the graph that was fitted, so it is not attached."
        )
        return replace(result, warnings=(*result.warnings, lost))


copyreg.pickle(
    Result, lambda result: (_unpickled, (*packed(result, 0), result.graph and result.graph.source))
)
