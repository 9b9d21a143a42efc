"""A set of expressions as a function of its symbols."""

from collections.abc import Mapping
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from ..arrays import Array, is_traced
from .expr import Expr, operations
from .host import run
from .tracing import replay


class Program:
    """Evaluates a pytree of expressions: by NumPy on arrays, through JAX on tracers."""

    def __init__(self, outputs: Any) -> None:
        self.outputs: list[Expr] = jax.tree.leaves(outputs)
        self._structure: Any = jax.tree.structure(outputs)
        self._ops = operations(self.outputs)
        read = (*self.outputs, *(arg for op in self._ops for arg in op.args))
        self.inputs: dict[Expr, str] = {expr: expr.name for expr in read if expr.name}

    def __call__(self, values: Mapping[str, Array], batch: int) -> Any:
        """Values and results have a leading axis of length `batch`."""
        given = {name: values[name] for name in self.inputs.values()}
        if is_traced(given):
            if batch > 1:
                return jax.vmap(self.at)(given)
            single = self.at({name: value[0] for name, value in given.items()})
            return jax.tree.map(lambda result: result[None], single)
        env = {expr: np.asarray(given[name], expr.dtype) for expr, name in self.inputs.items()}
        results = run(self.outputs, env, self._ops)
        return self._structure.unflatten(np.broadcast_to(r, (batch, *r.shape[1:])) for r in results)

    def at(self, values: Mapping[str, Array]) -> Any:
        """The results at a single point."""
        given = {name: values[name] for name in self.inputs.values()}
        if is_traced(given):
            env = {expr: jnp.asarray(given[name], expr.dtype) for expr, name in self.inputs.items()}
            return self._structure.unflatten(replay(self.outputs, env))
        batched = self({name: np.asarray(value)[None] for name, value in given.items()}, 1)
        return jax.tree.map(lambda result: result[0, ...], batched)


def evaluate(outputs: Any, values: Mapping[str, Array]) -> Any:
    return Program(outputs).at(values)
