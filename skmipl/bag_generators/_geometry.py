"""Resampling, and the boxes of a grid."""

from functools import lru_cache

import numpy as np


def resize(images: np.ndarray, side: int) -> np.ndarray:
    """Resample (..., height, width, 3) to squares: by area to shrink, and linearly to enlarge."""
    *leading, height, width, _ = images.shape
    rows = _resampling(height, side) @ images.reshape(*leading, height, -1)
    return _resampling(width, side) @ rows.reshape(*leading, side, width, 3)


@lru_cache(32)
def _resampling(n_in: int, n_out: int) -> np.ndarray:
    scale, pixels = n_in / n_out, np.arange(n_in) + 0.5
    centres = (np.arange(n_out)[:, None] + 0.5) * scale
    # The overlap of each pixel with a window of at least one pixel.
    weights = ((max(scale, 1) + 1) / 2 - np.abs(pixels - centres)).clip(0, 1)
    return (weights / weights.sum(axis=1, keepdims=True)).astype(np.float32)


def grid_boxes(tops: np.ndarray, lefts: np.ndarray, height: int, width: int) -> np.ndarray:
    """Return a box of this size at every pair of a top and a left edge, row by row."""
    corners = np.stack(np.meshgrid(tops, lefts, indexing="ij"), axis=-1).reshape(-1, 2)
    return np.hstack([corners, corners + np.array([height, width])])
