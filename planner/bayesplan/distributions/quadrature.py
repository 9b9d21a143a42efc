"""Points and weights that stand in for a law in an expectation."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import numpyro.distributions as dist

from .inversion import inverse
from .logarithms import LOG_HALF, between, chosen, log_total, part_way
from .supports import bare, is_whole, log_density, within
from .tails import edges, leading, whole_range

# The tanh-sinh rule on (0, 1), as the log odds of each node.
_U = np.arange(-42, 43) / 8
_ODDS = np.pi * np.sinh(_U)
_SHARES = -np.logaddexp(0, -_ODDS), -np.logaddexp(0, _ODDS)
_LOG_WEIGHTS = np.log(np.pi / 8 * np.cosh(_U)) + _SHARES[0] + _SHARES[1]

_TERMS = 2048
_NEGLIGIBLE = -40.0


class Rule(NamedTuple):
    """Both run along the first axis, which has `rank` others after it."""

    points: Any
    log_weights: Any

    def reweighted(self, log_factor: Any) -> "Rule":
        return Rule(self.points, self.log_weights + log_factor)

    def normalised(self) -> "Rule":
        return self.reweighted(-log_total(self.log_weights))

    @jax.jit
    def moments(self) -> tuple[Any, Any]:
        roots = jnp.exp(self.normalised().log_weights / 2)  # a far point's square may overflow
        points = jnp.where((roots > 0) & jnp.isfinite(self.points), self.points, 0.0)
        mean = (roots**2 * points).sum(axis=0)
        return mean, ((roots * (points - mean)) ** 2).sum(axis=0)


def joined(*rules: Rule) -> Rule:
    shape = jnp.broadcast_shapes(*(jnp.shape(part)[1:] for rule in rules for part in rule))
    return Rule(
        *(
            jnp.concatenate([jnp.broadcast_to(part, (len(part), *shape)) for part in parts])
            for parts in zip(*rules)
        )
    )


def atoms(points: Any, log_masses: Any, low: Any, high: Any) -> Rule:
    """The point masses that lie from `low` to `high`."""
    kept = (True if low is None else points >= low) & (True if high is None else points <= high)
    return Rule(*jnp.broadcast_arrays(points, jnp.where(kept, log_masses, -jnp.inf)))


def _counts(law: dist.Distribution, low: Any, high: Any, rank: int) -> Rule:
    """Every value that matters, or for a very wide law the middles of runs that lengthen."""
    if (listed := whole_range(*within(law, low, high), _TERMS)) is not None:
        return atoms(leading(listed, rank), log_density(law, leading(listed, rank)), low, high)
    outside = edges(law, low, high)
    sides = leading(np.array([_NEGLIGIBLE, 0.0]), rank)
    first, last = jax.lax.stop_gradient(inverse(law, part_way(*outside, (sides, sides[::-1]))))
    growth = 3 * jnp.maximum(last + 1 - first - _TERMS, 0) / _TERMS
    along = leading(np.arange(_TERMS + 1) / _TERMS, rank)
    # Runs are shortest at both ends, where a truncation may cut the density off.
    added = jnp.round(growth * _TERMS / 6 * along**3 * (10 - 15 * along + 6 * along**2))
    starts = first + along * _TERMS + 2 * added
    points = (starts[:-1] + starts[1:] - 1) / 2
    return atoms(points, log_density(law, points) + jnp.log(jnp.diff(starts, axis=0)), low, high)


def rule_for(law: dist.Distribution, low: Any, high: Any, rank: int) -> Rule:
    """For the part of `law` from `low` to `high`. The weights add up to the mass of that part."""
    law = bare(law)
    if hasattr(law, "rule"):
        return law.rule(low, high, rank)
    if is_whole(law):
        return _counts(law, low, high, rank)
    # Quantiles on each side of the median, where a Laplace density has its corner.
    first, last = edges(law, low, high)
    is_split = (first[0] < LOG_HALF) & (last[1] < LOG_HALF)
    middle = chosen(is_split, (LOG_HALF, LOG_HALF), part_way(first, last, (LOG_HALF, LOG_HALF)))
    shares = leading(_SHARES[0], rank), leading(_SHARES[1], rank)
    halves = [(first, middle), (middle, last)]
    parts = zip(*(part_way(*half, shares) for half in halves))
    lower, upper = (jnp.concatenate(jnp.broadcast_arrays(*each)) for each in parts)
    weights = [leading(_LOG_WEIGHTS, rank) + between(*half) for half in halves]
    log_weights = jnp.concatenate(jnp.broadcast_arrays(*weights))
    return joined(Rule(inverse(law, (lower, upper)), log_weights))
