"""Parameters and observations held to their domains: now if they are fixed, else by a guard."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import jax.numpy as jnp
import numpy as np
import numpyro.distributions as dist
from numpyro.distributions import constraints

from bayesplan_backends.expressions import Expr, constant, stage, value_of

from ..distributions.bounded import Bounded
from ..distributions.censoring import Censored
from ..distributions.choice import OneOf
from ..distributions.partly_observed import PartlyObservedNormal
from ..errors import ModelError
from .data import first_places
from .laws import elementwise, family, is_masked, is_real, leaves, mask_of, stage_law, unwrapped
from .nodes import Node


def _counted(node: Node) -> np.ndarray:
    """Where the elements of the node's innermost distribution may count."""
    mask = stage_law(mask_of, node.law) if is_masked(node.law) else constant(True)
    return value_of(mask) if mask.is_constant else np.asarray(False)


def _complain(node: Node, good: np.ndarray, values: np.ndarray, what: str, cure: str) -> None:
    if good.all():
        return
    counted = _counted(node)
    spare = values.ndim - good.ndim
    try:
        bad = ~good & counted
    except ValueError:  # a parameter with axes of its own
        bad = ~good
    if bad.any():
        example = "" if spare else f" ({np.broadcast_to(values, bad.shape)[bad][0]})"
        where = f" at {first_places(bad)}" if bad.ndim else ""
        raise ModelError(f"{what}{where}{example}. {cure}", node.name)


def _described(constraint: constraints.Constraint) -> str:
    constraint = elementwise(constraint)
    if isinstance(constraint, OneOf):
        return "one of its `values`"
    bounds = [getattr(constraint, side, None) for side in ("lower_bound", "upper_bound")]
    low, high = (b if isinstance(b, int | float | np.number) else None for b in bounds)
    kind = "a whole number" if constraint.is_discrete else "a number"
    if low is not None and high is not None:
        return f"{kind} from {low:g} to {high:g}"
    if low is not None and bounds[1] is None:
        inclusive = constraint.is_discrete or isinstance(constraint, constraints.greater_than_eq)
        return f"{kind} {'of at least' if inclusive else 'above'} {low:g}"
    if high is not None and bounds[0] is None:
        return f"{kind} of at most {high:g}"
    name = type(constraint).__name__.lstrip("_")
    return {"Real": "finite", "Boolean": "0 or 1"}.get(name, f"within its {name} constraint")


def _parameters(law: dist.Distribution) -> Iterator[tuple[str, Any, constraints.Constraint]]:
    law = unwrapped(law)
    for name, constraint in law.arg_constraints.items():
        value = vars(law).get(name)
        if name == "mean" and isinstance(law, dist.NegativeBinomial2):  # it keeps only a rate
            value = stage_law(lambda each: each.mean, law)
        is_array = isinstance(value, Expr | np.ndarray | np.number | int | float)
        if is_array and not constraints.is_dependent(constraint):
            yield name, value, constraint
    if isinstance(base := vars(law).get("base_dist"), dist.Distribution):
        yield from _parameters(base)


def _guard(node: Node, condition: Expr) -> Expr:
    if not is_masked(node.law):
        return condition
    return stage_law(lambda law, holds: holds | ~mask_of(law), node.law, condition)


def _within_closure(constraint: constraints.Constraint, value: Any) -> Any:
    """A rate or a count times an indicator may be exactly zero, and the density knows what then."""
    constraint = elementwise(constraint)
    return constraint(value) | (value == getattr(constraint, "lower_bound", np.nan))


def _parameter_guards(node: Node) -> Iterator[Expr]:
    for name, value, constraint in _parameters(node.law):
        scalar = elementwise(constraint).event_dim == 0
        if isinstance(value, Expr) and not value.is_constant:
            # A bad scale or matrix gives NaN by itself; these would give a finite, wrong density.
            if scalar and name != "scale" and not is_real(constraint) and value.dtype != complex:
                yield _guard(node, stage(partial(_within_closure, constraint), value))
            continue
        array = value_of(value) if isinstance(value, Expr) else np.asarray(value)
        if is_real(constraint) or array.dtype == complex:
            good = ~np.isnan(array) if name in ("logits", "low", "high") else np.isfinite(array)
        elif scalar:
            good = np.asarray(elementwise(constraint)(array))
        elif name == "scale_tril" and np.isnan(array).any():
            continue  # derived from a matrix, which gets the blame
        else:
            good = value_of(stage(constraint, constant(array)))
        what = f"`{name}` of {family(node.law)} must be {_described(constraint)}, but is not"
        _complain(node, good, array, what, "Correct the value, or mask those elements.")


def _bound_conditions(law: dist.Distribution) -> dict[str, Any]:
    """What the bounds of a law, and of those that it is built on, must satisfy."""
    base = vars(law).get("base_dist")
    found = _bound_conditions(base) if isinstance(base, dist.Distribution) else {}
    what = f"`low` of {type(law).__name__} must be below `high`"
    if isinstance(law, Bounded):
        return found | law.conditions()
    if isinstance(law, dist.DiscreteUniform):
        integral = (law.low % 1 == 0) & (law.high % 1 == 0)
        return {f"{what} or equal to it, and both whole numbers": (law.low <= law.high) & integral}
    if isinstance(law, dist.Uniform | dist.TwoSidedTruncatedDistribution):
        return found | {what: law.low < law.high}
    return found


def _has_bounds(law: Any) -> bool:
    return isinstance(law, dist.Distribution) and (
        "high" in vars(law) or _has_bounds(vars(law).get("base_dist"))
    )


def _check_bounds(node: Node) -> None:
    """Bounds that move with the latents need no guard: they leave no value in the support."""
    if not _has_bounds(node.law):
        return
    for what, holds in stage_law(_bound_conditions, unwrapped(node.law)).items():
        if holds.is_constant:
            good = value_of(holds)
            _complain(node, good, good[..., None], f"{what}, but is not", "Correct the bounds.")


def _support_guards(node: Node) -> Iterator[Expr]:
    base = unwrapped(node.law)
    if node.kind == "observed" and node.value.is_constant:
        data = value_of(node.value)
        hidden = ~base.seen if isinstance(base, PartlyObservedNormal) else False
        finite = (np.isfinite(data) | hidden).all(axis=tuple(range(-base.event_dim, 0)))
        cure = "Pass a mask that is false where a value is missing, or drop those rows."
        _complain(node, finite, data, "the observations are NaN or infinite", cure)
    fixed = all(each.is_constant for each in leaves(base))
    if node.kind == "factor" or (node.kind == "latent" and fixed):
        return

    def inside(law: dist.Distribution, value: Any) -> Any:
        support = law.support
        unbounded = support in (None, constraints.complex) or constraints.is_dependent(support)
        unbounded = unbounded or is_real(support)
        return None if unbounded else support(jnp.asarray(value))

    is_normal = type(base) is dist.Normal  # the common case, spared a trace
    holds = None if is_normal else stage_law(inside, base, node.value)
    if holds is None or (node.kind == "latent" and holds.symbols <= {node.name}):
        return
    if not holds.is_constant:
        yield _guard(node, holds)
        return
    try:
        allowed = f": each must be {_described(base.support)}"
    except (TypeError, AttributeError, ValueError):  # its bounds are computed from the parameters
        allowed = ""
    what = f"the observations are outside the support of {family(node.law)}"
    cure = f"Correct or mask them, or choose another distribution{allowed}."
    if isinstance(base, Censored):
        cure += " Record a censored value as its bound, with np.clip(values, low, high)."
    _complain(node, value_of(holds), value_of(node.value), what, cure)


def checked_guards(node: Node) -> tuple[Expr, ...]:
    """Raises for fixed values outside their domain; returns the conditions on the latents."""
    if node.law is None:
        return ()
    guards = () if node.kind == "factor" else tuple(_parameter_guards(node))
    _check_bounds(node)
    return (*guards, *_support_guards(node))
