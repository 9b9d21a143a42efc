"""A block's precision as an action on vectors, in a basis where it is nearly diagonal.

Vectors here are (batch, size).
"""

from collections.abc import Callable
from functools import cached_property
from typing import Any, NamedTuple, Protocol

import jax
import jax.numpy as jnp
import numpy as np

from bayesplan_backends.arrays import Array, SparseMap, namespace
from bayesplan_backends.expressions import Program, seconds, stage, symbol
from bayesplan_backends.solvers.contract import PASS
from bayesplan_backends.solvers.fourier import Fourier

from ...graph import Values
from ...structure import Product
from ..contract import Noise
from . import dense_rows
from .filters import Filters
from .hoisting import Gram
from .layout import Layout

_PROBES = 8
_VECTOR, _NOISE = "\0vector", "\0noise"


class Action(NamedTuple):
    """The energy x'Qx/2 + gradient'x at some points."""

    apply: Callable[[Array], Array]
    gradient: Array
    diagonal: Array
    """Q's diagonal, or a positive estimate of it."""


class System(Protocol):
    name: str
    seconds: float
    """For one product with Q."""
    multiplicity: np.ndarray
    """How many of the block's dimensions each coordinate stands for."""

    def at(self, rest: Values, batch: int) -> Action: ...

    def perturbation(self, rest: Values, noise: Noise, count: int) -> Array:
        """Vectors with covariance Q."""

    def forward(self, x: Array) -> Array: ...

    def backward(self, coordinates: Array) -> Array: ...


class Plain:
    """In the block's own coordinates. Products that are not hoisted are run each time."""

    name = "diagonal"

    def __init__(self, layout: Layout) -> None:
        self.layout, self.gram = layout, Gram(layout.sparse, layout.size)
        gram, size = self.gram, layout.size
        self.multiplicity, self._atoms = np.ones(size), Program(gram.atoms)
        off = np.flatnonzero(gram.rows != gram.columns)
        self._links = SparseMap(gram.combination[np.r_[off, off]])
        self.linked = np.r_[gram.rows[off], gram.columns[off]]
        self._sum = SparseMap.summing(np.r_[gram.columns[off], gram.rows[off]], size)
        self.seconds = PASS * (4 * len(self.linked) + 8 * size)
        if layout.dense:
            self._run, self._run_at_origin = self._unhoisted()
            self.seconds += seconds(self._run.outputs)

    def _staged(self, products: list[Product], function: Callable[..., Any], *args: Any) -> Any:
        """`function(sides, weights, *args)`, where `sides` maps a vector to lefts and rights."""
        sides = Program([[dense_rows.flat_rows(s) for s in (p.left, p.right)] for p in products])
        outside = {n: e for e, n in sides.inputs.items() if n in self.layout.reads}

        def traced(rest: Values, weights: list[Array], *values: Any) -> Any:
            def at(x: Array) -> Any:
                return sides.at(
                    rest | {k: v[0] for k, v in self.layout.unflattened(x[:, None]).items()}
                )

            return function(at, weights, *values)

        return stage(traced, outside, [dense_rows.weights(each) for each in products], *args)

    def _pulled_back(self, sides: Callable, weights: list[Array], noise: list[Array]) -> Array:
        _, pull = jax.vjp(lambda x: [left for left, _ in sides(x)], jnp.zeros(self.layout.size))
        return pull([jnp.sqrt(w) * each for w, each in zip(weights, noise)])[0]

    def _unhoisted(self) -> tuple[Program, Program]:
        rng, products = np.random.default_rng(0), self.layout.dense
        probes = [rng.choice([-1.0, 1.0], (_PROBES, len(p.precision.atom))) for p in products]

        def expansion(sides: Callable, weights: list[Array], vector: Array) -> Any:
            def energy(x: Array) -> Array:
                return sum(
                    (w * left * right).sum() / 2 for w, (left, right) in zip(weights, sides(x))
                )

            # Taken apart, or a `cond` would compute both and the gradient would read the vector.
            gradient = jax.grad(energy)(zero := jnp.zeros(len(vector)))
            image = jax.jvp(jax.grad(energy), (zero,), (vector,))[1]
            samples = jax.vmap(lambda each: self._pulled_back(sides, weights, each))(probes)
            return image, (gradient, (samples**2).mean(axis=0))

        image, origin = self._staged(products, expansion, symbol(_VECTOR, (self.layout.size,)))
        return Program(image), Program(origin)

    def basis(self, rest: Values, batch: int) -> Array:
        return self.gram.basis(self._atoms(rest, batch).T)

    def at(self, rest: Values, batch: int) -> Action:
        basis = self.basis(rest, batch)
        own, links = (self.gram.diagonal @ basis).T, self._links @ basis
        gradient, diagonal = (self.gram.gradient @ basis).T, own
        if self.layout.dense:
            more = self._run_at_origin(rest, batch)
            gradient, diagonal = gradient + more[0], diagonal + more[1]

        def apply(vector: Array) -> Array:
            image = own * vector
            if len(self.linked):
                image = image + (self._sum @ (links * vector.T[self.linked])).T
            if self.layout.dense:
                image = image + self._run(rest | {_VECTOR: vector}, len(vector))
            return image

        return Action(apply, gradient, diagonal)

    @cached_property
    def _noise(self) -> Program:
        squares = [each for each in self.layout.quadratic.products if each.is_square]
        noise = [
            symbol(f"{_NOISE} {k}", each.precision.atom.shape) for k, each in enumerate(squares)
        ]
        return Program(self._staged(squares, self._pulled_back, noise))

    def perturbation(self, rest: Values, noise: Noise, count: int) -> Array:
        inputs = [(n, e.shape) for e, n in self._noise.inputs.items() if n.startswith(_NOISE)]
        return self._noise(rest | {n: noise.standard_normal((count, *s)) for n, s in inputs}, count)

    def forward(self, x: Array) -> Array:
        return x

    backward = forward


class Spectral:
    """The field by its spectrum, followed by the block's other latents. Q = B' P B, where B adds
    the filtered copies of the field and P is the sparse precision of that extended block."""

    name = "circulant"

    def __init__(self, extended: Layout, filters: Filters) -> None:
        self.plain, self.fourier = Plain(extended), Fourier(filters.field.shape)
        block, starts = extended.quadratic.block, extended.quadratic.starts
        which = [
            block.index(filters.field),
            *range(len(block) - len(filters.responses), len(block)),
        ]
        self._fields = [slice(starts[k], starts[k + 1]) for k in which]
        self._responses = Program(list(filters.responses))
        self._size, own = self._fields[1].start, self._fields[0]
        self._others = np.r_[: own.start, own.stop : self._size]
        self._uniform = [self._is_uniform(each) for each in self._fields]
        self.is_exact = all(self._uniform) and not len(self._others)
        self.multiplicity = np.r_[self.fourier.multiplicity, np.ones(len(self._others))]
        self.transform_seconds = 0.3 * PASS * self.fourier.size * np.log2(self.fourier.size)
        self.seconds = self.plain.seconds / 2 + 2 * self.transform_seconds * self._uniform.count(
            False
        )

    def _is_uniform(self, field: slice) -> bool:
        """Whether P is a multiple of the identity there."""
        diagonal, linked = self.plain.gram.diagonal.matrix[field], self.plain.linked
        alone = not ((field.start <= linked) & (linked < field.stop)).any()
        return alone and not (diagonal[1:] != diagonal[:-1]).nnz

    def _transfers(self, rest: Values, batch: int) -> list[Array]:
        fixed = not self._responses.inputs
        responses = self._responses(rest, 1 if fixed else batch)
        return [np.ones((1, 1)), *map(self.fourier.transfer, responses)]

    def _reduced(self, extended: Array, transfers: list[Array], skip: list[bool]) -> Array:
        """B' times a vector of the extended block."""
        xp, half = namespace(extended, transfers), len(self.fourier.multiplicity)
        spectrum = sum(
            (
                h.conj() * self.fourier.forward(extended[:, field])
                for field, h, skipped in zip(self._fields, transfers, skip)
                if not skipped
            ),
            np.zeros((len(extended), half), complex),
        )
        return xp.concatenate([spectrum, extended[:, self._others]], axis=1)

    def _assembled(self, others: Array, fields: list[Array]) -> Array:
        start, xp = self._fields[0].start, namespace(others, fields)
        return xp.concatenate(
            [others[:, :start], fields[0], others[:, start:], *fields[1:]], axis=1
        )

    def at(self, rest: Values, batch: int) -> Action:
        inner, transfers = self.plain.at(rest, batch), self._transfers(rest, batch)
        xp, half = namespace(inner[1:], transfers), len(self.fourier.multiplicity)
        powers = [
            inner.diagonal[:, field].mean(axis=1, keepdims=True)
            * (h.real**2 + h.imag**2)
            * np.ones(half)
            for field, h in zip(self._fields, transfers)
        ]
        diagonal = xp.concatenate([sum(powers), inner.diagonal[:, self._others]], axis=1)
        exact = sum((p for p, uniform in zip(powers, self._uniform) if uniform), 0 * powers[0])
        exact = xp.pad(exact, [(0, 0), (0, len(self._others))])

        def apply(vector: Array) -> Array:
            blank = np.zeros((len(vector), self.fourier.size))
            fields = [
                blank if uniform else self.fourier.backward(h * vector[:, :half])
                for h, uniform in zip(transfers, self._uniform)
            ]
            image = inner.apply(self._assembled(vector[:, half:].real, fields))
            return exact * vector + self._reduced(image, transfers, self._uniform)

        pulled = np.diff(self.plain.gram.gradient.matrix.indptr)
        unpulled = [not pulled[field].any() for field in self._fields]
        return Action(apply, self._reduced(inner.gradient, transfers, unpulled), diagonal)

    def perturbation(self, rest: Values, noise: Noise, count: int) -> Array:
        extended = self.plain.perturbation(rest, noise, count)
        return self._reduced(extended, self._transfers(rest, count), [False] * len(self._fields))

    def forward(self, x: Array) -> Array:
        spectrum = self.fourier.forward(x[:, self._fields[0]])
        return namespace(x).concatenate([spectrum, x[:, self._others]], axis=1)

    def backward(self, coordinates: Array) -> Array:
        half = len(self.fourier.multiplicity)
        return self._assembled(
            coordinates[:, half:].real, [self.fourier.backward(coordinates[:, :half])]
        )
