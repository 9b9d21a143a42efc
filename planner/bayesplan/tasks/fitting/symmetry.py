"""Label switching: modes that differ only in how a mixture's components are numbered."""

import itertools
import math

import numpy as np

from bayesplan_backends.samplers.modes import Mode

from ...planning import Part
from .session import Session

_SAME_HEIGHT = 0.05
_MAX_ORBIT = 24


def _component_counts(part: Part) -> list[int]:
    shapes = (part.problem.graph[name].shape for name in part.coordinates.names)
    return sorted({size for shape in shapes for size in shape if 2 <= size <= 20})


def relabelled(part: Part, mode: Mode, session: Session) -> tuple[np.ndarray, int]:
    """The points of the same height that renumbering components gives, and how many there may be."""
    if part.placed or not mode.settled:
        return np.zeros((0, len(mode.point))), 0
    values, _ = part.locate(mode.point[None])
    for count in _component_counts(part):
        orders = list(itertools.islice(itertools.permutations(range(count)), 1, _MAX_ORBIT))

        def permuted(array: np.ndarray, order: tuple[int, ...]) -> np.ndarray:
            return array[
                np.ix_(*(order if size == len(order) else range(size) for size in array.shape))
            ]

        copies = {
            k: np.concatenate([permuted(v, each) for each in orders]) for k, v in values.items()
        }
        points = part.coordinates.unconstrain(copies, len(orders))
        # The Jacobian of a simplex or a correlation is not symmetric, so compare without it.
        both = np.vstack([mode.point, points])
        first = part.target.at(both[:2], session.workers) - part.locate(both[:2])[1]
        if abs(first[0] - first[1]) < 1e-6 and max(map(mode.distance, points)) > 4:
            return points, math.factorial(count)
    return np.zeros((0, len(mode.point))), 0


def twins(modes: list[Mode]) -> int:
    """How many modes are as heavy as the best."""
    return sum(abs(each.log_mass - modes[0].log_mass) < _SAME_HEIGHT for each in modes)


def label_switching(part: Part, modes: list[Mode]) -> str:
    gaps = np.abs(modes[1].point - modes[0].point) / np.abs(modes[0].root).reshape(
        len(modes[0].point), -1
    ).max(1)
    return (
        f"Label switching: the posterior has {twins(modes)} or more modes of the same height, which"
        f" differ most in {part.element(int(gaps.argmax()))}. Exchangeable components"
        " (or signs) have no fixed numbering, so their summaries mix them up. Order one parameter,"
        " with dist.TransformedDistribution(prior, dist.transforms.OrderedTransform()), or give the"
        " components different priors."
    )
