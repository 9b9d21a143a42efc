"""The change of coordinates from one factorisation, rescaled element by element with t."""

import numpy as np
from scipy import sparse

from bayesplan_backends.arrays import Array, SparseMap, namespace
from bayesplan_backends.expressions import Program

from ...graph import Values
from ..gaussian.elimination import LOG_2PI, Direct


class Rigid:
    """x = m + S W (z - W' S r), a Newton step from the mean m of the factor W.

    S matches the diagonal of Q(t), and r = Q(t) m + g(t). Both are linear in the Gram basis, so
    nothing here is factorised again or costs anything for each link.
    """

    def __init__(self, direct: Direct, rest: Values, method: str) -> None:
        self._direct, self._solution, gram = direct, direct.solve(rest, 1)[0], direct.gram
        self.size, self.method, self._atoms = direct.layout.size, method, Program(gram.atoms)
        self.seconds, self.elements = direct.seconds / 4, direct.elements
        mean, entries = self._solution.mean[:, 0], np.arange(len(gram.rows))
        weights = np.r_[mean[gram.columns], mean[gram.rows] * (gram.rows != gram.columns)]
        places = np.r_[gram.rows, gram.columns], np.r_[entries, entries]
        times_mean = sparse.csr_array((weights, places), (self.size, len(entries)))
        self._residual = SparseMap(times_mean @ gram.combination + gram.gradient.matrix)

    def values(self, rest: Values, z: Array) -> tuple[Values, Array]:
        gram, solution, factor = self._direct.gram, self._solution, self._solution.factor
        basis, xp = gram.basis(self._atoms(rest, len(z)).T), namespace(rest, z)
        scale = xp.sqrt(solution.diagonal / (gram.diagonal @ basis))
        step = factor.draw(z.T - factor.whiten(scale * (self._residual @ basis)))
        x = solution.in_block(solution.mean + scale * step)
        values, log_jacobian = self._direct.layout.natural(rest, x)
        volume = solution.log_width - self.size * LOG_2PI / 2 + xp.log(scale).sum(axis=0)
        return values, log_jacobian + volume
