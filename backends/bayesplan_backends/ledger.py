"""Where chains keep their progress: nowhere, in a folder, or on other machines.

A run is a function of its seed. So it resumes, or continues elsewhere, by being replayed from the
start with every chain that the ledger knows read back in place of being run.
"""

import hashlib
import time
from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np

from .archive import FilePath, UnreadableFile, read_archive, write_archive

Entry = dict[str, np.ndarray]
SAVE_SECONDS = 20.0


def key_of(*parts: object) -> str:
    """Names a chain by all that it starts from."""
    digest = hashlib.sha256()
    for part in parts:
        digest.update(part.tobytes() if isinstance(part, np.ndarray) else repr(part).encode())
    return digest.hexdigest()[:32]


class Ledger:
    def due(self, keys: Sequence[str], *, are_long: bool) -> list[int]:
        """Which of these chains to go through here."""
        return list(range(len(keys)))

    def read(self, key: str) -> Entry | None:
        return None

    def write(self, key: str, entry: Callable[[], Entry], *, finished: bool) -> None:
        pass


class Folder(Ledger):
    """A file for each chain, rewritten as it advances."""

    def __init__(self, path: FilePath, run: str) -> None:
        """`run` tells this run's files from those of any other."""
        self._path, self._run, self._saved = Path(path), run, dict[str, float]()
        self._path.mkdir(parents=True, exist_ok=True)

    def _file(self, key: str) -> Path:
        return self._path / f"{key_of(self._run, key)}.chain"

    def read(self, key: str) -> Entry | None:
        self._saved[key] = time.monotonic()
        try:
            (own, names), arrays = read_archive(self._file(key), "checkpoint", 1)
        except (FileNotFoundError, UnreadableFile):  # the chain is simply run again
            return None
        return dict(zip(names, arrays)) if own == key else None

    def write(self, key: str, entry: Callable[[], Entry], *, finished: bool) -> None:
        if finished or time.monotonic() - self._saved.setdefault(key, 0.0) > SAVE_SECONDS:
            arrays = entry()
            write_archive(self._file(key), "checkpoint", 1, [key, list(arrays)], arrays.values())
            self._saved[key] = time.monotonic()
