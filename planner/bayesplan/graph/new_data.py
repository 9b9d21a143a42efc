"""New values of a model's arguments, set beside those that it was fitted to."""

import sys
from collections.abc import Collection
from typing import Any

import jax
import numpy as np

from ..errors import ModelError
from .data import categories, clean, is_column


def _library(value: Any) -> Any:
    """pandas or polars, whichever made it."""
    return sys.modules[type(value).__module__.split(".")[0]]


def _is_table(value: Any) -> bool:
    return hasattr(value, "columns")


def _texts(column: Any, name: str) -> list[str]:
    if not categories(column):
        return list(map(str, column))
    coded = clean(column, name)
    return [coded.labels[code] for code in coded.value]


def _recoded(new: Any, fitted: Any, labels: tuple[str, ...], name: str) -> Any:
    """A categorical like the fitted one: its labels first, and then any others."""
    is_numeric = not categories(new) and np.asarray(new).dtype.kind in "iuf"
    if is_numeric and not labels[0].lstrip("-")[:1].isdigit():
        raise ModelError(f"give labels such as {labels[0]!r}, not codes.", name)
    texts, library = _texts(new, name), _library(fitted)
    every = list(dict.fromkeys([*labels, *texts]))
    if library.__name__ == "polars":
        return library.Series(fitted.name, texts, dtype=library.Enum(every))
    recoded = library.Categorical(texts, every)
    return library.Series(recoded) if hasattr(fitted, "cat") else recoded


def _recoded_table(new: Any, fitted: Any) -> Any:
    shared = [column for column in fitted.columns if column in new.columns]
    new = new[[*shared, *(column for column in new.columns if column not in shared)]]
    for column in shared:
        if known := categories(fitted[column]):
            recoded = _recoded(new[column], fitted[column], known[1], str(column))
            is_polars = hasattr(new, "with_columns")
            new = new.with_columns(recoded) if is_polars else new.assign(**{column: recoded.array})
    return new


def relabelled(new: Any, fitted: Any, name: str, arrays: Collection[str] = ()) -> Any:
    """In the fitted numbering: its categories first, and its order of columns.

    `arrays` names the arguments that the model was handed as arrays.
    """
    if type(fitted) is dict and type(new) is dict:
        return {k: relabelled(v, fitted.get(k), f"{name}[{k!r}]", arrays) for k, v in new.items()}
    if _is_table(fitted) and _is_table(new):
        if name in arrays and (strays := set(fitted.columns) ^ set(new.columns)):
            raise ModelError(
                f"the two tables differ in the columns {sorted(map(str, strays))[:8]}. Give it the"
                " fitted ones; for dummies, new.reindex(columns=old.columns, fill_value=0).",
                name,
            )
        return _recoded_table(new, fitted)
    if new is not None and (known := categories(fitted)):
        return _recoded(new, fitted, known[1], name)
    if fitted is not None and categories(new):
        raise ModelError("the fit had plain numbers here, so give numbers again.", name)
    was_array = is_column(fitted) or isinstance(fitted, np.ndarray | jax.Array)
    return clean(new, name).value if was_array and isinstance(new, list) else new


def is_familiar(new: Any, fitted: Any) -> bool:
    """Whether it has no label that the fitted value lacks, nor a size that might count them."""
    if type(fitted) is dict and type(new) is dict:
        return all(is_familiar(value, fitted.get(key)) for key, value in new.items())
    if _is_table(fitted) and _is_table(new):
        columns = set(fitted.columns) & set(new.columns)
        return all(is_familiar(new[column], fitted[column]) for column in columns)
    if new is not None and (known := categories(fitted)):
        return set(_texts(new, "data")) <= set(known[1])
    return not (type(new) is int or isinstance(new, np.integer) or categories(new))


def appended(fitted: Any, new: Any, rows: Collection[int]) -> Any:
    """The fitted rows and then the new, for each array whose fitted length is one of `rows`."""
    if type(fitted) is dict and type(new) is dict:
        return {key: appended(fitted.get(key), value, rows) for key, value in new.items()}
    if new is None or not hasattr(fitted, "__len__") or np.shape(fitted)[:1] not in zip(rows):
        return new
    if _is_table(fitted) and type(fitted) is type(new):
        return _library(new).concat([_recoded_table(fitted[list(new.columns)], new), new])
    if known := categories(new):
        return _recoded([*_texts(fitted, ""), *_texts(new, "")], new, known[1], "")
    joined = np.concatenate([clean(each, "").value for each in (fitted, new)])
    return jax.numpy.asarray(joined) if isinstance(fitted, jax.Array) else joined
