import pickle

import numpy as np
import pandas as pd
import pytest
import sklearn
from helpers import quick, small_bags
from sklearn.metrics import log_loss
from sklearn.model_selection import GridSearchCV, cross_validate
from sklearn.pipeline import make_pipeline

from skmipl import ELIMIPLClassifier, metrics
from skmipl.model_selection import CandidateKFold

S = np.array([[1, 1, 0], [0, 1, 1], [1, 0, 0]])
P = np.array([[0.6, 0.2, 0.2], [0.5, 0.3, 0.2], [0.9, 0.1, 0.0]])


def test_values_worked_by_hand():
    assert metrics.covering_rate(S, [0, 0, 0], sample_weight=[1, 2, 1]) == 0.5
    assert metrics.covering_rate(S, list("zmz"), classes=list("zam")) == 1
    assert metrics.covering_rate(pd.DataFrame(S, columns=list("zam")), list("aaa")) == 2 / 3
    assert metrics.covering_rate([{"a"}, {"b"}], ["a", "never a candidate"]) == 0.5
    assert metrics.approximated_accuracy(S, P) == pytest.approx((0.75 + 0 + 1) / 3)
    assert metrics.candidate_log_loss(S, P) == pytest.approx(-np.log([0.8, 0.5, 0.9]).mean())
    assert metrics.candidate_log_loss([2, 1, 0], P) == pytest.approx(log_loss([2, 1, 0], P))
    assert np.isfinite(metrics.candidate_log_loss([0, 1, 2], P))


def test_calibration_error_worked_by_hand():
    def error(n_bins):
        return metrics.expected_calibration_error([0, 1, 0], P, n_bins=n_bins, classes=[0, 1, 2])

    assert error(15) == pytest.approx((0.4 + 0.5 + 0.1) / 3)
    assert error(2) == pytest.approx((0.5 + 2 * 0.25) / 3)  # 0.5 falls in the lower bin
    assert error(1) == pytest.approx(0)


@pytest.mark.parametrize(
    ("metric", "arguments", "message"),
    [
        (metrics.covering_rate, (S, ["a", "b", "c"]), "classes=estimator.classes_"),
        (metrics.covering_rate, (S, [1, 2, 3]), "classes=estimator.classes_"),
        (metrics.covering_rate, (S, P), "one label per example"),
        (metrics.covering_rate, (S, [0]), "y has 3, y_pred has 1"),
        (metrics.candidate_log_loss, (S, 2 * P), "sum to 1"),
        (metrics.candidate_log_loss, ([0, 1, 1], P), "3 columns for 2 classes"),
        (metrics.expected_calibration_error, (S, P), "needs true labels"),
        (metrics.get_scorer, ("covering",), "Did you mean 'covering_rate'"),
    ],
)
def test_misuse(metric, arguments, message):
    with pytest.raises(ValueError, match=message):
        metric(*arguments)


def test_scorers_see_both_columns_of_two_classes_and_survive_in_a_stored_search():
    X, y = small_bags()[0], np.array([[1, 1], [1, 0], [0, 1]] * 4)
    names = ["covering_rate", "approximated_accuracy", "neg_candidate_log_loss"]
    scoring = {name: metrics.get_scorer(name) for name in names}
    search = GridSearchCV(
        quick(ELIMIPLClassifier),
        {"mu": [0, 1]},
        scoring=scoring,
        refit=names[2],
        cv=CandidateKFold(2),
    )
    stored = pickle.dumps(search.fit(X, y, sample_weight=np.arange(1, 13)))
    assert b"_scorers" not in stored
    assert pickle.loads(stored).score(X, y) == -metrics.candidate_log_loss(
        y, search.predict_proba(X)
    )


def test_true_labels_reach_the_scorer_and_only_the_scorer():
    X, y, target = small_bags()
    model, scorer = make_pipeline(quick(ELIMIPLClassifier)), metrics.get_scorer("true_accuracy")
    with sklearn.config_context(enable_metadata_routing=True):
        result = cross_validate(
            model,
            X,
            y,
            cv=CandidateKFold(2),
            scoring={"truth": scorer, "covering": metrics.get_scorer("covering_rate")},
            params={"true_labels": target, "groups": np.arange(12) // 2},
            return_estimator=True,
            return_indices=True,
        )
    folds = zip(result["estimator"], result["indices"]["test"], strict=True)
    expected = [np.mean(fitted.predict(X)[test] == target[test]) for fitted, test in folds]
    assert result["test_truth"].tolist() == expected
    with pytest.raises(ValueError, match="enable_metadata_routing"):
        scorer(result["estimator"][0], X, y)
    with pytest.raises(ValueError, match="holds candidate sets"):
        scorer(result["estimator"][0], X, y, true_labels=y)
