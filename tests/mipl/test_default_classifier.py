from itertools import product

import numpy as np
import pytest
import torch
from helpers import each_classifier, quick, seeded, small_bags, untrained_net
from numpy.testing import assert_allclose, assert_array_equal
from scipy.sparse import csr_array
from scipy.special import softmax
from scipy.stats import skew
from sklearn.linear_model import Ridge

from skmipl import Bags, ELIMIPLClassifier, MIPLClassifier
from skmipl._core.classifier import TrainingSet
from skmipl._evidence.selection import Selector
from skmipl._labels.calibration import calibrate
from skmipl._training.leave_one_out import leave_one_out_guess
from skmipl._training.scaled_bags import ScaledBags
from skmipl._training.scaling import Scaling, measure
from skmipl._utils.ridge import LeaveOut
from skmipl.datasets import make_candidates, make_mipl_bags
from skmipl.miml._network import odds_against_the_rest
from skmipl.nn._encoders import Dense

X, S, TARGET = small_bags()
TOY = make_mipl_bags(n_bags=150, n_classes=3, random_state=0)
NAMES = np.array(["ant", "bee", "cow"])


@pytest.fixture(scope="module")
def fitted():
    return seeded(MIPLClassifier, classes=NAMES, max_epochs=40, embedding_dim=64).fit(
        TOY.data, TOY.candidates
    )


def first_stage(bags, candidates, groups=None):
    examples = TrainingSet(bags := Bags(bags), candidates == 1, np.ones(len(bags)), groups)
    scaling = Scaling(bags.instance_shape, *measure(bags, bags.instance_shape))
    return leave_one_out_guess(ScaledBags.of(bags, scaling), examples, seed=0).weights


def test_a_logit_adds_up_every_labelling_with_a_positive_instance():
    model = quick(MIPLClassifier).fit(X, S)
    odds = np.expm1(model.instance_scores([X[3]])[0])
    masks = [np.array(mask) for mask in product([False, True], repeat=5) if any(mask)]
    expected = sum(odds[mask].prod(axis=0) for mask in masks)
    assert_allclose(model.predict_proba([X[3]])[0], expected / expected.sum())


def test_the_loss_is_that_of_the_candidates_under_a_fading_prior():
    model = quick(MIPLClassifier, instance_fraction=1, dropout=0.0, augmentation=None, max_epochs=4)
    net, data = untrained_net(model, X, S)
    objective, batch = net.criterion_, data.gather(np.arange(12))
    prior = objective.label_weights.clamp(min=1e-6).numpy() ** 0.75 * S
    objective.epoch = 1
    proba = net.module_(batch.instances, batch.segments).logits.softmax(dim=1).detach().numpy()
    expected = -np.log((proba * prior).sum(axis=1) / prior.sum(axis=1)).mean()
    assert_allclose(objective(net.module_, batch)[0].item(), expected, rtol=1e-4)


@pytest.mark.parametrize("groups", [None, np.array([2, 0, 1, 0, 2, 3, 3, 1, 2])])
def test_left_out_predictions_are_those_of_refitting(groups):
    rng, units = np.random.default_rng(0), np.arange(9) if groups is None else groups
    features, targets, weight = rng.normal(size=(9, 4)), rng.random((9, 2)), rng.random(9)
    expected = [
        Ridge(2).fit(features, targets, weight * (units != unit)).predict(features[[row]])[0]
        for row, unit in enumerate(units)
    ]
    assert_allclose(LeaveOut(features, weight, 2, groups)(csr_array(targets)), expected, atol=1e-4)


def test_the_first_stage_is_trusted_only_if_it_predicts_the_candidates():
    weights = first_stage(TOY.data, TOY.candidates)
    assert weights[np.arange(150), TOY.target].mean() > 0.85
    unrelated = np.random.default_rng(0).permutation(TOY.candidates)
    assert first_stage(TOY.data, unrelated).max(axis=1).mean() < 0.65


def test_calibration_softens_a_model_that_has_memorised_noise():
    unrelated = np.random.default_rng(0).permutation(TOY.target)
    with pytest.warns(UserWarning, match="MIPLClassifier has learnt nothing"):
        fitted = seeded(MIPLClassifier, calibration_fraction=0.3, max_epochs=30).fit(
            TOY.data, unrelated
        )
    sharpness = fitted.net_.module_.sharpness.item()
    totals = np.array([scores.sum(axis=0) for scores in fitted.instance_scores(TOY.data)])
    assert sharpness < 0.5
    expected = softmax(sharpness * np.log(np.expm1(totals)), axis=1)
    assert_allclose(fitted.predict_proba(TOY.data), expected, atol=1e-9)


def test_bags_held_out_for_calibration_give_no_gradient():
    net, data = untrained_net(quick(MIPLClassifier), TOY.data, TOY.candidates)
    waiting = net.criterion_.waiting.numpy()
    assert waiting.sum() == 15
    assert net.criterion_(net.module_, data.gather(np.flatnonzero(waiting)))[0] == 0
    assert net.criterion_(net.module_, data.gather(np.flatnonzero(~waiting)))[0] > 0


def test_selection_keeps_what_mattered_and_samples_the_rest():
    bags = [np.arange(1000.0)[:, None], np.zeros((5, 1))]
    _, data = untrained_net(quick(ELIMIPLClassifier, standardize=False), bags, [0, 1])
    selector = Selector(data, share=0.3, seed=0)
    selector.importance[:1000] = 1e-9
    selector.importance[777] = 1
    selector.update_chances()
    batch = data.gather(np.array([1, 0]))
    some = selector.select(batch, data)
    assert_array_equal(some.ids[:5], range(1000, 1005))
    assert_array_equal(some.instances[5:, 0], some.ids[5:])
    assert some.weights[some.ids == 777] == 1
    assert 60 < len(some.ids) < 130


def test_long_tails_are_tamed_and_rare_values_survive():
    values = np.column_stack([np.random.default_rng(0).lognormal(size=1200), np.arange(1200) == 5])
    model = quick(MIPLClassifier).fit(values.reshape(12, 100, 2), S)
    scaled = Scaling((2,), *model._moments_)(values, torch.float64).numpy()
    assert skew(scaled[:, 0]) < skew(values[:, 0]) / 2
    assert_array_equal(scaled[:, 0].argsort(), values[:, 0].argsort())
    assert scaled[5, 1] > scaled[6, 1] + 1


def test_a_network_of_an_ensemble_stops_once_its_loss_has_settled(tmp_path):
    model = seeded(MIPLClassifier, in_ensemble=True, max_epochs=50, embedding_dim=32)
    model.set_params(calibration_fraction=0, checkpoint=tmp_path)
    proba = model.fit(TOY.data[:72], TOY.candidates[:72]).predict_proba(TOY.data)
    assert model.n_iter_ < 45
    assert model.score(TOY.data[72:], TOY.target[72:]) > 0.9
    assert_array_equal(model.fit(TOY.data[:72], TOY.candidates[:72]).predict_proba(TOY.data), proba)
    model.set_params(max_epochs="auto", checkpoint=None, batch_size=1, init="uniform")
    assert model.fit(np.ones((40, 1, 1, 2, 2)), np.arange(40) % 2).n_iter_ == 15  # not 19


def test_known_labels_choose_the_class_of_the_instances(fitted):
    proba, scores = fitted.explain(TOY.data[:20])
    assert_array_equal(proba, fitted.predict_proba(TOY.data[:20]))
    other = NAMES[(TOY.target[:20] + 1) % 3]
    told = fitted.predict_instances(TOY.data[:20], other, min_proba=0)
    assert [set(labels) for labels in told] == [{name} for name in other]
    columns = fitted._label_instances(scores[0], proba[0])
    assert_array_equal(
        np.r_[NAMES, ["-"]][columns], fitted.predict_instances(TOY.data[:1], background="-")[0]
    )


def test_instances_are_labelled_with_text_or_as_background(fitted):
    planted = zip(TOY.positive, NAMES[TOY.target], strict=True)
    truth = np.concatenate([np.where(mask, name, "background") for mask, name in planted])
    named = np.concatenate(fitted.predict_instances(TOY.data, background="background"))
    assert np.mean(named == truth) > 0.93 > np.mean(truth == "background")
    for background in None, -1:
        labels = np.concatenate(fitted.predict_instances(TOY.data, background=background))
        assert labels.tolist() == [background if n == "background" else n for n in named]
    with pytest.raises(ValueError, match="background='bee' is one of the classes"):
        fitted.predict_instances(TOY.data, background="bee")


@pytest.mark.parametrize(
    "bags",
    [np.ones((12, 3, 2)), np.ones((12, 2, 100)), np.ones((12, 1, 1, 9, 9)), np.eye(12)[:, None]],
)
def test_identical_or_tiny_bags_give_probabilities(bags):
    assert_allclose(quick(MIPLClassifier).fit(bags, S).predict_proba(bags).sum(axis=1), 1)


@each_classifier("init")
def test_init_sets_the_first_label_weights(cls):
    net, _ = untrained_net(quick(cls, init="leave_one_out"), TOY.data, TOY.candidates)
    assert net.criterion_.label_weights[np.arange(150), TOY.target].mean() > 0.85


def test_bags_of_one_group_do_not_confirm_each_other():
    rng, groups = np.random.default_rng(0), np.arange(120) // 6
    bags = Bags(3 * rng.normal(size=(20, 1, 8))[groups] + rng.normal(size=(120, 10, 8)))
    candidates = make_candidates(rng.permutation(20) % 5, random_state=0)[groups] == 1
    apart, together = (first_stage(bags, candidates, given) for given in (None, groups))
    assert together.max(axis=1).mean() < 0.8 < 0.9 < apart.max(axis=1).mean()


def test_calibration_never_holds_out_a_whole_class():
    data = make_mipl_bags(n_bags=200, random_state=0)
    model = quick(MIPLClassifier).fit(data.data, data.candidates, groups=data.target)
    assert model.net_.module_.sharpness == 1


def test_early_stopping_calibrates_on_its_validation_bags():
    model = quick(MIPLClassifier, early_stopping=True, validation_fraction=0.3, max_epochs=8)
    assert model.fit(TOY.data, TOY.candidates).net_.module_.sharpness > 1


def test_bags_of_one_hospital_do_inform_each_other():
    rng, groups = np.random.default_rng(0), np.arange(120) // 20
    bags = Bags(3 * rng.normal(size=(6, 1, 8))[groups] + rng.normal(size=(120, 10, 8)))
    weights = first_stage(bags, make_candidates(groups, random_state=0), groups)
    assert weights[np.arange(120), groups].mean() > 0.9


def test_wide_features_of_one_unit_keep_the_root_of_their_relative_spread():
    values = np.random.default_rng(0).normal(size=(1200, 70))
    for first, expected in (9, 3), (1e4, 1):
        values[:, 0] *= first / values[:, 0].std()
        model = quick(MIPLClassifier, init="uniform").fit(values.reshape(12, 100, 70), S)
        spread = Scaling((70,), *model._moments_)(values).numpy().std(axis=0)
        assert spread[0] / spread[1:].mean() == pytest.approx(expected, rel=0.02)


def test_dropout_hides_its_share_and_keeps_the_mean():
    layers = Dense(1, [999], 0.3, smooth=True)
    kept = layers[-1](torch.ones(301, 999))
    assert (kept == 0).float().mean() == pytest.approx(0.3, abs=0.005)
    assert kept.mean() == pytest.approx(1, abs=0.01)


def test_without_held_out_bags_the_first_stage_says_that_nothing_was_learnt():
    quick(MIPLClassifier).fit(TOY.data[:90], TOY.candidates[:90])
    with pytest.warns(UserWarning, match="learnt nothing"):
        quick(MIPLClassifier).fit(
            TOY.data[:90], np.random.default_rng(0).permutation(TOY.candidates[:90])
        )


def test_candidates_alone_reveal_overconfidence():
    rng = np.random.default_rng(0)
    logits = 2 * rng.normal(size=(4000, 6))
    candidates = make_candidates((logits + rng.gumbel(size=logits.shape)).argmax(1), random_state=0)
    found = calibrate(2 * logits[None], candidates == 1, np.ones(4000), strength=11)
    assert found.factors == pytest.approx([0.5], abs=0.06)


def test_offsets_let_a_class_win_when_no_other_shows():
    labels = np.eye(2)[np.arange(100) % 2]
    logits = np.column_stack([np.where(labels[:, 0], 6.0, 1.0), np.zeros(100)])
    offsets = calibrate(logits[None], labels, np.ones(100), strength=1e6, spread=3).offsets
    assert_array_equal((logits + offsets).argmax(axis=1), labels.argmax(axis=1))


def test_the_odds_of_a_class_against_the_rest_do_not_cancel():
    logits = torch.tensor([[0.5, -1, 2], [80, 0, 30], [-80, -3, -90]], dtype=torch.float64)
    both = torch.cat([logits, torch.zeros(3, 1)], dim=1)
    rest = torch.stack([both[:, np.arange(4) != c].logsumexp(dim=1) for c in range(3)], dim=1)
    assert_allclose(odds_against_the_rest(logits.float()), logits - rest, atol=1e-3)
