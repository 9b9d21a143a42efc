"""Calculations on vectors, written for JAX and again for NumPy.

NumPy's values have a leading batch axis, so every operation works along the last one.
"""

from collections.abc import Callable
from dataclasses import dataclass

import jax
import jax.numpy as jnp
import numpy as np
from scipy import linalg, signal


@dataclass(frozen=True)
class Formula:
    label: str
    size: int
    function: Callable
    """Of `jnp` or `np`, and the arguments' values."""
    arguments: tuple = ()
    latent: str | None = None

    def __call__(self, xp, values):
        if self.latent:
            return self.function(xp, values[self.latent])
        return self.function(xp, *(each(xp, values) for each in self.arguments))

    def then(self, label, function, *others, size=None):
        return Formula(label, size or self.size, function, (self, *others))

    @property
    def reads(self):
        return {self.latent} - {None} | {name for each in self.arguments for name in each.reads}

    @property
    def bent(self):
        """The latents that pass through an operation which is not affine, however nearly it is."""
        if self.label in BENT:
            return self.reads
        return {name for each in self.arguments for name in each.bent}

    def __repr__(self):
        return self.label + (f"({', '.join(map(repr, self.arguments))})" if self.arguments else "")


def fixed(value):
    return Formula("fixed", np.size(value), lambda xp: value)


def reference(name, shape):
    def flat(xp, x):
        return x.reshape(len(x), -1) if xp is np else x.ravel() if shape else x

    return Formula(name, int(np.prod(shape)), flat, latent=name)


def either(in_jax, in_numpy):
    return lambda xp, *args: (in_numpy if xp is np else in_jax)(*args)


def _by_matrix(in_jax, matrix, offset=0.0):
    return either(in_jax, lambda x: x @ matrix.T + offset)


def _sparse_matrix(rng, m, n):
    matrix = rng.normal(size=(n, m)) * (rng.random((n, m)) < 0.4)
    return lambda xp, x: x @ matrix.T


def _matrix(rng, m, n):
    matrix = rng.normal(size=(n, m)) / np.sqrt(m)
    return _by_matrix(lambda x: matrix @ x, matrix)


def _index(rng, m, n):
    index = rng.integers(-m, m, n)
    return lambda xp, x: x[..., index]


def _take(mode):
    def make(rng, m, n):
        index = rng.integers(0, m + 2, n)
        if mode != "fill":
            return lambda xp, x: xp.take(x, index, axis=-1, mode=mode)
        return _by_matrix(
            lambda x: jnp.take(x, index, mode=mode, fill_value=0.5),
            np.eye(m + 2)[index, :m],
            0.5 * (index >= m),
        )

    return make


def _segments(rng, m, n):
    index = rng.integers(0, n, m)
    return _by_matrix(lambda x: jax.ops.segment_sum(x, index, n), np.eye(n)[index].T)


def _interpolated(rng, m, n):
    knots, places = np.arange(m + 0.0), rng.uniform(-0.5, m - 0.5, n)
    matrix = np.transpose([np.interp(places, knots, row) for row in np.eye(m)])
    return _by_matrix(lambda x: jnp.interp(places, knots, x), matrix)


def _padded(rng, m, n):
    return _by_matrix(lambda x: jnp.pad(x, (1, n))[:n], np.eye(n, m, -1))


SELECTIONS = {
    "index": _index,
    "take_clip": _take("clip"),
    "take_wrap": _take("wrap"),
    "tile": lambda rng, m, n: lambda xp, x: xp.tile(x, n // m + 1)[..., :n],
    "repeat": lambda rng, m, n: lambda xp, x: xp.repeat(x, n // m + 1, -1)[..., :n],
}
"""From m elements to n, each of which is one of the m."""

RESIZINGS = SELECTIONS | {
    "matrix": _matrix,
    "sparse_matrix": _sparse_matrix,
    "take_fill": _take("fill"),
    "segment_sum": _segments,
    "interp": _interpolated,
    "pad": _padded,
    "mean": lambda rng, m, n: lambda xp, x: x.mean(-1, keepdims=True) * np.ones(n),
}


def _with_vector(function):
    def make(rng, n):
        vector = rng.normal(size=n)
        return lambda xp, x: function(xp, x, vector)

    return make


def _plain(function):
    return lambda rng, n: function


def _filtered(rng, n):
    kernel = rng.normal(size=n) / np.sqrt(n)
    gain = np.fft.rfft(kernel)
    return _by_matrix(lambda x: jnp.fft.irfft(gain * jnp.fft.rfft(x), n), linalg.circulant(kernel))


def _convolved(rng, n):
    kernel = rng.normal(size=min(n, 3))
    matrix = linalg.convolution_matrix(kernel, n, "same")
    return _by_matrix(lambda x: jnp.convolve(x, kernel, "same"), matrix)


def _solved(rng, n):
    full, flipped = np.eye(n) + rng.uniform(-1, 1, (n, n)) / (n + 1), int(rng.integers(2))
    return _by_matrix(
        lambda x: jax.scipy.linalg.solve_triangular(full, x, flipped, lower=True),
        np.linalg.inv(np.tril(full).T if flipped else np.tril(full)),
    )


def _overwritten(rng, n):
    index = rng.permutation(n)[: n // 2]
    hit = np.isin(np.arange(n), index)
    return _by_matrix(lambda x: x.at[index].set(0.7), np.diag(1.0 - hit), 0.7 * hit)


def _scattered(rng, n):
    index = rng.integers(0, n, n)
    return _by_matrix(lambda x: x.at[index].add(0.5 * x), np.eye(n) + 0.5 * np.eye(n)[index].T)


def _multiplied(rng, n):
    index = rng.integers(0, n, 2)
    gains = (-1.5) ** np.bincount(index, minlength=n)
    return _by_matrix(lambda x: x.at[index].multiply(-1.5), np.diag(gains))


def decaying(xp, x, decay):
    """A recurrence whose coefficient varies with the step."""
    if xp is not np:
        return jax.lax.scan(lambda c, e: (e[0] * c + e[1],) * 2, 0.5, (jnp.tanh(decay), x))[1]
    states = [0.5]
    for a, e in zip(*(each.T for each in np.broadcast_arrays(np.tanh(decay), x))):
        states.append(a * states[-1] + e)
    return np.transpose(states[1:])


def _recurrence(rng, n):
    decay, way = rng.uniform(-0.9, 0.9), int(rng.choice([1, -1]))
    return either(
        lambda x: jax.lax.scan(lambda c, e: (decay * c + e,) * 2, 0.0, x, reverse=way < 0)[1],
        lambda x: signal.lfilter([1], [1, -decay], x[..., ::way])[..., ::way],
    )


def _outer(rng, n):
    weights = rng.normal(size=(2, n))
    return lambda xp, x: xp.einsum("...ki,ki->...i", xp.stack([x, x[..., ::-1]], -2), weights)


def _two_states(rng, n):
    """A level and a slope, of which only the slope is driven."""

    def step(carry, e):
        return (carry[0] + 0.3 * carry[1], 0.8 * carry[1] + e), carry[0] + 0.1 * e

    def by_loop(x):
        carry, levels = (np.zeros(len(x)), 0.2), []
        for e in x.T:
            carry, level = step(carry, e)
            levels.append(level)
        return np.transpose(levels)

    return either(lambda x: jax.lax.scan(step, (0.0, 0.2), x)[1], by_loop)


def _as_matrix(rng, n):
    """Through a batch of matrices, a transpose and a sum along one axis."""
    left, right = rng.normal(size=(2, 3)) / 2, rng.normal(size=(3, n))

    def function(xp, x):
        table = (x[..., None, :] * right).swapaxes(-1, -2) @ left.T
        return xp.cumsum(table, -1).sum(-1) / 2

    return function


def _solved_in_full(rng, n):
    full = np.eye(n) + rng.uniform(-1, 1, (n, n)) / (n + 1)
    return _by_matrix(lambda x: jnp.linalg.solve(full, x), np.linalg.inv(full))


def _updated(rng, n):
    matrix = np.eye(n)
    matrix[n // 2] = -2 * matrix[0]
    return _by_matrix(lambda x: jax.lax.dynamic_update_slice(x, -2 * x[:1], [n // 2]), matrix)


AFFINE = {
    "times": _with_vector(lambda xp, x, v: v * x),
    "plus": _with_vector(lambda xp, x, v: v - x),
    "over": _with_vector(lambda xp, x, v: x / (1 + v**2)),
    "where": _with_vector(lambda xp, x, v: xp.where(v > 0, x, v)),
    "zeroed": _with_vector(lambda xp, x, v: x * (v > 0)),
    "reused": _with_vector(lambda xp, x, v: x + v * x - x[..., :1]),
    "flip": _plain(lambda xp, x: -x[..., ::-1]),
    "roll": _plain(lambda xp, x: xp.roll(x, 1, -1)),
    "centred": _plain(lambda xp, x: x - x.mean(-1, keepdims=True)),
    "diff": _plain(lambda xp, x: xp.diff(x, prepend=0.0)),
    "cumsum": _plain(lambda xp, x: xp.cumsum(x, -1) / 2),
    "cumsum_back": _plain(
        either(lambda x: jax.lax.cumsum(x, reverse=True), lambda x: x[:, ::-1].cumsum(1)[:, ::-1])
    ),
    "first_power": _plain(lambda xp, x: x**1.0),
    "jit": _plain(either(jax.jit(lambda x: 2 * x + 1), lambda x: 2 * x + 1)),
    "einsum": _outer,
    "fft": _filtered,
    "convolve": _convolved,
    "solve": _solved,
    "set": _overwritten,
    "add_at": _scattered,
    "multiply_at": _multiplied,
    "scan": _recurrence,
    "two_states": _two_states,
    "as_matrix": _as_matrix,
    "full_solve": _solved_in_full,
    "update_slice": _updated,
    "reflected": _plain(
        lambda xp, x: xp.pad(x, [(0, 0)] * (x.ndim - 1) + [(1, 0)], "symmetric")[..., :-1]
    ),
    "real_part": _with_vector(lambda xp, x, v: ((x + 0.5j) * (v + 1j)).real),
}
"""From n elements to n."""


@jax.custom_jvp
def _straight_through(x):
    return jnp.tanh(x)


_straight_through.defjvp(lambda x, dx: (jnp.tanh(x[0]), dx[0]))

BENT = {
    "tanh": lambda xp, x: xp.tanh(x),
    "abs": lambda xp, x: abs(x),
    "relu": either(jax.nn.relu, lambda x: np.maximum(x, 0)),
    "square": lambda xp, x: x * x / 4,
    "faintly_square": lambda xp, x: x + 1e-14 * x**2,
    "far_clip": lambda xp, x: xp.clip(x, -1e6, 1e6),
    "far_step": lambda xp, x: xp.where(x > 1e5, 0.0, x),
    "far_floor": lambda xp, x: xp.maximum(x, -1e5),
    "single_precision": lambda xp, x: x.astype(np.float32).astype(float),
    "truncated": lambda xp, x: (np.pi * x).astype(int) / np.pi,
    "hidden_slope": either(
        lambda x: x + jax.lax.stop_gradient(jnp.sin(x)), lambda x: x + np.sin(x)
    ),
    "straight_through": either(_straight_through, np.tanh),
    "less_maximum": lambda xp, x: x - x.max(-1, keepdims=True),
}
"""Several of these pass any test by gradients, or by probes of a sensible size."""
