"""A term's elements as tables over the few discrete elements that each one reads.

Elements that never meet in a table share a colour and are varied together, so a plate of any size
is tabulated in as many evaluations as one of its members.
"""

from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from scipy import sparse

from bayesplan_backends.expressions import (
    Expr,
    Op,
    Program,
    constant,
    rewrite,
    seconds,
    stage,
    symbol,
)
from bayesplan_backends.solvers.tables import (
    IMPOSSIBLE,
    MAX_CELLS,
    Tables,
    TooManyStates,
    padded_rows,
)

from ...graph import Node
from ...structure.coefficients import Factoring

_SINGULAR = frozenset({"custom_jvp_call", "div", "lgamma", "log", "log1p", "pow", "sqrt"})


@jax.custom_vjp
def _shielded(x: Any) -> Any:
    """An impossible state has weight 0 and slope infinity; their product should be 0, not NaN."""
    return x


_shielded.defvjp(
    lambda x: (x, None), lambda _, slope: (jnp.where(jnp.isfinite(slope), slope, 0.0),)
)


def _colours(links: sparse.csr_array, states: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """A colour for each element that is read, -1 for the others, and the states of each colour."""
    used = np.unique(links.indices)
    shade = np.zeros(len(states), int)
    if (widest := np.diff(links.indptr).max()) > np.log2(MAX_CELLS):
        raise TooManyStates(widest * np.log10(states[used].min()))
    if widest > 1:
        earlier = sparse.tril(links.T @ links, -1, format="csr")
        pointers, neighbours, shades = (
            earlier.indptr.tolist(),
            earlier.indices.tolist(),
            shade.tolist(),
        )
        for element in used.tolist():
            taken = {shades[k] for k in neighbours[pointers[element] : pointers[element + 1]]}
            shades[element] = min(set(range(len(taken) + 1)) - taken)
        shade = np.array(shades)
    colour = np.full(len(states), -1)
    colour[used] = shade[used]
    sizes = np.zeros(shade.max() + 1, int)
    np.maximum.at(sizes, shade[used], states[used])
    return colour, sizes


def _shield(op: Op) -> Sequence[Expr]:
    if op.name not in _SINGULAR:
        return op.outputs
    args = [stage(_shielded, arg) if arg.dtype == float and arg.symbols else arg for arg in op.args]
    return op.on(args).outputs


def _finished(pool: Expr, inputs: dict[str, Expr]) -> Expr:
    """A pool that repeats a few values, as a transition matrix does, computes each once."""
    if pool.size > 1000 and seconds([pool]) < 0.1:
        source, atom, factor = Factoring()(pool)
        pool = (
            stage(lambda s: factor * s[atom], source)
            if seconds([source]) < seconds([pool]) / 4
            else pool
        )
    renewed = {each: symbol(name, each.shape, each.dtype) for name, each in inputs.items()}
    return rewrite(pool, renewed, _shield)


def tabulated(
    density: Expr,
    links: sparse.csr_array,
    nodes: Sequence[Node],
    states: np.ndarray,
    lowest: np.ndarray,
) -> tuple[Expr, Tables]:
    """The flat pool of the term's values, and the tables within it, one for each element."""
    colour, sizes = _colours(links, states)
    if (log10_cells := np.log10(sizes).sum() + np.log10(density.size)) > np.log10(MAX_CELLS):
        raise TooManyStates(float(np.log10(sizes).sum()) if len(sizes) > 2 else log10_cells)
    grid = np.indices(tuple(sizes)).reshape(len(sizes), -1).T
    starts = np.cumsum([0, *(node.value.size for node in nodes)])
    trials = {}
    for node, own in zip(nodes, map(slice, starts, starts[1:])):
        if node.name in density.symbols:
            values = lowest[own] + np.minimum(grid[:, colour[own]], states[own] - 1)
            trials[node.name] = constant(values.reshape(len(grid), *node.shape))
    program = Program(density)
    rest = {name: expr for expr, name in program.inputs.items() if name not in trials}

    def pool(rest: dict[str, Any], trials: dict[str, Any]) -> Any:
        values = jax.vmap(lambda each: program.at(rest | each))(trials).ravel()
        return jnp.where(values > IMPOSSIBLE, values, IMPOSSIBLE)

    scope = padded_rows(links)
    steps = density.size * np.append(np.cumprod(sizes[::-1])[::-1][1:], 1)
    strides = np.where(scope >= 0, steps[colour[scope]], 0)
    return _finished(stage(pool, rest, trials), rest), Tables(
        scope, strides, np.arange(density.size)
    )
