"""How a result came to be."""

import platform
from functools import cache
from importlib.metadata import version
from typing import Literal

from ..errors import Frozen
from .fitting.convergence import Convergence

_PACKAGES = ("bayesplan", "jax", "jaxlib", "numpyro", "numpy", "scipy")


@cache
def versions() -> dict[str, str]:
    return {"python": platform.python_version()} | {name: version(name) for name in _PACKAGES}


class Record(Frozen):
    seed: int
    precision: str = "float64"
    backend: str
    versions: dict[str, str]
    device: str
    budget: dict[str, float]
    seconds: dict[str, float]
    """Wall time by phase."""
    stopped: Literal["exact", "converged", "budget"]
    accuracy: Literal["exact", "monte_carlo", "approximate"]
    """"exact" means independent draws from the posterior itself."""
    model_fingerprint: str
    data_fingerprint: str
    convergence: tuple[Convergence, ...]
    """One entry for each part of the model that needed a chain."""
    pareto_k: float | None
    """Of an approximation, which has it in place of R-hat."""
    events: tuple[str, ...]
    """What the run did beyond its plan."""

    @property
    def divergences(self) -> int:
        return sum(each.divergences for each in self.convergence)

    @property
    def saturations(self) -> int:
        return sum(each.saturations for each in self.convergence)
