"""One latent's posterior parameters, from its prior and every child."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from bayesplan_backends.expressions import Expr, constant, stage, substitute

from ...graph import Graph, Node, Term
from ...graph.laws import family as family_name
from ...graph.laws import filled, is_masked, leaves, mask_of, stage_law, unwrapped
from ...structure.links import affine_link, power_link
from .families import DIRICHLET, Family, Gamma
from .pairs import PAIRS, Pair


class NotConjugate(Exception):
    """The argument is the reason."""


@dataclass(frozen=True)
class Update:
    node: Node
    family: Family
    children: tuple[str, ...]
    posterior: Expr
    log_normaliser: Expr
    """Of the posterior, for each element."""
    rest: tuple[Term, ...]
    """The other parts of the marginal."""


def _units(node: Node, family: Family, child: Node, pair: Pair) -> tuple[np.ndarray, np.ndarray]:
    """The element of the latent behind each of the child's, and where it enters as 1 - p."""
    law = unwrapped(child.law)
    parameter = getattr(law, pair.parameter)
    others = [getattr(law, name) for name in law.arg_constraints if name != pair.parameter]
    others += [stage_law(mask_of, child.law)] if is_masked(child.law) else []
    if any(node.name in each.symbols for each in leaves([others, child.value, child.scale])):
        raise NotConjugate(f"it enters {child.name} other than as its `{pair.parameter}`")
    if isinstance(family, Gamma):
        link = power_link(parameter, node.value)
        if link and np.allclose(link.slope, pair.power * family.power, 0, 1e-12):
            return link.element.reshape(parameter.shape), np.asarray(False)
        wanted = f"a multiple of {node.name}" + f" ** {pair.power * family.power:g}" * (
            pair.power * family.power != 1
        )
    else:
        link, wanted = affine_link(parameter, node.value), f"{node.name} itself"
        if link and link.offset is not None:
            flipped = (link.slope == -1) & (link.offset == 1) & (family is not DIRICHLET)
            index = link.element.reshape(parameter.shape)
            if (flipped | ((link.slope == 1) & (link.offset == 0))).all():
                if family is not DIRICHLET:
                    return index, flipped.reshape(parameter.shape)
                size = node.shape[-1]
                if (
                    index.shape[-1] == size
                    and (index == index[..., :1] // size * size + np.arange(size)).all()
                ):
                    return index[..., 0] // size, np.asarray(False)
    raise NotConjugate(f"the `{pair.parameter}` of {child.name} is not provably {wanted}")


def _gain(node: Node, family: Family, child: Node, pair: Pair, at: dict[str, Expr]) -> Expr:
    """What the child adds to the natural parameters of each of the latent's elements."""
    units, flipped = _units(node, family, child, pair)
    shape = node.shape[:-1] if family is DIRICHLET else node.shape

    def summed(law: Any, value: Any, scale: Any) -> Any:
        base = unwrapped(law)
        if is_masked(law):  # as NumPyro does, since a hole would put NaN in the gradient
            counted = jnp.expand_dims(mask_of(law), range(-base.event_dim, 0))
            value = jnp.where(counted, value, base.support.feasible_like(value))
        gain = pair.gain(base, value)
        rows = jnp.broadcast_shapes(
            gain.shape[:-1], units.shape, value.shape[: value.ndim - base.event_dim]
        )
        weight = jnp.reshape(scale, scale.shape + (1,) * (law.event_dim - base.event_dim))
        gain = jnp.where(flipped[..., None], gain[..., ::-1], gain) if flipped.any() else gain
        gain = jnp.where(mask_of(law)[..., None], weight[..., None] * gain, 0.0)
        flat = jnp.broadcast_to(gain, (*rows, gain.shape[-1])).reshape(-1, gain.shape[-1])
        targets = np.broadcast_to(units, rows).ravel()
        if not np.array_equal(targets, np.arange(np.prod(shape))):
            flat = jax.ops.segment_sum(flat, targets, int(np.prod(shape))) if shape else flat.sum(0)
        return flat.reshape(*shape, gain.shape[-1])

    law = filled(child.law, substitute(leaves(child.law), at))
    return stage_law(summed, law, child.value, child.scale or constant(1.0))


def update_of(
    graph: Graph, node: Node, family: Family, prior: Expr, terms: Sequence[Term]
) -> Update:
    reference = family.reference(node.shape)
    at, gains, children, rest = {node.name: constant(reference)}, [], [], []
    for term in terms:
        child = graph[term.node]
        if term.log_density is node.log_density:
            rest.append(Term(node.name, constant(0.0), tuple(substitute(list(term.guards), at))))
            continue
        pair = PAIRS[family].get(type(unwrapped(child.law)))
        if pair is None or term.log_density is not child.log_density:
            raise NotConjugate(
                f"its child {child.name} ({family_name(child.law)}) is not conjugate"
            )
        gains.append(_gain(node, family, child, pair, at))
        children.append(pair.child)
        # The child's density is linear in the statistics, so one value of the latent fixes it.
        rest.append(Term(child.name, *substitute((term.log_density, term.guards), at)))

    def updated(prior: Any, gains: list[Any]) -> tuple[Any, Any, Any]:
        statistic = family.statistic(jnp.asarray(reference))
        gain = sum(gains, jnp.zeros(statistic.shape))
        repeats = np.prod(statistic.shape[:-1]) / np.prod(prior.shape[:-1])
        offset = (gain * statistic).sum() + repeats * family.log_normaliser(prior).sum()
        return prior + gain, family.log_normaliser(prior + gain), -offset

    posterior, log_normaliser, offset = stage(updated, prior, gains)
    rest.append(Term(node.name, offset))
    return Update(node, family, tuple(children), posterior, log_normaliser, tuple(rest))
