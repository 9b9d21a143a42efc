"""One independent part of a model: the offers that it takes up, and the density that they leave."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from bayesplan_backends.arrays import Array
from bayesplan_backends.expressions import value_of
from bayesplan_backends.samplers import independence
from bayesplan_backends.samplers.target import Target

from ..errors import ModelError
from ..graph import Coordinates, Density, Values
from ..routes import Conditional, Elimination, Offer, Problem
from ..routes.contract import Placement, Reshaping
from ..routes.discrete.stepping import Stepped
from ..routes.non_centring import NonCentred, funnelled
from .schedule import Sampler, Style


class Placed(NamedTuple):
    variables: tuple[str, ...]
    placement: Placement


@dataclass(frozen=True)
class Part:
    """A sampler's vector holds the plain latents, unconstrained, and then the placed ones."""

    problem: Problem
    offers: tuple[Offer, ...]
    style: Style
    sampler: Sampler = "auto"
    reshaping: Reshaping | None = None
    non_centred: Placed | None = None
    rigid: Placement | None = None
    """In place of the reshaping's own geometry."""
    stepped: Stepped | None = None

    @property
    def placed(self) -> Placed | None:
        if self.stepped:
            return Placed(tuple(node.name for node in self.stepped.nodes), self.stepped)
        reshaping = self.reshaping
        return (
            Placed(reshaping.variables, self.rigid or reshaping.geometry)
            if reshaping
            else self.non_centred
        )

    @cached_property
    def sampled(self) -> tuple[str, ...]:
        solved = {name for offer in self.offers for name in offer.variables}
        return tuple(name for name in self.problem.latents if name not in solved)

    @cached_property
    def coordinates(self) -> Coordinates:
        placed = self.placed.variables if self.placed else ()
        return Coordinates(self.problem.graph, set(self.sampled) - set(placed))

    @property
    def dimension(self) -> int:
        return self.coordinates.dimension + (self.placed.placement.size if self.placed else 0)

    @property
    def log_constant(self) -> float:
        """The constant part of the log Jacobian, which `evaluate` leaves out."""
        fixed = (each for each in self.coordinates.log_jacobians if each.is_constant)
        return float(sum(map(value_of, fixed)))

    def element(self, position: int) -> str:
        """The name of one coordinate, for a message."""
        if self.placed and position >= self.coordinates.dimension:
            return f"a coordinate of {', '.join(self.placed.variables[:3])}"
        return self.coordinates.element(position)

    @cached_property
    def rest(self) -> Density:
        """The terms that no offer stands in for."""
        taken = {term for offer in self.offers for term in offer.terms}
        return Density(term for term in self.problem.terms if term not in taken)

    @property
    def block_seconds(self) -> float:
        return sum(offer.elimination.seconds for offer in self.offers)

    @property
    def tries_independence(self) -> bool:
        affordable = independence.is_affordable(self.dimension, self.target.seconds)
        is_plain = self.style != "gibbs" and not (self.stepped or self.is_rugged)
        return affordable and self.sampler == "auto" and is_plain

    @cached_property
    def is_rugged(self) -> bool:
        """Whether an indicator switches a sampled latent's prior. A spike beside a slab is the
        highest mode, and may hold almost none of the mass."""
        is_discrete, sampled = self.problem.is_discrete, set(self.sampled)
        priors = (t for t in self.problem.terms if t.node in sampled and not is_discrete([t.node]))
        return any(is_discrete(term.symbols) for term in priors)

    def locate(self, points: Array) -> tuple[Values, Array]:
        """The sampled latents at (batch, dimension) points, and the log Jacobian."""
        plain = self.coordinates.dimension
        values, log_jacobian = self.coordinates.constrain(points[:, :plain])
        if self.placed is None:
            return values, log_jacobian
        more, volume = self.placed.placement.values(values, points[:, plain:])
        return values | more, log_jacobian + volume

    def given(self, values: Values, batch: int) -> list[Conditional]:
        return [offer.elimination.given(values, batch) for offer in self.offers]

    def evaluate(self, points: Array) -> tuple[Array, list[Conditional]]:
        """The log density of a sampler's points, and the blocks given them.

        A mode is sought on the natural scale, and the joint one with each block at its own.
        """
        values, log_jacobian = self.locate(points)
        conditionals = self.given(values, len(points))
        pieces = [each.log_marginal for each in conditionals]
        if self.sampler == "map":
            pieces += [each.peak()[1] for each in conditionals if each.peak]
        elif self.sampler != "marginal_mode":
            pieces.append(log_jacobian)
        return sum(pieces, self.rest(values, len(points))), conditionals

    @cached_property
    def target(self) -> Target:
        pieces: list[Density | Elimination | Placement] = [self.rest]
        pieces += [offer.elimination for offer in self.offers]
        pieces += [self.placed.placement] if self.placed else []
        seconds = sum(each.seconds for each in pieces) + 2e-8 * (self.coordinates.dimension + 1)
        elements = sum(each.elements for each in pieces) + self.dimension
        return Target(self.dimension, lambda x: self.evaluate(x)[0], seconds, elements)

    def near(self, point: np.ndarray) -> "Part":
        """The same part, its exact blocks at their most accurate around one point."""
        values, _ = self.locate(point[None])
        try:
            moved = [offer.elimination.near(values) for offer in self.offers]
        except ModelError:  # proper when planned, so it is this point that is degenerate
            return self
        if all(new is offer.elimination for new, offer in zip(moved, self.offers)):
            return self
        offers = (replace(offer, elimination=new) for new, offer in zip(moved, self.offers))
        return replace(self, offers=tuple(offers))

    def unsolved(self) -> "Part":
        """With everything that a sampler can take left to it."""
        kept = tuple(each for each in self.offers if self.problem.is_discrete(each.variables))
        return Part(
            self.problem, kept, "collapse" if kept else "sample", self.sampler, stepped=self.stepped
        )

    def non_centring(self) -> "Part | None":
        """The same part with its funnels straightened, if it has any."""
        if self.placed or not (nodes := funnelled(self.problem.graph, self.sampled)):
            return None
        return replace(self, non_centred=Placed(tuple(n.name for n in nodes), NonCentred(nodes)))
