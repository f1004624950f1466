"""The training core, seen through ELIMIPL."""

import copy
import pickle
import signal
import tracemalloc
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import numpy as np
import pytest
import torch
from helpers import quick, seeded, small_bags
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.model_selection import GridSearchCV
from skorch import callbacks
from torch import nn

from skmipl import ELIMIPLClassifier
from skmipl.metrics import candidate_log_loss
from skmipl.model_selection import CandidateKFold

X, S, TARGET = small_bags()
model = partial(quick, ELIMIPLClassifier)


class Recorder(callbacks.Callback):
    def initialize(self):
        self.batches, self.rates, self.weights = [], [], []

    def on_batch_end(self, net, batch, training, **kwargs):
        if training:
            self.batches.append(batch[0])
            self.rates.append(net.optimizer_.param_groups[0]["lr"])

    def on_epoch_end(self, net, dataset_valid, **kwargs):
        self.weights.append(net.criterion_.label_weights.clone())
        self.held_out = dataset_valid


def record(bags=X, y=S, others=(), **params):
    fitted = model(callbacks=[Recorder(), *others], **params).fit(bags, y)
    return fitted, dict(fitted.net_.callbacks_)["Recorder"]


@pytest.mark.parametrize(("n_bags", "batch_size", "steps"), [(5, 64, 1), (9, 8, 2), (12, 1, 12)])
def test_every_bag_is_trained_on_once_in_every_epoch(n_bags, batch_size, steps):
    _, seen = record(X[:n_bags], S[:n_bags], batch_size=batch_size, max_epochs=2)
    assert len(seen.batches) == 2 * steps
    epochs = torch.cat([batch.index for batch in seen.batches]).view(2, -1).tolist()
    assert sorted(epochs[0]) == sorted(epochs[1]) == list(range(n_bags))
    assert epochs[0] != epochs[1]


def test_a_batch_holds_its_own_bags_within_the_cap():
    _, seen = record(max_batch_instances=8, instance_dropout=0, standardize=False)
    for batch in seen.batches:
        assert len(batch.instances) <= 8 or len(batch) == 1
        assert_allclose(batch.instances, np.concatenate([X[i] for i in batch.index]), rtol=1e-6)
        assert_array_equal(batch.candidates, S[batch.index.numpy()])


def test_sampling_draws_distinct_instances_of_each_bag_anew():
    sizes, kept = [1, 2, 5, 10, 100] * 2, [1, 1, 3, 5, 7] * 2
    bags = [np.c_[np.full(size, bag), np.arange(size)] for bag, size in enumerate(sizes)]
    _, seen = record(bags, S[:10], instance_dropout=0.5, max_bag_instances=7, standardize=False)
    for batch in seen.batches:
        assert_array_equal(batch.instances[:, 0], batch.index[batch.segments.ids])
        assert batch.instances.unique(dim=0)[:, 0].int().bincount().tolist() == kept
    assert len(torch.cat([batch.instances for batch in seen.batches]).unique(dim=0)) > sum(kept)


def test_one_huge_bag_is_not_padded_and_is_predicted_in_chunks():
    bags, y, _ = small_bags([200_000] + [10] * 63, n_features=16)
    model().fit(X, S)  # lazy imports would count as memory
    tracemalloc.start()
    fitted, seen = record(bags, y, max_epochs=1, instance_dropout=0)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 8 * bags[0].nbytes
    assert sum(len(batch.instances) for batch in seen.batches) == 200_630
    whole = fitted.set_params(max_batch_instances=10**6).predict_proba(bags)
    assert_allclose(
        fitted.set_params(max_batch_instances=999).predict_proba(bags), whole, atol=1e-9
    )


def test_a_users_encoder_is_copied_and_sets_the_width():
    encoder = nn.Sequential(nn.LazyLinear(5), nn.BatchNorm1d(5))
    encoder(torch.ones(2, 4))
    before = copy.deepcopy(encoder.state_dict())
    other = small_bags([1] * 9, seed=1)[0]  # the last batch is a single instance
    refitted = model(encoder=encoder, batch_size=8).fit(X, S).fit(other, S[:9])
    fresh = model(encoder=encoder, batch_size=8).fit(other, S[:9])
    torch.testing.assert_close(encoder.state_dict(), before)
    assert fresh.embed(X).shape == (12, 5)
    assert_array_equal(
        pickle.loads(pickle.dumps(refitted)).predict_proba(X), fresh.predict_proba(X)
    )


def test_a_cnn_reads_flat_vectors_as_square_images():
    images = np.random.default_rng(0).integers(256, size=(12, 3, 1, 16, 16), dtype=np.uint8)
    flat = images.reshape(12, 3, -1)
    expected = model().fit(images, S).predict_proba(images)
    assert_array_equal(model(encoder="cnn").fit(flat, S).predict_proba(flat), expected)


def test_standardising_survives_a_large_offset_and_a_constant_feature():
    plain = [np.c_[bag, np.zeros(len(bag))] for bag in X]
    moved = [bag + 1e9 for bag in plain]
    expected = model().fit(plain, S).predict_proba(plain)
    assert_allclose(model().fit(moved, S).predict_proba(moved), expected, atol=1e-4)


def test_a_users_augmentation_sees_training_batches_only():
    blanked = model(augmentation=torch.zeros_like, standardize=False).fit(X, S)
    zeros = [0 * bag for bag in X]
    expected = model(standardize=False).fit(zeros, S).predict_proba(X)
    assert_array_equal(blanked.predict_proba(X), expected)
    assert np.ptp(expected, axis=0).all()


def test_schedules():
    def rates(**params):
        return record(lr=0.1, max_epochs=4, batch_size=6, **params)[1].rates

    assert rates(lr_schedule="constant") == [0.1] * 8
    assert_allclose(
        rates(lr_schedule="cosine"), np.repeat([0.1, 0.085355, 0.05, 0.014645], 2), 1e-4
    )
    assert np.sign(np.diff(rates())).tolist() == [1, 1, -1, -1, -1, -1, -1]
    halving = callbacks.LRScheduler("StepLR", step_size=1, gamma=0.5)
    assert_allclose(rates(others=[halving]), np.repeat([0.1, 0.05, 0.025, 0.0125], 2))


def test_early_stopping_returns_to_the_best_epoch():
    bags = small_bags([3] * 60)[0]
    noise = np.random.default_rng(0).permutation(small_bags([3] * 60)[1])
    fitted, seen = record(bags, noise, early_stopping=True, n_iter_no_change=3, max_epochs=200)
    losses = fitted.net_.history[:, "valid_loss"]
    assert len(fitted.loss_curve_) == fitted.n_iter_ == np.argmin(losses) + 4 < 200
    proba = fitted.predict_proba(seen.held_out.bags)
    assert candidate_log_loss(seen.held_out.candidates, proba) == pytest.approx(min(losses), 1e-5)
    assert torch.equal(fitted.net_.criterion_.label_weights, seen.weights[np.argmin(losses)])


def total_probability(net, data, y):
    return net.predict_proba(data).sum()


def test_skorch_callbacks_work_and_are_copied(tmp_path):
    given = [
        callbacks.EpochScoring(total_probability, on_train=True, name="total"),
        callbacks.GradientNormClipping(1),
        callbacks.ProgressBar(),
        ("save", callbacks.Checkpoint(monitor=None, dirname=tmp_path)),
        callbacks.EarlyStopping("train_loss", patience=2, threshold=0.99),
    ]
    fitted = model(callbacks=given, max_epochs=50).fit(X, S)
    assert fitted.n_iter_ == 3
    assert given[-1].misses_ == 0
    assert "label_weights" in torch.load(tmp_path / "criterion.pt")
    opened = pickle.loads(pickle.dumps(fitted))
    assert_allclose(opened.net_.history[:, "total"], [12] * 3, rtol=1e-5)


@pytest.mark.parametrize(
    ("verbose", "out", "err"), [(0, "", ""), (1, "", "3/3"), (2, "train_loss", "")]
)
def test_verbosity(capsys, verbose, out, err):
    model(verbose=verbose).fit(X, S)
    for printed, expected in zip(capsys.readouterr(), (out, err), strict=True):
        assert expected in printed if expected else not printed


class PressControlC(callbacks.Callback):
    presses = 0

    def on_batch_end(self, net, **kwargs):
        PressControlC.presses += 1
        signal.raise_signal(signal.SIGINT)


@pytest.fixture
def interruptible():
    # A process started in the background inherits an ignored SIGINT.
    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    PressControlC.presses = 0
    yield model(callbacks=[PressControlC()], early_stopping=True)
    assert signal.signal(signal.SIGINT, previous) is signal.default_int_handler


def test_control_c_stops_a_fit(interruptible):
    with pytest.raises(KeyboardInterrupt):
        interruptible.fit(X, S)
    assert not hasattr(interruptible, "classes_")


def test_control_c_stops_a_search(interruptible):
    with pytest.raises(KeyboardInterrupt):
        GridSearchCV(interruptible, {"mu": [0, 1]}, cv=CandidateKFold(2)).fit(X, S)
    assert PressControlC.presses == 1


def test_fitting_works_in_a_thread_and_under_no_grad():
    expected = model().fit(X, S).predict_proba(X)
    with ThreadPoolExecutor(1) as pool:
        fitted = pool.submit(torch.no_grad()(model().fit), X, S).result()
    assert_array_equal(fitted.predict_proba(X), expected)


@pytest.mark.parametrize(
    ("params", "message"),
    [
        ({"optimizer": "sgd", "lr": 1e6}, "diverged.*Lower lr"),
        ({"lr": 1e4, "weight_decay": 0}, "diverged.*Lower lr"),
        ({"optimizer": "adamm"}, "Did you mean 'adam'"),
        ({"max_epochs": True}, "integer >= 1"),
        ({"encoder": "cnn", "embedding_dim": 0}, "embedding_dim"),
        ({"encoder": "lenet"}, "at least 16 x 16"),
        ({"encoder": nn.Linear(7, 2)}, r"encoder must map a tensor of shape \(2, 4\)"),
        ({"encoder": nn.Flatten(0)}, r"it gave \(8,\)"),
        ({"callbacks": [callbacks.EarlyStopping()]}, "early_stopping=True"),
        ({"augmentation": torch.flatten}, "shape it was given"),
        ({"callbacks": [print]}, "skorch callback objects"),
        ({"class_weight": {"0": 2}}, "key '0'"),
        ({"class_weight": {0: -2}}, "finite number >= 0"),
    ],
)
def test_bad_settings(params, message):
    unfit = model(**params)
    with pytest.raises(ValueError, match=message):
        unfit.fit(X, S)
    assert not hasattr(unfit, "classes_")


def test_an_overflow_at_prediction_names_the_bag():
    fitted = model(encoder=nn.Linear(4, 3)).fit(X, S)
    with pytest.raises(ValueError, match="overflowed on example 1"):
        fitted.attention([X[1], np.full((2, 4), 1e300)])


def test_weights_shift_the_probabilities_of_indistinguishable_bags():
    bags, y = np.ones((48, 2, 4)), np.repeat([0, 1], [36, 12])

    def share_of_class_1(sample_weight=None, **params):
        fitted = model(mu=0, gamma=0, batch_size=48, dropout=0, max_epochs=60, lr=0.05, **params)
        return fitted.fit(bags, y, sample_weight).predict_proba(bags[:1])[0, 1]

    assert share_of_class_1() == pytest.approx(0.25, abs=0.01)
    assert share_of_class_1(class_weight="balanced") == pytest.approx(0.5, abs=0.01)
    assert share_of_class_1(class_weight={1: 9}) == pytest.approx(0.75, abs=0.01)
    assert share_of_class_1(1 + 8 * y) == pytest.approx(0.75, abs=0.01)


def test_balanced_weights_recover_classes_of_40_10_and_3():
    bags, sets, target = small_bags([4] * 120)
    rows = np.concatenate([np.flatnonzero(target == c)[:n] for c, n in enumerate([40, 10, 3])])
    fitted = seeded(ELIMIPLClassifier, class_weight="balanced", max_epochs=40)
    fitted.fit([bags[i] for i in rows], sets[rows])
    weights = fitted.net_.criterion_.class_weight.numpy()
    assert_allclose(53 / 3 / weights, [40, 10, 3], atol=1.5)
    predicted = fitted.predict(bags)
    assert min(np.mean(predicted[target == label] == label) for label in range(3)) >= 0.8


def test_holding_out_a_whole_class_draws_a_warning():
    with pytest.warns(UserWarning, match="was held out"):
        model(early_stopping=True, validation_fraction=0.4).fit(X, TARGET, groups=TARGET)


def test_a_stored_model_does_not_follow_later_changes_to_the_users_objects():
    encoder = nn.Sequential(nn.Linear(4, 5))
    fitted = model(encoder=encoder, augmentation=lambda x: x).fit(X, S)
    encoder.append(nn.Tanh())
    opened = pickle.loads(pickle.dumps(fitted.set_params(augmentation=None)))
    assert_array_equal(opened.predict_proba(X), fitted.predict_proba(X))


def test_torchs_global_modes_do_not_matter():
    expected = model().fit(X, S).predict_proba(X)
    torch.set_default_dtype(torch.float64)
    try:
        with torch.inference_mode():
            assert_array_equal(model().fit(X, S).predict_proba(X), expected)
        assert torch.get_default_dtype() == torch.float64
    finally:
        torch.set_default_dtype(torch.float32)


def test_each_pixel_can_be_standardised_like_a_feature():
    rng = np.random.default_rng(0)
    images, (offset, spread) = rng.normal(size=(12, 3, 1, 8, 8)), rng.uniform(1, 9, (2, 8, 8))
    images[..., 0, 0] = 0  # a corner that is always blank
    plain, uneven = (
        quick(ELIMIPLClassifier, standardize="pixels").fit(bags, S).predict_proba(bags)
        for bags in (images, images * spread + offset)
    )
    assert_allclose(uneven, plain, atol=1e-4)
