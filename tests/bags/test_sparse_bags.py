import pickle
import tracemalloc

import numpy as np
import pytest
from helpers import quick, small_bags
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.decomposition import PCA
from sklearn.preprocessing import FunctionTransformer, MaxAbsScaler, RobustScaler, StandardScaler

from skmipl import BagReducer, Bags, ELIMIPLClassifier, InstanceTransformer, PLKNNClassifier
from skmipl.bags import _bags
from skmipl.bags._sparse import SparseStore
from skmipl.preprocessing import _instance_transformer

X, S, _ = small_bags()
DENSE = [np.hstack([bag * (abs(bag) > 0.5), np.zeros((len(bag), 16))]) for bag in X]
SPARSE = list(map(sparse.coo_array, DENSE))


@pytest.fixture
def reads(monkeypatch):
    """Make a chunk four instances, and record how many rows become dense at a time."""
    for module in _bags, _instance_transformer:
        monkeypatch.setattr(module, "chunk_size", lambda shape: 4)
    counts, read = [], SparseStore.__getitem__

    def counting(self, rows):
        counts.append(len(values := read(self, rows)))
        return values

    monkeypatch.setattr(SparseStore, "__getitem__", counting)
    return counts


def test_sparse_bags_behave_as_their_dense_twins():
    dense = Bags(DENSE)
    whole = Bags.from_instances(sparse.csc_matrix(dense.pack()), dense.sizes)
    for bags in Bags(SPARSE), Bags([DENSE[0], *SPARSE[1:]]), whole:
        assert repr(bags).endswith("sparse)")
        assert_array_equal(bags[3], DENSE[3])
        assert_array_equal(pickle.loads(pickle.dumps(bags[[5, 2]])).pack(), dense[[5, 2]].pack())
        assert bags[:0].pack().shape == (0, 20)


def test_memory_follows_the_stored_values():
    bags = [sparse.eye(100, 20_000, k, format="csr") for k in range(4)]  # 64 MB if dense
    tracemalloc.start()
    try:
        BagReducer("maxmin").fit_transform(bags)
        PLKNNClassifier(n_neighbors=1).fit(bags, [0, 1, 0, 1]).predict(bags)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < 12e6


@pytest.mark.parametrize("reduction", ["mean", "maxmin"])
def test_reductions_count_the_zeros_that_are_not_stored(reduction):
    reduce = BagReducer(reduction).fit_transform
    assert_allclose(reduce(Bags(SPARSE)[::-1]), reduce(DENSE[::-1]))


@pytest.mark.parametrize("cls", [PLKNNClassifier, ELIMIPLClassifier])
def test_the_model_is_that_of_dense_bags(cls):
    expected = quick(cls).fit(DENSE, S).predict_proba(DENSE)
    assert_allclose(quick(cls).fit(SPARSE, S).predict_proba(SPARSE), expected, atol=1e-5)
    with pytest.raises(ValueError, match="NaN or infinity in bag 1"):
        quick(cls).fit([SPARSE[0], sparse.csr_array(np.full((1, 20), np.nan))], S[:2])


@pytest.mark.parametrize(
    ("transformer", "stays_sparse"),
    [
        (MaxAbsScaler(), True),
        (StandardScaler(), True),
        (FunctionTransformer(lambda rows: rows + 1), True),
        (PCA(2, random_state=0), False),
    ],
)
def test_transformers_see_one_chunk_at_a_time(transformer, stays_sparse, reads):
    expected = InstanceTransformer(transformer).fit_transform(DENSE)
    found = InstanceTransformer(transformer).fit_transform(SPARSE)
    assert max(reads) <= 4
    assert ("sparse" in repr(found)) == stays_sparse
    assert_allclose(found.pack(), expected.pack(), atol=1e-8)
    assert_allclose(*map(BagReducer().fit_transform, (found, expected)), atol=1e-8)


def test_a_transformer_that_needs_everything_dense_learns_from_a_sample(reads):
    with pytest.warns(UserWarning, match="RobustScaler needs dense input, so it learns from 32"):
        InstanceTransformer(RobustScaler()).fit(SPARSE * 2)
    assert reads == [32]
