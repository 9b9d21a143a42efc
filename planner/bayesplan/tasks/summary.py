"""Posterior statistics, one row an element."""

import itertools
from collections.abc import Iterable, Iterator, Mapping

import numpy as np
from rich.console import Group, RenderableType

from bayesplan_backends.samplers.diagnostics import diagnose, monte_carlo_error

from ..graph import Graph
from ..planning.table import as_text, grid, plain

COLUMNS = ("mean", "sd", "q5", "median", "q95", "mcse", "ess_bulk", "ess_tail", "rhat")


def element_labels(graph: Graph, name: str) -> list[str]:
    named = graph.labels.get(name, {})
    axes = [named.get(axis) or map(str, range(size)) for axis, size in enumerate(graph[name].shape)]
    return [f"{name}[{', '.join(index)}]" if index else name for index in itertools.product(*axes)]


def statistics(draws: np.ndarray) -> np.ndarray:
    """An (element, column) table from (chain, draw, element) draws."""
    draws = draws.astype(float, copy=False)
    pooled, found = draws.reshape(-1, draws.shape[2]), diagnose(draws)
    spread = pooled.std(axis=0, ddof=min(len(pooled) - 1, 1))
    quantiles = np.quantile(pooled, [0.05, 0.5, 0.95], axis=0)
    mixing = found.ess_bulk, found.ess_tail, found.rhat
    return np.column_stack(
        [pooled.mean(axis=0), spread, *quantiles, monte_carlo_error(draws), *mixing]
    )


def _cells(row: np.ndarray) -> list[str]:
    """Enough digits to tell the quantiles apart, however large the mean."""
    magnitude = np.abs(row[[0, 2, 4]]).max()
    ratio = magnitude / row[1] if row[1] > 0 and np.isfinite(magnitude) else 1
    digits = int(np.clip(np.log10(max(ratio, 1)) + 3, 3, 15))
    formats = [f".{digits}g", ".3g", *[f".{digits}g"] * 3, ".1g", ".0f", ".0f", ".3f"]
    return [format(value, spec) if np.isfinite(value) else "-" for value, spec in zip(row, formats)]


class Summary(Mapping[str, dict[str, float]]):
    """`summary["beta[0]"]["mean"]`. For a data frame: `pandas.DataFrame(dict(summary)).T`."""

    def __init__(
        self, labels: Iterable[str], table: np.ndarray, hidden: int, pareto_k: float | None
    ) -> None:
        """An approximation has no chains to compare: its last column is Pareto k."""
        self.columns = COLUMNS if pareto_k is None else (*COLUMNS[:-1], "pareto_k")
        table[:, -1] = table[:, -1] if pareto_k is None else pareto_k
        self._rows, self._hidden = dict(zip(labels, table)), hidden

    @classmethod
    def of(
        cls,
        graph: Graph,
        draws: Mapping[str, np.ndarray],
        names: Iterable[str],
        each: int | None = None,
        pareto_k: float | None = None,
    ) -> "Summary":
        """With `each`, only that many of each variable's varying elements."""
        labels: list[str] = []
        tables, hidden = [np.zeros((0, len(COLUMNS)))], 0
        for name in names:
            flat = draws[name].reshape(*draws[name].shape[:2], graph[name].value.size)
            own = element_labels(graph, name)
            if each is not None and len(own) > each + 1:
                shown = np.flatnonzero((flat[0, :50] != flat[0, 0]).any(axis=0))[:each]
                hidden, flat, own = (
                    hidden + len(own) - len(shown),
                    flat[..., shown],
                    [own[k] for k in shown],
                )
            parts = (
                {".real": flat.real, ".imag": flat.imag} if flat.dtype.kind == "c" else {"": flat}
            )
            for suffix, part in parts.items() if own else ():
                labels += [label + suffix for label in own]
                tables.append(statistics(part))
        return cls(labels, np.vstack(tables), hidden, pareto_k)

    def __getitem__(self, label: str) -> dict[str, float]:
        return dict(zip(self.columns, self._rows[label].tolist()))

    def __iter__(self) -> Iterator[str]:
        return iter(self._rows)

    def __len__(self) -> int:
        return len(self._rows)

    def view(self, columns: Iterable[str] = COLUMNS, most: int = 40) -> RenderableType:
        shown = [COLUMNS.index(column) for column in columns]
        table = grid("", *(self.columns[k] for k in shown), right=range(1, len(shown) + 1))
        for label, row in itertools.islice(self._rows.items(), most):
            cells = _cells(row)
            table.add_row(plain(label), *(cells[k] for k in shown))
        table.caption = None if self.columns == COLUMNS else "approximate"
        hidden = self._hidden + max(len(self) - most, 0)
        return Group(table, plain(f"and {hidden:,} more", "dim")) if hidden else table

    def __rich__(self) -> RenderableType:
        return self.view()

    def __repr__(self) -> str:
        return as_text(self.view(), 120)
