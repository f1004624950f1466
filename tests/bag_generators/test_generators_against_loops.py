"""Each generator against a naive version written from its formula."""

from itertools import product

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.ndimage import gaussian_filter

from skmipl import SBN, SIFT, KMeansSeg, Patches, Row
from skmipl.bag_generators._kmeans_seg import block_features

IMAGE = np.random.default_rng(0).random((29, 35, 3))


def shrunk(image, n):
    """Area averaging: enlarge by n, and then whole pixels fall into each cell."""
    large = image.repeat(n, axis=0).repeat(n, axis=1)
    return large.reshape(n, image.shape[0], n, image.shape[1], 3).mean(axis=(1, 3))


@pytest.mark.parametrize("n", [1, 5, 8])
def test_row(n):
    m = shrunk(IMAGE, n).mean(axis=1)
    expected = [np.r_[m[y], m[y] - m[y - 1], m[y] - m[(y + 1) % n]] for y in range(n)]
    assert_allclose(Row(size=n).transform([IMAGE])[0], expected, atol=1e-6)


@pytest.mark.parametrize(("n", "neighbors"), list(product([6, 8, 11], ["colors", "differences"])))
def test_sbn(n, neighbors):
    small, expected = shrunk(IMAGE, n), []
    for y, x in product(range(2, n - 3), repeat=2):
        places = (y, x), (y - 2, x), (y, x + 2), (y + 2, x), (y, x - 2)
        centre, *around = (small[i : i + 2, j : j + 2].mean(axis=(0, 1)) for i, j in places)
        expected.append(np.r_[centre, np.ravel(around - centre * (neighbors == "differences"))])
    assert_allclose(SBN(size=n, neighbors=neighbors).transform([IMAGE])[0], expected, atol=1e-6)


def test_sift():
    image = IMAGE[:, :29]
    grey = image.mean(axis=2) / image.mean(axis=2).max()
    dy, dx = gaussian_filter(grey, 1, (1, 0)), gaussian_filter(grey, 1, (0, 1))
    expected = np.zeros((3, 3, 4, 4, 8))
    for row, column, y, x in product(range(3), range(3), range(9), range(9)):
        at = 1 + 9 * row + y, 1 + 9 * column + x
        angles = np.arctan2(dy[at], dx[at]) - np.arange(8) * np.pi / 4
        votes = np.hypot(dy[at], dx[at]) * np.maximum(np.cos(angles), 0) ** 9
        for i, j in product(range(4), repeat=2):
            near = [max(0, 1 - abs(p + 0.5 - (c + 0.5) * 2.25) / 2.25) for p, c in [(y, i), (x, j)]]
            expected[row, column, i, j] += votes * near[0] * near[1]
    expected = expected.reshape(9, 128)
    expected = np.minimum(expected / np.linalg.norm(expected, axis=1, keepdims=True), 0.2)
    expected /= np.linalg.norm(expected, axis=1, keepdims=True)
    assert_allclose(SIFT(grid=3).transform([image])[0], expected, atol=1e-5)


def test_colour_and_wavelet_features_of_blocks():
    r, g, b = IMAGE[:28, :32].transpose(2, 0, 1)
    Y = 0.299 * r + 0.587 * g + 0.114 * b
    low = (np.array([1, 3, 3, 1]) + np.array([1, 1, -1, -1]) * 3**0.5) / (4 * 2**0.5)
    high = low[::-1] * [1, -1, 1, -1]
    planes = [Y, 0.5 + (b - Y) / 1.772, 0.5 + (r - Y) / 1.402]
    expected = [plane.reshape(7, 4, 8, 4).mean(axis=(1, 3)) for plane in planes]
    for down, across in (low, high), (high, low), (high, high):
        band = np.zeros((14, 16))
        for y, x, i, j in product(range(14), range(16), range(4), range(4)):
            band[y, x] += down[i] * across[j] * Y[(2 * y + i - 1) % 28, (2 * x + j - 1) % 32]
        expected.append(np.sqrt((band**2).reshape(7, 2, 8, 2).mean(axis=(1, 3))))
    assert_allclose(block_features(IMAGE), np.dstack(expected), atol=1e-6)


def test_segments_are_a_fixed_point_of_k_means():
    bags, blocks = KMeansSeg(n_segments=4).transform([IMAGE]), block_features(IMAGE)
    segments = bags.regions[0].segments
    assert_allclose(bags[0], [blocks[segments == k].mean(axis=0) for k in range(4)], atol=1e-6)
    assert_array_equal(np.linalg.norm(blocks[:, :, None] - bags[0], axis=3).argmin(2), segments)
    assert (np.diff(bags[0][:, 0]) > 0).all()


def test_the_number_of_segments_follows_the_gain():
    def scatter(k):
        bags = KMeansSeg(n_segments=k).transform([IMAGE])
        return ((block_features(IMAGE) - bags[0][bags.regions[0].segments]) ** 2).sum()

    assert KMeansSeg(min_gain=0).transform([IMAGE]).sizes == [6]
    gain = 1 - scatter(4) / scatter(3)
    assert KMeansSeg(min_gain=gain + 0.08).transform([IMAGE]).sizes == [3]
    assert KMeansSeg(min_gain=gain - 0.08).transform([IMAGE]).sizes > [3]


def test_a_mask_covers_its_segment():
    image = np.zeros((64, 66, 3))
    image[:, 32:] = 1
    regions = KMeansSeg(n_segments=2).transform([image]).regions[0]
    assert_array_equal(regions.mask(1)[:, :64], image[:, :64, 0] == 1)
    assert not regions.mask(1)[:, 64:].any()
    assert regions.boxes.tolist() == [[0, 0, 64, 32], [0, 32, 64, 64]]


def test_raw_patches_are_the_pixels_in_their_boxes():
    image = (255 * IMAGE).astype(np.uint8)
    bags = Patches(patch_size=8).transform([image])
    assert bags.regions[0].boxes[[0, -1]].tolist() == [[2, 1, 10, 9], [18, 25, 26, 33]]
    for patch, (top, left, bottom, right) in zip(bags[0], bags.regions[0].boxes, strict=True):
        assert_array_equal(patch, image[top:bottom, left:right].transpose(2, 0, 1))


@pytest.mark.parametrize(("enlarged", "side"), [(False, 3), (False, 6), (True, 24)])
def test_resized_patches_are_rounded_exactly_so_that_no_processor_differs(enlarged, side):
    """Whole numbers give the true means, many of which lie half-way between two levels."""
    images = np.random.default_rng(0).integers(256, size=(8, 12, 12, 3))
    if enlarged:  # each new pixel is three parts of the nearest and one of the next
        edged = np.pad(np.eye(12, dtype=int), [(1, 1), (0, 0)], mode="edge")
        weights = 3 * edged[1:-1, None] + np.stack([edged[:-2], edged[2:]], axis=1)
    else:
        weights = np.eye(side, dtype=int).repeat(12 // side, axis=1)
    weights = weights.reshape(side, 12)
    means = np.einsum("ay,bx,nyxc->ncab", weights, weights, images) / weights[0].sum() ** 2
    assert (means % 1 == 0.5).any()
    assert_array_equal(Patches(grid=1, resize=side).transform(images).pack(), np.rint(means))


def test_blank_patches_are_dropped_but_never_all():
    image = np.ones((24, 24, 3))
    image[8:16, 16:] = IMAGE[:8, :8]
    bags = Patches(min_contrast=0.02).transform([image, np.ones((24, 24))])
    assert bags.sizes.tolist() == [1, 1]
    assert bags.regions[0].boxes.tolist() == [[8, 16, 16, 24]]
