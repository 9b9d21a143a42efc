"""Fixed indices checked against what they index, since JAX clamps or drops a bad one silently."""

from collections.abc import Iterator

import numpy as np

from bayesplan_backends.expressions import Expr, Op, operations, value_of

from ..errors import ModelError
from .data import Input, first_places
from .lineage import expressions_of, inputs_of
from .nodes import Node


def _limits(op: Op) -> Iterator[tuple[np.ndarray, int]]:
    """Each fixed index array of an operation, with the number of positions it may address."""
    operand = op.args[0].shape
    if op.name == "dynamic_slice":
        for start, size, extent in zip(op.args[1:], operand, op.params["slice_sizes"]):
            if start.is_constant and extent == 1:
                yield value_of(start), size
    elif (op.name == "gather" or op.name.startswith("scatter")) and op.args[1].is_constant:
        fill = op.params.get("fill_value")
        if op.params["mode"].name == "CLIP" or (fill is not None and abs(fill) < 2**31):
            return  # the user asked for it
        numbers = op.params["dimension_numbers"]
        is_gather = op.name == "gather"
        axes = numbers.start_index_map if is_gather else numbers.scatter_dims_to_operand_dims
        for column, axis in enumerate(axes):
            yield value_of(op.args[1])[..., column], operand[axis]


def _before_wrapping(index: Expr) -> Expr | None:
    """The user's index array, from `select(index < 0, index, index + size)`."""
    while index.op and index.op.name in ("broadcast_in_dim", "convert_element_type", "reshape"):
        index = index.op.args[0]
    shifted = index.op.args[-1].op if index.op and index.op.name == "select_n" else None
    return index.op.args[1] if index.op and shifted and shifted.name == "add" else None


def check_indices(node: Node, inputs: dict[str, Input], seen: set[Op]) -> Iterator[str]:
    """Raises for an index out of range; yields a note for an index array that holds -1."""
    for op in operations(expressions_of(node), lambda expr: expr.op in seen):
        seen.add(op)
        for index, size in _limits(op) if op.args else ():
            source = op.args[1]
            called = "".join(f" `{name}`" for name in inputs_of(source, inputs)[:1])
            if index.size and (index.min() < 0 or index.max() >= size):
                bad = (index < 0) | (index >= size)
                from_one = index.min() >= 1 and index.max() == size
                cure = "Labels start at 1: subtract 1" if from_one else "Correct it or the length"
                raise ModelError(
                    f"the index{called} holds {index[bad].flat[0]} at {first_places(bad)}, but what"
                    f" it indexes has length {size}. {cure}; JAX would merge or drop groups.",
                    node.name,
                )
            original = _before_wrapping(source)
            if original and original.size > 1 and (missing := value_of(original) == -1).any():
                yield (
                    f"In {node.name!r} the index{called} holds -1 at {first_places(missing)}. That"
                    " selects the last element; if it is pandas' code for missing, drop those rows."
                )
