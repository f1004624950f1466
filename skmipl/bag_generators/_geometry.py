"""Resampling, and the boxes of a grid."""

from functools import lru_cache

import numpy as np

_BLOCK_VALUES = 2**16  # few enough to stay in the cache


def resize(images: np.ndarray, side: int) -> np.ndarray:
    """Resample (..., height, width, 3) to squares: by area to shrink, and linearly to enlarge."""
    height, width = images.shape[-3:-1]
    if height == width == side and images.dtype == np.float32:
        return images
    return _resample(images, shares(height, side), shares(width, side))


def resize_to_bytes(images: np.ndarray, side: int) -> np.ndarray:
    """Resample (n, height, width, 3) likewise, to 8 bits that are the same on every processor.

    Many results lie half-way between two levels, where the order of a sum would decide the
    rounding. Sums of whole numbers are exact in any order.
    """
    if images.shape[1:3] == (side, side):
        return np.rint(255 * images).astype(np.uint8)
    down, across = (_overlaps(length, side) for length in images.shape[1:3])
    # 257 levels of 16 bits make one of 8.
    totals = 257 * np.outer(down.sum(axis=1), across.sum(axis=1))[..., None]
    result = np.empty((len(images), side, side, 3), np.uint8)
    step = max(1, _BLOCK_VALUES // max(images[0].size, result[0].size))
    for start in range(0, len(images), step):
        levels = np.rint(images[start : start + step] * np.float32(65535)).astype(np.float64)
        result[start : start + step] = np.rint(_resample(levels, down, across) / totals)
    return result


def _resample(images: np.ndarray, down: np.ndarray, across: np.ndarray) -> np.ndarray:
    *leading, height, width, _ = images.shape
    rows = down @ images.reshape(*leading, height, -1)
    return across @ rows.reshape(*leading, len(down), width, 3)


@lru_cache(32)
def _overlaps(n_in: int, n_out: int) -> np.ndarray:
    """Return the overlap of each pixel with windows of at least a pixel, in 1 / (2 n_out) of it."""
    pixels, centres = (2 * np.arange(n_in) + 1.0) * n_out, (2 * np.arange(n_out) + 1.0) * n_in
    return (max(n_in, n_out) + n_out - np.abs(pixels - centres[:, None])).clip(0, 2 * n_out)


@lru_cache(32)
def shares(n_in: int, n_out: int) -> np.ndarray:
    """Return the weight of each pixel in each resampled one, of shape (n_out, n_in)."""
    overlaps = _overlaps(n_in, n_out)
    return (overlaps / overlaps.sum(axis=1, keepdims=True)).astype(np.float32)


def grid_boxes(tops: np.ndarray, lefts: np.ndarray, height: int, width: int) -> np.ndarray:
    """Return a box of this size at every pair of a top and a left edge, row by row."""
    corners = np.stack(np.meshgrid(tops, lefts, indexing="ij"), axis=-1).reshape(-1, 2)
    return np.hstack([corners, corners + np.array([height, width])])
