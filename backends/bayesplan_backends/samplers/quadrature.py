"""Many one-dimensional integrals at once, each on a grid fitted to its own peak."""

from collections.abc import Callable

import numpy as np

from .target import finite_or_lowest

_SPACING = 0.3
_GRID = np.arange(-12, 13) * _SPACING
"""Nodes lie at the sinh of these, in sds: close together at the peak, and far out in the tails."""


def log_integrals(
    heights: Callable[[np.ndarray], np.ndarray],
    centre: np.ndarray,
    width: np.ndarray,
    *,
    normal: bool,
) -> np.ndarray:
    """The log of the integral of exp(heights), elementwise, from a guess at each peak.

    `normal` says that the heights are quadratic.
    """
    level = finite_or_lowest(heights(centre))
    for _ in range(40):
        low, middle, high = heights(centre - width / 2), level, heights(centre + width / 2)
        slope, curvature = high - low, 4 * (2 * middle - low - high)
        is_peaked = np.isfinite(curvature) & (curvature > 0)
        factor = np.where(np.isfinite(curvature), 2.0, 0.1)
        factor = np.where(is_peaked, np.clip(curvature**-0.5, 1e-3, 30), factor)
        step = np.where(is_peaked, slope / curvature, np.nan_to_num(np.sign(slope)))
        if normal and ((np.abs(np.log(factor)) < 3) & is_peaked | np.isinf(middle)).all():
            return middle + slope * step / 2 + np.log(2 * np.pi * width**2 / curvature) / 2
        # A step stands only if it climbs; otherwise the next one is tried from closer in.
        trial = centre + np.clip(step, -4, 4) * width
        reached = finite_or_lowest(heights(trial))
        climbs = reached >= level - 0.1
        factor = np.where(climbs, factor, np.minimum(factor, 0.3))
        centre, level = np.where(climbs, trial, centre), np.where(climbs, reached, level)
        width = width * factor
        moving = (np.abs(step) > factor) | (np.abs(np.log(factor)) > 0.5)
        if not (moving & np.isfinite(middle)).any():
            break
    total = np.zeros(centre.shape)
    for t in _GRID:
        drop = np.fmax(heights(centre + np.sinh(t) * width) - level, -np.inf)  # NaN counts as zero
        total += _SPACING * np.cosh(t) * np.exp(np.minimum(drop, 700))
    return level + np.log(total * width)
