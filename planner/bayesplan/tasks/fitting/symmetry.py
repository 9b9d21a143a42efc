"""Label switching: modes that differ only in how a mixture's components are numbered."""

import itertools
from collections.abc import Iterator

import numpy as np

from bayesplan_backends.samplers.modes import Mode

from ...planning import Part
from .session import Session

_SAME_HEIGHT = 0.05
_DEAR = 0.01


def _component_counts(part: Part) -> list[int]:
    shapes = (part.problem.graph[name].shape for name in part.coordinates.names)
    return sorted({size for shape in shapes for size in shape if 2 <= size <= 20})


def _relabelled(part: Part, point: np.ndarray) -> Iterator[np.ndarray]:
    """The point with two neighbouring components swapped, along every axis of their number."""
    values, _ = part.locate(point[None])
    for count in _component_counts(part):
        for first in range(count - 1):
            order = np.r_[:first, first + 1, first, first + 2 : count]
            swapped = {
                name: array[
                    np.ix_(*(order if size == count else range(size) for size in array.shape))
                ]
                for name, array in values.items()
            }
            yield part.coordinates.unconstrain(swapped, 1)[0]


def _reflected(part: Part, point: np.ndarray) -> Iterator[np.ndarray]:
    """The point with the sign changed of one coordinate, of one latent, or of all."""
    ends = np.cumsum([each.free.size for each in part.coordinates.charts.values()])
    owner = np.searchsorted(ends, np.arange(len(point)), side="right")
    single = np.eye(len(point) if len(point) <= 64 else 0, dtype=bool)
    for flipped in (*single, *(owner == k for k in range(min(len(ends), 20))), True):
        yield np.where(flipped, -point, point)


def _crossed(modes: list[Mode]) -> Iterator[np.ndarray]:
    """Where groups each have two modes, every combination of them is a mode too."""
    size = len(modes[0].point)
    for mode, other in itertools.permutations(modes[:16], 2):
        widths = np.abs(mode.root).reshape(size, -1).max(axis=1)
        apart = np.flatnonzero(np.abs(other.point - mode.point) > 3 * widths)
        for k in apart[:16] if len(apart) > 1 else ():
            yield np.where(np.arange(size) == k, other.point, mode.point)


def mirror_images(part: Part, modes: list[Mode], session: Session) -> np.ndarray:
    """Images of the modes that are about as high as they are, and near none of them."""
    if part.placed or not modes[0].settled or part.target.seconds > _DEAR:
        return np.zeros((0, part.dimension))
    makers = (_relabelled, _reflected)
    images = np.array([x for mode in modes[:32] for make in makers for x in make(part, mode.point)])
    images = np.vstack([images, *_crossed(modes)])
    high = part.target.at(images, session.workers) > modes[0].log_density - 15
    kept: list[np.ndarray] = []
    for image in images[high]:
        is_new = all(mode.distance(image) > 5 for mode in modes)
        if is_new and all(modes[0].distance(modes[0].point + image - other) > 3 for other in kept):
            kept.append(image)
        if len(kept) == 32:
            break
    return np.array(kept)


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
