"""The saved form of a result."""

from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING, Any

import numpy as np

from bayesplan_backends.archive import FilePath, write_archive

from ..errors import Frozen
from .draws import Draws
from .record import Check, Component, Record

if TYPE_CHECKING:
    from .result import Result

KIND, FORMAT = "result", 1
GROUPS = ("draws", "sample_stats", "log_likelihood", "observed", "values", "standard_errors")
MAX_DERIVED_BYTES = 2e8
"""A larger array that follows from the draws and the model is left to be worked out again."""


class SavedApproximation(Frozen):
    method: str
    variables: tuple[str, ...]
    pareto_k: float
    log_evidence: float | None


class Manifest(Frozen):
    kind: str
    plan: dict[str, Any]
    record: Record
    warnings: tuple[str, ...]
    components: tuple[Component, ...]
    checks: tuple[Check, ...]
    approximations: tuple[SavedApproximation, ...]
    arrays: tuple[tuple[str, str], ...]
    """The group and the name of each array, in the file's order."""


def _arrays(result: "Result", most_derived: float) -> Iterator[tuple[str, str, np.ndarray]]:
    count = result.record.budget["chains"] * result.record.budget["draws"]
    for group in GROUPS:
        arrays: Mapping[str, np.ndarray] = getattr(result, group)
        for name in arrays:
            # A posterior's derived arrays can be had again from its graph; a prediction's cannot.
            is_derived = isinstance(arrays, Draws) and result.kind == "posterior"
            is_derived = is_derived and result.nodes[name].kind != "latent" and bool(result.graph)
            if not (is_derived and 8 * count * result.nodes[name].size > most_derived):
                yield group, name, arrays[name]
    for k, each in enumerate(result.approximations):
        yield from ((f"mode {k}", name, array) for name, array in (each.mode or {}).items())
        yield from ((f"axes {k}", name, array) for name, array in (each.axes or {}).items())
        if each.covariance is not None:
            yield f"covariance {k}", "", each.covariance


def packed(result: "Result", most_derived: float) -> tuple[Manifest, list[np.ndarray]]:
    """`most_derived` is the size in bytes up to which arrays that a graph can restore are kept."""
    arrays = list(_arrays(result, most_derived))
    manifest = Manifest(
        kind=result.kind,
        plan=result.plan.model_dump(mode="json"),
        record=result.record,
        warnings=result.warnings,
        components=result.components,
        checks=tuple(result.checks.values()),
        approximations=tuple(
            SavedApproximation.model_validate(each, from_attributes=True)
            for each in result.approximations
        ),
        arrays=tuple((group, name) for group, name, _ in arrays),
    )
    return manifest, [array for *_, array in arrays]


def save(result: "Result", path: FilePath) -> None:
    manifest, arrays = packed(result, MAX_DERIVED_BYTES)
    write_archive(path, KIND, FORMAT, manifest.model_dump(mode="json"), arrays)
