"""Which flat positions a gather reads or a scatter writes.

Indices carry a leading batch axis, and so do the positions.
"""

from collections.abc import Sequence

import numpy as np

from .expr import Op


def _positions(
    operand: tuple[int, ...],
    indices: np.ndarray,
    shape: tuple[int, ...],
    window: dict[int, int],
    indexed: Sequence[int],
    paired: dict[int, int],
) -> tuple[np.ndarray, np.ndarray]:
    """Clamped positions for an array of `shape`, and whether each needed no clamping.

    `window` maps its axes to the operand axes that they run along; its other axes follow those of
    `indices`. `indexed` lists the operand axes that the indices address, and `paired` maps operand
    axes to the axes of `indices` that they advance with.
    """
    strides = [int(np.prod(operand[axis + 1 :])) for axis in range(len(operand))]
    extent = {along: shape[axis] for axis, along in window.items()}
    outer = [axis for axis in range(len(shape)) if axis not in window]
    layout = (len(indices), *(1 if axis in window else size for axis, size in enumerate(shape)))

    def counter(axis: int) -> np.ndarray:
        return np.arange(shape[axis]).reshape(shape[axis], *[1] * (len(shape) - axis - 1))

    positions, inside = np.zeros((1,) * len(layout), np.intp), np.ones((1,) * len(layout), bool)
    for column, axis in enumerate(indexed):
        start = indices[..., column].reshape(layout).astype(np.intp)
        clamped = np.clip(start, 0, operand[axis] - extent.get(axis, 1))
        positions, inside = positions + clamped * strides[axis], inside & (clamped == start)
    for axis, along in window.items():
        positions = positions + counter(axis) * strides[along]
    for along, axis in paired.items():
        positions = positions + counter(outer[axis]) * strides[along]
    full = (len(indices), *shape)
    return np.broadcast_to(positions, full), np.broadcast_to(inside, full)


def positions(
    op: Op, indices: np.ndarray, *, remember: bool = True
) -> tuple[np.ndarray, np.ndarray]:
    """For each element of a gather's result or a scatter's updates, its place in the operand."""
    if remember and "positions" in op.memo:
        return op.memo["positions"]
    numbers, operand = op.params["dimension_numbers"], op.args[0].shape
    if op.name == "gather":
        shape, axes, indexed = op.shape, numbers.offset_dims, numbers.start_index_map
        dropped, partners = numbers.collapsed_slice_dims, numbers.start_indices_batching_dims
    else:
        shape, axes = op.args[2].shape, numbers.update_window_dims
        indexed, dropped = numbers.scatter_dims_to_operand_dims, numbers.inserted_window_dims
        partners = numbers.scatter_indices_batching_dims
    paired = dict(zip(numbers.operand_batching_dims, partners))
    kept = [axis for axis in range(len(operand)) if axis not in dropped and axis not in paired]
    found = _positions(operand, indices, shape, dict(zip(axes, kept)), indexed, paired)
    if remember and op.args[1].is_constant:
        op.memo["positions"] = found
    return found


def slice_positions(op: Op, starts: Sequence[np.ndarray], shape: tuple[int, ...]) -> np.ndarray:
    """The operand positions of a dynamic slice of `shape`."""
    indices = np.stack(np.broadcast_arrays(*starts), axis=-1)
    axes = range(len(shape))
    return _positions(op.args[0].shape, indices, shape, dict(zip(axes, axes)), axes, {})[0]
