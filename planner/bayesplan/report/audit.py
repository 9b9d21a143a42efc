"""The audit on a console, in a notebook or in a file."""

import io
from pathlib import Path
from typing import Any

from pydantic_core import to_json
from rich.console import Console, Group
from rich.terminal_theme import TerminalTheme

from bayesplan_backends.archive import FilePath

from ..errors import ConvergenceError, Interrupted
from ..planning import Refusal, Schedule
from ..planning.table import as_text, plain
from ..tasks import Result
from .sections import sections, summary_of
from .verdict import Subject, next_steps, verdict

WIDTH = 80
_THEME = TerminalTheme(
    (255, 255, 255),
    (20, 20, 20),
    [(0, 0, 0), (180, 30, 30), (20, 110, 50), (150, 100, 0), *[(20, 20, 20)] * 4],
)
_PAGE = """<!DOCTYPE html>
<html lang="en">
<meta charset="utf-8">
<title>bayesplan audit</title>
<body style="margin: 2em; color: {foreground}; background: {background}">
<pre style="font: 14px/1.4 ui-monospace, Menlo, Consolas, monospace">{code}</pre>
</body>
</html>
"""


def _view(subject: Subject) -> Group:
    pieces = [
        x for title, body in sections(subject) for x in ("", plain(title, "bold underline"), body)
    ]
    return Group(*pieces[1:])


def _html(subject: Subject) -> str:
    console = Console(file=io.StringIO(), width=WIDTH, record=True, force_jupyter=False)
    console.print(_view(subject))
    return console.export_html(theme=_THEME, code_format=_PAGE, inline_styles=True)


def _json(subject: Subject) -> str:
    content: dict[str, Any] = {"verdict": verdict(subject)[0]}
    if isinstance(subject, Result):
        content |= {"warnings": subject.warnings, "plan": subject.plan, "record": subject.record}
        content |= {"summary": dict(summary_of(subject)), "checks": subject.checks}
    else:
        content["plan" if isinstance(subject, Schedule) else "refusal"] = subject
    content["next"] = next_steps(subject)
    return to_json(content, indent=2, inf_nan_mode="strings").decode() + "\n"


_FORMATS = {".txt": lambda s: as_text(_view(s), WIDTH) + "\n", ".json": _json, ".html": _html}


def audit(
    subject: Subject | ConvergenceError | Interrupted,
    console: Console | None = None,
    *,
    to: FilePath | None = None,
) -> None:
    """Print the whole report on a result, a plan or a refusal, or write it to a file.

    The name of the file `to` ends in .txt, .json or .html.
    """
    subject = subject.result if isinstance(subject, ConvergenceError | Interrupted) else subject
    if not isinstance(subject, Result | Schedule | Refusal):
        raise TypeError(f"audit takes a result, a plan or a refusal, not {type(subject).__name__}.")
    if isinstance(console, str | Path):
        raise TypeError(f"To write a file, call audit(subject, to={str(console)!r}).")
    if to is None:
        console = console or Console()
        console.print(_view(subject), width=min(console.width, WIDTH))
    elif (suffix := Path(to).suffix.lower()) in _FORMATS:
        Path(to).write_text(_FORMATS[suffix](subject), "utf-8")
    else:
        raise ValueError(f"The name of an audit's file ends in one of {list(_FORMATS)}.")
