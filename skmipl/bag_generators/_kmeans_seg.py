"""KMeansSeg (Zhang, Goldman, Yu and Fritts, ICML 2002): segments of like colour and texture."""

from functools import reduce
from math import sqrt
from typing import Any, ClassVar

import numpy as np
from scipy.ndimage import find_objects
from sklearn.cluster import KMeans

from skmipl._utils.declaration import parameters
from skmipl._utils.rules import POSITIVE_INT, PROBABILITY, Rule
from skmipl.bag_generators._base import BagGenerator, Described
from skmipl.bags import Regions

_BLOCK = 4
_LUMA = np.array([0.299, 0.587, 0.114], dtype=np.float32)
_LOW_PASS = [tap / sqrt(32) for tap in (1 + sqrt(3), 3 + sqrt(3), 3 - sqrt(3), 1 - sqrt(3))]
_HIGH_PASS = [(-1) ** index * tap for index, tap in enumerate(reversed(_LOW_PASS))]


def _wavelet_step(values: np.ndarray) -> list[np.ndarray]:
    """Filter and halve the first axis, periodically. Return both bands, transposed."""
    padded = np.concatenate([values[-1:], values, values[:1]])
    shifted = np.stack([padded[shift : shift + len(values) : 2] for shift in range(4)])
    return list(
        np.tensordot(np.array([_LOW_PASS, _HIGH_PASS], values.dtype), shifted, 1).swapaxes(1, 2)
    )


def _block_means(values: np.ndarray, side: int) -> np.ndarray:
    rows = reduce(np.add, (values[shift::side] for shift in range(side)))
    return reduce(np.add, (rows[:, shift::side] for shift in range(side))) / side**2


def block_features(image: np.ndarray) -> np.ndarray:
    """Return Y, Cb, Cr and the HL, LH and HH energies, of shape (n_rows, n_columns, 6)."""
    image = image[: len(image) // _BLOCK * _BLOCK, : image.shape[1] // _BLOCK * _BLOCK]
    colours = _block_means(image, _BLOCK)
    luma = colours @ _LUMA
    chroma = 0.5 + (colours[..., 2] - luma) / 1.772, 0.5 + (colours[..., 0] - luma) / 1.402
    _, *bands = (band for half in _wavelet_step(image @ _LUMA) for band in _wavelet_step(half))
    energies = [np.sqrt(_block_means(band**2, 2)) for band in bands]
    return np.dstack([luma, *chroma, *energies]).astype(np.float64)


def _split_widest(blocks: np.ndarray, labels: np.ndarray) -> np.ndarray | None:
    """Halve the cluster with the most scatter along one axis, unless all blocks are alike."""
    centred = blocks - _means(blocks, labels)[labels]
    members = [centred[labels == label] for label in range(labels.max() + 1)]
    scatter, axes = np.linalg.eigh([member.T @ member for member in members])
    widest = scatter[:, -1].argmax()
    if scatter[widest, -1] < 1e-10 * len(members[widest]):  # only rounding errors are left
        return None
    moved = (labels == widest) & (centred @ axes[widest, :, -1] > 0)
    return np.where(moved, len(members), labels)


def _means(blocks: np.ndarray, labels: np.ndarray) -> np.ndarray:
    sums = np.column_stack([np.bincount(labels, column) for column in blocks.T])
    return sums / np.bincount(labels)[:, None]


def _is_range(value: Any) -> bool:
    pair = isinstance(value, tuple | list) and len(value) == 2
    return pair and all(map(POSITIVE_INT.allows, value)) and value[0] <= value[1]


@parameters
class KMeansSeg(BagGenerator):
    """Describe an image by its segments of like colour and texture.

    Blocks of 4 by 4 pixels are clustered by k-means, so a segment need not be connected. An
    instance is a segment's mean of 6 values: Y, Cb and Cr, and the energies of the HL, LH and
    HH bands of a Daubechies-4 transform of Y. Instances run from dark to light. Each k-means
    starts by splitting the widest cluster of the one before, so nothing is random.

    Parameters
    ----------
    n_segments : int or (int, int), default=(3, 6)
        The number of segments, or its least and greatest value. An image with fewer distinct
        blocks has fewer.
    min_gain : float, default=0.2
        One more segment is taken while it lowers the within-segment sum of squares by this
        share. The published rule is unknown.
    {inherited parameters}

    References
    ----------
    Q. Zhang, S. A. Goldman, W. Yu and J. E. Fritts, "Content-based image retrieval using
    multiple-instance learning", ICML 2002.

    Examples
    --------
    >>> import numpy as np
    >>> from skmipl import KMeansSeg
    >>> images = np.random.default_rng(0).random((2, 64, 64, 3))
    >>> KMeansSeg(n_segments=4).fit_transform(images)
    Bags(2 bags, 8 instances of shape (6,), 4 per bag, float32)
    """

    n_segments: int | tuple[int, int] = (3, 6)
    min_gain: float = 0.2

    _prefer: ClassVar = "processes"
    _rules: ClassVar = {
        "n_segments": POSITIVE_INT | Rule("a pair (least, greatest) of them", _is_range),
        "min_gain": PROBABILITY,
    }

    def _least_shape(self) -> tuple[int, int]:
        return _BLOCK, _BLOCK

    def _describe(self, image: np.ndarray) -> Described:
        features = block_features(image)
        blocks = features.reshape(-1, 6)
        labels = self._cluster(blocks)
        means = _means(blocks, labels)
        order = means[:, 0].argsort(kind="stable")
        rank = order.argsort().astype(np.min_scalar_type(len(order)))
        segments = rank[labels].reshape(features.shape[:2])
        boxes = np.array(
            [(y.start, x.start, y.stop, x.stop) for y, x in find_objects(segments + 1)]
        )
        regions = Regions(_BLOCK * boxes, image.shape[:2], segments, _BLOCK)
        return means[order].astype(np.float32), regions

    def _cluster(self, blocks: np.ndarray) -> np.ndarray:
        least, greatest = np.broadcast_to(self.n_segments, 2)
        labels = np.zeros(len(blocks), dtype=np.intp)
        scatter = blocks.var(axis=0).sum() * len(blocks)
        for k in range(2, greatest + 1):
            if (finer := _split_widest(blocks, labels)) is None:
                break
            if k >= least:
                kmeans = KMeans(k, init=_means(blocks, finer), n_init=1, tol=1e-3).fit(blocks)
                if k > least and kmeans.inertia_ > (1 - self.min_gain) * scatter:
                    break
                finer, scatter = kmeans.labels_, kmeans.inertia_
            labels = finer
        return labels
