"""A Metropolis step on each element of a vector of whole numbers."""

from collections.abc import Callable

import jax
import jax.numpy as jnp

from ..arrays import Array


def sweep(
    log_density: Callable[[Array], Array], key: Array, z: Array, low: Array, high: Array
) -> Array:
    """Half the proposals are a short step either way, and half any other state of a finite range.

    Both are symmetric, so the ratio of densities alone decides.
    """
    kind, where, sign, toss = jax.random.uniform(key, (4, len(z)))
    count = high - low + 1
    near = z + jnp.where(sign < 0.5, -1, 1) * jnp.floor(30 ** (where**2))
    anywhere = low + (z - low + 1 + jnp.floor(where * (count - 1))) % count
    proposed = jnp.where(jnp.isfinite(high) & ((kind < 0.5) | (count <= 3)), anywhere, near)
    # An occasional rest keeps an indicator that is free to flip from simply alternating.
    allowed = (proposed >= low) & (proposed <= high) & (kind > 0.05)
    proposed = jnp.where(allowed, proposed, z)

    def visit(k: Array, state: tuple[Array, Array]) -> tuple[Array, Array]:
        z, height = state
        trial = jnp.where(k < 0, z, z.at[k].set(proposed[k]))  # step -1 only fetches the height
        trial_height = log_density(trial)
        moves = trial_height > height + jnp.log(toss[k])
        return jnp.where(moves, trial, z), jnp.where(moves, trial_height, height)

    return jax.lax.fori_loop(-1, len(z), visit, (z, jnp.asarray(-jnp.inf)))[0]
