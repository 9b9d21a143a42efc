"""A progress bar for long runs on a terminal, and silence everywhere else."""

import time
from collections.abc import Iterator
from contextlib import contextmanager

from rich.console import Console
from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeElapsedColumn

from bayesplan_backends.ledger import Ledger
from bayesplan_backends.threads import Workers

QUIET_SECONDS = 1.5


@contextmanager
def reporting_workers(show: bool, ledger: Ledger | None = None) -> Iterator[Workers]:
    console = Console(stderr=True)
    if not (show and console.is_terminal):
        yield Workers(ledger=ledger)
        return
    columns = (
        TextColumn("{task.description}"),
        BarColumn(),
        TaskProgressColumn(),
        TimeElapsedColumn(),
    )
    began = time.perf_counter()
    with Progress(*columns, console=console, transient=True, redirect_stdout=False) as bar:
        task = bar.add_task("", total=1.0, visible=False)

        def report(label: str, fraction: float) -> None:
            visible = time.perf_counter() - began > QUIET_SECONDS
            bar.update(task, description=label, completed=min(fraction, 0.999), visible=visible)

        yield Workers(report, ledger)
