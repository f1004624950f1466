"""The default classifier on labels as people give them."""

import pickle

import numpy as np
import pytest
from helpers import haystack
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.metrics import recall_score

from skmipl import AutoMIPLClassifier, CrowdClassifier, KernelRidgeClassifier, SummaryClassifier
from skmipl.datasets import make_candidates
from skmipl.exceptions import FitWarning
from skmipl.inspection import LabelProcessDisplay


def clusters(n, n_classes=4, apart=3.0, seed=0, shares=None):
    rng = np.random.default_rng(seed)
    truth = rng.choice(n_classes, n, p=shares)
    return rng.normal(size=(n, 8)) + apart * np.eye(8)[truth], truth


def fit(X, y, options=(), **known):
    return AutoMIPLClassifier(random_state=0, **dict(options)).fit(X, y, **known)


def families(truth, is_vague):
    """Classes come in pairs, and a vague label names the pair."""
    return np.where(is_vague[:, None], np.arange(4) // 2 == truth[:, None] // 2, np.eye(4)[truth])


X, TRUTH = clusters(400)
NEW, NEW_TRUTH = clusters(500, seed=1)
CHANCE = np.random.default_rng(2).random(400)


def test_a_usual_class_that_is_seldom_named_is_found_and_said():
    model = fit(X, families(TRUTH, np.where(TRUTH % 2, 0.4, 0.95) > CHANCE))
    process = model.label_process_
    assert (process.kind, process.miss_rate) == ("recurring", 0)
    assert_allclose(process.exact_rates, [0.05, 0.6, 0.05, 0.6], atol=0.13)
    assert "more often than others" in str(process)
    assert "is named exactly" in str(process)
    assert model.score(NEW, NEW_TRUTH) > 0.92
    axes = LabelProcessDisplay.from_estimator(model).ax_
    assert_array_equal(axes.images[0].get_array(), process.inclusion)
    assert axes.get_title().replace("\n", " ") == str(process)


def test_a_source_of_vague_labels_does_not_become_a_class():
    shifted = X + 4 * np.eye(8)[7] * (is_vague := CHANCE < 0.75)[:, None]
    model = fit(shifted, families(TRUTH, is_vague))
    assert "such as their source" in str(model.label_process_)
    assert np.mean(model.transduction_ == TRUTH) > 0.93


def test_a_settled_label_leaves_a_set_that_missed_unless_it_is_verified():
    rows, truth = clusters(400, 6, apart=4.5)
    said = np.where(CHANCE < 0.25, (truth + 1 + np.arange(400) % 5) % 6, truth)
    sets = make_candidates(said, random_state=0)
    verified = np.arange(400) == np.flatnonzero(said != truth)[0]
    sets[verified] = np.eye(6)[said[verified]]
    missed = sets[np.arange(400), truth] == 0
    model = fit(rows, sets, verified=verified)
    assert model.label_process_.miss_rate == pytest.approx(missed.mean(), abs=0.06)
    assert "miss the true class" in str(model.label_process_)
    assert np.mean((model.transduction_ == truth)[missed]) > 0.8
    assert_array_equal(model.label_distributions_[verified], sets[verified])


def test_uniform_sets_are_taken_as_they_are():
    model = fit(X, sets := make_candidates(TRUTH, random_state=0))
    assert (model.label_process_.kind, model.label_process_.miss_rate) == ("uniform", 0)
    assert not model.label_distributions_[sets == 0].any()
    assert not hasattr(model, "instance_scores")
    assert_allclose(model.predict_proba(sparse.csr_array(NEW)), model.predict_proba(NEW))
    for fold, (_, test) in zip(model.oof_proba_.models, model.oof_proba_.folds, strict=True):
        assert_allclose(fold.predict_proba(X[test]), model.oof_proba_[test], atol=1e-3)


def test_a_class_that_follows_another_is_told_from_it():
    rows, truth = clusters(500, 6, apart=2.5)
    chances = 0.15 + 0.75 * np.eye(6)[(truth + 1) % 6] + np.eye(6)[truth]
    model = fit(rows, np.random.default_rng(0).random((500, 6)) < chances)
    assert model.label_process_.kind == "companions"
    assert "Most of all" in str(model.label_process_)
    assert_allclose(np.roll(model.label_process_.inclusion, -1, 1).diagonal(), 0.9, atol=0.12)
    assert np.mean(model.transduction_ == truth) > 0.92


def test_unlabelled_examples_do_no_harm_and_are_settled_one_by_one():
    y = np.where(CHANCE[:, None] < 0.92, 1, np.eye(4)[TRUTH])
    model, exact = fit(X, y), y.sum(axis=1) == 1
    assert model.score(NEW, NEW_TRUTH) >= fit(X[exact], y[exact]).score(NEW, NEW_TRUTH)
    assert np.mean(model.transduction_ == TRUTH) > 0.9


def test_a_class_that_every_set_names_does_not_swallow_the_others():
    model = fit(X[:150], [{"abcd"[label], "benign"} for label in TRUTH[:150]])
    assert np.mean(model.predict(NEW) == np.array(list("abcd"))[NEW_TRUTH]) > 0.88
    assert "'benign' is in 100%" in str(model.label_process_)


def test_families_without_an_exact_label_are_named_and_not_divided():
    with pytest.warns(FitWarning, match="classes [02], [13] always appear together"):
        proba = fit(X[:150], families(TRUTH[:150], np.ones(150, bool))).predict_proba(NEW)
    assert_allclose(proba[:, ::2], proba[:, 1::2], atol=0.02)
    assert np.mean(proba.argmax(axis=1) // 2 == NEW_TRUTH // 2) > 0.9


def test_balancing_finds_a_rare_class_and_leaves_the_labels_alone():
    rows, truth = clusters(300, 2, apart=1.2, shares=[0.88, 0.12])
    new, new_truth = clusters(1000, 2, apart=1.2, seed=1)
    plain, balanced = (fit(rows, truth, {"class_weight": w}) for w in (None, "balanced"))
    found = [recall_score(new_truth, m.predict(new), average=None) for m in (plain, balanced)]
    assert found[0][1] < 0.55 < 0.65 < found[1].min()
    assert_array_equal(balanced.transduction_, truth)


def test_known_shares_correct_a_class_that_people_overuse():
    said = np.where((TRUTH == 1) & (CHANCE < 0.5), 0, TRUTH)
    shares = dict.fromkeys(range(4), 1)
    plain, told = (fit(X, said, {"class_shares": s}) for s in (None, shares))
    assert told.score(NEW, NEW_TRUTH) > plain.score(NEW, NEW_TRUTH) + 0.05
    assert np.mean(told.transduction_ == TRUTH) > np.mean(said == TRUTH)


def test_sites_shape_the_folds_but_never_tell_the_class():
    sites, y = np.arange(120) % 12, np.arange(120) % 2
    signature = np.random.default_rng(0).normal(size=(12, 40))
    rows = 3 * signature[sites] + np.random.default_rng(1).normal(size=(120, 40))
    with pytest.warns(FitWarning, match="learnt nothing"):
        model = fit(rows, y, sites=sites, sample_weight=np.arange(120) > 0)
    assert model.oof_proba_.folds.by_site
    assert np.mean(model.oof_proba_.argmax(axis=1) == y) < 0.7
    assert not fit(rows, y, sites=np.zeros(120)).oof_proba_.folds.by_site


def test_identical_bags_stay_on_one_side():
    bags = np.random.default_rng(0).normal(size=(40, 4, 6))
    with pytest.warns(FitWarning, match="learnt nothing") as record:
        model = fit(np.concatenate([bags, bags]), np.arange(80) % 2)
    assert len(record) == 1
    assert_array_equal(*np.split(model.oof_proba_.folds.fold, 2))
    assert model.oof_proba_.max(axis=1).mean() < 0.65


@pytest.mark.parametrize(
    ("options", "known", "cause"),
    [
        ({}, {"verified": [True] * 30}, "several labels, or none, for the verified examples"),
        ({}, {"verified": range(30)}, "must be a mask"),
        ({}, {"sites": [1, 2]}, "sites has 2"),
        ({"class_shares": {0: 1}}, {}, "no share for the classes 1, 2, 3"),
        ({"class_shares": [1, 1, 1, 0]}, {}, "a positive number for each of the 4"),
        ({"class_shares": [99, 1, 1, 1]}, {}, "gives 0 97%, but by the labels"),
        ({"class_weight": {"x": 2}}, {}, "class_weight has the key 'x'"),
    ],
)
def test_bad_input_is_named(options, known, cause):
    with pytest.raises(ValueError, match=cause):
        fit(X[:30], families(TRUTH[:30], CHANCE[:30] < 0.5), options, **known)


def test_no_network_is_trained_where_summaries_suffice_yet_instances_have_evidence():
    rng, truth = np.random.default_rng(0), np.arange(90) % 3
    bags = rng.normal(size=(90, 20, 6))
    bags[np.arange(90), :8, truth] += 5
    model = fit(bags, truth)
    assert list(model.estimators_) == ["summaries"]
    found = np.array(model.predict_instances(bags, background=-1))
    assert np.mean(found[:, :8] == truth[:, None]) > 0.9
    assert np.mean(found[:, 8:] == -1) > 0.9
    assert np.mean([share[:8].sum() for share in model.attention(bags)]) > 0.8
    assert len(model.embed(bags)) == 90


def test_networks_are_trained_where_one_instance_decides():
    bags, candidates, truth = haystack(90, 400, 24)
    model = fit(bags[:60], candidates[:60], {"max_epochs": 16, "cv": 2, "device": "cpu"})
    assert len(model.estimators_["network"]) == 2
    proba, evidence = model.explain(bags[60:])
    assert_allclose(pickle.loads(pickle.dumps(model)).predict_proba(bags[60:]), proba, atol=1e-6)
    assert np.mean(proba.argmax(axis=1) == truth[60:]) > 0.7
    assert (
        np.mean([own[:, c].argmax() == 0 for own, c in zip(evidence, truth[60:], strict=True)])
        > 0.7
    )
    assert np.mean([share.argmax() == 0 for share in model.attention(bags[60:])]) > 0.7
    assert model.embed(bags[:2]).shape == (2, 160)


def test_it_learns_from_votes():
    rng = np.random.default_rng(0)
    votes = np.where(rng.random((150, 3)) < 0.7, TRUTH[:150, None], rng.integers(4, size=(150, 3)))
    model = CrowdClassifier(AutoMIPLClassifier(random_state=0)).fit(X[:150], votes)
    assert model.score(NEW, NEW_TRUTH) > 0.9


@pytest.mark.parametrize("model", [SummaryClassifier(), KernelRidgeClassifier(reduction="mean")])
def test_a_stored_kernel_holds_no_bag_of_one_instance(model):
    bags = X[:40, None]
    landmarks = model.fit(bags, TRUTH[:40])._regressor_[0][:, :8]
    scaled = (X[:40] - X[:40].mean(axis=0)) / X[:40].std(axis=0)
    unit = [rows / np.linalg.norm(rows, axis=1, keepdims=True) for rows in (landmarks, scaled)]
    assert (unit[0] @ unit[1].T).max() < 0.999


def test_the_display_needs_a_stack():
    with pytest.raises(ValueError, match="holds no label_process_"):
        LabelProcessDisplay.from_estimator(KernelRidgeClassifier())


def fit_four_of_five_candidates(apart, seed):
    """Return the recall of each of five uneven classes, which three instances of a bag show."""
    rng = np.random.default_rng(seed)
    truth = rng.choice(5, 550, p=[0.4, 0.25, 0.17, 0.11, 0.07])
    kinds = rng.integers(10, 20, size=(550, 20))
    kinds[:, :3] = 2 * truth[:, None] + rng.integers(2, size=(550, 3))
    bags = apart * rng.normal(size=(20, 16))[kinds] + rng.normal(size=(550, 20, 16))
    model = fit(bags[:250], make_candidates(truth[:250], r=3, random_state=seed), {"device": "cpu"})
    return recall_score(truth[250:], model.predict(bags[250:]), average=None)


def test_confident_networks_do_not_give_up_the_commonest_class():
    assert fit_four_of_five_candidates(apart=1.1, seed=0)[0] > 0.85


def test_large_candidate_sets_do_not_make_weak_summaries_look_sufficient():
    assert fit_four_of_five_candidates(apart=0.9, seed=6).mean() > 0.75
