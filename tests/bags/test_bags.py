import pickle

import numpy as np
import pandas as pd
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.model_selection import train_test_split

from skmipl import BagReducer, Bags, KernelRidgeClassifier

SIZES = st.lists(st.integers(1, 9), min_size=1, max_size=12)


def numbered(sizes):
    return np.split(np.arange(2.0 * sum(sizes)).reshape(-1, 2), np.cumsum(sizes))[:-1]


def as_lists(bags):
    return [bag.tolist() for bag in bags]


@given(SIZES, st.data())
def test_indexing_and_pickling_match_a_list(sizes, data):
    plain, n = numbered(sizes), len(sizes)
    indices = st.lists(st.integers(-n, n - 1))
    masks = st.lists(st.booleans(), min_size=n, max_size=n).map(np.array)
    key = data.draw(st.slices(n) | indices | masks)
    expected = as_lists(plain[index] for index in np.arange(n)[key])
    for subset in (
        Bags(plain)[key],
        Bags(plain)[key, ...],
        pickle.loads(pickle.dumps(Bags(plain)[key])),
    ):
        assert as_lists(subset) == expected
        assert as_lists(subset.split(subset.pack())) == expected
        assert as_lists(subset.map(np.negative).map(np.negative)) == expected


@given(SIZES, st.integers(1, 20))
def test_chunks_are_bounded_and_cover_everything_in_order(sizes, most):
    chunks = list(Bags(numbered(sizes))[::-1].chunks(most))
    assert max(map(len, chunks)) <= most
    assert_array_equal(np.concatenate(chunks), np.concatenate(numbered(sizes)[::-1]))


def test_a_subset_shares_memory_but_pickles_only_itself():
    bags = Bags(numbered([10_000, 2]))
    assert np.shares_memory(bags[[1]][0], bags[1])
    assert len(pickle.dumps(bags[[1]])) < 1000


def test_splitters_and_numpy_keep_bags_whole():
    train, test = train_test_split(Bags(numbered([3, 3, 3, 3])), test_size=1, shuffle=False)
    assert isinstance(train, Bags)
    assert test.pack()[0, 0] == 18
    assert np.asarray(train).shape == (3,)
    with pytest.raises(ValueError, match="InstanceTransformer"):
        np.asarray(train, dtype=float)


def test_bags_of_frames_sparse_matrices_and_masked_arrays():
    assert_array_equal(
        Bags([pd.DataFrame(np.eye(2)), sparse.eye(2)]).pack(), np.tile(np.eye(2), (2, 1))
    )
    assert_array_equal(Bags([np.ma.masked_equal([[1, 2]], 2)])[0], [[1, np.nan]])


def test_bags_of_tensors():
    assert Bags([torch.ones(1, 2, dtype=torch.bfloat16, requires_grad=True)])[0].tolist() == [
        [1, 1]
    ]


def test_repr():
    bags = Bags(np.zeros((1, 1200, 1, 2, 2), np.uint8))
    assert repr(bags) == "Bags(1 bag, 1,200 instances of shape (1, 2, 2), 1200 per bag, uint8)"
    assert repr(bags[:0]) == "Bags(0 bags, instances of shape (1, 2, 2))"


@pytest.mark.parametrize(
    ("action", "message"),
    [
        (lambda: Bags("folder"), "got str"),
        (lambda: Bags([np.ones((2, 2)), None]), "Bag 1 of X is None"),
        (lambda: Bags([[[1, 2], [3]]]), "Bag 0 of X is not a rectangular"),
        (lambda: Bags([np.ones((2, 2)), np.ones(2)]), r"Bag 1 of X has shape \(2,\)"),
        (lambda: Bags(np.ones((2, 3, 8, 8))), "channel axis"),
        (lambda: Bags(np.ones((2, 2, 8, 8, 3))), "channels of its images last"),
        (lambda: Bags([np.empty((0, 2)), np.ones((1, 2)), np.empty(0)]), "bags 0, 2"),
        (lambda: Bags([pd.DataFrame([[1, 2]], columns=list(c)) for c in ("ab", "ba")]), "bag 1"),
        (lambda: Bags.from_instances(np.ones((3, 2)), [1, 1]), "adds up to 2"),
        (lambda: Bags.from_instances(np.ones((3, 2)), [3, 0]), "bag 1"),
        (lambda: Bags(numbered([2]))[0, 1], "one axis"),
        (lambda: Bags(numbered([2])).map(lambda chunk: chunk[:1]), "one row per instance"),
    ],
)
def test_misuse(action, message):
    with pytest.raises((IndexError, TypeError, ValueError), match=message):
        action()


def test_sizes_of_32_bits_do_not_overflow():
    instances = np.broadcast_to(np.float32(1), (3 * 2**30 + 2, 1))
    bags = Bags.from_instances(instances, np.array([2**30] * 3 + [2], np.int32))
    assert (bags.n_instances, bags.sizes.dtype) == (len(instances), np.int64)
    assert bags[3].shape == (2, 1)


def test_ids_follow_their_bags():
    bags = Bags(numbered([2, 1, 3]), ids=["a", "b", "c"])
    assert bags[[2, 0]].ids.tolist() == ["c", "a"]
    for same in Bags(bags), bags.map(np.negative), pickle.loads(pickle.dumps(bags)):
        assert same.ids.tolist() == ["a", "b", "c"]
    numbers = Bags.from_instances(np.zeros((2, 2)), [2], ids=[7])
    assert Bags.concatenate([bags[1:], numbers]).ids.tolist() == ["b", "c", 7]
    assert Bags.concatenate([bags, numbered([1])]).ids is None
    assert bags.merge(["q", "p", "q"]).ids.tolist() == ["q", "p"]
    with pytest.raises(ValueError, match="one id for each of 3 bags"):
        Bags(bags, ids=["a"])


@pytest.mark.parametrize("dtype", ["f2", "f4", "f8", "i2", "?"])
def test_summaries_are_those_of_each_bag_alone(dtype):
    rng = np.random.default_rng(0)
    sizes = [3, 1, 3, 260, 17, 1] + [2] * 6  # the fourth spans two chunks
    bags = [rng.normal(900, 3, (size, 16384)).astype(dtype) for size in sizes]
    found = [BagReducer(kind).fit_transform(Bags(bags)[::-1]) for kind in ("meanstd", "maxmin")]
    for bag, meanstd, maxmin in zip(bags[::-1], *found, strict=True):
        bag = bag.astype(float)
        assert_allclose(meanstd, np.r_[bag.mean(axis=0), bag.std(axis=0)], atol=1e-9)
        assert_array_equal(maxmin, np.r_[bag.max(axis=0), bag.min(axis=0)])


def test_a_bag_with_a_missing_value_is_named_by_its_id():
    bags = Bags([[[0.0]], [[np.nan]]], ids=["good", "bad"])
    with pytest.raises(ValueError, match=r"bag 1 \(id 'bad'\)"):
        KernelRidgeClassifier().fit(bags, [0, 1])


def test_bags_of_the_first_format_open_without_ids():
    opened = Bags.__new__(Bags)
    opened.__setstate__({"instances": np.eye(3), "sizes": np.array([2, 1]), "feature_names": None})
    assert (opened.ids, opened.regions, opened[1].tolist()) == (None, None, [[0, 0, 1]])
