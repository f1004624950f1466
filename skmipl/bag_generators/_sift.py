"""Dense SIFT (after Lowe, IJCV 2004): histograms of gradient directions on a grid."""

from typing import ClassVar

import numpy as np
from scipy.ndimage import gaussian_filter

from skmipl._utils.declaration import parameters
from skmipl._utils.rules import POSITIVE_INT
from skmipl.bag_generators._base import BagGenerator, Described
from skmipl.bag_generators._geometry import grid_boxes
from skmipl.bags import Regions


def _cell_weights(length: int, starts: np.ndarray, side: int) -> np.ndarray:
    """Return each pixel's share in the 4 cells of each patch, of shape (4 * n_patches, length)."""
    within = np.arange(length) + 0.5 - starts[:, None, None]
    shares = 1 - np.abs(within * 4 / side - (np.arange(4)[:, None] + 0.5))
    inside = (within > 0) & (within < side)
    return (shares.clip(min=0) * inside).reshape(-1, length).astype(np.float32)


def _unit_length(rows: np.ndarray) -> np.ndarray:
    norms = np.linalg.norm(rows, axis=1, keepdims=True)
    return np.divide(rows, norms, out=np.zeros_like(rows), where=norms > 1e-6)


@parameters
class SIFT(BagGenerator):
    """Describe an image by SIFT descriptors on a grid of square patches.

    An instance has 128 values: 4 by 4 cells of a patch, row by row, each with the strength of
    8 gradient directions, clockwise from rightwards. It has unit length, or is zero on a flat
    patch. This is the dense variant, upright and at one scale: it detects no keypoints, and
    its values are not those of Lowe's or OpenCV's descriptor.

    Parameters
    ----------
    grid : int, default=5
        The number of patches along each side. A bag has ``grid ** 2`` instances.
    {inherited parameters}

    References
    ----------
    D. G. Lowe, "Distinctive image features from scale-invariant keypoints", IJCV 60(2), 2004.

    Examples
    --------
    >>> import numpy as np
    >>> from skmipl import SIFT
    >>> SIFT().fit_transform(np.zeros((2, 224, 224, 3)))
    Bags(2 bags, 50 instances of shape (128,), 25 per bag, float32)
    """

    grid: int = 5

    _rules: ClassVar = {"grid": POSITIVE_INT}

    def _least_shape(self) -> tuple[int, int]:
        return 4 * self.grid, 4 * self.grid

    def _describe(self, image: np.ndarray) -> Described:
        height, width = image.shape[:2]
        side, steps = min(height, width) // self.grid, np.arange(self.grid)
        tops, lefts = (
            steps * (n // self.grid) + (n % self.grid + n // self.grid - side) // 2
            for n in (height, width)
        )
        down, across = _cell_weights(height, tops, side), _cell_weights(width, lefts, side).T
        grey = image @ np.ones(3, dtype=np.float32)
        grey /= grey.max() or 1
        dy, dx = (gaussian_filter(grey, 1, order) for order in ((1, 0), (0, 1)))
        energy = dx * dx + dy * dy + np.float32(1e-20)
        cells = np.empty((8, 4 * self.grid, 4 * self.grid), dtype=np.float32)
        # Opposite directions differ in sign only. No angle is needed: along = magnitude * cosine.
        for direction, along in enumerate([dx, (dx + dy) * 0.5**0.5, dy, (dy - dx) * 0.5**0.5]):
            sharpened = np.maximum(along * along / energy, 1e-4)  # or its powers turn subnormal
            votes = along * np.square(np.square(sharpened))
            cells[direction] = down @ np.maximum(votes, 0) @ across
            cells[direction + 4] = down @ np.maximum(-votes, 0) @ across
        by_patch = cells.reshape(8, self.grid, 4, self.grid, 4).transpose(1, 3, 2, 4, 0)
        instances = _unit_length(_unit_length(by_patch.reshape(-1, 128)).clip(max=0.2))
        return instances, Regions(grid_boxes(tops, lefts, side, side), (height, width))
