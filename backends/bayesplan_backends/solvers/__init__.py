"""Linear solvers for Gaussian precisions, one a file."""

from .contract import Factor, Pattern, Precision, Rows, Solver
from .dense import DenseSolver
from .low_rank import LowRankSolver
from .sparse import SparseSolver

__all__ = ["Factor", "Pattern", "Precision", "Rows", "Solver", "cheapest_solver"]


def cheapest_solver(pattern: Pattern, *, squares_only: bool) -> Solver:
    """`squares_only` says that every dense row is a square with a weight that is not negative."""
    eliminating = SparseSolver(pattern)
    solvers: list[Solver] = [DenseSolver(pattern) if eliminating.is_dense else eliminating]
    if squares_only and LowRankSolver.applies(pattern):
        solvers.append(LowRankSolver(pattern))
    return min(solvers, key=lambda solver: solver.seconds)
