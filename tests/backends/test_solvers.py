"""One conformance suite: every solver against a dense reference in extended precision."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy import linalg, sparse

from bayesplan_backends.solvers import Pattern, Precision, Rows, conjugate_gradients
from bayesplan_backends.solvers.bordered import BorderedSolver
from bayesplan_backends.solvers.dense import DenseSolver
from bayesplan_backends.solvers.fourier import Fourier, FourierFactor
from bayesplan_backends.solvers.frontal import FrontalSolver
from bayesplan_backends.solvers.low_rank import LowRankSolver
from bayesplan_backends.solvers.sparse import SparseSolver


def ring(size):
    return 2 * np.eye(size) - np.roll(np.eye(size), 1, 0) - np.roll(np.eye(size), -1, 0)


def torus(side):
    return np.kron(ring(side), np.eye(side)) + np.kron(np.eye(side), ring(side))


def crossed():
    rng = np.random.default_rng(0)
    design = np.hstack(
        [np.eye(n)[rng.integers(n, size=300)] for n in (90, 25)] + [np.ones((300, 1))]
    )
    return design.T @ design


ROWS = np.random.default_rng(1).integers(-3, 4, size=(12, 40)).astype(float)
SINGULAR = {"ring": ring(101), "torus": torus(18), "crossed": crossed(), "rows": ROWS.T @ ROWS}
SHAPES = {"ring": (101,), "torus": (18, 18)}


def direct(kind):
    def factor(name, shift, xp):
        size, as_rows = len(SINGULAR[name]), name == "rows"
        structure = 0 * SINGULAR[name] if as_rows else SINGULAR[name]
        rows, columns = np.nonzero(np.tril(np.abs(structure) + np.eye(size)))
        combination = sparse.csr_array(np.column_stack([structure[rows, columns], rows == columns]))
        dense, groups = np.full(size, as_rows), (np.arange(size) >= 90).astype(int)
        solver = kind(Pattern(size, rows, columns, combination, dense, 12 * as_rows, groups))
        left = xp.asarray(ROWS[None])
        more = (Rows(left, xp.ones((1, 12)), left),) if as_rows else ()
        return solver.factor(Precision(xp.array([[1.0], [shift]]), more))

    return factor


def fourier(name, shift, xp):
    basis = Fourier(SHAPES[name])
    return FourierFactor(basis, basis.transfer(xp.asarray(SINGULAR[name][:1])).real + shift)


class Iterated(NamedTuple):
    """Draws are solves of a right-hand side whose covariance is Q."""

    matrix: np.ndarray
    logdet: None = None

    def solve(self, right):
        action = lambda v: v @ self.matrix, self.matrix.diagonal()[None]
        found = conjugate_gradients.conditioning(
            *action, np.random.default_rng(3).normal(size=right.T[:1].shape)
        )
        return conjugate_gradients.solve(*action, right.T, found.tolerance).T

    def draw(self, noise):
        return self.solve(np.linalg.cholesky(self.matrix) @ noise)


def iterated(name, shift, xp):
    return Iterated(SINGULAR[name] + shift * np.eye(len(SINGULAR[name])))


SOLVERS = {
    "dense": (direct(DenseSolver), SINGULAR),
    "sparse": (direct(SparseSolver), SINGULAR),
    "frontal": (direct(FrontalSolver), ["ring", "torus", "crossed"]),
    "bordered": (direct(lambda pattern: BorderedSolver(pattern, pattern.groups == 0)), ["crossed"]),
    "low rank": (direct(LowRankSolver), ["rows"]),
    "fourier": (fourier, SHAPES),
    "conjugate gradients": (iterated, SINGULAR),
}
CASES = [(solver, name) for solver, (_, names) in SOLVERS.items() for name in names]


def exact_cholesky(matrix):
    lower = matrix.astype(np.longdouble)
    for k in range(len(lower)):
        lower[k:, k] /= np.sqrt(lower[k, k])
        lower[k + 1 :, k + 1 :] -= np.outer(lower[k + 1 :, k], lower[k + 1 :, k])
    return np.tril(lower)


@pytest.mark.parametrize("condition", [1e1, 1e6, 1e12])
@pytest.mark.parametrize(("solver", "name"), CASES)
def test_mean_covariance_and_determinant_equal_the_dense_reference(solver, name, condition):
    size = len(SINGULAR[name])
    shift = 2.0 ** np.round(np.log2(linalg.norm(SINGULAR[name], 2) / condition))
    lower = exact_cholesky(SINGULAR[name] + shift * np.eye(size))
    factor = SOLVERS[solver][0](name, shift, np)
    # Errors are in posterior standard deviations.
    allowed = conjugate_gradients.ACCURACY if factor.logdet is None else 1e-12 + 1e-14 * condition
    white = np.random.default_rng(2).normal(size=(size, 1))
    right = (lower @ white).astype(float)
    mean = factor.solve(right) if factor.logdet is None else factor.draw(factor.whiten(right))
    assert np.abs(lower.T @ mean - white).max() < allowed
    root = (lower.T @ factor.draw(np.eye(size))).astype(float)
    assert np.abs(root @ root.T - np.eye(size)).max() < allowed
    if factor.logdet is not None:
        assert abs(factor.logdet[0] - 2 * np.log(lower.diagonal()).sum()) < allowed


@pytest.mark.parametrize(("solver", "name"), [case for case in CASES if "conj" not in case[0]])
def test_the_compiled_determinant_has_the_right_slope(solver, name):
    def logdet(shift):
        return SOLVERS[solver][0](name, shift, jnp).logdet[0]

    expected = np.trace(np.linalg.inv(SINGULAR[name] + 0.5 * np.eye(len(SINGULAR[name]))))
    assert jax.jit(jax.grad(logdet))(0.5) == pytest.approx(expected)


@pytest.mark.parametrize("solver", ["dense", "sparse", "frontal", "fourier"])
def test_a_matrix_that_is_not_positive_definite_gives_nan(solver):
    with np.errstate(invalid="ignore"):
        assert np.isnan(SOLVERS[solver][0]("torus", -0.5, np).logdet).all()


def test_a_solve_that_stalls_gives_nan(monkeypatch):
    monkeypatch.setattr(conjugate_gradients, "MAX_STEPS", 3)
    matrix, right = SINGULAR["ring"] + 1e-3 * np.eye(101), np.arange(101.0)[None]
    assert np.isnan(conjugate_gradients.solve(lambda v: v @ matrix, 2.0, right, 1e-6)).all()
