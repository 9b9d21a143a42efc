"""NumPyro's NUTS and HMCGibbs, as a start and a step on a whitened vector."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol

import jax
import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
from numpyro.infer import NUTS, HMCGibbs
from numpyro.infer.hmc import hmc
from numpyro.infer.util import ParamInfo

from ..arrays import Array

MAX_TREE_DEPTH = 10


class Tuning(NamedTuple):
    """What may change between runs of one compiled program."""

    centre: Array
    root: Array
    """A matrix, or its diagonal: the point is `centre + root @ u`, and NUTS moves u."""
    step_size: Array
    acceptance: Array

    def coloured(self, u: Array) -> Array:
        return self.centre + (self.root @ u if self.root.ndim == 2 else self.root * u)

    def whitened(self, point: np.ndarray) -> np.ndarray:
        gap = point - self.centre
        return np.linalg.solve(self.root, gap.T).T if self.root.ndim == 2 else gap / self.root


class Start(NamedTuple):
    seed: Array
    u: Array
    log_density: Array


@dataclass(frozen=True)
class Warmup:
    steps: int
    metric: str
    """What NumPyro adapts on top of the whitening: "fixed", "diagonal" or "dense"."""

    def options(self, tuning: Tuning) -> dict[str, Any]:
        return {
            "step_size": tuning.step_size,
            "target_accept_prob": tuning.acceptance,
            "adapt_mass_matrix": self.metric != "fixed",
            "dense_mass": self.metric == "dense",
            "max_tree_depth": (8, MAX_TREE_DEPTH),
        }


class Kernel(Protocol):
    def __call__(self, warmup: Warmup, tuning: Tuning, start: Start) -> tuple[Any, Callable]:
        """The first state, and a step from a state to the next one and what to record of it."""


def _observed(state: Any, point: Array) -> dict[str, Array]:
    return {
        "point": point,
        "diverging": state.diverging,
        "n_steps": state.num_steps,
        "acceptance_rate": state.accept_prob,
        "energy": state.energy,
        "step_size": state.adapt_state.step_size,
        "lp": -state.potential_energy,
    }


def _key(seed: Array) -> Array:
    return jax.random.wrap_key_data(seed, impl="threefry2x32")


def nuts(log_density: Callable[[Array], Array]) -> Kernel:
    def kernel(warmup: Warmup, tuning: Tuning, start: Start) -> tuple[Any, Callable]:
        begin, advance = hmc(lambda u: -log_density(tuning.coloured(u)[None])[0])
        # With no first gradient the model is compiled once, not twice. Only warm-up's first move
        # feels it.
        known = ParamInfo(start.u, -start.log_density, jnp.zeros_like(start.u))
        first = begin(known, warmup.steps, rng_key=_key(start.seed), **warmup.options(tuning))

        def step(state: Any) -> tuple[Any, dict[str, Array]]:
            state = advance(state)
            return state, _observed(state, tuning.coloured(state.z))

        return first, step

    return kernel


class GibbsBlock(Protocol):
    """A block with an exact conditional draw. Its state is one vector."""

    size: int

    def update(self, key: Array, point: Array, state: Array) -> Array:
        """A fresh state given the point. The first state is all zeros."""

    def log_density(self, point: Array, state: Array) -> Array:
        """Of point and state jointly."""

    def values(self, point: Array, state: Array) -> dict[str, Array]: ...


def hmc_gibbs(block: GibbsBlock) -> Kernel:
    """HMCGibbs freezes bounds that depend on other sites, so it gets flat sites and a factor."""

    def kernel(warmup: Warmup, tuning: Tuning, start: Start) -> tuple[Any, Callable]:
        def flat(size: int) -> dist.Distribution:
            return dist.Normal().expand([size]).to_event(1).mask(False)

        def model() -> None:
            u, state = (
                numpyro.sample("u", flat(len(start.u))),
                numpyro.sample("x", flat(block.size)),
            )
            numpyro.factor("density", block.log_density(tuning.coloured(u), state))

        def update(rng_key: Array, gibbs_sites: dict, hmc_sites: dict) -> dict[str, Array]:
            return {"x": block.update(rng_key, tuning.coloured(hmc_sites["u"]), gibbs_sites["x"])}

        sampler = HMCGibbs(NUTS(model, **warmup.options(tuning)), update, ["x"])
        sites = {"u": start.u, "x": jnp.zeros(block.size)}
        first = sampler.init(_key(start.seed), warmup.steps, sites, (), {})

        def step(state: Any) -> tuple[Any, dict[str, Any]]:
            state = sampler.sample(state, (), {})
            point = tuning.coloured(state.z["u"])
            return state, _observed(state.hmc_state, point) | {
                "blocks": block.values(point, state.z["x"])
            }

        return first, step

    return kernel
