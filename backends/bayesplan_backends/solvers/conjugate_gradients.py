"""Preconditioned conjugate gradients, for a precision that is known only by its action.

Vectors are (batch, size), real or complex, with the real part of the usual inner product.
"""

from collections.abc import Callable
from typing import NamedTuple

import jax
import numpy as np
import scipy.linalg

from ..arrays import Array, is_traced, namespace

MAX_STEPS = 5000
ACCURACY = 0.03
"""The error allowed in a solve, over all elements together, in posterior standard deviations."""


class _State(NamedTuple):
    solution: Array
    residual: Array
    direction: Array
    energy: Array
    steps: Array


def inner(a: Array, b: Array) -> Array:
    return (a.conj() * b).real.sum(axis=1, keepdims=True)


def _start(right: Array, diagonal: Array) -> _State:
    return _State(0 * right, right, right / diagonal, inner(right, right / diagonal), np.int64(0))


def _step(apply: Callable[[Array], Array], diagonal: Array, state: _State) -> tuple[_State, Array]:
    image = apply(state.direction)
    length = state.energy / (inner(state.direction, image) + 1e-300)
    residual = state.residual - length * image
    smoothed = residual * (1 / diagonal)
    energy = inner(residual, smoothed)
    direction = smoothed + energy / (state.energy + 1e-300) * state.direction
    return _State(
        state.solution + length * state.direction, residual, direction, energy, state.steps + 1
    ), length


def solve(
    apply: Callable[[Array], Array], diagonal: Array, right: Array, tolerance: float
) -> Array:
    """Q^-1 right, with r' diagonal^-1 r below `tolerance` squared, or else NaN."""
    xp = namespace(right, diagonal)

    def unfinished(state: _State) -> Array:
        return (state.energy > tolerance**2).any() & (state.steps < MAX_STEPS)

    state = _start(right, diagonal)
    if is_traced(right, diagonal):
        state = jax.lax.while_loop(unfinished, lambda each: _step(apply, diagonal, each)[0], state)
    else:
        while unfinished(state):
            state, _ = _step(apply, diagonal, state)
    residual = right - apply(state.solution)  # the true one: the recurrence can drift
    return xp.where(
        inner(residual, residual / diagonal) < (10 * tolerance) ** 2, state.solution, np.nan
    )


class Conditioning(NamedTuple):
    condition: float
    """Of the preconditioned matrix."""
    tolerance: float
    steps: int


def conditioning(apply: Callable[[Array], Array], diagonal: Array, white: Array) -> Conditioning:
    """From the Lanczos matrix of a solve against white noise, which stirs every eigenvector alike.

    The error e'Qe is at most r' diagonal^-1 r over the
    smallest eigenvalue; the tolerance leaves room for that to fall tenfold during a run."""
    state = _start(np.sqrt(diagonal) * white, diagonal)
    lengths: list[float] = []
    energies: list[float] = []
    while len(lengths) < 3 or (state.energy.max() > 1e-7 and state.steps < MAX_STEPS):
        energies.append(state.energy.item())
        state, length = _step(apply, diagonal, state)
        lengths.append(length.item())
        if not state.energy.max() > 1e-24 * energies[0]:
            break
    alpha, beta = np.array(lengths), np.array(energies[1:]) / energies[:-1]
    if not (np.isfinite(alpha).all() and alpha.min() > 0):
        return Conditioning(np.inf, 0.0, MAX_STEPS)
    main = 1 / alpha + np.r_[0.0, beta / alpha[:-1]]
    low, high = scipy.linalg.eigvalsh_tridiagonal(main, np.sqrt(beta) / alpha[:-1])[[0, -1]]
    return Conditioning(float(high / low), ACCURACY * float(np.sqrt(min(low, 1) / 10)), len(alpha))
