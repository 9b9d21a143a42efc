"""The NumPy evaluator and the scan splitter, against JAX itself."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax
from jax.scipy import linalg, special

from bayesplan_backends.expressions import Program, operations, stage, symbol

INDEX = np.array([2, 0, 2, 1])


def mixed_scan(x, reverse):
    def step(carry, row):
        count, last, total, fixed = carry
        return (count + 1, row, jnp.tanh(total) + last[count % 4], fixed), total * row + fixed

    return lax.scan(step, (0, x[0], 0.5, x[1, 1]), x, reverse=reverse)


FUNCTIONS = {
    "arithmetic": lambda x: (
        x**-2 + abs(x) ** 0.3 - x % 0.4,
        (9 * x).astype(int) // 2,
        jnp.round(x),
    ),
    "special": lambda x: (special.gammaln(x * x), special.log_ndtr(x), special.xlogy(0 * x, x)),
    "beta": lambda x: (
        special.betaln(x * x, 9 * x[0] ** 2),
        special.gammaln(3 * x),
        lax.round(x // 0.5 / 2),
    ),
    "diagonal": lambda x: (jnp.diagonal(x[:, :3]), lax.cond(True, jnp.sin, jnp.cos, x)),
    "softmax": lambda x: (jax.nn.softmax(x), jax.nn.softplus(x), special.logsumexp(x, 0)),
    "selection": lambda x: (
        jnp.clip(x, -0.5, x[0]),
        lax.select_n((x > 0) + 1 * (x > 1), x, -x, x * x),
    ),
    "fixed_gather": lambda x: (x[INDEX], x[:, INDEX], x[INDEX, INDEX], x[::-1, 1::2]),
    "moving_gather": lambda x: (x[x.argmax(0)], jnp.take_along_axis(x, x.argsort(1), 1)),
    "gather_beyond": lambda x: (x.at[INDEX + 1].get(mode="fill", fill_value=7.0), x[INDEX + 5]),
    "scatter": lambda x: (
        x.at[INDEX, 1].add(x[0]),
        x.at[INDEX + 1].mul(2.0),
        x.at[1:, 2].set(x[0, 0]),
    ),
    "moving_scatter": lambda x: jax.vmap(lambda row: row.at[row.argmin()].add(1.0))(x),
    "slices": lambda x: lax.dynamic_update_slice(
        x, lax.dynamic_slice(x, (x.argmax(), 1), (2, 2)), (0, 9)
    ),
    "padding": lambda x: lax.pad(x, x[0, 0], [(-1, 2, 1), (1, -1, 0)]),
    "joining": lambda x: (jnp.stack([x, np.ones((3, 4))], 1), jnp.tile(x, 2), jnp.split(x, [1], 1)),
    "products": lambda x: (x @ x.T, np.ones((2, 3)) @ x[:, 0], jnp.einsum("ij,ij,kj->ik", x, x, x)),
    "running": lambda x: (lax.cumsum(x, 1, reverse=True), lax.cumprod(x), x.prod(1), (x > 0).any()),
    "algebra": lambda x: (
        linalg.cho_solve((jnp.linalg.cholesky(x @ x.T), True), x),
        lax.linalg.triangular_solve(x[:, :3], x.T, unit_diagonal=True, transpose_a=True),
        jnp.linalg.solve(x[:, :3], x[:, 3]),
        jnp.linalg.eigvalsh(x @ x.T),
    ),
    "fourier": lambda x: (jnp.fft.irfft2(jnp.fft.rfft2(x) ** 2, (3, 4)), jnp.fft.ifft(x).imag),
    "loops": lambda x: lax.while_loop(lambda v: v < 9, lambda v: 2 * v + 1, x[0, 0] ** 2),
    "scan": lambda x: mixed_scan(x, False),
    "reversed_scan": lambda x: mixed_scan(x, True),
}


@pytest.mark.parametrize("name", FUNCTIONS)
def test_numpy_and_replay_give_what_jax_gives(name):
    points = np.random.default_rng(0).normal(size=(5, 3, 4))
    program = Program(stage(FUNCTIONS[name], symbol("x", (3, 4))))
    expected = jax.tree.leaves(jax.jit(jax.vmap(FUNCTIONS[name]))(points))
    for results in (program({"x": points}, 5), jax.jit(lambda x: program({"x": x}, 5))(points)):
        for actual, wanted in zip(jax.tree.leaves(results), expected, strict=True):
            assert actual.dtype == wanted.dtype
            np.testing.assert_allclose(actual, wanted, rtol=1e-9, atol=1e-12)


def test_only_the_true_recurrence_of_a_scan_stays_a_loop():
    outputs = stage(lambda x: mixed_scan(x, False), symbol("x", (3, 4)))
    (loop,) = (op for op in operations(jax.tree.leaves(outputs)) if op.name == "scan")
    assert [each.shape for each in loop.outputs] == [(), (3,)]
