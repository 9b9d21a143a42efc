"""New values of a model's arguments, set beside those that it was fitted to."""

import sys
from collections.abc import Collection
from typing import Any

import jax
import numpy as np

from ..errors import ModelError
from .data import Input, categories, clean, is_column


def _recoded(new: Any, labels: tuple[str, ...], name: str) -> Input:
    if categories(new):
        coded = clean(new, name)
        texts = [coded.labels[code] for code in coded.value]
    else:
        texts = list(map(str, new))
        if np.asarray(new).dtype.kind in "iuf" and not labels[0].lstrip("-")[:1].isdigit():
            raise ModelError(f"give labels such as {labels[0]!r}, not codes.", name)
    code = {label: k for k, label in enumerate(dict.fromkeys([*labels, *texts]))}
    return Input(np.array([code[each] for each in texts], np.int64), tuple(code))


def _table(new: Any, fitted: Any, name: str, *, is_matrix: bool) -> Any:
    if is_matrix and (strays := set(fitted.columns) ^ set(new.columns)):
        raise ModelError(
            f"the new and the fitted table differ in the columns {sorted(map(str, strays))[:8]}."
            " Give it the same ones; for dummies, new.reindex(columns=old.columns, fill_value=0).",
            name,
        )
    shared = [column for column in fitted.columns if column in new.columns]
    for column in shared:
        known, given = categories(fitted[column]), categories(new[column])
        if known and (not given or given[1][: len(known[1])] != known[1]):
            raise ModelError(
                f"the column {column!r} must be a categorical that starts with the fitted"
                " categories, in their order, or its codes would mean other groups.",
                name,
            )
    return new[[*shared, *(column for column in new.columns if column not in shared)]]


def relabelled(new: Any, fitted: Any, name: str, arrays: Collection[str]) -> Any:
    """In the fitted numbering: its categories first, and its order of columns.

    `arrays` names the arguments that the model was handed as arrays.
    """
    if type(fitted) is dict and type(new) is dict:
        return {k: relabelled(v, fitted.get(k), f"{name}[{k!r}]", arrays) for k, v in new.items()}
    if hasattr(fitted, "columns") and hasattr(new, "columns"):
        return _table(new, fitted, name, is_matrix=name in arrays)
    if new is not None and (known := categories(fitted)):
        return _recoded(new, known[1], name)
    if fitted is not None and categories(new):
        raise ModelError("the fit had plain numbers here, so give numbers again.", name)
    was_array = is_column(fitted) or isinstance(fitted, np.ndarray | jax.Array)
    return clean(new, name) if was_array and isinstance(new, list) else new


def appended(fitted: Any, new: Any, rows: Collection[int]) -> Any:
    """The fitted rows and then the new, for each array whose fitted length is one of `rows`."""
    if type(fitted) is dict and type(new) is dict:
        return {key: appended(fitted.get(key), value, rows) for key, value in new.items()}
    if new is None or not hasattr(fitted, "__len__") or np.shape(fitted)[:1] not in zip(rows):
        return new
    if hasattr(fitted, "columns") and type(fitted) is type(new):  # of pandas or of polars
        return sys.modules[type(new).__module__.split(".")[0]].concat([fitted[new.columns], new])
    joined = np.concatenate([clean(each, "").value for each in (fitted, new)])
    return jax.numpy.asarray(joined) if isinstance(fitted, jax.Array) else joined


def aligned(new: Any, fitted: Any) -> Any:
    """For a refit: familiar labels keep their codes, and familiar columns their order.

    With labels that the fit never saw, or with sizes among the data, it is a data set of its own.
    """
    if type(fitted) is dict and type(new) is dict:
        has_sizes = any(type(each) is int or isinstance(each, np.integer) for each in new.values())
        return new if has_sizes else {k: aligned(v, fitted.get(k)) for k, v in new.items()}
    if hasattr(fitted, "columns") and hasattr(new, "columns"):
        return new[list(fitted.columns)] if set(new.columns) == set(fitted.columns) else new
    if new is None or not (known := categories(fitted)):
        return new
    if given := categories(new):
        if given[0].min(initial=0) < 0 or not set(given[1]) <= set(known[1]):
            return new
    elif np.asarray(new).dtype.kind not in "OUT":
        return new
    return _recoded(new, known[1], "")
