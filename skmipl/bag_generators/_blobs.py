"""Row and SBN (Maron and Ratan, ICML 1998): mean colours of a much reduced image."""

from functools import lru_cache
from typing import ClassVar

import numpy as np

from skmipl._utils.declaration import parameters
from skmipl._utils.rules import POSITIVE_INT, Rule, one_of
from skmipl.bag_generators._base import BagGenerator, Described
from skmipl.bag_generators._geometry import grid_boxes, resize
from skmipl.bags import Regions


@lru_cache(32)
def _windows(shape: tuple[int, ...], size: int, height: int, width: int) -> Regions:
    """Return every position of a window on the reduced image, in pixels of the original."""
    boxes = grid_boxes(np.arange(size - height + 1), np.arange(size - width + 1), height, width)
    boxes = np.rint(boxes * np.tile(shape, 2) / size).astype(np.int64)
    boxes.flags.writeable = False  # images of one size share them
    return Regions(boxes, (shape[0], shape[1]))


@parameters
class Row(BagGenerator):
    """Describe an image by the mean colours of its horizontal bands.

    An instance has 9 values: the mean RGB of a band, then its differences from the band above
    and from the band below. The first and last bands count as neighbours.

    Parameters
    ----------
    size : int, default=8
        The number of bands, and so of instances.
    {inherited parameters}

    References
    ----------
    O. Maron and A. L. Ratan, "Multiple-instance learning for natural scene classification",
    ICML 1998.

    Examples
    --------
    >>> import numpy as np
    >>> from skmipl import Row
    >>> Row().fit_transform(np.zeros((2, 224, 224, 3)))
    Bags(2 bags, 16 instances of shape (9,), 8 per bag, float32)
    """

    size: int = 8

    _rules: ClassVar = {"size": POSITIVE_INT}

    def _least_shape(self) -> tuple[int, int]:
        return self.size, 1

    def _describe(self, image: np.ndarray) -> Described:
        means = resize(image, self.size).mean(axis=1)
        cyclic = np.concatenate([means[-1:], means, means[:1]])
        instances = np.hstack([means, means - cyclic[:-2], means - cyclic[2:]])
        return instances, _windows(image.shape[:2], self.size, 1, self.size)


@parameters
class SBN(BagGenerator):
    """Describe an image by single blobs with their four neighbours.

    The image is reduced to ``size`` by ``size`` by averaging, and a blob is 2 by 2 of those
    pixels. An instance has 15 values: the mean RGB of a blob, then those of the blobs above,
    right, below and left of it. Its region is the box around that cross.

    Parameters
    ----------
    size : int, default=8
        The side of the reduced image, at least 6. A bag has ``(size - 5) ** 2`` instances.
    neighbors : {"colors", "differences"}, default="colors"
        Whether a neighbour gives its own colour, as the MIPL papers describe, or its colour
        minus that of the centre.
    {inherited parameters}

    References
    ----------
    O. Maron and A. L. Ratan, "Multiple-instance learning for natural scene classification",
    ICML 1998.

    Examples
    --------
    >>> import numpy as np
    >>> from skmipl import SBN
    >>> SBN().fit_transform(np.zeros((2, 224, 224, 3)))
    Bags(2 bags, 18 instances of shape (15,), 9 per bag, float32)
    """

    size: int = 8
    neighbors: str = "colors"

    _rules: ClassVar = {
        "size": Rule("an integer >= 6", lambda size: POSITIVE_INT.allows(size) and size >= 6),
        "neighbors": one_of("colors", "differences"),
    }

    def _least_shape(self) -> tuple[int, int]:
        return self.size, self.size

    def _describe(self, image: np.ndarray) -> Described:
        small, n = resize(image, self.size), self.size - 5
        blobs = (small[:-1, :-1] + small[:-1, 1:] + small[1:, :-1] + small[1:, 1:]) / 4
        corners = (2, 2), (0, 2), (2, 4), (4, 2), (2, 0)
        cross = np.stack([blobs[y : y + n, x : x + n] for y, x in corners], axis=2)
        if self.neighbors == "differences":
            cross[:, :, 1:] -= cross[:, :, :1]
        return cross.reshape(-1, 15), _windows(image.shape[:2], self.size, 6, 6)
