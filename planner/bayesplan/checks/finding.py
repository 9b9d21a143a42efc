"""What each check takes and gives."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from ..graph import Graph, Values
from ..planning import Refusal
from ..tasks import Result, compile
from ..tasks.plan import AnyTask

MAX_ELEMENTS = 5e7
"""A check holds at most this many numbers if it can, by using fewer of the draws."""


class NotApplicable(Exception):
    """The argument is the reason."""


class Finding(NamedTuple):
    passed: bool
    sentences: Sequence[str]
    figures: Mapping[str, float] = {}


@dataclass(frozen=True)
class Subject:
    result: Result
    seed: int = 0
    held_out: Mapping[str, Any] | None = None

    @property
    def graph(self) -> Graph:
        if self.result.graph is None:
            raise NotApplicable("The result has no model: load it with bp.load(path, graph).")
        return self.result.graph

    @cached_property
    def latents(self) -> Values:
        if dropped := [name for name in self.graph.latents if name not in self.result.draws]:
            raise NotApplicable(f"The fit kept no draws of {dropped[0]!r}.")
        return {name: self.result.draws[name] for name in self.graph.latents}

    @property
    def shape(self) -> tuple[int, int]:
        return self.result.record.shape

    def affordable(self, elements: int, fewest: int, most: float = np.inf) -> int:
        """How many draws of each chain to use, where each draw holds this many numbers."""
        chains, draws = self.shape
        wanted = min(max(MAX_ELEMENTS / max(elements, 1), fewest), most)
        if wanted * elements > 4 * MAX_ELEMENTS:
            raise NotApplicable(f"{fewest:,} draws of {elements:,} values would take over 1.6 GB.")
        return int(min(np.ceil(wanted / chains), draws))

    def ran(self, task: AnyTask) -> Result:
        outcome = compile(self.graph, task).run(self.seed, progress=False)
        if isinstance(outcome, Refusal):
            raise NotApplicable(" ".join(outcome.grounds))
        return outcome
