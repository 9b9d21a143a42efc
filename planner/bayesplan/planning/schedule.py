"""A plan's content as plain data: which latents go where, and why."""

from collections.abc import Iterable
from typing import Literal

from ..errors import Frozen
from ..graph.outline import Outline
from ..routes import Decline
from ..structure import Certificate

Strategy = Literal["auto", "collapse", "gibbs", "nuts"]
Style = Literal["exact", "collapse", "gibbs", "sample"]
Drawing = Literal[
    "auto", "nuts", "hmc", "random_walk", "laplace", "nested_laplace", "meanfield", "fullrank"
]
Sampler = Literal[Drawing, "map", "marginal_mode"]
"""What takes the latents that no route does."""
SAMPLER_NAMES = {
    "map": "maximised",
    "marginal_mode": "maximised",
    "auto": "NUTS",
    "nuts": "NUTS",
    "hmc": "static HMC",
    "random_walk": "random-walk Metropolis",
    "laplace": "Laplace approximation",
    "nested_laplace": "nested Laplace approximation",
    "meanfield": "mean-field ADVI approximation",
    "fullrank": "full-rank ADVI approximation",
}
MODES = ("map", "marginal_mode")
GAUSSIAN_APPROXIMATIONS = ("laplace", "meanfield", "fullrank")
SAMPLED = "sampled"
"""The route of the latents that no route solves."""


class Cost(Frozen):
    """Estimated from operation counts, so the same on every machine."""

    seconds: float
    bytes: int


class Block(Frozen):
    variables: tuple[str, ...]
    size: int
    route: str
    exact: bool
    method: str
    certificates: tuple[Certificate, ...] = ()
    cost: Cost
    """Of one evaluation."""


class Execution(Frozen):
    """How one independent part of the model is fitted."""

    variables: tuple[str, ...]
    style: Style
    description: str
    seconds: dict[Style, float] = {}  # noqa: RUF012
    """The estimated time of the whole fit in each style that was open."""


class Refusal(Frozen):
    """Why a task cannot be answered. It is falsy."""

    premise: str
    """A stable code for the premise that failed."""
    grounds: tuple[str, ...]
    remedies: tuple[str, ...]

    def __bool__(self) -> bool:
        return False

    def __str__(self) -> str:
        return f"Refused ({self.premise}): {' '.join(self.grounds)} {' '.join(self.remedies)}"

    def __getattr__(self, name: str) -> object:
        raise AttributeError(name) if name.startswith("_") else RefusedError(str(self))


class RefusedError(AttributeError):
    """A refusal was asked for what only a result has."""


class Refused(Exception):
    """Ends a task from within. It never reaches the user, who gets its refusal."""

    def __init__(self, premise: str, grounds: Iterable[str], *remedies: str) -> None:
        self.refusal = Refusal(premise=premise, grounds=tuple(grounds), remedies=remedies)
        super().__init__(premise, self.refusal.grounds, *remedies)


class Schedule(Frozen):
    strategy: Strategy
    nodes: tuple[Outline, ...] = ()
    blocks: tuple[Block, ...] = ()
    executions: tuple[Execution, ...] = ()
    declined: tuple[Decline, ...] = ()
    claims: tuple[Certificate, ...] = ()
    """The verdicts on the model's own `linear_in` declarations."""
    notes: tuple[str, ...] = ()
    refusal: Refusal | None = None

    @property
    def sampled(self) -> tuple[str, ...]:
        """The latents that have no closed-form update."""
        return tuple(name for block in self.blocks if not block.exact for name in block.variables)
