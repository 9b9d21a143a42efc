"""A plan as text: one aligned row a block, then how it runs, then what was declined."""

from collections.abc import Iterator, Mapping, Sequence
from typing import TypeVar

from rich.console import Console, Group, RenderableType
from rich.table import Table
from rich.text import Text

from .schedule import Cost, Schedule

Row = TypeVar("Row")


def plain(text: str, style: str = "") -> Text:
    """Text that is never read as markup, and holds no control characters."""
    return Text("".join(c if c.isprintable() else repr(c)[1:-1] for c in text), style)


def listed(names: Sequence[str], width: int = 30) -> str:
    shown = 1
    while shown < len(names) and len(", ".join(names[: shown + 1])) <= width:
        shown += 1
    more = f" +{len(names) - shown} more" if shown < len(names) else ""
    return ", ".join(names[:shown]) + more


def grid(*headers: str, right: Sequence[int] = ()) -> Table:
    table = Table(box=None, pad_edge=False, show_header=any(headers), header_style="bold")
    for k, header in enumerate(headers):
        table.add_column(header, justify="right" if k in right else "left", overflow="fold")
    return table


def _cost(cost: Cost) -> str:
    amounts = ((cost.seconds * 1e3, "ms"), (cost.bytes / 1e6, "MB"))
    return ", ".join(f"{n:,.0f} {unit}" if n >= 1 else f"<1 {unit}" for n, unit in amounts)


def plan_view(plan: Schedule, most_declines: int = 6) -> RenderableType:
    blocks = grid("block", "size", "route", "method", "an evaluation", right=[1])
    for block in plan.blocks:
        label = plain(
            f"{block.route} (exact)" if block.exact else block.route, "green" * block.exact
        )
        blocks.add_row(
            plain(listed(block.variables)),
            f"{block.size:,}",
            label,
            plain(block.method),
            _cost(block.cost),
        )
    lines = grid("", "")
    for execution in plan.executions:
        scope = f"{listed(execution.variables)}: " if len(plan.executions) > 1 else ""
        seconds = execution.seconds.get(execution.style, 0)
        wait = f"; roughly {seconds:,.0f} s of processor time" * (seconds >= 60)
        lines.add_row("execution", plain(scope + execution.description + wait))
    reasons: dict[tuple[str, str], list[str]] = {}
    for each in plan.declined:
        reasons.setdefault((each.route, each.reason), []).extend(each.variables)
    for (route, reason), names in list(reasons.items())[:most_declines]:
        lines.add_row("declined", plain(f"{route} for {listed(names)}: {reason}", "dim"))
    if (hidden := len(reasons) - most_declines) > 0:
        lines.add_row("declined", plain(f"{hidden} more, in plan.declined", "dim"))
    for claim in plan.claims:
        if not claim.holds:
            lines.add_row("claim", plain(str(claim), "yellow"))
    for note in plan.notes:
        lines.add_row("note", plain(note, "yellow"))
    if plan.refusal is not None:
        lines.add_row("refusal", plain(str(plan.refusal), "red"))
    return Group(blocks, "", lines) if plan.blocks else lines


def as_text(view: RenderableType, width: int = 100) -> str:
    lines = Console(width=width, color_system=None, force_jupyter=False).render_lines(
        view, pad=False
    )
    return "\n".join("".join(segment.text for segment in line).rstrip() for line in lines)


class Shown:
    """Prints its `__rich__` view as plain text, in a terminal and in a notebook alike."""

    def __rich__(self) -> RenderableType:
        raise NotImplementedError

    def __repr__(self) -> str:
        return as_text(self.__rich__())

    __str__ = __repr__


class Rows(Shown, Mapping[str, Row]):
    """A table whose rows can also be looked up by name."""

    def __init__(self, rows: Mapping[str, Row]) -> None:
        self._rows = dict(rows)

    def __getitem__(self, name: str) -> Row:
        return self._rows[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._rows)

    def __len__(self) -> int:
        return len(self._rows)
