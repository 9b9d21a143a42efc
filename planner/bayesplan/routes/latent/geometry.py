"""x = mean(t) + L(t)^-T z: a Gaussian approximation used only as a change of coordinates."""

from dataclasses import dataclass, replace

import numpy as np

from bayesplan_backends.arrays import Array

from ...graph import Values
from ..contract import Conditional, Placement
from ..gaussian.elimination import LOG_2PI, Direct
from .expansion import Expansion
from .rigid import Rigid


@dataclass(frozen=True)
class Whitening:
    expansion: Expansion
    reads: frozenset[str]
    method: str
    mode: np.ndarray
    surrogate: Direct | None = None

    @property
    def size(self) -> int:
        return self.expansion.size

    @property
    def seconds(self) -> float:
        return (self.surrogate or self.expansion).seconds

    @property
    def elements(self) -> int:
        return (self.surrogate or self.expansion).elements

    def near(self, rest: Values) -> "Whitening":
        mode, _, pseudo, _ = self.expansion.at_mode(rest, self.mode, 1e-2)
        return replace(self, mode=mode, surrogate=self.expansion.frozen(rest, pseudo))

    def values(self, rest: Values, z: Array) -> tuple[Values, Array]:
        assert self.surrogate is not None
        solution, _ = self.surrogate.solve(rest, len(z) if self.reads else 1)
        x = solution.at(z.T)
        values, log_jacobian = self.surrogate.layout.natural(rest, x)
        return values, log_jacobian + solution.log_width - self.size * LOG_2PI / 2

    def rigid(self, rest: Values) -> Placement | None:
        assert self.surrogate is not None
        is_worthwhile = self.reads and not self.surrogate.layout.dense
        return Rigid(self.surrogate, rest, self.method) if is_worthwhile else None

    def approximate(self, rest: Values, batch: int) -> Conditional:
        return self.expansion.laplace(rest, batch, self.mode)
