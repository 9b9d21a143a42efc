"""Proofs that each element of a parameter is a simple function of one element of a latent."""

from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from scipy import sparse

from bayesplan_backends.expressions import Expr, rewrite, stage, symbol

from . import forms
from .coefficients import fixed_atoms
from .degree import Degrees
from .forms import OFFSET, NotSparse
from .logarithms import cancel_logarithms
from .sparsity import Sparsity


class Link(NamedTuple):
    """Flat element k is `offset[k] + slope[k] * latent[element[k]]`."""

    element: np.ndarray
    slope: np.ndarray
    offset: np.ndarray | None
    """None where it depends on other latents."""


def affine_link(expr: Expr, latent: Expr) -> Link | None:
    if Degrees.of_blocks([latent.symbols])(expr)[0] > 1:
        return None
    try:
        form = Sparsity(latent.symbols, {latent: forms.variable(latent.size, 0)})(expr)
    except NotSparse:
        return None
    slopes, offset = sparse.csr_array((expr.size, latent.size)), np.zeros(expr.size)
    is_fixed = True
    for piece in form:
        inside = piece.features(np.flatnonzero(piece.column != OFFSET))
        known = fixed_atoms(piece.source)[piece.atom]
        if np.isnan(weights := known[piece.column != OFFSET]).any():
            return None
        slopes += sparse.csr_array(inside.matrix) @ forms.one_a_row(
            weights, inside.column, latent.size
        )
        is_fixed &= not np.isnan(known).any()
        offset += piece.matrix @ np.where(piece.column == OFFSET, known, 0.0)
    slopes.eliminate_zeros()
    if (counts := np.diff(slopes.indptr)).max(initial=0) > 1:
        return None
    index, slope = np.zeros(expr.size, int), np.zeros(expr.size)
    index[counts > 0], slope[counts > 0] = slopes.indices, slopes.data
    return Link(index, slope, offset if is_fixed else None)


def in_logs(exprs: list[Expr], latent: Expr) -> tuple[list[Expr], Expr]:
    """The expressions in terms of the latent's logarithm, and the symbol for that."""
    log = symbol("\0log", latent.shape)
    return rewrite(exprs, {latent: stage(jnp.exp, log)}, cancel_logarithms), log


def power_link(expr: Expr, latent: Expr) -> Link | None:
    """Where element k is something free of the latent times `latent[element[k]] ** slope[k]`."""
    (logarithm,), log = in_logs([stage(jnp.log, expr)], latent)
    return affine_link(logarithm, log)
