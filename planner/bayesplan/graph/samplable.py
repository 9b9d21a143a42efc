"""Laws that can be observed and simulated, but that no sampler can move through."""

from typing import Any

import jax.numpy as jnp
import numpyro.distributions as dist

from bayesplan_backends.expressions import value_of

from ..distributions.bounded import Bounded
from ..distributions.supports import NUMPYRO_ZERO_INFLATED, ends, has_atoms, is_whole, limits
from ..distributions.univariate import Univariate
from ..distributions.zeros import WithZeros
from ..errors import ModelError
from .laws import family, stage_law, unwrapped
from .nodes import Node

_NOT_LATENT = {
    "mixed": (
        "this {} mixes point masses with a density, which a latent cannot. Sample the base"
        " distribution and compute the value from it: jnp.clip(x, low, high) for censoring, or x"
        " times a Bernoulli latent for zeros."
    ),
    "spike": (
        "this {} has no fixed upper bound, so it cannot be summed out, and steps between counts"
        " would miss its zeros. Give it one with truncated(law, high=...), or write it as a count"
        " times a Bernoulli latent."
    ),
    "listed": (
        "a latent {} needs whole numbers as its values, fixed or of integer type. Sample an index"
        " from dist.Categorical(weights / weights.sum()) and use jnp.asarray(values)[index]."
    ),
    "open": (
        "a bound of this {} is infinite, and a latent needs it finite for every element or for"
        " none. Pass None for an open side, and split the latent by which bounds it has."
    ),
}


def _has_spike(law: Any) -> bool:
    return isinstance(law, (WithZeros, *NUMPYRO_ZERO_INFLATED)) or (
        isinstance(law, Bounded) and _has_spike(law.base_dist)
    )


def check_samplable(node: Node) -> None:
    """Samplers move through a density or through whole numbers, and some laws have neither."""

    def faults(law: dist.Distribution) -> dict[str, Any]:
        if not law.support.is_discrete and has_atoms(law):
            return {"mixed": True}
        if is_whole(law):
            low, high = limits(law)
            return {"spike": jnp.any((low <= 0) & jnp.isinf(high))} if _has_spike(law) else {}
        if law.support.is_discrete:
            return {"listed": True}
        return {"open": sum(jnp.isinf(end).sum() for end in ends(law) if end is not None) > 0}

    if not isinstance(unwrapped(node.law), (Univariate, *NUMPYRO_ZERO_INFLATED)):
        return
    for fault, found in stage_law(faults, unwrapped(node.law)).items():
        if value_of(found) if found.is_constant else fault == "spike":
            raise ModelError(_NOT_LATENT[fault].format(family(node.law)), node.name)
