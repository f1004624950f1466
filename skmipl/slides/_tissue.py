"""Find the tissue in an overview, and the tiles that hold enough of it."""

import io
from typing import Any

import numpy as np
from scipy import ndimage


def tissue_mask(overview: np.ndarray) -> np.ndarray:
    """Mark what is more colourful or darker than glass, and not black.

    The thresholds are fixed. One that adapts would split a slide that is all tissue, or all glass.
    """
    sample = overview[::4, ::4].reshape(-1, 3)
    bright = sample[(sample.min(axis=1) > 175) & (np.ptp(sample, axis=1) < 25)]
    is_glass = len(bright) > len(sample) / 5
    glass = np.median(bright, axis=0).astype(np.float32) if is_glass else np.float32(245)
    channels = np.moveaxis(overview / glass, 2, 0)
    high, low = channels.max(axis=0), channels.min(axis=0)
    stained = ((high - low > 0.06 * high) | (high < 0.75)) & (high > 0.1)
    return ndimage.uniform_filter(stained.astype(np.float32), 3) > 0.4  # without specks


def tile_corners(mask: np.ndarray, shape: tuple[int, int], side: int, least: float) -> np.ndarray:
    """Return the (x, y) of the tiles with this share of tissue. The last ones end at the edge."""
    starts = [np.arange(0, length, side).clip(0, max(length - side, 0)) for length in shape]
    shares = mask.astype(np.float32)
    for axis, (start, length) in enumerate(zip(starts, shape, strict=True)):
        scale, sums = mask.shape[axis] / length, np.insert(shares.cumsum(axis), 0, 0, axis)
        low = (start * scale).astype(int)
        high = np.ceil((start + side) * scale).astype(int).clip(low + 1, mask.shape[axis])
        shares = (sums.take(high, axis) - sums.take(low, axis)) / np.expand_dims(
            high - low, 1 - axis
        )
    rows, columns = np.nonzero(shares >= least)
    return np.column_stack([starts[1][columns], starts[0][rows]])


def outlined(picture: Any, corners: np.ndarray, side: int, width: int) -> Any:
    """Draw the tiles on a small picture of a slide that is so wide."""
    picture, scale = picture.copy(), picture.width / width
    import PIL.ImageDraw

    pen = PIL.ImageDraw.Draw(picture, "RGBA")
    for x, y in corners * scale:
        box = x, y, x + side * scale, y + side * scale
        pen.rectangle(box, (0, 160, 60, 40), (0, 120, 40, 255) if side * scale > 8 else None)
    return picture


def as_jpeg(picture: Any) -> bytes:
    """Return the content of a file."""
    picture.save(content := io.BytesIO(), "JPEG", quality=85)
    return content.getvalue()
