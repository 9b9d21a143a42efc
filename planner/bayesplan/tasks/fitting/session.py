"""What the steps of one run share: its random streams, its clock, its log and its workers."""

import hashlib
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field

import numpy as np

from bayesplan_backends.samplers.target import Chains
from bayesplan_backends.threads import Workers

from ...planning import Part
from ...planning.schedule import Sampler

MIN_DRAWS = 500
"""Convergence is judged on at least this many draws a chain, however few are asked for.

A single chain runs as long as four.
"""


@dataclass
class Session:
    seed: int
    chains: int
    draws: int
    max_seconds: float
    workers: Workers
    start: Sampler | None = None
    keep: frozenset[str] | None = None
    """The latents whose draws are wanted, if not all."""
    seconds: dict[str, float] = field(default_factory=dict)
    events: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    latest: tuple[Part, Chains] | None = None
    """The draws to hand over if the run is interrupted."""
    began: float = field(default_factory=time.perf_counter)

    @property
    def judged_draws(self) -> int:
        return max(self.draws, MIN_DRAWS * (4 if self.chains == 1 else 1))

    @property
    def seconds_left(self) -> float:
        return self.max_seconds - (time.perf_counter() - self.began)

    def keeps(self, name: str) -> bool:
        return self.keep is None or name in self.keep

    def rng(self, *purpose: object) -> np.random.Generator:
        """A stream that depends on the seed and the purpose alone, never on scheduling."""
        digest = hashlib.sha256(repr((self.seed, *purpose)).encode()).digest()
        return np.random.Generator(np.random.SFC64(int.from_bytes(digest)))

    @contextmanager
    def phase(self, name: str) -> Iterator[None]:
        self.workers.begin(name)
        began = time.perf_counter()
        try:
            yield
        finally:
            self.seconds[name] = self.seconds.get(name, 0.0) + time.perf_counter() - began
