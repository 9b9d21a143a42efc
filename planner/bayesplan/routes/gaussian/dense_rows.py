"""Products whose Jacobians are full and vary with the other latents, as in a Gaussian process."""

from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from bayesplan_backends.expressions import (
    Expr,
    Op,
    Program,
    constant,
    operations,
    rewrite,
    stage,
    substitute,
    value_of,
)

from ...structure import Product, Side


def _skip_identity(op: Op) -> Expr | None:
    """Differentiation multiplies by the identity; that product is just its other factor."""
    if op.name != "dot_general" or any(arg.ndim != 2 for arg in op.args):
        return None
    contracted, batch = op.params["dimension_numbers"]
    for side, arg in enumerate(op.args):
        is_plain = arg.is_constant and not batch[0] and len(contracted[0]) == 1
        if (
            is_plain
            and len({*arg.shape}) == 1
            and np.array_equal(value_of(arg), np.eye(arg.shape[0]))
        ):
            axis, other = contracted[1 - side][0], op.args[1 - side]
            return other if axis == side else stage(jnp.transpose, other)
    return None


def flat_rows(side: Side) -> Expr:
    return stage(lambda x: x.ravel() if side.rows is None else x.ravel()[side.rows], side.expr)


def _jacobian(rows: Expr, variable: Expr) -> Expr:
    if not variable.symbols <= rows.symbols:
        return constant(np.zeros((rows.size, variable.size)))
    program = Program(rows)
    inputs = {name: expr for expr, name in program.inputs.items()}
    differentiate = jax.jacfwd if variable.size <= rows.size else jax.jacrev

    def matrix(values: dict[str, Any]) -> Any:
        def at(x: Any) -> Any:
            return program.at(values | {variable.name: x.reshape(variable.shape)})

        return differentiate(at)(jnp.zeros(variable.size))

    jacobian = stage(matrix, inputs)
    shortcuts = {op.outputs[0]: e for op in operations([jacobian]) if (e := _skip_identity(op))}
    return rewrite(jacobian, shortcuts) if shortcuts else jacobian


def linearised(side: Side, wide: Sequence[Expr], origin: dict[str, Expr]) -> tuple[Expr, Expr]:
    """The side's Jacobian in the latents `wide`, and its value at the origin."""
    rows = flat_rows(side)
    blocks = [_jacobian(rows, variable) for variable in wide]
    jacobian = blocks[0] if len(blocks) == 1 else stage(jnp.hstack, blocks)
    return substitute((jacobian, rows), origin)


def weights(product: Product) -> Expr:
    source, index, factor = product.precision
    return stage(lambda atoms: factor * atoms[index], source)
