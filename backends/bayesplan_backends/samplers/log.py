"""The draws of a set of chains, collected turn by turn."""

import threading
from typing import Any, NamedTuple

import jax
import numpy as np

from ..ledger import Entry
from .kernels import MAX_TREE_DEPTH
from .target import Chains

_BLOCK = "blocks "


class Length(NamedTuple):
    skipped: int
    draws: int
    thinning: int

    @property
    def total(self) -> int:
        return self.skipped + self.draws * self.thinning


class Log:
    def __init__(self, chains: int, length: Length) -> None:
        self.done, self._length = np.zeros(chains, int), length
        self._trouble = np.zeros((chains, 2), int)
        self._arrays, self._lock = dict[str, np.ndarray](), threading.Lock()

    def _store(self, name: str, like: np.ndarray) -> np.ndarray:
        with self._lock:
            if name not in self._arrays:
                shape = len(self.done), self._length.draws, *like.shape[2:]
                self._arrays[name] = np.empty(shape, like.dtype)
        return self._arrays[name]

    def _held(self, done: Any) -> Any:
        return np.maximum(done - self._length.skipped, 0) // self._length.thinning

    def add(self, chains: np.ndarray, records: dict[str, Any], count: int) -> None:
        """The first `count` of each chain's records are its next transitions."""
        records = jax.tree.map(lambda array: np.asarray(array)[:, :count], records)
        records |= {_BLOCK + name: array for name, array in records.pop("blocks", {}).items()}
        steps = self.done[chains[0]] + np.arange(count) - self._length.skipped
        if "diverging" in records:
            flags = records["diverging"], records["n_steps"] >= 2**MAX_TREE_DEPTH - 1
            self._trouble[chains] += np.sum(flags, axis=2, where=steps >= 0).T
        wanted = (steps >= 0) & ((steps + 1) % self._length.thinning == 0)
        for name, array in records.items():
            rows = np.ix_(chains, steps[wanted] // self._length.thinning)
            self._store(name, array)[rows] = array[:, wanted]
        self.done[chains] += count

    def entry(self, chains: np.ndarray) -> Entry:
        held = self._held(self.done[chains[0]])
        arrays = {name: array[chains, :held] for name, array in list(self._arrays.items())}
        return arrays | {"done": self.done[chains], "trouble": self._trouble[chains]}

    def restore(self, chains: np.ndarray, entry: Entry) -> None:
        self.done[chains], self._trouble[chains] = entry.pop("done"), entry.pop("trouble")
        for name, array in entry.items():
            self._store(name, array)[chains, : array.shape[1]] = array

    def chains(self) -> Chains | None:
        """Of unfinished chains, the largest rectangle of draws."""
        held = self._held(self.done)
        if not (draws := max(held, key=lambda each: each * (held >= each).sum())):
            return None
        rows = slice(None) if held.min() == draws else held >= draws
        arrays = {name: array[rows, :draws] for name, array in self._arrays.items()}
        blocks = {k[len(_BLOCK) :]: arrays.pop(k) for k in list(arrays) if k.startswith(_BLOCK)}
        divergences, saturations = self._trouble[rows].sum(axis=0).tolist()
        points, thinning = arrays.pop("point"), self._length.thinning
        return Chains(points, arrays, thinning, divergences, saturations, blocks)
