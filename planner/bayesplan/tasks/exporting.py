"""A result in ArviZ's container."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

if TYPE_CHECKING:
    from .result import Result

MAX_LIKELIHOOD_BYTES = 4e9


def _groups(result: "Result", names: Sequence[str]) -> dict[str, dict[str, np.ndarray]]:
    if not result.draws:
        raise ValueError(f"A {result.kind} result has no draws to hand to ArviZ.")
    from_prior = result.kind == "simulation" and result.record.backend == "prior draws"
    stem = "prior" if from_prior else "posterior"
    groups: dict[str, dict[str, np.ndarray]] = {}
    for name in names or result.draws:
        values = result.draws[name]
        group = f"{stem}_predictive" if result.nodes[name].kind == "observed" else stem
        groups.setdefault(group, {})[name] = values
    return groups | {"sample_stats": {**result.sample_stats}, "observed_data": {**result.observed}}


def to_arviz(result: "Result", names: Sequence[str], *, log_likelihood: bool) -> Any:
    import arviz  # noqa: PLC0415

    groups, nodes = _groups(result, names), result.nodes
    dims = {name: list(nodes[name].dims) for name in nodes}
    coords = {
        node.dims[axis]: list(labels)
        for node in nodes.values()
        for axis, labels in node.labels.items()
    }
    count = result.record.budget["chains"] * result.record.budget["draws"]
    needed = 8 * count * sum(nodes[name].size for name in result.log_likelihood)
    if log_likelihood and needed > MAX_LIKELIHOOD_BYTES:
        raise MemoryError(
            f"The log likelihood would take {needed / 1e9:,.0f} GB, and the limit is"
            f" {MAX_LIKELIHOOD_BYTES / 1e9:.0f} GB. Pass log_likelihood=False."
        )
    groups["log_likelihood"] = {}
    for name in result.log_likelihood if log_likelihood else ():
        values = result.log_likelihood[name]
        if (missing := np.isnan(values[0, 0])).any():  # loo would choke on masked rows
            values = values[:, :, ~missing]
        if values.shape[2:] != nodes[name].shape[: values.ndim - 2] or missing.any():
            name = f"{name} (observed rows)"
        groups["log_likelihood"][name] = values
    groups = {group: values for group, values in groups.items() if values}

    is_old = arviz.__version__.startswith("0.")
    convert = arviz.dict_to_dataset
    datasets = {}
    for group, arrays in groups.items():
        leading = [] if group == "observed_data" else ["chain", "draw"]
        own = {k: dims[k][: np.ndim(v) - len(leading)] for k, v in arrays.items() if k in dims}
        own = {} if group == "sample_stats" else own
        axes = {"default_dims" if is_old else "sample_dims": leading}
        datasets[group] = convert(arrays, dims=own, coords=coords, **axes)
        datasets[group].attrs.update(accuracy=result.record.accuracy, sampler=result.record.backend)
    if is_old:
        return arviz.InferenceData(**datasets)
    import xarray  # noqa: PLC0415

    return xarray.DataTree.from_dict(datasets)
