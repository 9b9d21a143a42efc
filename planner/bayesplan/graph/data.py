"""Data as users hold it, turned into clean arrays that the graph owns."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import jax
import numpy as np
from scipy import sparse

from ..errors import ModelError


@dataclass(frozen=True)
class Input:
    """An array that the user handed over, with the labels that came with it."""

    value: np.ndarray
    labels: tuple[str, ...] = ()
    """The categories that its codes stand for, or the names of its columns."""


def is_column(value: Any) -> bool:
    """A pandas or polars series, index or categorical."""
    return hasattr(value, "to_numpy") and not hasattr(value, "columns")


def categories(column: Any) -> tuple[np.ndarray, tuple[str, ...]] | None:
    """Codes, -1 where missing, and labels of a categorical column."""
    kind = str(getattr(column, "dtype", ""))
    if kind == "category":
        categorical = getattr(column, "cat", column)
        return np.asarray(categorical.codes, np.int64), tuple(map(str, categorical.categories))
    if kind.startswith(("Categorical", "Enum")):  # polars
        text = column.cast(str).to_list()
        is_enum = kind.startswith("Enum")
        labels = column.dtype.categories.to_list() if is_enum else sorted({*text} - {None})
        code = {label: position for position, label in enumerate(labels)}
        return np.array([code.get(each, -1) for each in text], np.int64), tuple(labels)
    return None


def first_places(where: np.ndarray, most: int = 5) -> str:
    """The first few true positions, for a message."""
    if where.ndim == 0:
        return "its only element"
    places = np.argwhere(where)
    shown = [str(each[0] if where.ndim == 1 else tuple(each)) for each in places[:most].tolist()]
    more = f" and {len(places) - most:,} more" if len(places) > most else ""
    noun = ("row" if where.ndim == 1 else "element") + "s" * (len(places) > 1)
    return f"{noun} {', '.join(shown)}{more}"


def widened(array: np.ndarray) -> np.ndarray:
    """A private copy in 64 bits, so that nothing rounds, wraps round or changes later."""
    wide = {"f": np.float64, "i": np.int64, "u": np.int64, "c": np.complex128}
    return np.array(array, wide.get(array.dtype.kind, array.dtype))


def clean(value: Any, name: str) -> Input:
    """Missing entries become NaN; categories become their codes."""
    if coded := categories(value):
        if (coded[0] < 0).any():
            raise ModelError(
                f"the categorical has missing values at {first_places(coded[0] < 0)}. Drop those"
                " rows or give them a category of their own.",
                name,
            )
        return Input(*coded)
    labels = tuple(map(str, getattr(value, "columns", ())))
    try:
        value = value.toarray() if sparse.issparse(value) else value
        if isinstance(value, np.ma.MaskedArray):
            value = np.ma.filled(value.astype(float), np.nan)
        array = np.asarray(value)
        if array.dtype == object:
            array = np.asarray(value.fillna(np.nan) if hasattr(value, "isna") else value)
            missing = np.vectorize(lambda x: x is None or str(x) == "<NA>", otypes=[bool])(array)
            array = np.array(np.where(missing, np.nan, array).tolist())
    except (TypeError, ValueError) as error:
        raise ModelError(f"this is not a rectangular array of numbers ({error}).", name) from error
    if array.dtype.kind not in "biufc":
        raise ModelError(
            f"the data holds {array.dtype} values such as {array.ravel()[:1].tolist()}, not"
            " numbers. Encode groups as a categorical column or as integers from 0.",
            name,
        )
    return Input(widened(array), labels)


def inputs_behind(arrays: Iterable[Any], inputs: dict[str, Input]) -> list[str]:
    """The names of the inputs that these arrays are, or are views of."""
    views = [np.asarray(a) for a in arrays if isinstance(a, np.ndarray | jax.Array) and a.ndim]
    return [
        name
        for name, each in inputs.items()
        if any(np.may_share_memory(view, each.value) for view in views)
    ]
