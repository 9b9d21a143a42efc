"""A result's statistics, one row an element."""

import itertools
from collections.abc import Iterable, Mapping, Sequence

import numpy as np
from rich.console import Group, RenderableType

from bayesplan_backends.samplers.diagnostics import diagnose, sorted_quantiles
from bayesplan_backends.threads import Workers, slices

from ..graph.outline import Outline
from ..planning.table import Rows, grid, plain

COLUMNS = ("mean", "sd", "q5", "median", "q95", "mcse", "ess_bulk", "ess_tail", "rhat")
_FORMATS = {"sd": ".3g", "standard_error": ".3g", "mcse": ".1g", "ess_bulk": ".0f"}
_FORMATS |= {"ess_tail": ".0f", "rhat": ".3f", "pareto_k": ".3f"}


def statistics(draws: np.ndarray) -> np.ndarray:
    """An (element, column) table from (chain, draw, element) draws."""

    def spread(elements: slice) -> np.ndarray:
        pooled = np.sort(np.concatenate(draws[..., elements]).T.astype(float, order="C"))
        sd = pooled.std(axis=1, ddof=min(pooled.shape[1] - 1, 1))
        return np.column_stack([pooled.mean(axis=1), sd, *sorted_quantiles(pooled)])

    found, table = diagnose(draws), np.vstack(Workers().map(spread, slices(draws.shape[2], 64)))
    return np.column_stack([table, found.mcse, found.ess_bulk, found.ess_tail, found.rhat])


def _real_parts(node: Outline, flat: np.ndarray) -> tuple[list[str], np.ndarray]:
    if flat.dtype.kind != "c":
        return node.elements(), flat
    labels = [label + part for part in (".real", ".imag") for label in node.elements()]
    return labels, np.concatenate([flat.real, flat.imag], axis=-1)


class Summary(Rows[dict[str, float]]):
    """`summary["beta[0]"]["mean"]`. For a data frame: `pandas.DataFrame(dict(summary)).T`."""

    def __init__(
        self, labels: Iterable[str], columns: Sequence[str], table: np.ndarray, hidden: int = 0
    ) -> None:
        """The first column is a location and the second its spread."""
        super().__init__({k: dict(zip(columns, row)) for k, row in zip(labels, table.tolist())})
        self.columns, self._hidden = tuple(columns), hidden

    @classmethod
    def of_draws(
        cls,
        nodes: Iterable[Outline],
        draws: Mapping[str, np.ndarray],
        each: int | None = None,
        pareto_k: float | None = None,
    ) -> "Summary":
        """With `each`, only that many of each variable's varying elements."""
        labels: list[str] = []
        tables, hidden = [np.zeros((0, len(COLUMNS)))], 0
        for node in (node for node in nodes if node.size):
            array = draws[node.name]
            own, flat = _real_parts(node, array.reshape(*array.shape[:2], node.size))
            if each is not None and len(own) > each + 1:
                shown = np.flatnonzero((flat[0, :50] != flat[0, 0]).any(axis=0))[:each]
                hidden += len(own) - len(shown)
                flat, own = flat[..., shown], [own[k] for k in shown]
            labels += own
            tables += [statistics(flat)] if own else []
        table = np.vstack(tables)
        if pareto_k is None:
            return cls(labels, COLUMNS, table, hidden)
        table[:, -1] = pareto_k  # an approximation has no chains to compare
        return cls(labels, (*COLUMNS[:-1], "pareto_k"), table, hidden)

    @classmethod
    def of_estimates(
        cls,
        nodes: Iterable[Outline],
        values: Mapping[str, np.ndarray],
        errors: Mapping[str, np.ndarray],
        each: int | None = None,
    ) -> "Summary":
        rows, hidden = dict[str, tuple[float, float]](), 0
        for node in nodes:
            labels, flat = _real_parts(node, values[node.name].ravel())
            spreads = np.resize(errors[node.name], len(labels))
            shown = each if each is not None and len(labels) > each + 1 else len(labels)
            rows |= dict(zip(labels[:shown], zip(flat, spreads)))
            hidden += len(labels) - shown
        return cls(rows, ("estimate", "standard_error"), np.array([*rows.values()]), hidden)

    def _cells(self, row: dict[str, float]) -> dict[str, str]:
        """Enough digits to tell the quantiles apart, however large the mean."""
        location, spread, *_ = row.values()
        is_known = spread > 0 and np.isfinite(location + spread)
        digits = int(min(np.log10(max(abs(location) / spread, 1)) + 3, 15)) if is_known else 8
        return {
            column: "-" if np.isnan(value) else format(value, _FORMATS.get(column, f".{digits}g"))
            for column, value in row.items()
        }

    def view(self, without: Sequence[str] = (), most: int = 40) -> RenderableType:
        shown = [column for column in self.columns if column not in without]
        table = grid("", *shown, right=range(1, len(shown) + 1))
        for label, row in itertools.islice(self._rows.items(), most):
            table.add_row(plain(label), *map(self._cells(row).get, shown))
        table.caption = "approximate" if "pareto_k" in self.columns else None
        hidden = self._hidden + max(len(self) - most, 0)
        return Group(table, plain(f"and {hidden:,} more", "dim")) if hidden else table

    def __rich__(self) -> RenderableType:
        return self.view()
