"""What every route takes and gives."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol, runtime_checkable

import numpy as np

from bayesplan_backends.arrays import Array

from ..errors import Frozen
from ..graph import Graph, Term, Values
from ..structure import Certificate

MAX_BYTES = 4e9
"""The most that one evaluation may hold."""


@dataclass(frozen=True)
class Problem:
    """What is still to be solved: some latents and the terms of their density."""

    graph: Graph
    latents: tuple[str, ...]
    terms: tuple[Term, ...]
    points: Values
    """A few values of every latent at which the density is finite."""
    fewest_reshaped: int = 9
    """Fewer elements than this are sampled as they are."""

    def touching(self, names: Iterable[str]) -> tuple[Term, ...]:
        wanted = frozenset(names)
        return tuple(term for term in self.terms if term.symbols & wanted)

    def is_discrete(self, names: Iterable[str]) -> bool:
        """Such latents cannot be left to a sampler."""
        return any(self.graph[name].is_discrete for name in names)


class Noise(Protocol):
    """The part of NumPy's generator that also exists inside a compiled program."""

    def standard_normal(self, size: tuple[int, ...]) -> Any: ...

    def standard_gamma(self, shape: Any) -> Any: ...

    def random(self, size: tuple[int, ...]) -> Any: ...


Moments = dict[str, tuple[np.ndarray, np.ndarray]]
"""The mean and the variance of each latent."""


class Conditional(NamedTuple):
    """A block given the other latents, at a batch of their values."""

    log_marginal: Array
    """The log of the block's terms with the block integrated out."""
    draw: Callable[[Any, int], tuple[Values, Array]]
    """From a generator and a count to draws and their conditional log densities. The count is the
    number of points, or any number if there is a single point."""
    moments: Callable[[], Moments] | None = None
    """At a single point, where they have a closed form."""
    peak: Callable[[], tuple[Values, Array]] | None = None
    """The mode at each point, on the natural scale, and the conditional log density there."""


class Step(Protocol):
    """A block inside HMCGibbs, traced at a single point. Its state is one vector."""

    size: int

    def draw(self, rest: Values, noise: Noise) -> Array: ...

    def values(self, rest: Values, state: Array) -> tuple[Values, Array]:
        """The latents, and the log Jacobian of the map to them from the state."""


class Elimination(Protocol):
    method: str
    integrates: bool
    """If not, it has no marginal, and its conditional densities lack their constant."""
    seconds: float
    """The estimated time for one point."""
    elements: int
    """The numbers held for one point."""

    def given(self, rest: Values, batch: int) -> Conditional:
        """Works on NumPy arrays and on JAX tracers."""

    def near(self, rest: Values) -> "Elimination":
        """The same elimination, at its most accurate around this one point."""


class Stepping(Protocol):
    """What the elimination of a route, unlike that of an approximation, also offers."""

    def step(self, rest: Values) -> Step:
        """For chains that start around this one point."""


class Proposer(Protocol):
    def propose(self, rest: Values, noise: Noise, count: int) -> tuple[Values, np.ndarray]:
        """A draw for each point from near the conditional, and its exact log density."""


@runtime_checkable
class Reusable(Protocol):
    """An elimination whose work at one point can serve the points around it."""

    @property
    def reuse_seconds(self) -> float: ...

    def anchor(self, rest: Values) -> Proposer: ...


@dataclass(frozen=True, eq=False)
class Offer:
    route: str
    variables: tuple[str, ...]
    method: str
    certificates: tuple[Certificate, ...]
    terms: tuple[Term, ...]
    """The terms that the elimination stands in for."""
    elimination: Elimination


class Placement(Protocol):
    """Latents as a function of the others and of a vector z that a sampler moves in their place."""

    @property
    def method(self) -> str: ...

    @property
    def size(self) -> int: ...

    @property
    def seconds(self) -> float: ...

    @property
    def elements(self) -> int: ...

    def values(self, rest: Values, z: Array) -> tuple[Values, Array]:
        """For (batch, size) z: the latents, and the log Jacobian."""


class Geometry(Placement, Protocol):
    """Coordinates from an approximation, in which z is nearly standard normal."""

    @property
    def reads(self) -> frozenset[str]: ...

    def near(self, rest: Values) -> "Geometry":
        """Fitted at one point. This must come before any other use."""

    def rigid(self, rest: Values) -> Placement | None:
        """Cheaper coordinates that agree with these at one point, and may serve around it."""

    def approximate(self, rest: Values, batch: int) -> Conditional:
        """The approximation itself, refitted at every point."""


@dataclass(frozen=True, eq=False)
class Reshaping:
    """An offer of coordinates. The latents are still sampled, on their true density."""

    route: str
    variables: tuple[str, ...]
    terms: tuple[Term, ...]
    geometry: Geometry
    gain: int
    """How many of the elements could not be integrated out instead."""


class Decline(Frozen):
    route: str
    variables: tuple[str, ...]
    reason: str


class Match(NamedTuple):
    offers: list[Offer]
    """Rival ways to solve the same latents."""
    declines: list[Decline]
    reshaping: Reshaping | None = None

    @property
    def variables(self) -> tuple[str, ...]:
        offered = (each.variables for each in (*self.offers, self.reshaping) if each)
        return max(offered, key=len, default=())


Route = Callable[[Problem], Match]


def first_point(points: Values) -> Values:
    return {name: np.asarray(values)[:1] for name, values in points.items()}
