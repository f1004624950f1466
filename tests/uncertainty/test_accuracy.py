import numpy as np
import pandas as pd
import pytest
from calibrated import (
    Known,
    companions,
    families,
    hits,
    one_hot,
    plausible,
    proba,
    rows,
    scores,
    truth,
    uniform,
    vague_where,
)
from numpy.testing import assert_allclose
from scipy.special import softmax
from scipy.stats import binomtest
from sklearn.metrics import confusion_matrix, recall_score, roc_auc_score

from skmipl.datasets import make_candidates
from skmipl.exceptions import ReliabilityWarning
from skmipl.inspection import AbstentionDisplay
from skmipl.metrics import get_scorer
from skmipl.uncertainty import estimate_accuracy

chance, predicted = np.random.default_rng(1).random(1200), proba.argmax(axis=1)
# Far too sure within each pair of classes, and right to be sure between the pairs.
pairs = np.arange(8) // 2
overconfident = softmax(4 * scores - 3 * scores.reshape(-1, 4, 2).max(axis=2)[:, pairs], axis=1)
IDENTIFIED = {
    "uniform": (uniform, proba),
    "too sure": (uniform, softmax(3 * scores, axis=1)),
    "too shy": (uniform, softmax(scores / 2, axis=1)),
    "registry": (vague_where(chance < 0.7), overconfident),
    "unlabelled": (np.where(chance[:, None] < 0.6, 1, one_hot[truth]), softmax(2 * scores, axis=1)),
}


@pytest.mark.parametrize(("y", "given"), IDENTIFIED.values(), ids=IDENTIFIED)
def test_the_estimate_is_close_where_the_labels_can_settle_it(y, given):
    result = estimate_accuracy(y, given)
    assert abs(result.estimate - hits.mean()) < 0.03
    assert result.low < hits.mean() < result.high < result.low + 0.1
    assert result.bounds[0] <= hits.mean() < result.bounds[1]
    assert result.auroc.low < roc_auc_score(truth, given, multi_class="ovr") < result.auroc.high
    assert np.abs(result.confusion - confusion_matrix(truth, predicted)).max() < 20
    assert (result.accuracy.basis, result.is_range) == ("estimated", False)
    assert f"{result.estimate:.1%}" in str(result)


def test_a_class_that_no_label_names_casts_no_doubt():
    result = estimate_accuracy(*(np.pad(part, [(0, 0), (0, 1)]) for part in (uniform, proba)))
    assert (result.process.kind, result.is_range) == ("uniform", False)
    assert result.estimate == pytest.approx(estimate_accuracy(uniform, proba).estimate, abs=0.005)


def test_weights_are_read_as_a_likelihood():
    vote = np.where(chance < 0.6, truth, np.random.default_rng(2).integers(8, size=1200))
    assert abs(estimate_accuracy(0.05 + 0.6 * one_hot[vote], proba).estimate - hits.mean()) < 0.03


sites = rows % 12
UNSETTLED = {
    "resembles": plausible,
    "at random": companions,
    "harder examples": vague_where(np.where(proba.max(axis=1) < 0.6, 0.9, 0.3) > chance),
    "more often": vague_where(np.where(truth % 2, 0.95, 0.3) > chance),
    "some sites only": vague_where(sites > 2),
    "no label tells the classes 0, 1,": families,
    "no label tells the classes": one_hot[truth] | one_hot[0],
    "no label tells": np.ones_like(families),
}


@pytest.mark.parametrize(("doubt", "y"), UNSETTLED.items(), ids=UNSETTLED)
def test_other_labels_give_a_range_that_holds(doubt, y):
    if doubt == "no label tells the classes":  # a class in every set, which is never alone
        y = np.where(y.sum(axis=1, keepdims=True) == 1, one_hot[0] | one_hot[1], y)
    with pytest.warns(ReliabilityWarning, match=f"far off.*{doubt}"):
        result = estimate_accuracy(y, proba, sites=sites)
    assert result.low < hits.mean() < result.high
    assert result.low <= result.estimate <= result.high
    assert (result.accuracy.basis, result.is_range) == ("range", True)
    assert "cannot settle" in str(result)


def test_sets_that_miss_the_truth_give_a_range_that_holds():
    right = (4 * scores + np.random.default_rng(2).gumbel(size=scores.shape)).argmax(axis=1)
    y = make_candidates(np.where(chance < 0.25, (right + 1 + rows % 7) % 8, right), random_state=0)
    with pytest.warns(ReliabilityWarning, match="miss the truth"):
        result = estimate_accuracy(y, softmax(4 * scores, axis=1))
    assert result.bounds[1] < np.mean(predicted == right) < result.high


def test_a_tenth_of_misses_is_noticed_among_large_sets():
    right = (8 * scores + np.random.default_rng(2).gumbel(size=scores.shape)).argmax(axis=1)
    named = np.where(chance < 0.1, (right + 1 + rows % 7) % 8, right)
    given = 0.9 * softmax(8 * scores, axis=1) + 0.1 / 8  # as calibrated on such labels
    with pytest.warns(ReliabilityWarning, match="miss the truth"):
        result = estimate_accuracy(make_candidates(named, r=2, random_state=0), given)
    assert result.low < np.mean(predicted == right) < result.high


def test_guesses_of_an_age_do_not_flatter_a_model_that_knows_it_roughly():
    rng, ages = np.random.default_rng(0), np.arange(20)
    age = rng.integers(20, size=500)
    looks = age + rng.normal(0, 2, 500)
    guesses = (looks + rng.normal(0, 2, (6, 500))).round().clip(0, 19)
    y = (np.vstack([age, guesses])[..., None] == ages).any(axis=0)
    given = softmax(-((ages - looks[:, None]) ** 2) / 4, axis=1)
    with pytest.warns(ReliabilityWarning, match="far off"):
        result = estimate_accuracy(y, given)
    assert result.low < np.mean(given.argmax(axis=1) == age) < result.high


def test_few_exact_labels_leave_the_interval_wide():
    few, many = (estimate_accuracy(vague_where(rows >= n), proba) for n in (16, 600))
    assert few.low < hits.mean() < few.high
    assert few.high - few.low > 2 * (many.high - many.low)


def test_a_site_with_exact_labels_is_measured():
    y = np.where((sites == 0)[:, None], one_hot[truth], uniform)
    by_site = estimate_accuracy(y, proba, sites=sites).by_site
    assert by_site["0"]["accuracy"].value == pytest.approx(hits[sites == 0].mean())
    assert [by_site[site]["accuracy"].measured for site in "01"] == [True, False]


def audit(rows):
    return dict(zip(rows.tolist(), truth[rows].tolist(), strict=True))


@pytest.mark.untraced
def test_an_audit_holds_even_then_and_for_each_class():
    held, widths, alone, estimates = [], [], [], []
    true = np.r_[hits[:300].mean(), recall_score(truth[:300], predicted[:300], average=None)]
    for seed in range(25):
        chosen = np.random.default_rng(seed).choice(300, 40, replace=False)
        result = estimate_accuracy(plausible[:300], proba[:300], audited=audit(chosen))
        figures = [result.accuracy, *(row["recall"] for row in result.by_class.values())]
        held.append([f.low <= value <= f.high for f, value in zip(figures, true, strict=True)])
        widths.append([f.high - f.low for f in figures])
        alone.append(np.ptp(binomtest(hits[chosen].sum(), 40).proportion_ci(0.9, "wilson")))
        estimates.append([f.value for f in figures])
        assert result.confusion.trace() == pytest.approx(300 * result.estimate, abs=0.01)
    assert min(np.mean(held, axis=0)[0], np.mean(held)) > 0.82
    assert np.mean(widths, axis=0)[0] < 1.02 * np.mean(alone)
    assert np.mean(widths) < 0.5  # five examples of a class would give 0.56
    assert_allclose(np.mean(estimates, axis=0)[0], true[0], atol=0.03)
    assert abs(np.mean(estimates) - true.mean()) < 0.04


def test_an_audit_of_everything_leaves_no_doubt():
    whole = estimate_accuracy(plausible[:200], proba[:200], audited=audit(rows[:200]))
    assert_allclose([whole.low, whole.estimate, whole.high], hits[:200].mean())
    assert_allclose(whole.recall, recall_score(truth[:200], predicted[:200], average=None))
    assert (whole.accuracy.basis, whole.n_audited) == ("audited", 200)


def test_an_audit_whose_answers_became_labels_does_not_vouch_for_the_others():
    y, verified = np.where((rows < 60)[:, None], one_hot[truth], plausible), rows < 60
    result = estimate_accuracy(y, proba, verified=verified, audited=audit(rows[:60]))
    assert result.estimate == pytest.approx(hits[:60].mean())
    with pytest.raises(ValueError, match="contradicts the verified label of example 0"):
        estimate_accuracy(y, proba, verified=verified, audited={0: (truth[0] + 1) % 8})


def test_an_audit_in_a_series_goes_by_the_index_of_y():
    y = pd.Series(truth, rows[::-1])
    assert estimate_accuracy(y, proba, audited=y[:50]).estimate == pytest.approx(hits.mean())
    with pytest.raises(ValueError, match="pass a dict"):
        estimate_accuracy(y, proba, audited=pd.Series([1], ["x"]))


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"proba": 2 * proba}, "sum to 1"),
        ({"proba": proba[:10]}, "inconsistent"),
        ({"y": [0] * 1200, "proba": np.ones((1200, 1))}, "at least two classes"),
        ({"y": uniform * (rows != 7)[:, None]}, "example 7"),
        ({"groups": rows[:10]}, "groups has 10"),
        ({"verified": rows == 3}, "several labels.*example 3"),
        ({"verified": rows}, "must be a mask"),
        ({"audited": {0: 1, 1: 1}}, "audit of 2 is too small"),
        ({"audited": [1, 2]}, "must map row numbers"),
        ({"audited": {2000: 1}}, "key 2000"),
        ({"audited": pd.Series([1, 1], [0, 0])}, "twice"),
        ({"audited": {0: 11}}, "one of the classes"),
        ({"confidence_level": 90}, "confidence_level"),
    ],
)
def test_bad_input_is_named(changes, message):
    with pytest.raises(ValueError, match=message):
        estimate_accuracy(**{"y": uniform, "proba": proba} | changes)


def test_the_scorer_gives_the_estimate():
    score = get_scorer("estimated_accuracy")(Known().fit(proba, None), proba, uniform)
    assert score == pytest.approx(estimate_accuracy(uniform, proba).estimate)


def test_the_curve_of_weak_labels_follows_that_of_true_ones():
    weak = AbstentionDisplay.from_predictions(uniform, proba, name="weak")
    exact = AbstentionDisplay.from_predictions(truth, proba, ax=weak.ax_)
    assert exact.accuracy[599] == pytest.approx(hits[proba.max(axis=1).argsort()[600:]].mean())
    assert_allclose(weak.accuracy[200:], exact.accuracy[200:], atol=0.04)
    with pytest.warns(ReliabilityWarning, match="curve may be far off"):
        AbstentionDisplay.from_predictions(plausible, proba, ax=weak.ax_)
