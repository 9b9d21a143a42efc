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


class Check(Frozen):
    name: str
    applied: bool
    passed: bool | None
    """None if it did not apply."""
    findings: tuple[str, ...]
    """What was measured, or why nothing was."""
    limits: str
    """What a pass does not show."""
    remedy: str = ""
    """What to try after a failure."""
    figures: dict[str, float] = {}  # noqa: RUF012


class Component(Frozen):
    """One independent part's share of the log evidence."""

    nodes: tuple[str, ...]
    method: str
    log_evidence: float
    standard_error: float = 0.0


class Record(Frozen):
    seed: int
    precision: str = "float64"
    backend: str
    versions: dict[str, str]
    device: str
    budget: dict[str, float]
    seconds: dict[str, float]
    """Wall time by phase."""
    stopped: Literal["exact", "converged", "budget", "interrupted"]
    accuracy: Literal["exact", "monte_carlo", "searched", "approximate"]
    """"exact" means independent draws from the posterior itself, or a closed form.
    "searched" means the highest mode that was found."""
    model_fingerprint: str
    data_fingerprint: str
    observations_fingerprint: str = ""
    """Of the observed values alone, which two models must share to be compared."""
    convergence: tuple[Convergence, ...] = ()
    """One entry for each part of the model that needed a chain."""
    pareto_k: float | None = None
    """Of an approximation, which has it in place of R-hat."""
    distance: float | None = None
    """How far a point estimate may be from the exact one, in posterior sds."""
    events: tuple[str, ...]
    """What the run did beyond its plan."""

    @property
    def shape(self) -> tuple[int, int]:
        """Chains, and draws in each."""
        return int(self.budget["chains"]), int(self.budget["draws"])

    @property
    def divergences(self) -> int:
        return sum(each.divergences for each in self.convergence)

    @property
    def saturations(self) -> int:
        return sum(each.saturations for each in self.convergence)
