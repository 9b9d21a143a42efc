"""The polynomial degree of every value in a block of latents, all others left symbolic.

Values are judged, never derivatives: `stop_gradient` and custom derivative rules are unproven.
Many candidate blocks are judged in one walk, one for each element of a vector of degrees.
"""

from collections.abc import Iterable, Mapping, Sequence
from functools import reduce

import numpy as np

from bayesplan_backends.expressions import Body, Expr, Op, inline, operations, primal

from .rules import Action, action, exponent


class Degrees:
    """Infinity stands for anything that is not provably a polynomial."""

    def __init__(self, seeds: Mapping[str, np.ndarray], width: int) -> None:
        self._seeds, self._zero = seeds, np.zeros(width)
        self._known: dict[Expr, np.ndarray] = {}

    @classmethod
    def of_blocks(cls, blocks: Sequence[Iterable[str]]) -> "Degrees":
        seeds: dict[str, np.ndarray] = {}
        for position, block in enumerate(blocks):
            for name in block:
                seeds.setdefault(name, np.zeros(len(blocks)))[position] = 1
        return cls(seeds, len(blocks))

    def _settled(self, expr: Expr) -> bool:
        return expr in self._known or self._seeds.keys().isdisjoint(expr.symbols)

    def _read(self, expr: Expr) -> np.ndarray:
        return self._known.get(expr, self._seeds.get(expr.name, self._zero))

    def __call__(self, expr: Expr) -> np.ndarray:
        for op in operations([expr], self._settled):
            self._known.update(zip(op.outputs, self._rule(op, [self._read(a) for a in op.args])))
        return self._read(expr)

    def _barred(self, degrees: Iterable[np.ndarray]) -> np.ndarray:
        return np.where(sum(degrees, self._zero) > 0, np.inf, 0.0)

    def _rule(self, op: Op, args: list[np.ndarray]) -> Sequence[np.ndarray]:
        if op.name == "scan":
            return self._scan(op, args)
        if op.name == "cond":
            branches = [inline(branch, op.args[1:]) for branch in op.params["branches"]]
            barred = self._barred(args[:1])
            return [reduce(np.maximum, map(self, results), barred) for results in zip(*branches)]
        if op.name == "custom_linear_solve":
            return [self(result) for result in primal(op) or ()]
        power = exponent(op)
        if power is not None and power > 0 and power == int(power):
            return [power * args[0]]
        kind, data = action(op) or (Action.SUM, ())
        combine = np.add if kind is Action.PRODUCT else np.maximum
        barred = self._barred(degree for k, degree in enumerate(args) if k not in data)
        return [reduce(combine, (args[k] for k in data), barred)] * len(op.outputs)

    def _scan(self, op: Op, args: list[np.ndarray]) -> list[np.ndarray]:
        body = Body(op)
        inputs = [each.name for each in (*body.constants, *body.carries, *body.steps)]
        seeds = dict(zip(inputs, args))
        carries = [each.name for each in body.carries]
        sweep = 0
        while True:
            step = Degrees(seeds, len(self._zero))
            grown = [np.maximum(seeds[name], step(e)) for name, e in zip(carries, body.updates)]
            if all(np.array_equal(seeds[name], new) for name, new in zip(carries, grown)):
                return [*grown, *map(step, body.emitted)]
            # A degree that still rises once every carry has reached every other has no bound.
            sweep += 1
            unbounded = sweep > len(carries) + 1
            seeds = seeds | {
                name: np.where(unbounded & (new > seeds[name]), np.inf, new)
                for name, new in zip(carries, grown)
            }

    def culprit(self, expr: Expr, block: int = 0) -> str:
        """The primitive at which the expression stops being a polynomial, or else being affine."""
        limit = 1 if np.isfinite(self(expr)[block]) else 1e300
        ops = operations([expr], lambda each: self._read(each)[block] <= limit)
        return ops[0].name if ops else ""
