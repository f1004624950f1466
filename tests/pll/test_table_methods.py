"""PL-KNN and PL-AGGD, against hand-worked cases and general-purpose solvers."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from scipy.optimize import minimize
from scipy.spatial.distance import cdist, pdist

from skmipl import PLAGGDClassifier, PLKNNClassifier
from skmipl.datasets import make_candidates


def test_knn_votes_worked_by_hand():
    X, y = [[0.0], [1.0], [5.0], [50.0]], [{"a", "b"}, {"b", "c"}, {"c"}, {"a"}]
    model = PLKNNClassifier(n_neighbors=3, standardize=False).fit(X, y)
    # From 2, the distances 2, 1 and 3 give the votes 4/6, 5/6 and 3/6.
    assert_allclose(model.predict_proba([[2.0]]), np.array([[4, 9, 8]]) / 21)
    # The second example's neighbours, at 1, 4 and 49, give b 54 - 1 and c 54 - 4.
    assert_allclose(model.label_distributions_[1], [0, 53 / 103, 50 / 103])
    model.fit(X, y, sample_weight=[1, 1, 2, 1])
    assert_allclose(model.predict_proba([[2.0]]), np.array([[4, 9, 11]]) / 24)


def test_knn_counts_equal_votes_for_one_neighbour_or_no_distance():
    y = [{0, 1}, {1}, {2}]
    assert PLKNNClassifier(n_neighbors=1).fit([[0], [5], [9]], y).predict_proba([[1]]).tolist() == [
        [0.5, 0.5, 0]
    ]
    assert PLKNNClassifier().fit([[1]] * 3, y).predict_proba([[1]]).tolist() == [[0.25, 0.5, 0.25]]


def on_simplices(objective, allowed):
    """Minimise over matrices whose rows are distributions on the allowed entries."""

    def unpack(values):
        matrix = np.zeros(allowed.shape)
        matrix[allowed] = values
        return matrix

    start = (allowed / allowed.sum(axis=1, keepdims=True))[allowed]
    sums = {"type": "eq", "fun": lambda values: unpack(values).sum(axis=1) - 1}
    options = {"bounds": [(0, 1)] * len(start), "constraints": sums, "tol": 1e-13}
    return unpack(minimize(lambda values: objective(unpack(values)), start, **options).x)


def test_aggd_matches_the_alternation_solved_by_a_general_optimiser():
    rng = np.random.default_rng(0)
    X, test = rng.normal(size=(12, 5)), rng.normal(size=(4, 5))
    sets = make_candidates(np.arange(12) % 3, share=0.7, random_state=0) == 1
    mu, gamma, alpha = 2, 0.5, 0.1
    Xn = X / np.linalg.norm(X, axis=1, keepdims=True)
    near = np.isin(cdist(Xn, Xn).argsort().argsort(), [1, 2, 3])

    def kernel(rows):
        return np.exp(-(cdist(rows, X) ** 2) / (2 * pdist(X).mean() ** 2))

    def error(G, values):
        return np.sum((values - G @ values) ** 2)

    def regress(F, rows):
        inverse = np.linalg.inv(kernel(X) + alpha * np.eye(12))
        bias = inverse.sum(axis=0) @ F / inverse.sum()
        return kernel(rows) @ inverse @ (F - bias) + bias

    def one_round(F):
        H = regress(F, X)
        G = on_simplices(lambda G: gamma * error(G, Xn) + mu * error(G, F), near)
        return on_simplices(lambda F: mu * error(G, F) + np.sum((F - H) ** 2), sets)

    first_graph = on_simplices(lambda G: error(G, Xn), near)
    F = one_round(one_round(on_simplices(lambda F: error(first_graph, F), sets)))
    model = PLAGGDClassifier(
        n_neighbors=3, mu=mu, gamma=gamma, alpha=alpha, max_iter=2, standardize=False
    )
    assert_allclose(model.fit(X, sets).label_distributions_, F, atol=1e-3)
    nearest = on_simplices(lambda P: np.sum((P - regress(F, test)) ** 2), np.ones((4, 3), bool))
    assert_allclose(model.predict_proba(test), nearest, atol=3e-3)


def test_aggd_goes_low_rank_above_the_stated_size():
    rng, y = np.random.default_rng(0), np.arange(300) % 3
    X, sets = rng.normal(size=(300, 3)) + 4 * np.eye(3)[y], make_candidates(y, random_state=0)
    model = PLAGGDClassifier(max_exact_samples=299, n_components=30, random_state=0).fit(X, sets)
    assert model._regressor_[0].shape == (30, 3)
    assert np.mean(model.predict(X) == PLAGGDClassifier().fit(X, sets).predict(X)) > 0.97


def test_knn_breaks_ties_regardless_of_the_other_queries():
    rng = np.random.default_rng(0)
    X, y = (rng.random((400, 20)) < 0.2) * 1.0, rng.integers(4, size=300)
    model = PLKNNClassifier().fit(X[:300], y)
    alone = np.vstack([model.predict_proba(row[None]) for row in X[300:]])
    assert_allclose(model.predict_proba(X[300:]), alone, atol=1e-9)


@pytest.mark.parametrize("cls", [PLKNNClassifier, PLAGGDClassifier])
def test_a_large_offset_is_harmless_and_absurd_values_are_refused(cls):
    X, y = np.random.default_rng(0).normal(size=(30, 3)), np.arange(30) % 3
    moved = sparse.csr_array(np.add(X, [1.7e9, 0, 0]))
    model = cls().fit(moved, y)
    assert_allclose(model.predict_proba(moved), cls().fit(X, y).predict_proba(X), atol=1e-4)
    with pytest.raises(ValueError, match="too large for distances in example 1"):
        model.predict([[0, 0, 0], [1e200, 0, 0]])
