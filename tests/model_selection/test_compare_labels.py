"""Which labels and groups reach a scorer or a search, and what a stored file may be paired with."""

import numpy as np
import pytest
from scipy.stats import randint
from sklearn.model_selection import GridSearchCV, GroupKFold, KFold

from skmipl import PLKNNClassifier
from skmipl._utils.fingerprint import fingerprint
from skmipl.datasets import make_mipl_bags
from skmipl.metrics import get_scorer
from skmipl.model_selection import compare

TOY = make_mipl_bags(n_bags=45, random_state=0)
BLIND = TOY.data, TOY.candidates


def scores(dataset, name="k", estimator=None, cv=3, **options):
    estimators = {name: estimator or PLKNNClassifier()}
    return (
        compare(estimators, {"toy": dataset}, cv, verbose=0, **options).scores(name, "toy").tolist()
    )


@pytest.mark.parametrize(
    "name", ["covering_rate", "approximated_accuracy", "neg_candidate_log_loss"]
)
def test_a_scorer_of_candidates_never_sees_true_labels(name):
    assert scores(TOY, scoring=name) == scores(BLIND, scoring=name)


def test_a_scorer_of_true_labels_gets_them_or_is_refused():
    assert scores(TOY, scoring=get_scorer("true_accuracy")) == scores(TOY) != scores(BLIND)
    with pytest.raises(ValueError, match="no true labels"):
        scores(BLIND, scoring="true_accuracy")


def test_true_labels_counted_from_one_are_refused():
    with pytest.raises(ValueError, match="no candidate has the label 5"):
        scores((*BLIND, TOY.target + 1))


def test_groups_reach_a_search():
    search = GridSearchCV(PLKNNClassifier(), {"n_neighbors": [3]}, cv=GroupKFold(2))
    assert np.isfinite(scores(TOY | {"groups": np.arange(45) // 3}, estimator=search)).all()


def test_a_new_estimator_cannot_join_results_on_other_data(tmp_path):
    scores(TOY, path=tmp_path / "results.jsonl")
    with pytest.raises(ValueError, match=r"result for 'k' .* other data"):
        scores(make_mipl_bags(n_bags=45, random_state=1), "new", path=tmp_path / "results.jsonl")


def test_a_distribution_is_known_by_its_arguments():
    before = fingerprint(randint(1, 5))
    np.random.random()
    assert before == fingerprint(randint(1, 5)) != fingerprint(randint(1, 6))


@pytest.mark.parametrize("cv", ["3", 0.3, (np.arange(30), np.arange(30, 45))])
def test_a_bad_cv_is_named(cv):
    with pytest.raises(ValueError, match="'cv' parameter"):
        scores(TOY, cv=cv)


@pytest.mark.parametrize("cv", [3, None, KFold(3, shuffle=True, random_state=0)])
def test_a_copy_of_a_tested_example_is_not_trained_on(cv):
    noise = np.random.default_rng(0).normal(size=(40, 3))
    twice = np.tile(noise, (2, 1)), np.tile(np.arange(40) % 4, 2)
    assert np.mean(scores(twice, estimator=PLKNNClassifier(n_neighbors=1), cv=cv)) < 0.45


def test_sites_are_held_out_and_a_patient_at_two_is_withheld():
    sites, groups = np.arange(45) // 15, np.r_[np.arange(44), 0]
    X = np.c_[sites, np.arange(45)]

    def count(model, X, y):
        return 100 * len({*X[:, 0]}) + len(X)

    cohort = {"data": X, "candidates": TOY.candidates, "sites": sites, "groups": groups}
    result = compare({"k": PLKNNClassifier()}, {"toy": cohort}, 5, scoring=count, verbose=0)
    assert result.scores("k", "toy").tolist() == [115] * 3
    assert sorted(record["n_train"] for record in result.records) == [29, 29, 30]
