import numpy as np
import pytest
from numpy.testing import assert_allclose

from skmipl import Bags
from skmipl.datasets import make_candidates

Y = np.arange(12_000) % 6
PROBA = np.tile([0.5, 0.3, 0.1, 0.05, 0.05, 0], (len(Y), 1))


@pytest.mark.parametrize(
    ("scheme", "options", "rates"),
    [
        ("count", {"r": 2, "share": 0.5}, [0.2] * 5),
        ("uniform", {}, [15 / 31] * 5),
        ("flip", {"q": 0.1}, [0.1] * 5),
        ("flip", {"q": 0.1, "constraint": "ambiguous"}, [0.1 + 0.9**5 / 5] * 5),
        ("flip", {"q": 0.9, "constraint": "not_full"}, [(0.9 - 0.9**5) / (1 - 0.9**5)] * 5),
        ("conditional", {"probabilities": np.tile(np.arange(6) / 5, (6, 1))}, np.arange(1, 6) / 5),
        ("pair", {}, [0.5, 0, 0, 0, 0]),
        ("ring", {}, [0.3, 0, 0, 0, 0.3]),
        ("ring", {"q": (0.5, 0.3, 0.1)}, [0.5, 0.3, 0.1, 0.3, 0.5]),
        ("hierarchical", {"superclasses": tuple("abaabb")}, [0, 0.5, 0.5, 0, 0]),
        ("coarse", {"superclasses": tuple("abaabb"), "q": 0.8}, [0, 0.8, 0.8, 0, 0]),
        ("unlabelled", {"q": [0.9, 0, 0, 0, 0, 0]}, [0.9] * 5),
        ("companions", {"overused": [2, 5]}, [0.05, 0.6, 0.05, 0.05, 0.6]),
        ("look_alike", {"proba": PROBA, "r": 1, "temperature": 1}, [0.6, 0.2, 0.1, 0.1, 0]),
        ("instance", {"proba": PROBA}, [1, 0.48, 0.24, 0.24, 0]),
        ("instance", {"proba": PROBA, "form": "paper"}, [1, 1 / 3, 1 / 6, 1 / 6, 0]),
    ],
)
def test_how_often_each_false_label_joins_class_0(scheme, options, rates):
    candidates = make_candidates(Y, scheme, random_state=0, **options)
    assert candidates[np.arange(len(Y)), Y].all()
    assert_allclose(candidates[Y == 0, 1:].mean(axis=0), rates, atol=0.035)


def test_uniform_sets_are_equally_likely_and_never_full():
    sets, counts = np.unique(
        make_candidates(Y % 3, "uniform", random_state=0)[Y % 3 == 0], axis=0, return_counts=True
    )
    assert sets.tolist() == [[1, 0, 0], [1, 0, 1], [1, 1, 0]]
    assert_allclose(counts / counts.sum(), 1 / 3, atol=0.03)


def test_a_coarse_label_is_a_whole_family_and_sites_have_habits():
    sites, families = np.arange(len(Y)) // 1200, dict(zip(range(6)[::-1], "bbaaba", strict=True))
    sets = make_candidates(Y, "coarse", superclasses=families, q=0.7, sites=sites, random_state=0)
    assert np.unique(sets[Y == 0], axis=0).tolist() == [[1, 0, 0, 0, 0, 0], [1, 0, 1, 1, 0, 0]]
    vague = (sets.sum(axis=1) > 1).reshape(10, -1).mean(axis=1)
    assert sorted(vague) == [0] * 3 + [1] * 7


def test_by_default_one_class_is_overused():
    shares = np.sort(make_candidates(Y, "companions", rest=0, random_state=0).mean(axis=0))
    assert_allclose(shares, [1 / 6] * 5 + [1 / 6 + 0.6 * 5 / 6], atol=0.02)


def test_a_missed_label_is_built_around_another_class():
    sets = make_candidates(Y, r=1, miss=0.25, random_state=0)
    assert (sets.sum(axis=1) == 2).all()
    assert_allclose(1 - sets[np.arange(len(Y)), Y].mean(), 0.25 * 4 / 5, atol=0.01)
    alike = make_candidates(Y, "look_alike", proba=PROBA, r=0, miss=1, random_state=0)
    assert_allclose(alike[Y == 0].mean(axis=0), [0, 0.6, 0.2, 0.1, 0.1, 0], atol=0.035)


def test_a_coupled_class_has_one_partner():
    candidates = make_candidates(Y, "coupled", q=0.6, random_state=0)
    assert (candidates.sum(axis=1) == 2).all()
    for label in range(6):
        assert_allclose(
            np.sort(candidates[label == Y].mean(axis=0)), [0.1] * 4 + [0.6, 1], atol=0.035
        )


def test_instance_dependent_candidates_are_the_nearby_classes():
    y = np.arange(400) % 4
    X = (y + np.random.default_rng(0).normal(0, 0.4, 400))[:, None]
    candidates = make_candidates(y, "instance", X=X, form="paper", random_state=0)
    assert candidates[y == 0, 1].mean() > 0.95
    assert candidates[y == 0, 3].mean() < 0.2
    alike = make_candidates(y[:80], "look_alike", X=Bags(X[:80, None]), r=1, random_state=0)
    assert alike[y[:80] == 0, 1].mean() > alike[y[:80] == 0, 3].mean() + 0.3


@pytest.mark.parametrize(
    ("y", "arguments", "message"),
    [
        (Y, {"scheme": "flips"}, "Did you mean 'flip'"),
        (Y, {"q": 0.3}, r"no option 'q'; it takes \['r', 'share'\]"),
        (Y, {"scheme": "flip", "q": 30}, r"\[0, 1\]"),
        (Y, {"scheme": "flip", "q": 1, "constraint": "not_full"}, "every set is full"),
        (Y, {"scheme": "conditional"}, r"shape \(6, 6\)"),
        (Y, {"scheme": "hierarchical"}, "each of the 6 classes"),
        (Y, {"scheme": "instance"}, "either X or proba"),
        (Y, {"scheme": "unlabelled", "q": [0.5, 0.5]}, r"q must have the shape \(6,\)"),
        (Y, {"scheme": "unlabelled", "sites": [1, 2]}, "sites has 2"),
        (Y, {"scheme": "companions", "overused": 9}, "label 9"),
        (Y, {"scheme": "look_alike", "proba": PROBA[:12], "r": 6}, "at least 7 classes"),
        (Y, {"miss": 20}, "miss"),
        ([0, 1], {"scheme": "coupled"}, "three classes"),
        ([0, 0], {}, "two classes"),
        ([{0}, {0, 1}], {}, "several labels for example 1"),
    ],
)
def test_impossible_candidates(y, arguments, message):
    with pytest.raises(ValueError, match=message):
        make_candidates(y[:12], **arguments)
