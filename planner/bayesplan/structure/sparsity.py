"""The form of an affine expression: which of its elements depend on which of the block's."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from bayesplan_backends.arrays import compact
from bayesplan_backends.expressions import (
    Expr,
    Op,
    matmul_layout,
    operations,
    positions,
    rearranged,
    stage,
    value_of,
    widest,
)

from . import forms
from .coefficients import ONE, Coefficients, Factoring
from .forms import Form, NotSparse
from .rules import fixed_move

MAX_JACOBIAN = 4e6
"""The most elements in the explicit matrix of an operation that has no rule of its own."""
MAX_VARYING = 24
"""A product over more varying coefficients than this is better done as dense algebra."""
_SMALL = 64
_SUMS = frozenset({"add", "add_any", "sub", "neg", "reduce_sum", "scatter-add"})


def places(shape: tuple[int, ...], within: tuple[int, ...] | None = None) -> np.ndarray:
    """The flat position of each element of an array, broadcast to the shape `within`."""
    numbered = np.arange(int(np.prod(shape))).reshape(shape)
    return numbered if within is None else np.broadcast_to(numbered, within)


def contraction(op: Op) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """For every product that a dot_general sums: its left, right and result positions."""
    (left_order, left), (right_order, right) = matmul_layout(op, 0), matmul_layout(op, 1)
    shape = (*left[:2], *right[1:])
    if np.prod(shape) > forms.MAX_ENTRIES / 4:
        raise NotSparse
    parts = (
        places(op.args[0].shape).transpose(left_order).reshape(left)[:, :, None],
        places(op.args[1].shape).transpose(right_order).reshape(right)[:, None],
        places(shape[:3])[..., None],
    )
    first, second, result = (np.broadcast_to(part, shape).ravel() for part in parts)
    return first, second, result


def _as_matmul(op: Op, signal: Any, kernel: Any) -> Any:
    """A convolution as a gather of patches and a product with the kernel."""
    numbers = op.params["dimension_numbers"]
    signal, kernel = signal.transpose(numbers.lhs_spec), kernel.transpose(numbers.rhs_spec)
    low_high = zip(op.params["padding"], op.params["lhs_dilation"])
    padding = [(0, 0, 0)] * 2 + [(low, high, gap - 1) for (low, high), gap in low_high]
    padded = jax.lax.pad(signal, 0.0, padding)
    window = [(k - 1) * gap + 1 for k, gap in zip(kernel.shape[2:], op.params["rhs_dilation"])]
    spatial = tuple(range(2, padded.ndim))
    patches = np.lib.stride_tricks.sliding_window_view(places(padded.shape), window, spatial)
    steps = (*op.params["window_strides"], *op.params["rhs_dilation"])
    patches = patches[:, :, *(slice(None, None, step) for step in steps)]
    inner = [1, *range(padded.ndim, patches.ndim)]
    result = jnp.tensordot(padded.ravel()[patches], kernel, (inner, [*range(1, kernel.ndim)]))
    return jnp.moveaxis(result, -1, 1).transpose(np.argsort(numbers.out_spec))


def _by_inverse(op: Op, matrix: Any, right: Any) -> Any:
    """A triangular solve as a product with the inverse."""
    identity = jnp.broadcast_to(jnp.eye(matrix.shape[-1]), matrix.shape)
    triangle = np.tri(matrix.shape[-1], dtype=bool)
    triangle = triangle if op.params["lower"] != op.params["transpose_a"] else triangle.T
    inverse = jnp.where(triangle, op.bind(matrix, identity)[0], 0.0)
    return inverse @ right if op.params["left_side"] else right @ inverse


def _by_segments(op: Op, data: Any, indices: Any, dense: Any) -> Any:
    """A product with a sparse matrix as a gather and a sum."""
    ((along,), (axis,)), _ = op.params["dimension_numbers"]
    rows = jnp.moveaxis(dense, axis, 0)
    products = jnp.expand_dims(data, range(1, rows.ndim)) * rows[indices[:, along]]
    return jax.ops.segment_sum(products, indices[:, 1 - along], op.shape[0])


def _lowering(op: Op) -> Callable[..., Any] | None:
    """The same operation in primitives that have rules."""
    if op.name == "conv_general_dilated":
        ungrouped = op.params["feature_group_count"] == op.params["batch_group_count"] == 1
        patches = op.outputs[0].size * min(arg.size for arg in op.args)
        return _as_matmul if ungrouped and patches < forms.MAX_ENTRIES / 4 else None
    if op.name == "bcoo_dot_general":
        is_matrix = op.args[1].shape[1:] == (2,) and len(op.params["lhs_spinfo"].shape) == 2
        return _by_segments if is_matrix else None
    return _by_inverse if op.name == "triangular_solve" else None


class Sparsity:
    """Gives the form of any expression that is affine in `leaves`, whose forms are given."""

    def __init__(self, block: frozenset[str], leaves: Mapping[Expr, Form]) -> None:
        self.block, self.factored = block, Factoring()
        self._known = dict(leaves)

    def _is_outside(self, expr: Expr) -> bool:
        return self.block.isdisjoint(expr.symbols)

    def _stops(self, expr: Expr) -> bool:
        """Outside the block, only large linear work is worth taking apart."""
        if expr in self._known or not self._is_outside(expr):
            return expr in self._known
        op = expr.op
        if op is None or expr.is_constant or any(e.dtype != float for e in op.outputs):
            return True
        if op.name in ("mul", "div", "dot_general"):
            steady = [arg.is_constant or arg.size == 1 for arg in op.args]
            linear = steady[1] or (steady[0] and op.name != "div")
        else:
            linear = op.name in _SUMS or fixed_move(op) is not None
            linear = linear and (op.name != "scatter-add" or op.args[1].is_constant)
        is_small = max(e.size for e in (expr, *op.args)) <= _SMALL and widest([expr]) <= _SMALL
        return not linear or is_small

    def __call__(self, expr: Expr) -> Form:
        for op in operations([expr], self._stops, self._arguments):
            self._known.update(zip(op.outputs, self._rule(op)))
        if expr not in self._known:
            self._known[expr] = self._offset(expr)
        return self._known[expr]

    def _arguments(self, op: Op) -> Sequence[Expr]:
        """The arguments whose forms a rule reads."""
        if op.name in _SUMS or fixed_move(op):
            return op.args
        return [op.args[self._varying(op)]]

    def _offset(self, expr: Expr) -> Form:
        if expr.dtype.kind == "c":
            raise NotSparse
        if expr.op and expr.op.name == "log" and expr.symbols and expr.size > _SMALL:
            source, index, factor = self.factored(expr.op.args[0]).trimmed()
            if compact(factor).min() > 0:  # log(c * s) = log c + log s
                logs = Coefficients(stage(jnp.log, source), index, np.broadcast_to(1.0, expr.shape))
                fixed = np.broadcast_to(np.log(compact(factor)), expr.shape)
                return forms.offset(logs) + forms.offset(Coefficients.fixed(fixed))
        return forms.offset(self.factored(expr))

    def _spread(self, expr: Expr, shape: tuple[int, ...]) -> Form:
        if expr.shape == shape:
            return self(expr)
        return forms.selected(self(expr), places(expr.shape, shape).ravel())

    def _varying(self, op: Op) -> int:
        """Which argument of a product is the form; the other gives coefficients."""
        if op.name == "div":
            return 0
        ranks = [(not self._is_outside(a), bool(a.symbols), a.size) for a in op.args]
        return ranks.index(max(ranks))

    def _rule(self, op: Op) -> Sequence[Form]:
        if any(expr.dtype.kind == "c" for expr in (*op.args, *op.outputs)):
            raise NotSparse
        if not op.outputs[0].size and len(op.outputs) == 1:
            return [[]]
        if (data := fixed_move(op)) is not None:
            return self._move(op, data)
        if op.name in ("add", "add_any", "sub", "neg"):
            parts = [self._spread(arg, op.shape) for arg in op.args]
            if op.name in ("sub", "neg"):
                parts[-1] = [piece._replace(matrix=-piece.matrix) for piece in parts[-1]]
            return [[piece for part in parts for piece in part]]
        if op.name in ("mul", "div"):
            side = self._varying(op)
            by = self.factored(op.args[1 - side])
            by = by.power(-1) if op.name == "div" else by
            return [forms.scaled(self._spread(op.args[side], op.shape), by.broadcast(op.shape))]
        if op.name == "reduce_sum":
            return [self._reduce(op)]
        if op.name == "scatter-add" and op.args[1].is_constant:
            where, inside = positions(op, value_of(op.args[1])[None])
            targets = np.where(inside | (op.params["mode"].name == "CLIP"), where, -1).ravel()
            return [self(op.args[0]) + forms.summed(self(op.args[2]), targets, op.args[0].size)]
        if op.name == "dot_general":
            return [self._dot(op)]
        if op.name == "convert_element_type":
            return [self(op.args[0])]
        if lowering := _lowering(op):
            return [self(stage(lambda *args: lowering(op, *args), *op.args))]
        return self._explicit(op)

    def _move(self, op: Op, data: tuple[int, ...]) -> list[Form]:
        starts = np.cumsum([0, *(op.args[k].size for k in data)])
        numbered = {k: start + places(op.args[k].shape) for k, start in zip(data, starts)}
        results = []
        for origin in rearranged(op, numbered):
            origin, form = origin.ravel(), []
            for k, start, stop in zip(data, starts, starts[1:]):
                mine = origin if len(data) == 1 else np.where(origin < stop, origin - start, -1)
                form += forms.selected(self(op.args[k]), mine)
            results.append(forms.consolidated(form))
        return results

    def _reduce(self, op: Op) -> Form:
        (operand,), axes = op.args, op.params["axes"]
        if op.outputs[0].size == 1:
            return forms.total(self(operand))
        kept = tuple(1 if axis in axes else size for axis, size in enumerate(operand.shape))
        return forms.summed(self(operand), places(kept, operand.shape).ravel(), op.outputs[0].size)

    def _dot(self, op: Op) -> Form:
        side = self._varying(op)
        form, by = self(op.args[side]), self.factored(op.args[1 - side])
        (order, own), (other_order, other) = matmul_layout(op, side), matmul_layout(op, 1 - side)
        if own[:2] == (1, 1) and by.source.size == 1:  # a fixed matrix times a vector
            form = forms.selected(form, places(op.args[side].shape).transpose(order).ravel())
            matrix = forms.tidied(by.factor.transpose(other_order).reshape(other[1:]))
            form = forms.mapped(form, matrix)
            unit = Coefficients(by.source, np.zeros((), int), np.ones(()))
            return form if by.source is ONE else forms.scaled(form, unit.broadcast(op.shape))
        count = np.count_nonzero(by.factor)
        if by.source.size > MAX_VARYING**2 / 2 and count > MAX_VARYING / 2 * other[0] * other[1]:
            raise NotSparse
        *sides, result = contraction(op)
        return self._weighted(form, by, sides[side], sides[1 - side], result, op.outputs[0].size)

    @staticmethod
    def _weighted(
        form: Form, by: Coefficients, rows: np.ndarray, at: np.ndarray, into: np.ndarray, size: int
    ) -> Form:
        """The sum over k of `by[at[k]] * form[rows[k]]`, each into row `into[k]`."""
        live = np.flatnonzero(by.rows(at).factor)
        if not len(live):
            return []
        products = forms.scaled(forms.selected(form, rows[live]), by.rows(at[live]))
        return forms.summed(products, into[live], size)

    def _explicit(self, op: Op) -> list[Form]:
        """Any other affine operation, through its matrix."""
        inside = [k for k, arg in enumerate(op.args) if not self._is_outside(arg)]
        elements = sum(op.args[k].size for k in inside) * sum(e.size for e in op.outputs)
        steady = all(arg.is_constant or k in inside for k, arg in enumerate(op.args))
        if elements > (MAX_JACOBIAN if steady else MAX_VARYING**2) or any(
            expr.dtype != float for expr in op.outputs
        ):
            raise NotSparse

        def expansion(*args: Any) -> Any:
            def call(inputs: list[Any]) -> list[Any]:
                return op.bind(*(dict(enumerate(args)) | dict(zip(inside, inputs))).values())

            zeros = [jnp.zeros_like(args[k]) for k in inside]
            return call(zeros), jax.jacfwd(call)(zeros)

        results = []
        for origin, jacobians in zip(*stage(expansion, *op.args)):
            form = list(self(origin))
            for k, jacobian in zip(inside, jacobians):
                at = np.arange(jacobian.size)
                into, rows = np.divmod(at, op.args[k].size)
                by = self.factored(jacobian)
                form += self._weighted(self(op.args[k]), by, rows, at, into, origin.size)
            results.append([piece._replace(matrix=forms.tidied(piece.matrix)) for piece in form])
        return results
