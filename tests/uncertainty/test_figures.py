"""The figures on exact labels, against scikit-learn, SciPy and repeated samples."""

import json

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.special import softmax
from scipy.stats import binomtest
from sklearn import metrics

from skmipl import CandidateBinarizer, PLKNNClassifier
from skmipl.exceptions import DataWarning
from skmipl.model_selection import cross_val_proba, make_folds
from skmipl.uncertainty import estimate_accuracy, settle_labels


def sample(n, n_classes, seed=0):
    rng = np.random.default_rng(seed)
    scores = (1.5 * rng.normal(size=(n, n_classes)) - np.arange(n_classes)).round(1)  # with ties
    return (scores + rng.gumbel(size=scores.shape)).argmax(axis=1), softmax(scores, axis=1)


def numbers(figure):
    return figure.value, figure.low, figure.high


@pytest.mark.parametrize("n_classes", [2, 4])
def test_exact_labels_give_scikit_learns_figures(n_classes):
    (y, proba), sites = sample(300, n_classes), np.arange(300) % 3
    result, predicted = estimate_accuracy(y, proba, sites=sites), proba.argmax(axis=1)
    area = metrics.roc_auc_score(y, proba[:, 1] if n_classes == 2 else proba, multi_class="ovr")
    assert result.auroc.value == pytest.approx(area)
    if n_classes == 2:
        assert_allclose(numbers(result.auroc), numbers(result.by_class[0]["auroc"]))
    balanced = metrics.balanced_accuracy_score(y, predicted)
    assert result.balanced_accuracy.value == pytest.approx(balanced)
    assert_allclose(result.recall, metrics.recall_score(y, predicted, average=None))
    assert_allclose(result.precision, metrics.precision_score(y, predicted, average=None))
    for figure, rows in [
        (result.accuracy, sites >= 0),
        (result.by_site["1"]["accuracy"], sites == 1),
        (result.by_class[1]["recall"], y == 1),
        (result.by_class[1]["precision"], predicted == 1),
    ]:
        hits = (predicted == y)[rows]
        interval = binomtest(hits.sum(), len(hits)).proportion_ci(0.9, "wilson")
        assert_allclose(numbers(figure), [hits.mean(), *interval])
        assert figure.measured
    assert not result.new_site  # a plain array vouches for nothing


def test_intervals_hold_for_new_samples():
    names, population = ["balanced_accuracy", "auroc"], estimate_accuracy(*sample(20_000, 3))
    results = [estimate_accuracy(*sample(200, 3, seed)) for seed in range(1, 101)]
    for name in names:
        values, low, high = np.transpose([numbers(getattr(result, name)) for result in results])
        true = getattr(population, name).value
        assert np.mean((low <= true) & (true <= high)) >= 0.85
        assert np.mean(high - low) < 1.3 * 3.29 * values.std()


@pytest.mark.parametrize("sharpen", [0, 1], ids=["some wrong", "all right"])
def test_more_slides_of_the_same_patients_narrow_nothing(sharpen):
    y, proba = sample(40, 3)
    y, patient = np.where(sharpen, proba.argmax(axis=1), y), np.arange(40).repeat(10)
    once = estimate_accuracy(y, proba)
    often = estimate_accuracy(y[patient], proba[patient], groups=patient)
    for name in "accuracy", "balanced_accuracy", "auroc":
        assert_allclose(numbers(getattr(often, name)), numbers(getattr(once, name)))


def test_groups_and_sites_come_from_the_folds_which_must_respect_them():
    (y, X), patient = sample(60, 6), np.arange(60) // 2
    y = y.clip(0, 1)
    proba = cross_val_proba(PLKNNClassifier(), X, y, groups=patient, sites=patient % 3)
    result = estimate_accuracy(y, proba)
    assert result.to_dict() == estimate_accuracy(y, proba, groups=patient).to_dict()
    assert str(result).startswith("Accuracy at a new site")
    assert [site["n"] for site in result.by_site.values()] == [20, 20, 20]
    with pytest.raises(ValueError, match="divide these groups"):
        estimate_accuracy(y, proba, groups=np.arange(60) % 7)
    blind = estimate_accuracy(y, cross_val_proba(PLKNNClassifier(), X, y), sites=patient % 3)
    assert not blind.new_site
    assert "without the sites" in blind.notes[0]


def test_examples_that_no_split_tests_do_not_count():
    y, X = sample(60, 6)
    y = y.clip(0, 1)
    folds = make_folds([(np.arange(40), np.arange(40, 60))], X, y, published=True)
    result = estimate_accuracy(y, proba := cross_val_proba(PLKNNClassifier(), X, y, cv=folds))
    assert result.accuracy == estimate_accuracy(y[40:], proba[40:]).accuracy
    assert result.posterior.sum(axis=1).tolist() == [0] * 40 + [1] * 20
    assert settle_labels(y, proba).labels.tolist() == y.tolist()


@pytest.mark.parametrize("form", [list, pd.get_dummies, CandidateBinarizer().fit_transform])
def test_another_cohort_may_have_a_new_class_and_lack_an_old_one(form):
    y, proba = list("aaabbz"), np.eye(3)[[0, 0, 2, 1, 1, 0]]
    with pytest.warns(DataWarning, match="class 'z'"):
        result = estimate_accuracy(form(y), proba, classes=["a", "b", "c"])
    assert_allclose(result.recall, [2 / 3, 1, np.nan, 0])
    assert (result.estimate, result.balanced_accuracy.value) == pytest.approx((4 / 6, 5 / 9))
    assert "no example of the class 'c'" in result.notes[0]
    written = json.loads(json.dumps(result.to_dict(), allow_nan=False))
    assert written["by_class"]["c"]["recall"]["value"] is None
    assert str(result.accuracy).startswith("67% (")
    assert result.support.tolist() == [3, 2, 0, 1]
    assert written["accuracy"].keys() == {"value", "low", "high", "basis", "measured"}


def test_a_cohort_of_one_class_has_no_auroc():
    result = estimate_accuracy(["a"] * 3, np.eye(2)[[0, 0, 1]], classes=["a", "b"])
    assert np.isnan(numbers(result.auroc)).all()
    assert result.estimate == result.balanced_accuracy.value == pytest.approx(2 / 3)
