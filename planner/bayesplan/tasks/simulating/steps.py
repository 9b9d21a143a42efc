"""How one node is drawn, for a batch of values of the nodes before it."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from bayesplan_backends.compiling import compiled
from bayesplan_backends.expressions import Expr, Program, constant, symbol

from ...graph import Node, Values
from ...graph.laws import family as family_name
from ...graph.laws import filled, leaves, numpyro_alone, stage_law, unwrapped
from ...planning import Refused
from .families import FAMILIES, Family, drawn_from, noise_shape

NOISE, GIVEN = "\0noise", "\0given"
Drawer = Callable[[Values, np.random.Generator, int], np.ndarray]


def keys(rng: np.random.Generator, count: int) -> np.ndarray:
    return rng.integers(2**64, size=count, dtype=np.uint64).view(np.uint32).reshape(count, 2)


def in_fixed_batches(function: Callable[..., Any], elements: int, *example: Any) -> Any:
    """`function(key, *arguments)` over a leading axis of any length, compiled once."""
    width = int(np.clip(2**16 // max(elements, 1), 1, 64))

    def one(key: Any, *arguments: Any) -> Any:
        return function(jax.random.wrap_key_data(key, impl="threefry2x32"), *arguments)

    shapes = (jax.ShapeDtypeStruct((2,), np.uint32), *example)
    blank = jax.tree.map(lambda each: np.zeros((width, *each.shape), each.dtype), shapes)
    with numpyro_alone():
        program = compiled(jax.vmap(one), *blank)

    def over(keys: np.ndarray, *arguments: Any) -> Any:
        pieces = []
        for start in range(0, len(keys), width):
            rows = np.minimum(np.arange(start, start + width), len(keys) - 1)
            pieces.append(program(*jax.tree.map(lambda x, at=rows: x[at], (keys, *arguments))))
        return jax.tree.map(lambda *parts: np.concatenate(parts)[: len(keys)], *pieces)

    return over


def _parameters(law: Any) -> list[Any]:
    return leaves(law, (jax.Array, np.ndarray, np.number, int, float))


@dataclass(frozen=True, eq=False)
class Step:
    node: Node
    given: np.ndarray | None = None
    """(chain, draw, *shape) values."""
    known: np.ndarray | np.bool_ = np.False_
    """The elements that take their given values."""
    replicates: bool = False
    """Whether those are also drawn afresh, though the nodes after them see the given ones."""
    factual: Node | None = None
    """The same node in the world in which it took its given values, and whose noise it keeps."""

    @property
    def is_fixed(self) -> bool:
        return bool(self.known.all()) and not (self.replicates or self.factual)

    @cached_property
    def law(self) -> Any:
        return drawn_from(self.node.unpatched or self.node.law)

    @property
    def family(self) -> Family | None:
        return FAMILIES.get(type(self.law))

    @cached_property
    def dtype(self) -> np.dtype:
        """Only floats can say that a masked row's missing input leaves it undefined."""
        kind = self.node.value.dtype.kind
        return np.dtype(
            complex if kind == "c" else float if kind == "f" or self.node.unpatched else int
        )

    @cached_property
    def noise(self) -> Expr:
        return symbol(NOISE, noise_shape(self.law, self.node.shape))

    @cached_property
    def _from_noise(self) -> tuple[Program, Program]:
        family = self.family
        assert family is not None
        arguments = stage_law(
            lambda law: [jnp.broadcast_to(x, self.node.shape) for x in family.arguments(law)],
            self.law,
        )
        return Program(arguments), Program(stage_law(family.value, self.law, self.noise))

    def fresh_noise(self, values: Values, rng: np.random.Generator, count: int) -> np.ndarray:
        assert self.family is not None
        arguments = self._from_noise[0](values, count)
        return getattr(rng, self.family.method)(*arguments, size=(count, *self.noise.shape))

    @cached_property
    def _drawer(self) -> Drawer:
        if self.family:
            return lambda values, rng, count: self._from_noise[1](
                values | {NOISE: self.fresh_noise(values, rng, count)}, count
            )
        law, shape = self.law, self.node.shape
        varying = Program([each for each in leaves(law) if each.symbols])
        fixed = Program([each for each in leaves(law) if not each.symbols]).at({})

        def sample(key: Any, parameters: list[Any]) -> Any:
            pools = iter(fixed), iter(parameters)
            own = filled(law, [jnp.asarray(next(pools[bool(e.symbols)])) for e in leaves(law)])
            return own.expand(shape[: len(shape) - law.event_dim]).sample(key)

        try:
            program = in_fixed_batches(sample, self.node.value.size, varying.outputs)
        except NotImplementedError as error:
            grounds = [f"The {family_name(law)} of {self.node.name!r} has no `sample` method."]
            raise Refused("cannot_simulate", grounds, "Give its class one.") from error
        return lambda values, rng, count: program(keys(rng, count), varying(values, count))

    @cached_property
    def _completion(self) -> Program | None:
        """For an event of which only some elements are known."""
        known = np.broadcast_to(self.known, self.node.shape)
        events = tuple(range(-self.law.event_dim, 0))
        if np.array_equal(known.all(axis=events), known.any(axis=events)):
            return None
        if not (self.family and self.family.completed):
            raise Refused(
                "cannot_extend",
                [f"{self.node.name!r} has grown, which a {family_name(self.law)} cannot."],
                "Fit again with the new elements in the model, masking the data that they lack.",
            )
        fresh, given = (symbol(name, self.node.shape) for name in (NOISE, GIVEN))
        return Program(stage_law(self.family.completed, self.law, fresh, given, constant(known)))

    @cached_property
    def _undefined(self) -> Program:
        def is_nan(law: Any, value: Any) -> Any:
            logs = law.log_prob(value.astype(self.node.value.dtype))
            return jnp.isnan(logs)[(..., *[None] * law.event_dim)]

        return Program(stage_law(is_nan, self.law, symbol(GIVEN, self.node.shape, self.dtype)))

    def prepare(self) -> None:
        """Stage and compile now, so that a refusal comes before the run."""
        _ = self._drawer, self._completion, self.family and self._from_noise

    def drawn(
        self, values: Values, given: np.ndarray | None, rng: np.random.Generator, count: int
    ) -> np.ndarray:
        """Known elements are fresh too; the others are conditional on their given values."""
        drawn = self._drawer(values, rng, count)
        if self._completion:
            completed = self._completion(values | {NOISE: drawn, GIVEN: given}, count)
            drawn = np.where(self.known, drawn, completed)
        if self.node.unpatched:
            drawn = np.where(self._undefined(values | {GIVEN: drawn}, count), np.nan, drawn)
        return drawn

    @cached_property
    def _both_parameters(self) -> list[Program]:
        assert self.factual is not None
        return [
            Program(stage_law(_parameters, unwrapped(n.law))) for n in (self.node, self.factual)
        ]

    def is_unmoved(self, values: Values, factual: Values, count: int) -> bool:
        """Whether the node's parameters are what they were in fact."""
        new, old = (p(v, count) for p, v in zip(self._both_parameters, (values, factual)))
        pairs = zip(new, old, strict=True)
        return bool(self.known.all()) and all(
            np.allclose(a, b, rtol=1e-13, atol=0, equal_nan=True) for a, b in pairs
        )

    @cached_property
    def _abduction(self) -> Program:
        if not (self.factual and self.family and self.family.noise):
            names = sorted({kind.__name__ for kind, each in FAMILIES.items() if each.noise})
            raise Refused(
                "no_counterfactual",
                [f"The change reaches {self.node.name!r}, a {family_name(self.law)}."],
                f"Counterfactuals are defined for {', '.join(names)}.",
                "Leave out `counterfactual`, to draw it afresh.",
            )
        given = symbol(GIVEN, self.node.shape, self.factual.value.dtype)
        return Program(
            stage_law(self.family.noise, drawn_from(self.factual.law), given, self.noise)
        )

    def kept_noise(
        self, factual: Values, given: np.ndarray | None, rng: np.random.Generator, count: int
    ) -> np.ndarray:
        """That which gave the known elements their values, and fresh noise for the others."""
        abduction, fresh = self._abduction, self.fresh_noise({}, rng, count)
        kept = abduction(factual | {NOISE: fresh, GIVEN: given}, count)
        known = np.broadcast_to(self.known, self.node.shape)
        return np.where(known[(..., *[None] * (self.noise.ndim - known.ndim))], kept, fresh)

    def from_noise(self, values: Values, noise: np.ndarray, count: int) -> np.ndarray:
        return self._from_noise[1](values | {NOISE: noise}, count)
