"""Markov kernels on a whitened vector: NumPyro's NUTS, HMC and HMCGibbs, and a random walk."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple, Protocol

import jax
import jax.numpy as jnp
import numpyro
import numpyro.distributions as dist
from numpyro.infer import NUTS, HMCGibbs
from numpyro.infer.hmc import hmc
from numpyro.infer.util import ParamInfo

from ..arrays import Array
from .metric import Metric
from .sweep import sweep

MAX_TREE_DEPTH = 10
_FIXED = {"adapt_step_size": False, "adapt_mass_matrix": False, "max_tree_depth": MAX_TREE_DEPTH}
_TRAJECTORY = 1.8
"""Of static HMC: a little over a quarter of a whitened Gaussian's period."""

LogDensity = Callable[[Array], Array]
Step = Callable[[Any, Array, Array], tuple[Any, dict[str, Any]]]
"""From a state, a step size and whether this is the first step, to the next state and a record."""


class Kernel(NamedTuple):
    name: str
    begin: Callable[[Metric, Array, Array], tuple[Any, Step]]
    """From a metric, a whitened point and a key."""
    recorded: int
    """How many numbers a record holds, roughly."""
    acceptances: tuple[float, ...] = (0.8, 0.95, 0.99)
    """The rate to aim at, and those to fall back on after divergences."""
    thinning: int = 1


def _record(state: Any, metric: Metric, u: Array, slope: Array) -> dict[str, Array]:
    return {
        "point": metric.coloured(u),
        "slope": slope,
        "diverging": state.diverging,
        "n_steps": state.num_steps,
        "acceptance_rate": state.accept_prob,
        "energy": state.energy,
        "lp": -state.potential_energy,
    }


def _stepping(state: Any, step_size: Array) -> Any:
    return state._replace(adapt_state=state.adapt_state._replace(step_size=step_size))


def hamiltonian(log_density: LogDensity, size: int, algorithm: str = "NUTS") -> Kernel:
    def begin(metric: Metric, u: Array, key: Array) -> tuple[Any, Step]:
        start, advance = hmc(lambda u: -log_density(metric.coloured(u)[None])[0], algo=algorithm)
        unknown = ParamInfo(u, jnp.asarray(1e300), jnp.zeros_like(u))

        def step(state: Any, step_size: Array, first: Array) -> tuple[Any, dict[str, Array]]:
            # The first step goes nowhere and only fetches the energy and gradient, so that the
            # model is compiled once.
            key, momentum_key = jax.random.split(state.rng_key)
            momentum = jnp.where(first, 0.0, jax.random.normal(momentum_key, u.shape))
            step_size = jnp.where(first, 1e-300, step_size)
            length = jnp.minimum(_TRAJECTORY, jnp.where(first, 1, 2**MAX_TREE_DEPTH) * step_size)
            state = state._replace(r=momentum, rng_key=key, trajectory_length=length)
            state = advance(_stepping(state, step_size))._replace(r=None)
            return state, _record(state, metric, state.z, state.z_grad)

        return start(unknown, 0, rng_key=key, **_FIXED), step

    return Kernel(algorithm, begin, 2 * size)


def random_walk(log_density: LogDensity, size: int) -> Kernel:
    def begin(metric: Metric, u: Array, key: Array) -> tuple[Any, Step]:
        def step(state: Any, step_size: Array, first: Array) -> tuple[Any, dict[str, Array]]:
            u, height, key = state
            key, move, toss = jax.random.split(key, 3)
            trial = u + jnp.where(first, 0.0, step_size) * jax.random.normal(move, u.shape)
            trial_height = log_density(metric.coloured(trial)[None])[0]
            chance = jnp.where(jnp.isfinite(trial_height), jnp.exp(trial_height - height), 0.0)
            moves = jax.random.uniform(toss) < chance
            u, height = jnp.where(moves, trial, u), jnp.where(moves, trial_height, height)
            record = {
                "point": metric.coloured(u),
                "acceptance_rate": jnp.minimum(chance, 1),
                "lp": height,
            }
            return (u, height, key), record

        return (u, jnp.asarray(-jnp.inf), key), step

    return Kernel("random-walk Metropolis", begin, size, (0.234 + 0.2 / size,), thinning=3 * size)


class GibbsBlock(Protocol):
    """A block with an exact conditional draw. Its state is one vector."""

    size: int
    transitions: int
    """How many transitions of NUTS share one draw."""

    def update(self, key: Array, point: Array, state: Array) -> Array:
        """A fresh state given the point. The first state is all zeros."""

    def log_density(self, point: Array, state: Array) -> Array:
        """Of point and state jointly."""

    def values(self, point: Array, state: Array) -> dict[str, Array]: ...


def _alternating(
    density: Callable[[Array, Array], Array],
    update: Callable[[Array, Array, Array], Array],
    start: tuple[Array, Array, Array],
) -> tuple[Any, Callable[[Any, Array], Any]]:
    """NUTS on u and `update(key, u, x)` on x, from a first (key, u, x).

    HMCGibbs freezes bounds that depend on other sites, so it gets flat sites and a factor.
    """
    key, u, x = start

    def flat(name: str, like: Array) -> Array:
        return numpyro.sample(name, dist.Normal().expand(like.shape).to_event(1).mask(False))

    def model() -> None:
        numpyro.factor("density", density(flat("u", u), flat("x", x)))

    def gibbs_fn(rng_key: Array, gibbs_sites: dict, hmc_sites: dict) -> dict[str, Array]:
        return {"x": update(rng_key, hmc_sites["u"], gibbs_sites["x"])}

    sampler = HMCGibbs(NUTS(model, **_FIXED), gibbs_fn, ["x"])

    def advance(state: Any, step_size: Array) -> Any:
        inner = state.block_states[0], _stepping(state.hmc_state, step_size)
        return sampler.sample(state._replace(block_states=inner), (), {})

    return sampler.init(key, 0, {"u": u, "x": x}, (), {}), advance


def hmc_gibbs(block: GibbsBlock) -> Kernel:
    def begin(metric: Metric, u: Array, key: Array) -> tuple[Any, Step]:
        first_state, advance = _alternating(
            lambda u, x: block.log_density(metric.coloured(u), x),
            lambda key, u, x: block.update(key, metric.coloured(u), x),
            (key, u, jnp.zeros(block.size)),
        )

        def step(state: Any, step_size: Array, first: Array) -> tuple[Any, dict[str, Any]]:
            state = advance(state, step_size)
            record = _record(state.hmc_state, metric, state.z["u"], state.hmc_state.z_grad["u"])
            return state, record | {"blocks": block.values(record["point"], state.z["x"])}

        return first_state, step

    return Kernel("HMCGibbs", begin, block.size, thinning=block.transitions)


def with_whole_numbers(log_density: LogDensity, size: int, low: Array, high: Array) -> Kernel:
    """The vector ends in whole numbers, which a Metropolis sweep moves. Needs a diagonal metric."""
    smooth = size - len(low)

    def begin(metric: Metric, u: Array, key: Array) -> tuple[Any, Step]:
        def point(u: Array, z: Array) -> Array:
            return jnp.concatenate([metric.centre[:smooth] + metric.scale[:smooth] * u[:smooth], z])

        def density(u: Array, z: Array) -> Array:
            return log_density(point(u, z)[None])[0] - (u[smooth:] ** 2).sum() / 2

        # NUTS needs something to move, so with no other dimension it gets a standard normal.
        free = u[:smooth] if smooth else jnp.zeros(1)
        first_state, advance = _alternating(
            density,
            lambda key, u, z: sweep(partial(density, u), key, z, low, high),
            (key, free, jnp.round(metric.coloured(u)[smooth:])),
        )

        def step(state: Any, step_size: Array, first: Array) -> tuple[Any, dict[str, Any]]:
            state = advance(state, step_size)
            slope = jnp.pad(state.hmc_state.z_grad["u"][:smooth], (0, len(low)))
            record = _record(state.hmc_state, metric, u, slope)
            return state, record | {"point": point(state.z["u"], state.z["x"])}

        return first_state, step

    return Kernel("HMCGibbs", begin, 2 * size)
