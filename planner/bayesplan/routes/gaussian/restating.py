"""Densities that NumPyro computes in a way that hides their sparsity, said another way."""

from typing import Any

import jax.numpy as jnp
import numpy as np
import numpyro.distributions as dist

from bayesplan_backends.expressions import Expr, constant, stage

from ...graph import Node, Term
from ...graph.laws import is_masked, stage_law, unwrapped
from ...structure.coefficients import Factoring


def _log_determinant(matrices: Expr) -> Expr:
    """Factorised once where the matrix is one unknown times a fixed matrix."""

    def logdet(matrix: Any) -> Any:
        return 2 * jnp.log(jnp.diagonal(jnp.linalg.cholesky(matrix), 0, -2, -1)).sum(-1)

    source, _, factor = Factoring()(matrices)
    if source.size > 1 or factor.flat[0] <= 0:
        return stage(logdet, matrices)
    size = matrices.shape[-1]
    return stage(lambda s, fixed: size * jnp.log(s[0]) + logdet(fixed), source, constant(factor))


def _by_precision(law: dist.Distribution, value: Any, logdet: Any) -> Any:
    base = unwrapped(law)
    residual = value - base.loc
    weighted = jnp.einsum("...ij,...j->...i", base.precision_matrix, residual)
    squares = (residual * weighted).sum(-1)
    return 0.5 * (logdet - squares - value.shape[-1] * np.log(2 * np.pi))


def restated(term: Term, node: Node) -> Term:
    """NumPyro inverts a precision matrix into a dense covariance factor; here it stays as it is."""
    base = unwrapped(node.law)
    plain = term.log_density is node.log_density and node.scale is None and not is_masked(node.law)
    if not (plain and type(base) is dist.MultivariateNormal and "precision_matrix" in vars(base)):
        return term
    precision = base.precision_matrix
    logdet = _log_determinant(precision if isinstance(precision, Expr) else constant(precision))
    return Term(
        term.node, stage_law(_by_precision, node.law, node.value, logdet), term.guards, term.value
    )
