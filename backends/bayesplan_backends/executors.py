"""Jobs on any `concurrent.futures.Executor`, which does all the scheduling."""

import pickle
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Executor, Future
from functools import partial
from typing import Any, TypeVar

import cloudpickle

from .ledger import Entry, Ledger

Outcome = TypeVar("Outcome")


def _carried_out(job: bytes) -> bytes:
    return cloudpickle.dumps(pickle.loads(job)())


def spread(
    executor: Executor | None, jobs: Iterable[Callable[[], Outcome]], ahead: int = 256
) -> Iterator[Outcome]:
    """Each job's outcome in order, with at most `ahead` under way. Without an executor, here.

    Jobs travel as bytes, so that models written in a notebook reach a process pool too.
    """
    if executor is None:
        yield from (job() for job in jobs)
        return
    if not isinstance(executor, Executor):
        kind = type(executor).__name__
        raise TypeError(f"A {kind} is not an Executor. For Dask, pass client.get_executor().")
    waiting: deque[Future[bytes]] = deque()
    try:
        for job in jobs:
            waiting.append(executor.submit(_carried_out, cloudpickle.dumps(job)))
            if len(waiting) >= ahead:
                yield pickle.loads(waiting.popleft().result())
        while waiting:
            yield pickle.loads(waiting.popleft().result())
    finally:
        for future in waiting:
            future.cancel()


class _Delivered(BaseException):
    """Ends a replay. The argument is the entry that was wanted."""


class _Errand(Ledger):
    """A worker's ledger: it replays the run as far as one chain."""

    def __init__(self, known: dict[str, Entry], wanted: str) -> None:
        self._known, self._wanted = known, wanted

    def due(self, keys: Sequence[str], *, are_long: bool) -> list[int]:
        return [keys.index(self._wanted)] if self._wanted in keys else list(range(len(keys)))

    def read(self, key: str) -> Entry | None:
        return dict(self._known[key]) if key in self._known else None

    def write(self, key: str, entry: Callable[[], Entry], *, finished: bool) -> None:
        if finished and key == self._wanted:
            raise _Delivered(entry())


def _errand(replay: Callable[[Ledger], Any], known: dict[str, Entry], wanted: str) -> Entry:
    try:
        replay(_Errand(known, wanted))
    except _Delivered as delivered:
        return delivered.args[0]
    raise RuntimeError(
        "A worker replayed the run and came to other chains. It needs the same kind of processor"
        " and the same library versions as this process."
    )


class Cluster(Ledger):
    """Sends each long chain to a worker, along with the chains that came before it."""

    def __init__(self, executor: Executor, replay: Callable[[Ledger], Any], home: Ledger) -> None:
        self._executor, self._replay, self._home = executor, replay, home
        self._known: dict[str, Entry] = {}

    def due(self, keys: Sequence[str], *, are_long: bool) -> list[int]:
        wanted = [key for key in keys if are_long and self.read(key) is None]
        jobs = [partial(_errand, self._replay, dict(self._known), key) for key in wanted]
        for key, entry in zip(wanted, spread(self._executor, jobs)):
            self.write(key, entry.copy, finished=True)
        return list(range(len(keys)))

    def read(self, key: str) -> Entry | None:
        if key not in self._known and (entry := self._home.read(key)):
            self._known[key] = entry
        return dict(self._known[key]) if key in self._known else None

    def write(self, key: str, entry: Callable[[], Entry], *, finished: bool) -> None:
        self._home.write(key, entry, finished=finished)
        if finished:
            self._known[key] = entry()
