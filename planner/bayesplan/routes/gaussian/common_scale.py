"""Normal-inverse-gamma: one variance that scales the whole block, integrated out with it.

With precision p, the proof is that Q(p) = p S Q(1) S for S = diag(p^d), and likewise the gradient
and the constant. The block's marginal is then p^k exp(-p E), which a gamma prior absorbs.
"""

import math

import jax
import numpy as np
from scipy import sparse, special

from bayesplan_backends.arrays import Array, namespace
from bayesplan_backends.expressions import Expr, Program

from ...graph import Node, Values
from ...structure import Degrees
from ...structure.links import in_logs, power_link
from ..conjugate.families import Gamma, gamma_moment, prior_of
from ..contract import Conditional, Moments, Noise, Problem, Step
from ..natural_step import NaturalStep
from .conditioning import Conditioned
from .hoisting import Gram
from .layout import Layout
from .moments import normal_moments


def _column_powers(gram: Gram, scale: Expr, sign: float) -> np.ndarray | None:
    """d, if every entry has the power of p that it implies."""
    if (link := power_link(gram.atoms, scale)) is None:
        return None
    powers = sign * link.slope[np.array(gram.triples)].sum(axis=0)

    def entries(table: sparse.csr_array) -> tuple[np.ndarray, np.ndarray]:
        return table.tocoo().row, powers[table.tocoo().col]

    d = np.zeros(gram.diagonal.matrix.shape[0])
    where, found = entries(gram.diagonal.matrix)
    d[where] = (found - 1) / 2
    expected = (d[gram.rows] + d[gram.columns], d, np.zeros(1))
    tables = (gram.combination, gram.gradient.matrix, gram.constant.matrix)
    pairs = (
        (1 + wanted[where], found) for wanted, (where, found) in zip(expected, map(entries, tables))
    )
    return d if all(np.allclose(*each, rtol=0, atol=1e-12) for each in pairs) else None


def scaling_powers(layout: Layout, node: Node, sign: float) -> np.ndarray | None:
    """d, if the latent is p ** sign for a precision p that scales the whole block."""
    outside = layout.outside.terms
    if layout.dense or any(node.name in guard.symbols for t in outside for guard in t.guards):
        return None
    logs, log = in_logs([term.log_density for term in outside], node.value)
    degree = Degrees.of_blocks([log.symbols])
    if any(degree(each)[0] > 1 for each in logs):
        return None
    return _column_powers(Gram(layout.sparse, layout.size), node.value, sign)


class CommonScale:
    integrates = True

    def __init__(
        self, block: Conditioned, nodes: list[Node], powers: np.ndarray, reference: float = 1.0
    ) -> None:
        """`nodes` are the block's latents and then the scale."""
        self._block, self._nodes, self._powers, self._reference = block, nodes, powers, reference
        family, prior = prior_of(nodes[-1]) or (None, None)
        assert isinstance(family, Gamma) and prior is not None
        self._family, self._prior, self._name = family, Program(prior), nodes[-1].name
        self.reads = (block.reads | prior.symbols) - {self._name}
        self.method = f"{block.method}, normal-{family.name}"
        self.seconds, self.elements = block.seconds, block.elements

    @classmethod
    def of(cls, problem: Problem, block: Conditioned) -> "CommonScale | None":
        layout, graph = block.direct.layout, problem.graph
        terms = problem.touching(layout.chart.free)
        for node in (graph[name] for name in problem.latents if name in block.reads):
            family = (prior_of(node) or [None])[0] if not node.shape else None
            others = [term for term in problem.touching([node.name]) if term not in terms]
            if not isinstance(family, Gamma) or len(others) != 1 or others[0].guards:
                continue
            if (powers := scaling_powers(layout, node, family.power)) is not None:
                return cls(block, [*(graph[name] for name in layout.chart.free), node], powers)
        return None

    def _at(self, rest: Values, value: float, batch: int) -> Values:
        return rest | {self._name: np.full(batch, value)}

    def given(self, rest: Values, batch: int) -> Conditional:
        direct, sign = self._block.direct, self._family.power
        layout, point = direct.layout, self._at(rest, self._reference, batch)
        solution, energy = direct.solve(point, batch)
        energy, outside = energy - solution.drop + solution.rounding, layout.outside(point, batch)
        # In r = p / (p at the reference), the marginal is height * r^gain * exp(-r * energy).
        gain = (
            layout.outside(self._at(rest, self._reference * math.e**sign, batch), batch) - outside
        )
        gain = gain - (0.5 + self._powers).sum()
        shape, rate = self._prior(rest, batch).T
        rate = rate * self._reference**sign
        xp = namespace(energy, shape)
        gammaln = special.gammaln if xp is np else jax.scipy.special.gammaln
        log_z = gammaln(shape + gain) - (shape + gain) * xp.log(rate + energy)
        log_prior_z = gammaln(shape) - shape * xp.log(rate)

        def draw(noise: Noise, count: int) -> tuple[Values, Array]:
            r = noise.standard_gamma(xp.broadcast_to(shape + gain, (count,))) / (rate + energy)
            scale, (x, white) = self._reference * r**sign, solution.draw(noise, count)
            mean = solution.in_block(solution.mean)
            x = (mean + (x - mean) * r**-0.5) * r ** -self._powers[:, None]
            values, log_jacobian = layout.natural(rest | {self._name: scale}, x)
            log_width = solution.log_width - (0.5 + self._powers).sum() * xp.log(r)
            log_scale = (shape + gain) * xp.log(r) - (rate + energy) * r - log_z - xp.log(scale)
            log_block = -(white**2).sum(axis=0) / 2 - log_width - log_jacobian
            return values | {self._name: scale}, log_scale + log_block

        def moments() -> Moments:
            def of_r(power: float) -> np.ndarray:
                return gamma_moment(shape + gain, rate + energy, power)[0]

            found = normal_moments(lambda w: layout.natural(point, solution.at(w))[0], layout.size)
            found = {name: (mean, of_r(-1) * variance) for name, (mean, variance) in found.items()}
            spread = of_r(2 * sign) - of_r(sign) ** 2
            return found | {self._name: (self._reference * of_r(sign), self._reference**2 * spread)}

        # The formulas need a block whose mean does not move with the scale.
        is_plain = not (self._powers.any() or layout.chart.changes)
        log_marginal = outside + solution.log_width + log_z - log_prior_z
        return Conditional(log_marginal, draw, moments if is_plain else None)

    def near(self, rest: Values) -> "CommonScale":
        """Evaluated at a typical value of the scale, where the block is framed well."""
        current = self
        for _ in range(2):
            typical = current.given(rest, 1).draw(np.random.default_rng(0), 1)[0][self._name]
            block = current._block.near(rest | {self._name: typical})
            if block is not current._block:
                current = CommonScale(block, self._nodes, self._powers, float(typical[0]))
        return current

    def step(self, rest: Values) -> Step:
        return NaturalStep(self, self._nodes)
