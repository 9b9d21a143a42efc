"""Ahead-of-time compilation with every array constant passed as an argument."""

import math
import threading
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import lru_cache
from hashlib import sha256
from typing import Any

import jax
from jax.extend.core import subjaxprs

_LAPACK = frozenset({"cholesky", "eig", "eigh", "geqrf", "lu", "qr", "svd", "triangular_solve"})
_OPTIONS: dict[str, str | bool] = {"xla_cpu_experimental_ynn_fusion_type": ""}
"""That fusion gives wrong sums for some vectorised densities in JAX 0.12.2."""
_sharing_the_pool = threading.Lock()


def _shares_the_pool(jaxpr: Any) -> bool:
    """XLA spreads a large stack of factorisations over its threads and waits for them. Two such
    programs at once can each hold the threads that the other is waiting for."""
    for eqn in jaxpr.eqns:
        if eqn.primitive.name in _LAPACK:
            *stack, rows, _ = eqn.invars[0].aval.shape
            work = rows * max(math.prod(each.aval.shape) for each in eqn.invars)
            if math.prod(stack) > 1 and work > 5e4:
                return True
    return any(map(_shares_the_pool, subjaxprs(jaxpr)))


@dataclass(unsafe_hash=True)
class _Program:
    identity: object
    lowered: Any = field(compare=False)


@lru_cache(32)
def _executable(program: _Program) -> Any:
    """Data are arguments, so a refit on other values finds its program here."""
    lowered, program.lowered = program.lowered, None
    return lowered.compile(_OPTIONS)


def compiled(function: Callable[..., Any], *example: Any) -> Callable[..., Any]:
    """Compile for arguments shaped like `example`. The result may be called from any thread.

    XLA would otherwise copy the data into the program and try to fold it, which takes time in
    proportion to its size.
    """
    closed, shapes = jax.make_jaxpr(function, return_shape=True)(*example)
    constants, structure = jax.device_put(list(closed.consts)), jax.tree.structure(shapes)

    def flat(*arrays: Any) -> list[Any]:
        return jax.core.eval_jaxpr(
            closed.jaxpr, arrays[: len(constants)], *arrays[len(constants) :]
        )

    lowered = jax.jit(flat, keep_unused=True).lower(*constants, *jax.tree.leaves(example))
    text = lowered.as_text()
    # The text names a Python callback only by its position, so two such programs can look alike.
    program = _executable(
        _Program(object() if "callback" in text else sha256(text.encode()).digest(), lowered)
    )

    def call(*arguments: Any) -> Any:
        return jax.tree.unflatten(structure, program(*constants, *jax.tree.leaves(arguments)))

    def call_alone(*arguments: Any) -> Any:
        with _sharing_the_pool:
            return jax.block_until_ready(call(*arguments))

    return call_alone if _shares_the_pool(closed.jaxpr) else call
