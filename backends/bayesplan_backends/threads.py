"""Work spread over threads, with progress reports and a prompt stop on interruption."""

import os
import threading
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import CancelledError, ThreadPoolExecutor, as_completed
from contextlib import contextmanager
from functools import cache
from typing import TypeVar

import numpy as np
from threadpoolctl import ThreadpoolController

from .ledger import Ledger

Item = TypeVar("Item")
Outcome = TypeVar("Outcome")

_controller = cache(ThreadpoolController)


@contextmanager
def serial_blas() -> Iterator[None]:
    """One BLAS thread a worker: no oversubscription, and sums in the same order on any machine."""
    with _controller().limit(limits=1, user_api="blas"), np.errstate(all="ignore"):
        yield


class Workers:
    """Runs independent jobs in parallel. Jobs call `advance` between pieces of work."""

    def __init__(
        self,
        report: Callable[[str, float], None] = lambda label, fraction: None,
        ledger: Ledger | None = None,
    ) -> None:
        self._report, self.ledger = report, ledger or Ledger()
        self._stopped = threading.Event()
        self._label, self._done, self._total = "", 0, 1

    def begin(self, label: str, total: int = 1) -> None:
        self._label, self._done, self._total = label, 0, max(total, 1)
        self._report(label, 0.0)

    def advance(self, amount: int = 0) -> None:
        if self._stopped.is_set():
            raise CancelledError
        self._done += amount
        self._report(self._label, min(self._done / self._total, 1.0))

    def map(self, job: Callable[[Item], Outcome], items: Iterable[Item]) -> list[Outcome]:
        def run(item: Item) -> Outcome:
            self.advance()
            with np.errstate(all="ignore"):  # overflow in a far tail is a rejection, not news
                return job(item)

        items = list(items)
        if len(items) == 1:
            return [run(items[0])]
        with ThreadPoolExecutor(os.cpu_count()) as pool:
            try:
                futures = [pool.submit(run, item) for item in items]
                for future in as_completed(futures):
                    future.result()
            except BaseException:
                self._stopped.set()
                raise
        return [future.result() for future in futures]


def slices(total: int, size: int) -> list[slice]:
    return [slice(start, min(start + size, total)) for start in range(0, total, size)]
