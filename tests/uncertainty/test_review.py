import numpy as np
from calibrated import one_hot, proba, rows, scores, truth, uniform, vague_where
from scipy.special import softmax
from sklearn.metrics import roc_auc_score

from skmipl.datasets import make_candidates
from skmipl.uncertainty import find_label_issues, review_order, settle_labels

chance = np.random.default_rng(1).random(1200)


def test_sets_that_miss_the_truth_are_found_and_settled_outside():
    sharp = softmax(4 * scores, axis=1)
    right = (4 * scores + np.random.default_rng(2).gumbel(size=scores.shape)).argmax(axis=1)
    y = make_candidates(np.where(rows < 300, (right + 1 + rows % 7) % 8, right), random_state=0)
    missed = y[rows, right] == 0
    assert roc_auc_score(missed, find_label_issues(y, sharp, return_scores=True)) > 0.95
    assert missed[find_label_issues(y, sharp)].mean() > 0.85
    assert np.mean((settle_labels(y, sharp).labels == right)[missed]) > 0.6


def test_the_queue_starts_with_wrongly_settled_labels():
    y = make_candidates(truth, random_state=0)
    wrong, order = (y * proba).argmax(axis=1) != truth, review_order(y, proba)
    assert sorted(order) == rows.tolist()
    assert wrong[order[:120]].mean() > 3 * wrong.mean()


def test_unlabelled_examples_are_uncertain_and_come_early():
    y = np.where((rows < 60)[:, None], 1, vague_where(chance < 0.7))
    settled = settle_labels(y, proba)
    assert len(set(settled.labels[:60])) == 8
    assert abs(settled.confidence[:60].mean() - np.mean(settled.labels[:60] == truth[:60])) < 0.12
    assert np.median(settled.order.argsort()[:60]) < 300


def test_an_experts_answers_are_final_and_leave_the_queue():
    y, verified = np.where((rows < 50)[:, None], one_hot[truth], uniform), rows < 50
    odd = int(proba[50].argmin())
    settled = settle_labels(y, proba, verified=verified, audited={50: odd})
    assert settled.labels[:51].tolist() == [*truth[:50], odd]
    assert (settled.confidence[:51] == 1).all()
    assert sorted(settled.order) == rows[51:].tolist()
    assert not find_label_issues(y, proba, verified=verified, return_scores=True)[:50].any()


def test_the_queue_turns_to_sites_without_precise_labels_and_to_new_patients():
    sites, patients = rows % 6, rows % 300
    y = vague_where((sites == 0) | (chance < 0.5))
    first = review_order(y, proba, groups=patients, sites=sites)[:30]
    assert (sites[first] == 0).mean() > 0.9
    assert len(set(patients[first])) == 30
