"""The carries of NumPyro's `scan`, in 64 bits like the latents that they come to hold.

A model written for JAX's default precision starts a chain at `jnp.zeros(n, jnp.int32)`.
"""

from typing import Any

import jax
import jax.numpy as jnp
from numpyro.contrib.control_flow.scan import scan_wrapper
from numpyro.primitives import Messenger

# Unsigned integers are left alone: they may be random keys.
_WIDER = {"int8": int, "int16": int, "int32": int, "float16": float, "float32": float}


def _widened(leaf: Any) -> Any:
    wider = _WIDER.get(str(getattr(leaf, "dtype", "")))
    return jnp.asarray(leaf, wider) if wider else leaf


class WideCarries(Messenger):
    def process_message(self, msg: dict[str, Any]) -> None:
        if msg["type"] != "control_flow" or msg["fn"] is not scan_wrapper:
            return
        body, first, *others = msg["args"]

        def step(carry: Any, x: Any) -> tuple[Any, Any]:
            carry, emitted = WideCarries(body)(carry, x)  # a scan hides outer handlers
            return jax.tree.map(_widened, carry), emitted

        msg["args"] = (step, jax.tree.map(_widened, first), *others)
