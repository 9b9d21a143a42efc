"""A linear map that whitens a density: a scale for each coordinate, and a few stretched axes."""

from typing import NamedTuple

import numpy as np

from ..arrays import Array

FULL_RANK = 150
"""Up to this many dimensions there is room for every axis; above it, for `LOW_RANK`."""
LOW_RANK = 24


def rank_for(size: int) -> int:
    return size if size <= FULL_RANK else LOW_RANK


class Metric(NamedTuple):
    """point = centre + scale * (I + axes diag(stretch - 1) axes') u, with orthonormal axes."""

    centre: Array
    scale: Array
    axes: Array
    stretch: Array

    @classmethod
    def of(
        cls,
        centre: np.ndarray,
        scale: np.ndarray,
        axes: np.ndarray,
        variances: np.ndarray,
        rank: int,
    ) -> "Metric":
        """Keeps the `rank` axes whose variance is furthest from one; shapes never change."""
        kept = np.argsort(-np.abs(np.log(variances)))[:rank]
        spare = rank - len(kept)
        stretch = np.r_[np.sqrt(variances[kept]), np.ones(spare)]
        return cls(centre, scale, np.pad(axes[:, kept], [(0, 0), (0, spare)]), stretch)

    @classmethod
    def from_root(cls, centre: np.ndarray, root: np.ndarray, rank: int) -> "Metric":
        """From R, or its diagonal, where R R' is the covariance."""
        if root.ndim == 1:
            return cls.of(centre, root, np.zeros((len(root), 0)), np.zeros(0), rank)
        scale = np.linalg.norm(root, axis=1)
        axes, widths, _ = np.linalg.svd(root / scale[:, None])
        return cls.of(centre, scale, axes, np.maximum(widths**2, 1e-24), rank)

    def _turned(self, vectors: Array, power: float) -> Array:
        return vectors + (vectors @ self.axes * (self.stretch**power - 1)) @ self.axes.T

    def coloured(self, u: Array) -> Array:
        return self.centre + self.scale * self._turned(u, 1)

    def whitened(self, points: np.ndarray) -> np.ndarray:
        return self._turned((points - self.centre) / self.scale, -1)

    def slopes(self, white_slopes: np.ndarray) -> np.ndarray:
        """Gradients in the points, from those in u."""
        return self._turned(white_slopes, -1) / self.scale

    @property
    def kind(self) -> str:
        count = int((self.stretch != 1).sum())
        return (
            "diagonal" if not count else "dense" if 2 * count > len(self.scale) else f"rank {count}"
        )


def _power(matrix: np.ndarray, power: float) -> np.ndarray:
    values, vectors = np.linalg.eigh(matrix)
    return (vectors * np.maximum(values, 1e-300) ** power) @ vectors.T


def fitted(old: Metric, points: np.ndarray, slopes: np.ndarray | None) -> Metric:
    """From (chain, draw, size) points, and the gradients there if there are any.

    The covariance of the points and the inverse covariance of the gradients both estimate a
    Gaussian's covariance, with opposite errors. Their geometric mean is exact after a few draws
    (Seyboldt, Carlson and Carpenter's Fisher metric).
    """
    size, rank = old.axes.shape

    def centred(array: np.ndarray) -> np.ndarray:
        return (array - array.mean(axis=1, keepdims=True)).reshape(-1, size)

    x = centred(points)
    spread = x.std(axis=0)
    if slopes is not None:
        g = centred(np.nan_to_num(slopes))
        spread = np.sqrt(spread / g.std(axis=0))
    scale = np.where(np.isfinite(spread) & (spread > 0), spread, old.scale)
    scale = scale if x.any() else old.scale / 3  # nothing moved
    centre, x = points.mean(axis=(0, 1)), x / scale
    if not rank or not x.any():
        return Metric.from_root(centre, scale, rank)
    both = [x] if slopes is None else [x, g * scale]
    both = [each[:: -(-len(each) // max(300, 4 * rank))] for each in both]
    basis = np.eye(size) if size <= 2 * len(both[0]) else np.linalg.qr(np.vstack(both).T)[0]
    # With fewer draws than dimensions, an axis is judged on noise unless both agree on it.
    ridge = (1e-5 if slopes is not None and len(both[0]) > 2 * size else 0.1) * np.eye(
        basis.shape[1]
    )
    covariance, *information = ((e @ basis).T @ (e @ basis) / len(e) + ridge for e in both)
    if information:
        root, inverse = _power(information[0], 0.5), _power(information[0], -0.5)
        covariance = inverse @ _power(root @ covariance @ root, 0.5) @ inverse
    variances, axes = np.linalg.eigh(covariance)
    variances = np.clip(variances, 1e-12, 1e12)
    noise = 1 + 2 * np.sqrt(size / len(both[0]))
    clear = np.abs(np.log(variances)) > np.log(1.2 * noise)
    return Metric.of(centre, scale, basis @ axes[:, clear], variances[clear], rank)
