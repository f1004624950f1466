import numpy as np
import pandas as pd
import pytest
from helpers import CLASSIFIERS, brief, each_classifier, fitted, small_bags
from sklearn.exceptions import NotFittedError
from sklearn.utils.validation import check_is_fitted

from skmipl import Bags, PLKNNClassifier
from skmipl.exceptions import DataWarning

X, S, TARGET = small_bags()
each = each_classifier(among=CLASSIFIERS)


def replaced(values, index, value):
    return [value if position == index else old for position, old in enumerate(values)]


FAULTS = {
    "empty bag": (replaced(X, 3, np.empty((0, 4))), S, "no instances in bag 3"),
    "empty list": (replaced(X, 3, []), S, "no instances in bag 3"),
    "nan": (replaced(X, 7, [[0, 0, 0, 0], [0, np.nan, 0, 0]]), S, "NaN or infinity in bag 7"),
    "infinity": (replaced(X, 0, [[np.inf, 0, 0, 0]]), S, "NaN or infinity in bag 0"),
    "widths": (replaced(X, 0, np.ones((2, 5))), S, r"bag 0 .*\(5,\).*\(4,\)"),
    "text": (replaced(X, 2, [["a"] * 4]), S, "Bag 2 .*real numbers"),
    "no bags": (Bags(X)[:0], [], "no bags"),
    "empty set": (X, np.array(replaced(S, 5, [0, 0, 0])), "empty candidate set for example 5"),
    "blank label": (X, replaced(TARGET, 4, None), "blank.* example 4"),
    "lengths": (X, S[:-1], "X has 12, y has 11"),
    "one class": (X, ["a"] * 12, "only one class, 'a'"),
    "one column in use": (X, np.tile([0, 1, 0], (12, 1)), "only one class, 1"),
    "counts": (X, S * 2, "only 0 and 1"),
}


@each
def test_bad_data_is_named_and_leaves_nothing_fitted(cls):
    for bags, y, message in FAULTS.values():
        model = fitted(cls)
        with pytest.raises(ValueError, match=message):
            model.fit(bags, y)
        with pytest.raises(NotFittedError):
            check_is_fitted(model)


@each
def test_bad_data_at_prediction(cls):
    model = fitted(cls)
    with pytest.raises(ValueError, match=r"X has 3 features, but \w+ is expecting 4"):
        model.predict([bag[:, :3] for bag in X])
    with pytest.raises(ValueError, match="NaN or infinity in bag 7"):
        model.predict(FAULTS["nan"][0])
    with pytest.raises(ValueError, match=r"[Pp]ass \[X\]"):
        model.predict(X[1])
    with pytest.raises(ValueError, match="outside the classes 0, 1, 2"):
        model.score(X, ["a"] * 12)


@each_classifier("instance_scores", "device")
def test_bag_estimators_refuse_a_table(cls):
    for table in (np.ones((12, 4)), np.ones((12, 4)).tolist()):
        with pytest.raises(ValueError, match=r"2-D.*Pass \[X\]"):
            brief(cls).fit(table, S)


@each
def test_every_parameter_is_checked(cls):
    for name in cls().get_params():
        with pytest.raises(ValueError, match=name):
            brief(cls, **{name: 1.5 if name == "checkpoint" else "nonsense"}).fit(X, S)


@each
def test_bad_sample_weights(cls):
    for weight in [-1] + [1] * 11, [np.nan] * 12, [0] * 12, [1] * 11:
        with pytest.raises(ValueError, match="sample_weight"):
            brief(cls).fit(X, S, sample_weight=weight)


@each_classifier("lr", "standardize")
@pytest.mark.parametrize("params", [{}, {"optimizer": "sgd", "lr": 1.0}])
def test_huge_unscaled_features_stay_finite_or_stop_with_advice(cls, params):
    huge = [1e6 * bag for bag in X]
    try:
        outcome = np.isfinite(
            brief(cls, standardize=False, **params).fit(huge, S).predict_proba(huge)
        )
    except ValueError as error:
        outcome = "Lower lr" in str(error)
    assert np.all(outcome)


@each
def test_candidate_sets_left_as_text_draw_a_warning(cls):
    with pytest.raises(DataWarning, match="'0;1'"):  # as warnings are errors
        brief(cls).fit(X, ["0;1", "1", "0"] * 4)


def test_a_comma_within_a_name_draws_none():
    model = PLKNNClassifier().fit(X, ["tumour, early", "tumour, late", "normal"] * 4)
    assert len(model.classes_) == 3


@each
def test_bags_with_reordered_columns_are_refused(cls):
    frames = [pd.DataFrame(bag, columns=list("abcd")) for bag in X]
    model = brief(cls).fit(Bags(frames)[:9], S[:9])
    assert model.feature_names_in_.tolist() == list("abcd")
    with pytest.raises(ValueError, match="columns 'c', 'a', 'b', 'd'"):
        model.predict([frame[list("cabd")] for frame in frames])
