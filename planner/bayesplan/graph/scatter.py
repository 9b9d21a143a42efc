"""Plausible values of the latents, spread about their priors, with no sampler to compile."""

from collections.abc import Sequence
from typing import Any
from weakref import WeakKeyDictionary

import jax.numpy as jnp
import numpy as np
import numpyro.distributions as dist

from bayesplan_backends.expressions import Expr, Program, constant

from .charts import Values, chart, free_name
from .laws import stage_law, unwrapped
from .nodes import Graph, Node

_guesses: WeakKeyDictionary[Node, list[Expr]] = WeakKeyDictionary()


def _location_and_width(law: dist.Distribution, value: Any) -> list[Any]:
    base = unwrapped(law)
    if base.support.is_discrete:
        return [base.support.feasible_like(value), 0.0]
    if isinstance(base, dist.ImproperUniform):
        return [jnp.nan, 10.0]
    scale = getattr(base, "scale", 1.0)
    width = scale if base.event_dim == 0 else 1.0
    fallback = getattr(base, "loc", scale) if base.event_dim == 0 else jnp.nan
    try:
        mean = base.mean
    except (NotImplementedError, ValueError, AttributeError):
        return [fallback, width]
    return [jnp.where(jnp.isfinite(mean), mean, fallback), width]


def _guess(node: Node) -> list[Expr]:
    if node not in _guesses:
        base = unwrapped(node.law)
        if type(base) is dist.Normal:
            pair = [base.loc, base.scale]
            _guesses[node] = [each if isinstance(each, Expr) else constant(each) for each in pair]
        else:
            _guesses[node] = stage_law(_location_and_width, node.law, node.value)
    return _guesses[node]


def scatter(
    graph: Graph, names: Sequence[str], spreads: np.ndarray, rng: np.random.Generator
) -> Values:
    """One point for each spread. Up to 1, a spread is in units of min(prior sd, 1) on the
    unconstrained scale; above that it reaches out to the full width of a vague prior."""
    batch = len(spreads)
    values: Values = {}

    def at(outputs: Any, **given: np.ndarray) -> Any:
        program = Program(outputs)
        # Inside a scan a prior reads its own earlier steps, which are not drawn yet.
        known = {n: np.zeros((1, *e.shape)) for e, n in program.inputs.items()} | values | given
        return program(known, batch)

    def expanded(array: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
        return np.broadcast_to(np.moveaxis(array, 0, -1), (*shape, batch)).transpose(
            -1, *range(len(shape))
        )

    for name in names:
        node = graph[name]
        location, width = at(_guess(node))
        location = expanded(location, node.shape)
        if node.is_discrete:
            values[name] = location.astype(int)
            continue
        each = chart(node)
        centre = at(each.inverse, **{name: location})
        width = expanded(width, node.shape) if each.natural is each.free else np.ones(centre.shape)
        width = np.where(np.isfinite(width) & (width > 0), width, 1.0)
        spread = spreads.reshape(-1, *[1] * each.free.ndim)
        step = spread * np.where(spread > 1, width, np.minimum(width, 1))
        free = np.where(np.isfinite(centre), centre, 0) + step * rng.standard_normal(centre.shape)
        values[name] = at(each.natural, **{free_name(name): free})
    return values
