import gzip
from urllib.error import URLError

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

from skmipl.datasets import (
    _mnist,
    fetch_fashion_mnist_mipl,
    fetch_mnist_mipl,
    load_digits_mipl,
    make_mipl_bags,
)

IDS = np.arange(3000)[:, None]
LABELS = np.array(list("abcxx"))[IDS[:, 0] % 5]


@given(st.integers(0, 2), st.floats(0, 1), st.booleans(), st.integers(0, 99))
def test_bags_keep_the_mipl_assumption(r, fraction, replace, seed):
    options = {"r": r, "positive_fraction": fraction, "replace": replace, "random_state": seed}
    bunch = make_mipl_bags(IDS, LABELS, classes=list("cab"), n_bags=9, bag_size=(1, 9), **options)
    assert sorted(bunch.target) == list("aaabbbccc")
    for bag, row, label, positive in zip(
        bunch.data, bunch.candidates, bunch.target, bunch.positive, strict=True
    ):
        assert_array_equal(LABELS[bag[:, 0]], np.where(positive, label, "x"))
        assert abs(positive.sum() - max(1, fraction * len(bag))) <= 0.5 + 1e-9
        assert label in bunch.classes[row == 1]
        assert row.sum() == r + 1
    assert replace or len(np.unique(bunch.data.pack())) == bunch.data.n_instances


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"r": 5}, "at least 6 classes"),
        ({"bag_size": (5, 2)}, "bag_size"),
        ({"bag_size": lambda rng, n: [0] * n}, "integers >= 1"),
        ({"X": IDS, "y": LABELS}, "together"),
        ({"X": IDS, "y": LABELS, "classes": ["a", "q"]}, "class 'q'"),
        ({"X": IDS, "y": LABELS, "classes": ["a", "b"], "n_bags": 900}, "too few.*replace=True"),
        ({"X": IDS, "y": LABELS, "classes": list("abcx"), "replace": True}, "background"),
    ],
)
def test_impossible_bags(arguments, message):
    with pytest.raises(ValueError, match=message):
        make_mipl_bags(**arguments, random_state=0)


def distinct_images(bunch):
    return {image.tobytes() for image in bunch.data.pack()}


def test_the_digit_subsets_share_no_image():
    train, test = load_digits_mipl(subset="train"), load_digits_mipl(subset="test", random_state=1)
    assert (len(train.data), len(test.data)) == (350, 150)
    assert not distinct_images(train) & distinct_images(test)


SOURCE_LABELS = (np.arange(70_000) % 10).astype(np.uint8)
SOURCE_IMAGES = np.broadcast_to(SOURCE_LABELS[:, None, None], (70_000, 28, 28))


def idx(array):
    return bytes([0, 0, 8, array.ndim]) + np.array(array.shape, ">u4").tobytes() + array.tobytes()


@pytest.mark.parametrize(
    ("fetch", "name", "classes"),
    [
        (fetch_mnist_mipl, "mnist_784", [0, 2, 4, 6, 8]),
        (fetch_fashion_mnist_mipl, "Fashion-MNIST", [0, 1, 4, 7, 8]),
    ],
)
def test_openml_and_idx_files_give_the_same_bags(fetch, name, classes, tmp_path, monkeypatch):
    (tmp_path / "train-images.idx3-ubyte").write_bytes(idx(SOURCE_IMAGES[:60_000]))
    (tmp_path / "train-labels-idx1-ubyte.gz").write_bytes(
        gzip.compress(idx(SOURCE_LABELS[:60_000]))
    )
    served = {name: (SOURCE_IMAGES.reshape(70_000, -1), SOURCE_LABELS.astype(str).astype(object))}
    monkeypatch.setattr(_mnist, "fetch_openml", lambda name, **options: served[name])
    local, fetched = fetch(tmp_path), fetch()
    assert local.classes.tolist() == classes
    assert_array_equal(local.data.pack(), fetched.data.pack())
    assert_array_equal(local.candidates, fetched.candidates)
    assert (local.data[0][local.positive[0]] * 255).round().mean() == local.target[0]


def test_a_failed_download_suggests_a_folder(monkeypatch):
    def offline(*args, **kwargs):
        raise URLError("no network")

    monkeypatch.setattr(_mnist, "fetch_openml", offline)
    with pytest.raises(OSError, match="pass a folder"):
        fetch_mnist_mipl()


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (idx(SOURCE_IMAGES[:3])[:-1], "ubyte.* is truncated"),
        (gzip.compress(idx(SOURCE_IMAGES[:3]), mtime=0)[:-9], "ubyte.* is truncated"),
        (b"<html>Not found</html>", "ubyte is not an IDX file"),
        (idx(SOURCE_IMAGES[:2]), "2 images but 3 labels"),
    ],
    ids=["short", "short gzip", "foreign", "mismatched"],
)
def test_bad_idx_files(content, message, tmp_path):
    with pytest.raises(FileNotFoundError, match="train-images-idx3-ubyte"):
        fetch_mnist_mipl(tmp_path)
    (tmp_path / "train-images-idx3-ubyte").write_bytes(content)
    (tmp_path / "train-labels-idx1-ubyte").write_bytes(idx(SOURCE_LABELS[:3]))
    with pytest.raises(ValueError, match=message):
        fetch_mnist_mipl(tmp_path)


def test_real_mnist_bags_have_the_published_statistics(real_data):
    bunch = fetch_mnist_mipl(real_data / "mnist", r=2)
    shares = [positive.mean() for positive in bunch.positive]
    assert (len(bunch.data), bunch.data.sizes.min(), bunch.data.sizes.max()) == (500, 35, 48)
    assert np.round([min(shares), max(shares)], 3).tolist() == [0.07, 0.091]
    assert len(distinct_images(bunch)) == bunch.data.n_instances
