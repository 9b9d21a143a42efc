"""Conjugate latents integrated out, and drawn back exactly."""

from collections.abc import Sequence

from bayesplan_backends.arrays import Array, namespace
from bayesplan_backends.expressions import Program, seconds, stage, symbol, widest

from ...graph import Density, Values
from ..contract import Conditional, Moments, Noise, Step
from ..natural_step import NaturalStep
from .update import Update


class Conjugate:
    integrates = True

    def __init__(self, updates: Sequence[Update]) -> None:
        self._updates = updates
        self._rest = Density(term for each in updates for term in each.rest)
        totals = [stage(lambda x: x.sum(), each.log_normaliser) for each in updates]
        self._program = Program([[each.posterior for each in updates], totals])
        self._kernels = [
            Program(
                stage(
                    lambda eta, x, family=each.family: family.log_kernel(eta, x).sum(),
                    symbol("eta", each.posterior.shape),
                    symbol("x", each.node.shape),
                )
            )
            for each in updates
        ]
        outputs = self._program.outputs
        pairs = (f"{u.family.name}-{child}" for u in updates for child in u.children or ["prior"])
        self.method = ", ".join(dict.fromkeys(pairs))
        draws = 3e-8 * sum(each.posterior.size for each in updates)
        self.seconds = seconds(outputs) + self._rest.seconds + draws / 2
        self.elements = 3 * widest(outputs) + self._rest.elements

    def given(self, rest: Values, batch: int) -> Conditional:
        posteriors, totals = self._program(rest, batch)
        log_normaliser = sum(totals)

        def draw(noise: Noise, count: int) -> tuple[Values, Array]:
            values, log_density = {}, -log_normaliser
            for update, eta, kernel in zip(self._updates, posteriors, self._kernels):
                eta = namespace(eta).broadcast_to(eta, (count, *eta.shape[1:]))
                values[update.node.name] = x = update.family.draw(noise, eta)
                log_density = log_density + kernel({"eta": eta, "x": x}, count)
            return values, log_density

        def moments() -> Moments:
            pairs = zip(self._updates, posteriors)
            return {update.node.name: update.family.moments(eta[0]) for update, eta in pairs}

        return Conditional(log_normaliser + self._rest(rest, batch), draw, moments)

    def near(self, rest: Values) -> "Conjugate":
        return self

    def step(self, rest: Values) -> Step:
        return NaturalStep(self, [each.node for each in self._updates])
