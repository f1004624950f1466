import numpy as np
import pandas as pd
import pytest
from helpers import quick, small_bags
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.model_selection import cross_val_score, learning_curve

from skmipl import Bags, ELIMIPLClassifier
from skmipl.model_selection import CandidateKFold, CandidateShuffleSplit, cross_val_proba

SETS = st.lists(st.frozensets(st.integers(0, 3), min_size=1), min_size=5, max_size=60)
X, S, TARGET = small_bags()


@given(SETS, st.integers(2, 5))
def test_folds_partition_the_examples_and_share_every_candidate_set(y, k):
    tests = [test for _, test in CandidateKFold(k).split(y, y)]
    assert sorted(np.concatenate(tests)) == list(range(len(y)))
    for candidates in set(y):
        assert np.ptp([sum(y[row] == candidates for row in test) for test in tests]) <= 1


@given(SETS, st.integers(1, 4))
def test_shuffle_split_takes_its_share_of_every_candidate_set(y, n_test):
    for train, test in CandidateShuffleSplit(3, test_size=n_test).split(y, y):
        assert (len(test), len({*train, *test})) == (n_test, len(y))
        for candidates in set(y):
            share = y.count(candidates) * n_test / len(y)
            assert abs(sum(y[row] == candidates for row in test) - share) < 1


@given(SETS, st.data())
def test_groups_never_cross_a_split_and_no_side_is_empty(y, data):
    rest = st.lists(st.sampled_from("aaaabcdef"), min_size=len(y) - 3, max_size=len(y) - 3)
    groups = np.array([*"abc", *data.draw(rest)])
    for splitter in (CandidateKFold(3), CandidateShuffleSplit(3, test_size=0.1)):
        for train, test in splitter.split(y, y, groups):
            assert min(len(train), len(test)) > 0
            assert not set(groups[train]) & set(groups[test])


def test_grouped_splits_are_balanced_and_differ():
    rng = np.random.default_rng(0)
    groups = np.repeat(np.arange(90), rng.integers(1, 6, 90))
    y = groups // 30
    for splitter, share in [(CandidateKFold(5), 0.2), (CandidateShuffleSplit(5), 0.3)]:
        tests = [test for _, test in splitter.split(y, y, groups)]
        assert len(set(map(tuple, tests))) == 5
        assert_allclose([np.bincount(y[test]) / np.bincount(y) for test in tests], share, atol=0.04)


@pytest.mark.parametrize(
    ("splitter", "groups", "message"),
    [
        (CandidateKFold(1), None, "integer >= 2"),
        (CandidateKFold(13), None, "from 12 examples"),
        (CandidateKFold(3), [0, 1] * 6, "from 2 groups"),
        (CandidateKFold(3), [None, *range(11)], "no value for example 0"),
        (CandidateKFold(3), [0, 1], "groups has 2"),
        (CandidateShuffleSplit(test_size=12), None, "none to train on"),
        (CandidateShuffleSplit(), [0] * 12, "one group"),
    ],
)
def test_impossible_splits(splitter, groups, message):
    with pytest.raises(ValueError, match=message):
        next(splitter.split(X, S, groups))


def test_scikit_learns_helpers_take_bags_and_the_splitters():
    model, cv = quick(ELIMIPLClassifier), CandidateKFold(2)
    scores = cross_val_score(model, Bags(X), S, cv=cv)
    assert_array_equal(learning_curve(model, Bags(X), S, cv=cv, train_sizes=[1.0])[2][0], scores)


def test_out_of_fold_probabilities_keep_a_class_that_is_a_candidate_everywhere():
    y = pd.DataFrame(S | [1, 0, 0], columns=["z", "a", "m"])
    weight = np.arange(1, 13)
    model = quick(ELIMIPLClassifier)
    proba = cross_val_proba(model, X, y, cv=3, params={"sample_weight": weight})
    for train, test in CandidateKFold(3).split(X, y):
        model.fit(Bags(X)[train], y.iloc[train], weight[train])
        assert_array_equal(proba[test], model.predict_proba(Bags(X)[test]))


def test_a_class_that_a_fold_never_saw_gets_zero():
    proba = cross_val_proba(quick(ELIMIPLClassifier), X, ["a", *"bcbcbcbcbcb"], cv=2)
    assert proba[0, 0] == 0
    assert proba[:, 0].any()
    assert_allclose(proba.sum(axis=1), 1)


def test_out_of_fold_needs_a_partition():
    with pytest.raises(ValueError, match="exactly once"):
        cross_val_proba(quick(ELIMIPLClassifier), X, S, cv=CandidateShuffleSplit(2))
