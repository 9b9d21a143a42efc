"""What a whole fit would cost in each style. Rough figures, but the gaps are wide."""

from bayesplan_backends.samplers import independence

_DRAWS = 4000
_TRANSITIONS = 5600
_COMPILE_SECONDS = 3.0
_GRADIENT = 3.0
"""The cost of a gradient, in evaluations."""


def _leapfrogs(dimension: int, hierarchical: bool) -> float:
    """For one effective draw. A block left to NUTS beside its own scales mixes far worse."""
    return 4 * dimension**0.25 * (100 if hierarchical else 1.5)


def nuts_seconds(dimension: int, seconds: float, *, hierarchical: bool = False) -> float:
    step = _GRADIENT * seconds + 2e-6 + 5e-9 * dimension
    return _COMPILE_SECONDS + _TRANSITIONS * _leapfrogs(dimension, hierarchical) * step


def collapse_seconds(dimension: int, rest: float, blocks: float) -> float:
    """`rest` and `blocks` are the times for one evaluation of the other terms and of the blocks."""
    if dimension == 0:
        return 0.02 + _DRAWS * blocks
    if independence.is_affordable(dimension, rest + blocks):
        return 0.1 + 1.5 * _DRAWS * (rest + blocks)
    return nuts_seconds(dimension, rest + blocks) + _DRAWS * blocks


def gibbs_seconds(dimension: int, joint: float, draw: float) -> float:
    """Alternating updates need some three sweeps for an effective draw."""
    return 3 * (nuts_seconds(dimension, 2 * joint) + _TRANSITIONS * draw)


def stepping_seconds(dimension: int, whole_numbers: int, seconds: float) -> float:
    """A sweep evaluates the density once for each whole number; allow two for an effective draw."""
    sweeps = _TRANSITIONS * whole_numbers * (seconds + 2e-6)
    return 2 * (nuts_seconds(dimension - whole_numbers + 1, seconds) + sweeps)
