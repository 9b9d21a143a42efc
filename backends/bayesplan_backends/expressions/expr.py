"""Immutable expressions: symbols, constants and the JAX primitives that combine them."""

import itertools
import math
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import jax.numpy as jnp
import numpy as np
from jax.extend.core import Primitive

FLOAT = np.dtype(np.float64)
_serials = itertools.count()


class Expr:
    """One array value. Compared and hashed by identity."""

    __slots__ = ("__weakref__", "cached", "dtype", "name", "op", "shape", "symbols")

    def __init__(self, shape: Sequence[int], dtype: Any, op: "Op | None" = None) -> None:
        self.shape: tuple[int, ...] = tuple(shape)
        self.dtype = dtype
        self.op = op
        self.name = ""  # only a symbol has one
        self.symbols: frozenset[str] = op.symbols if op else frozenset()
        self.cached: Any = None  # a constant's value, once somebody has asked for it

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def is_constant(self) -> bool:
        return not self.symbols

    def __repr__(self) -> str:
        return f"<{self.op.name if self.op else self.name or 'constant'} {self.shape}>"


class Op:
    """A primitive applied to expressions."""

    def __init__(
        self,
        primitive: Primitive,
        params: dict[str, Any],
        args: Sequence[Expr],
        results: Iterable[Any],
    ) -> None:
        self.primitive, self.params, self.args = primitive, params, tuple(args)
        self.name: str = primitive.name
        self.serial = next(_serials)  # arguments come first, so this is a topological order
        self.symbols: frozenset[str] = frozenset().union(*(arg.symbols for arg in args))
        self.outputs = tuple(Expr(result.shape, result.dtype, self) for result in results)
        self.memo: dict[str, Any] = {}

    @property
    def shape(self) -> tuple[int, ...]:
        return self.outputs[0].shape

    @property
    def is_constant(self) -> bool:
        return not self.symbols

    def on(self, args: Sequence[Expr]) -> "Op":
        """The same operation on other arguments of the same shapes."""
        if all(new is old for new, old in zip(args, self.args)):
            return self
        return Op(self.primitive, self.params, args, self.outputs)

    def bind(self, *values: Any) -> list[Any]:
        """Apply the primitive to JAX values."""
        if self.name.startswith("custom_"):  # its Python rules may index an argument by a tracer
            values = tuple(map(jnp.asarray, values))
        result = self.primitive.bind(*values, **self.primitive.get_bind_params(self.params))
        return list(result) if self.primitive.multiple_results else [result]


def symbol(name: str, shape: Sequence[int], dtype: Any = FLOAT) -> Expr:
    expr = Expr(shape, dtype)
    expr.name, expr.symbols = name, frozenset([name])
    return expr


def constant(value: Any, dtype: Any = None) -> Expr:
    array = np.asarray(value, dtype)
    expr = Expr(array.shape, array.dtype)
    expr.cached = array
    return expr


def is_constant(expr: Expr) -> bool:
    return expr.is_constant


def operations(
    outputs: Iterable[Expr],
    stop: Callable[[Expr], bool] = is_constant,
    arguments: Callable[[Op], Iterable[Expr]] = lambda op: op.args,
) -> list[Op]:
    """What computes `outputs`, in order, starting from the expressions at which `stop` holds."""
    found: set[Op] = set()
    pending = list(outputs)
    while pending:
        expr = pending.pop()
        if expr.op is not None and expr.op not in found and not stop(expr):
            found.add(expr.op)
            pending.extend(arguments(expr.op))
    return sorted(found, key=lambda op: op.serial)
