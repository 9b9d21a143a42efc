"""Means and variances of latents that are an affine function of white noise."""

from collections.abc import Callable

import numpy as np

from bayesplan_backends.threads import slices

from ...graph import Values
from ..contract import Moments

MAX_EXACT = 5000
"""Above this size the variances come from `_PROBES` random directions, to within about 3%."""
_PROBES = 2048


def normal_moments(natural: Callable[[np.ndarray], Values], size: int) -> Moments:
    """`natural` maps (size, count) noise to the latents. Each axis adds its own variance."""
    means, rng = natural(np.zeros((size, 1))), np.random.default_rng(0)
    variances = {name: np.zeros(mean.shape[1:]) for name, mean in means.items()}
    for axes in slices(size if size <= MAX_EXACT else _PROBES, max(2**20 // max(size, 1), 1)):
        count = axes.stop - axes.start
        white = (
            np.eye(size, count, -axes.start)
            if size <= MAX_EXACT
            else rng.choice([-1.0, 1.0], (size, count)) / np.sqrt(_PROBES)
        )
        for name, values in natural(white).items():
            variances[name] += (np.abs(values - means[name]) ** 2).sum(axis=0)
    return {name: (mean[0], variances[name]) for name, mean in means.items()}
