import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from sklearn.datasets import make_blobs
from sklearn.metrics.pairwise import rbf_kernel

from skmipl import BagReducer, KernelRidgeClassifier
from skmipl._utils.ridge import KernelMap
from skmipl.datasets import make_candidates

X, Y = make_blobs([240, 40, 120], 5, cluster_std=4, random_state=0)
S = make_candidates(Y, random_state=0)


def test_the_features_reproduce_the_kernel():
    kernel = KernelMap.on(X[:30], 2.0)
    expected = rbf_kernel(X[30:40], X[:30], 1 / X[:30].var(axis=0).sum())
    assert_allclose(kernel(X[30:40]) @ kernel(X[:30]).T, expected, atol=1e-4)


@pytest.mark.parametrize("n_components", [40, 1000])
def test_uneven_classes_are_settled_and_predicted(n_components):
    model = KernelRidgeClassifier(n_components=n_components, random_state=0).fit(X[:300], S[:300])
    assert np.mean(model.transduction_ == Y[:300]) > 0.83
    assert model.score(X[300:], Y[300:]) > 0.8


def test_random_labels_give_no_confidence():
    model = KernelRidgeClassifier().fit(X, make_candidates(np.arange(400) % 4, random_state=0))
    assert model.predict_proba(X).max(axis=1).mean() < 0.35


def test_mean_and_spread_of_dense_and_sparse_bags():
    bags = [np.array([[0.0, 1e9 + 1], [4, 1e9 + 3]]), np.array([[3.0, 0]])]
    reducer = BagReducer("meanstd")
    for given in bags, list(map(sparse.csr_array, bags)):
        assert_allclose(reducer.fit_transform(given), [[2, 1e9 + 2, 2, 1], [3, 0, 0, 0]])
    assert reducer.get_feature_names_out().tolist() == ["mean_x0", "mean_x1", "std_x0", "std_x1"]
