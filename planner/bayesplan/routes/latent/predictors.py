"""The affine predictors through which a likelihood that is not Gaussian reads Gaussian latents."""

from dataclasses import dataclass
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from bayesplan_backends.expressions import Expr, Program, operations, rewrite, stage, symbol

from ...graph import Node, Term
from ...graph.laws import leaves
from ...structure import Degrees
from ...structure.dependence import Dependence, Entangled

MAX_WIDTH = 32


def _frontier(tops: list[Expr], degree: Degrees) -> list[Expr]:
    """The last affine expressions on the way to `tops`, less those computed from the others."""
    ops = operations(tops, lambda expr: degree(expr)[0] <= 1)
    found = [
        e for e in dict.fromkeys([*tops, *(a for op in ops for a in op.args)]) if degree(e)[0] == 1
    ]

    def is_derived(expr: Expr) -> bool:
        others = {each for each in found if each is not expr}
        ops = operations([expr], lambda each: each in others or not degree(each)[0])
        sources = [expr] if not ops else [a for op in ops for a in op.args if a.op is None]
        return all(each in others or not degree(each)[0] for each in sources)

    return [expr for expr in found if not is_derived(expr)]


@dataclass(frozen=True)
class Predictor:
    """An affine array, each row of which (`width` elements) enters the likelihood on its own."""

    value: Expr
    width: int
    root: Expr
    """A symbol for R, where R'R is each row's curvature."""
    target: Expr
    """A symbol for the pseudo-observations: the surrogate is -|R (row - target)|^2 / 2."""
    expansion: Program
    """Each row, with the likelihood's gradient and Hessian in it."""

    @property
    def surrogate(self) -> Expr:
        def density(value: Any, root: Any, target: Any) -> Any:
            rows = value.reshape(target.shape)
            if self.width == 1:  # as a weight and an offset, which hoist better
                return -0.5 * (root[..., 0] * (rows - target)) ** 2
            return -0.5 * jnp.einsum("nij,nj->ni", root, rows - target) ** 2

        return stage(density, self.value, self.root, self.target)


def _predictor(term: Term, value: Expr, tag: str) -> Predictor | None:
    stand_in = symbol(f"\0predictor {tag}", value.shape)
    density = rewrite(term.log_density, {value: stand_in})
    try:
        links = Dependence([stand_in])(density).tocoo()
    except Entangled:
        return None
    for width in (1, *value.shape[-1:]):
        low, high = np.full(density.size, value.size), np.full(density.size, -1)
        np.minimum.at(low, links.row, links.col // width)
        np.maximum.at(high, links.row, links.col // width)
        # A sum by hand or an unknown primitive hides the rows; the diagonal is the best guess.
        is_rowwise = density.shape in ((), (1,), value.shape) or (high <= low).all()
        if width <= MAX_WIDTH and is_rowwise:
            break
    else:
        return None
    program, shape = Program(density), (value.size // width, width)
    others = {name: expr for expr, name in program.inputs.items() if expr is not stand_in}

    def expansion(value: Any, others: dict[str, Any]) -> tuple[Any, Any, Any]:
        def total(rows: Any) -> Any:
            return program.at(others | {stand_in.name: rows.reshape(value.shape)}).sum()

        gradient, along = jax.linearize(jax.grad(total), value.reshape(shape))
        hessian = [along(jnp.broadcast_to(unit, shape)) for unit in np.eye(width)]
        return value.reshape(shape), gradient, jnp.stack(hessian, -1)

    root, target = symbol(f"\0root {tag}", (*shape, width)), symbol(f"\0target {tag}", shape)
    return Predictor(value, width, root, target, Program(stage(expansion, value, others)))


def predictors_of(term: Term, node: Node, latent: str) -> tuple[list[Predictor], frozenset[str]]:
    """The term's predictors that are affine in `latent`, and the latents that it reads besides."""
    values = _frontier([*leaves(node.law), node.value], Degrees.of_blocks([[latent]]))
    read = {arg for op in operations([term.log_density]) for arg in op.args}
    values = [value for value in values if value in read and value.dtype == float]
    found = [_predictor(term, value, f"{term.node} {k}") for k, value in enumerate(values)]
    hidden = {value: symbol("\0hidden", value.shape) for value in values}
    besides = rewrite(term.log_density, hidden).symbols
    return ([each for each in found if each], besides) if all(found) else ([], term.symbols)
