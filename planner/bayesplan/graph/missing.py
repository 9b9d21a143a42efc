"""NaN and infinity among a site's constants: an error, unless a mask hides them."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from bayesplan_backends.arrays import compact
from bayesplan_backends.expressions import Expr, constant, evaluate, operations, rewrite, value_of

from ..distributions.partly_observed import PartlyObservedNormal
from ..errors import ModelError
from .data import Input, first_places
from .laws import filled, is_masked, leaves, mask_of, stage_law, unwrapped
from .lineage import inputs_of
from .nodes import Node


def counted(node: Node) -> np.ndarray:
    """For each element of an observed node, whether no fixed mask hides it."""
    base, mask = unwrapped(node.law), np.asarray(True)
    if is_masked(node.law) and (staged := stage_law(mask_of, node.law)).is_constant:
        mask = value_of(staged)[(..., *[None] * base.event_dim)]
    seen = base.seen if isinstance(base, PartlyObservedNormal) else True
    return np.broadcast_to(mask & seen, node.shape)


def _suspects(density: Expr) -> list[Expr]:
    """The constant arrays, read directly by the density, that are not finite."""
    read = dict.fromkeys(arg for op in operations([density]) for arg in op.args)
    arrays = [e for e in read if e.is_constant and e.size > 1 and e.dtype == np.float64]
    return [e for e in arrays if (v := compact(value_of(e))).size > 1 and not np.isfinite(v).all()]


def _patched(expr: Expr, is_hole: Callable[[np.ndarray], np.ndarray]) -> Expr:
    value = value_of(expr)
    finite = value[np.isfinite(value)]
    return constant(np.where(is_hole(value), finite[0] if finite.size else 1.0, value))


def without_holes(
    node: Node, inputs: dict[str, Input], probe: Callable[[], dict[str, np.ndarray]]
) -> Node:
    """The node with masked holes filled in, since they would still poison its gradient."""
    if node.log_density is None or not (suspects := _suspects(node.log_density)):
        return node
    point = probe()
    density = evaluate(node.log_density, point)
    for is_hole in (lambda value: ~np.isfinite(value), np.isnan):
        patches = {expr: _patched(expr, is_hole) for expr in suspects}
        parts = rewrite([node.log_density, node.guards, leaves(node.law)], patches)
        patched = evaluate(parts[0], point)
        if (broken := ~np.isfinite(density) & np.isfinite(patched)).any():
            names = inputs_of(suspects[0], inputs)
            what = f"the input `{names[0]}`" if names else "a constant that it reads"
            places = first_places(broken if broken.ndim else is_hole(value_of(suspects[0])))
            raise ModelError(
                f"{what} is NaN or infinite, which spoils {places}. Pass a mask that is false"
                " there, or drop those rows.",
                node.name,
            )
        if is_masked(node.law) and np.array_equal(density, patched, equal_nan=True):
            law = filled(node.law, parts[2])
            return replace(node, log_density=parts[0], guards=parts[1], law=law, unpatched=node.law)
    return node
