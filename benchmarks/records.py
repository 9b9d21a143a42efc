"""What is asked of a worker process, and what it answers."""

from dataclasses import dataclass, field

import numpy as np

CHAINS, DRAWS = 4, 1000
OVER_CAP, SKIPPED = "over the cap", "skipped"


@dataclass(frozen=True)
class Job:
    engine: str
    workload: str
    seed: int
    cap: float
    size: int | None = None  # given for a scaling case, which is timed but not scored


@dataclass
class Run:
    """The figures of one job. They mean nothing unless `failure` is empty."""

    failure: str = ""
    seconds: float | None = None
    compile_free_seconds: float | None = None
    phases: dict[str, float] = field(default_factory=dict)
    divergences: int | None = None
    peak_bytes: int | None = None
    draw_bytes: int | None = None
    ess: float | None = None
    rhat: float | None = None
    # By latent, a column an element: mean, sd, and the Monte Carlo error of each.
    moments: dict[str, np.ndarray] = field(default_factory=dict)

    def rate(self, cold: bool) -> float:
        """ESS per second, with or without compilation."""
        return self.ess / (self.seconds if cold else self.compile_free_seconds)
