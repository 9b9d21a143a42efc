"""Ahead-of-time compilation with every array constant passed as an argument."""

from collections.abc import Callable
from typing import Any

import jax


def compiled(function: Callable[..., Any], *example: Any) -> Callable[..., Any]:
    """Compile for arguments shaped like `example`. The result may be called from any thread.

    XLA would otherwise copy the data into the program and try to fold it, which takes time in
    proportion to its size.
    """
    closed, shapes = jax.make_jaxpr(function, return_shape=True)(*example)
    constants, structure = jax.device_put(list(closed.consts)), jax.tree.structure(shapes)

    def flat(constants: list[Any], arguments: Any) -> list[Any]:
        return jax.core.eval_jaxpr(closed.jaxpr, constants, *jax.tree.leaves(arguments))

    program = jax.jit(flat).lower(constants, example).compile()
    return lambda *arguments: jax.tree.unflatten(structure, program(constants, arguments))
