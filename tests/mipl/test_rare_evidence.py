import pickle

import numpy as np
import pytest
import torch
from helpers import haystack, quick, seeded, untrained_net, write_folder
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import softmax
from sklearn.base import clone

from skmipl import Bags, MIPLClassifier
from skmipl._core.classifier import TrainingSet
from skmipl._evidence.survey import survey
from skmipl._training import batches
from skmipl._training.checkpoint import CheckpointFile
from skmipl.datasets import load_bag_folder, make_mipl_bags

X, S, TARGET = haystack(180, 800, 24, n_classes=6)
FEW = haystack(12, 400, 4)[:2]


@pytest.fixture(scope="module")
def found():
    return survey(TrainingSet(Bags(X), S > 0, np.ones(len(S)), None), seed=0)


@pytest.fixture(scope="module")
def fitted(found):
    return seeded(MIPLClassifier, max_epochs=24, embedding_dim=48).fit(found.bags, S)


def test_one_instance_among_hundreds_is_found_in_bags_of_any_size(fitted):
    assert fitted.rare_evidence_
    for size in 3, 4000:
        bags, _, target = haystack(30, size, 24, seed=1, n_classes=6)
        assert fitted.score(bags, target) >= 0.9
        found = fitted.predict_instances(bags, background=-1)
        assert np.mean([labels[0] for labels in found] == target) >= 0.8


def test_a_logit_counts_the_sixteen_highest_scores_and_is_stored(fitted):
    network = fitted.net_.module_
    totals = np.sort(fitted.instance_scores(X[:5]), axis=1)[:, -16:].sum(axis=1)
    logits = network.sharpness.item() * (np.log(np.expm1(totals)) + network.offset.numpy())
    assert network.offset.any()
    assert_allclose(pickle.loads(pickle.dumps(fitted)).predict_proba(X[:5]), softmax(logits, 1))


def test_folds_share_what_needs_no_labels(found, monkeypatch):
    assert found.rare
    assert np.mean(found.scores[-1].argmax(axis=1) == TARGET) > 0.6
    for name in "screen.count_cells", "classifier.measure_gently":
        monkeypatch.setattr(f"skmipl._evidence.{name}", None)
    monkeypatch.setattr("skmipl._training.leave_one_out._features", None)
    train, test = np.split(np.random.default_rng(0).permutation(len(S)), [150])
    model = seeded(MIPLClassifier, max_epochs=40, embedding_dim=32, in_ensemble=True)
    model.fit(pickle.loads(pickle.dumps(found.bags[train])), S[train])
    assert model.score(found.bags[test], TARGET[test]) >= 0.85


def test_a_warm_start_stays_with_rare_evidence(fitted):
    model = pickle.loads(pickle.dumps(fitted)).set_params(warm_start=True, max_epochs=2)
    assert model.fit(X[:60], S[:60]).rare_evidence_
    assert model.score(X[60:], TARGET[60:]) >= 0.9


def test_the_loss_asks_for_a_candidate_and_no_other_class_or_background():
    model = quick(MIPLClassifier, dropout=0.0, augmentation=None)
    net, data = untrained_net(model, *FEW)
    objective, batch = net.criterion_, data.gather(np.arange(12))
    objective.epoch = 3  # the prior has faded
    evidence = net.module_.instance_scores(net.module_.encoder(batch.instances), batch.segments)
    evidence = evidence.detach().numpy().reshape(12, 128, 3)
    chosen = objective.working.is_chosen.reshape(12, 128, 1)
    totals = (evidence * chosen).sum(axis=1)
    present = np.log((np.expm1(totals) * FEW[1]).sum(axis=1) / 2) - totals.sum(axis=1)
    background = (evidence * ~chosen).sum(axis=(1, 2)) / (~chosen).sum(axis=(1, 2))
    loss = objective(net.module_, batch)[0].item()
    assert loss == pytest.approx(np.mean(20 * background - present), rel=1e-4)


def test_common_evidence_in_large_bags_is_learnt_from_a_sample():
    toy = make_mipl_bags(n_bags=90, n_classes=3, positive_fraction=0.3, random_state=0)
    bags = [np.tile(bag, (60, 1)) for bag in toy.data]
    model = seeded(MIPLClassifier, max_epochs=8, embedding_dim=32, batch_size=6)
    assert not model.fit(bags[:60], toy.candidates[:60]).rare_evidence_
    assert model.score(bags[60:], toy.target[60:]) >= 0.9
    assert untrained_net(model, bags[:60], toy.candidates[:60])[1].sizes.max() == 512


@pytest.mark.parametrize("init", ["leave_one_out", "uniform"])
def test_files_and_interruptions_change_nothing(init, tmp_path, monkeypatch):
    bags, y, _ = haystack(9, 600, 4)
    bags[0] = bags[0][:2]
    model = quick(MIPLClassifier, max_epochs=7, init=init)
    expected = clone(model).fit(bags, y)
    assert expected.rare_evidence_ == (init != "uniform")
    lazy, save = (
        load_bag_folder(write_folder(tmp_path / "bags", bags, y, ".npy")).data,
        CheckpointFile.save,
    )

    def save_and_die(self, state):
        save(self, state)
        if len(state["history"]) == 4:
            raise TimeoutError

    for room in 0, 4 * 4 * 9 * 512:  # for no instances, and for the working set alone
        monkeypatch.setattr(batches, "RESIDENT_BYTES", room)
        monkeypatch.setattr(CheckpointFile, "save", save_and_die)
        model.set_params(checkpoint=tmp_path / str(room))
        with pytest.raises(TimeoutError):
            model.fit(lazy, y)
        assert_array_equal(model.fit(lazy, y).predict_proba(bags), expected.predict_proba(bags))


def test_an_older_checkpoint_keeps_its_scaling_and_whole_bags(tmp_path, monkeypatch):
    data = haystack(6, 600, 65)[:2]
    model = quick(MIPLClassifier, checkpoint=tmp_path)
    with monkeypatch.context() as patch:
        patch.setattr("skmipl._training.scaling.WIDE", 65)
        patch.setattr("skmipl._evidence.losses._MOST_COMMON", 600)
        patch.setattr("skmipl._evidence.losses.find_rare_evidence", lambda *_: None)
        expected = model.fit(*data).predict_proba(data[0])
    (path,) = tmp_path.iterdir()
    del (state := torch.load(path)["state"])["decided"]
    torch.save({"format": 1, "state": state}, path)
    assert_array_equal(model.fit(*data).predict_proba(data[0]), expected)
    assert (model.rare_evidence_, len(model._moments_)) == (False, 3)


@pytest.mark.parametrize("bags", [np.ones((6, 400, 2)), np.arange(9600.0).reshape(6, 400, 1, 2, 2)])
def test_identical_instances_and_images_give_probabilities(bags):
    model = quick(MIPLClassifier).fit(bags, FEW[1][:6])
    assert model.rare_evidence_
    assert_allclose(model.predict_proba(bags).sum(axis=1), 1)
