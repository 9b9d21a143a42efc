"""One independent part of a model: the offers that it takes up, and the density that they leave."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from bayesplan_backends.arrays import Array
from bayesplan_backends.samplers import independence
from bayesplan_backends.samplers.target import Target

from ..graph import Coordinates, Density, Values
from ..routes import Conditional, Offer, Problem
from .schedule import Style


@dataclass(frozen=True)
class Part:
    problem: Problem
    offers: tuple[Offer, ...]
    style: Style
    nuts_only: bool = False

    @cached_property
    def coordinates(self) -> Coordinates:
        """Of the latents that are left to a sampler."""
        solved = {name for offer in self.offers for name in offer.variables}
        return Coordinates(self.problem.graph, set(self.problem.latents) - solved)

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
        affordable = independence.is_affordable(self.coordinates.dimension, self.target.seconds)
        return affordable and not self.nuts_only and self.style != "gibbs"

    def given(self, values: Values, batch: int) -> list[Conditional]:
        return [offer.elimination.given(values, batch) for offer in self.offers]

    def evaluate(self, points: Array) -> tuple[Array, list[Conditional]]:
        """The log density of unconstrained points, and the blocks given them."""
        values, log_jacobian = self.coordinates.constrain(points)
        conditionals = self.given(values, len(points))
        marginals = (each.log_marginal for each in conditionals)
        return sum(marginals, log_jacobian + self.rest(values, len(points))), conditionals

    @cached_property
    def target(self) -> Target:
        dimension = self.coordinates.dimension
        seconds = self.rest.seconds + self.block_seconds + 2e-8 * (dimension + 1)
        elements = self.rest.elements + sum(offer.elimination.elements for offer in self.offers)
        return Target(dimension, lambda x: self.evaluate(x)[0], seconds, elements + dimension)

    def near(self, point: np.ndarray) -> "Part":
        """The same part, at its most accurate around one point."""
        values, _ = self.coordinates.constrain(point[None])
        moved = [offer.elimination.near(values) for offer in self.offers]
        if all(new is offer.elimination for new, offer in zip(moved, self.offers)):
            return self
        offers = (replace(offer, elimination=new) for new, offer in zip(moved, self.offers))
        return replace(self, offers=tuple(offers))

    def unsolved(self) -> "Part":
        """With everything that a sampler can take left to it."""
        kept = tuple(each for each in self.offers if self.problem.is_discrete(each.variables))
        return Part(self.problem, kept, "collapse" if kept else "sample", self.nuts_only)
