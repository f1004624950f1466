"""Every partial-label classifier on tables, images and bags."""

from operator import attrgetter

import numpy as np
import pandas as pd
import pytest
import torch
from helpers import brief, each_classifier, quick, seeded, small_bags
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.pipeline import make_pipeline

from skmipl import (
    BagReducer,
    DASMClassifier,
    LWSClassifier,
    PRODENClassifier,
    SoLarClassifier,
    VALENClassifier,
)
from skmipl.datasets import load_mat, make_candidates

BAGS, S, TARGET = small_bags()
TABLE = np.array([bag[0] for bag in BAGS])
IMAGES = np.random.default_rng(0).random((12, 2, 14, 14))
each_pll = each_classifier("reduction")


@each_pll
@pytest.mark.parametrize("reduction", ["mean", "maxmin"])
def test_reducing_inside_is_the_same_as_a_bag_reducer_in_front(cls, reduction):
    outside = make_pipeline(BagReducer(reduction), brief(cls)).fit(BAGS, S)
    inside = brief(cls, reduction=reduction).fit(BAGS, S)
    assert_array_equal(inside.predict_proba(BAGS), outside.predict_proba(BAGS))


@each_pll
def test_sparse_tables_and_data_frames_give_the_same_model(cls):
    table = np.where(TABLE > 0, TABLE, 0)
    frame, dense = pd.DataFrame(table, columns=list("abcd")), brief(cls).fit(table, S)
    expected = dense.predict_proba(table)
    for fitted in (dense, brief(cls).fit(sparse.csc_matrix(table), S)):
        for form in (table, table.tolist(), pd.Series(list(table)), sparse.coo_array(table)):
            assert_allclose(fitted.predict_proba(form), expected, atol=1e-6)
    named = brief(cls).fit(frame, S)
    assert_allclose(named.predict_proba(frame), expected, atol=1e-6)
    with pytest.raises(ValueError, match="feature names should match"):
        named.predict(frame[list("dcba")])


@each_pll
def test_images_and_bags_of_images(cls):
    expected = brief(cls).fit(IMAGES, S).predict_proba(IMAGES)
    for form in (list(IMAGES), IMAGES[:, None], [np.stack([image] * 2) for image in IMAGES]):
        assert_array_equal(brief(cls).fit(form, S).predict_proba(form), expected)


@each_pll
def test_a_stacked_3d_array_and_another_kind_are_refused(cls):
    with pytest.raises(ValueError, match=r"reduction='mean'.*X\[:, None\]"):
        brief(cls).fit(IMAGES[:, 0], S)
    kinds = {"vectors": TABLE, "images": IMAGES, "bags": BAGS}
    for fitted_on, data in kinds.items():
        model = brief(cls).fit(data, S)
        for other in kinds.keys() - {fitted_on}:
            with pytest.raises(ValueError, match=f"fitted on {fitted_on}, but X holds {other}"):
                model.predict(kinds[other])


@pytest.mark.parametrize(
    ("X", "message"),
    [
        (np.where(np.arange(12)[:, None] == 7, np.nan, TABLE), "NaN or infinity in example 7"),
        (sparse.csr_array(np.where(np.arange(12)[:, None] == 7, np.inf, TABLE)), "example 7"),
        (IMAGES[:, [0, 1, 1]].transpose(0, 2, 3, 1), "channels of its images last"),
        ([*IMAGES[:11], IMAGES[11, :1]], "unlike image 11"),
    ],
)
def test_bad_tables_and_images(X, message):
    with pytest.raises(ValueError, match=message):
        brief(PRODENClassifier).fit(X, S)


@each_pll
def test_degenerate_tables_give_no_nan(cls):
    cases = [(TABLE[:3], [0, 1, 2]), (np.zeros((12, 4)), S), (TABLE[[0, 1] * 6], np.ones((12, 3)))]
    for X, y in cases:
        model = brief(cls, **{"n_neighbors": 50} if hasattr(cls, "n_neighbors") else {}).fit(X, y)
        assert_allclose(model.predict_proba(X).sum(axis=1), 1)
        assert_allclose(model.label_distributions_.sum(axis=1), 1)


@each_classifier("reduction", "augmentation")
def test_image_augmentation_on_a_table_is_refused(cls):
    name = "strong_augmentation" if hasattr(cls, "strong_augmentation") else "augmentation"
    with pytest.raises(ValueError, match=f"{name}='distort' needs images"):
        brief(cls, **{name: "distort"}).fit(TABLE, S)


@each_classifier("stream_purify")
def test_stream_purify_holds_targets_back_until_its_deadline(cls):
    def fitted(**params):
        return quick(cls, max_epochs=4, lr=1e-3, **params).fit(TABLE, S)

    purified = fitted(stream_purify=True, purify_deadline=0.75)
    assert purified.net_.history[:, "ready_fraction"] == [0, 0, 1, 1]
    assert purified.loss_curve_[1:3] != fitted().loss_curve_[1:3]


# optimizer, lr, weight_decay, lr_schedule, batch_size and max_epochs, on MSRCv2
PUBLISHED = {
    "PRODEN": ("sgd", 0.1, 1e-3, "constant", 100, 500),
    "RC": ("adam", 0.01, 1e-4, "constant", 256, 250),
    "CC": ("adam", 0.01, 1e-4, "constant", 256, 250),
    "LWS": ("sgd", 0.05, 1e-3, "halving", 256, 250),
    "VALEN": ("sgd", 0.01, 1e-4, "constant", 100, 510),
    "DPLL": ("sgd", 0.1, 1e-4, "step", 64, 200),
    "DASM": ("sgd", 0.05, 1e-3, "cosine", 256, 500),
    "SASM": ("sgd", 0.05, 1e-3, "cosine", 256, 500),
    "PiCO": ("sgd", 0.01, 1e-3, "cosine", 256, 800),
    "PaPi": ("sgd", 0.05, 1e-3, "cosine", 256, 500),
    "SoLar": ("sgd", 0.01, 1e-3, "cosine", 256, 1000),
    "CroSel": ("sgd", 0.1, 1e-4, "step", 64, 200),
}


@each_classifier("reduction", "from_paper")
def test_from_paper_gives_the_published_settings_and_fits(cls):
    model = cls.from_paper("msrc-v2")
    if hasattr(cls, "max_epochs"):
        names = "optimizer", "lr", "weight_decay", "lr_schedule", "batch_size", "max_epochs"
        assert attrgetter(*names)(model) == PUBLISHED[cls.__name__.removesuffix("Classifier")]
        model.set_params(max_epochs=3, device="cpu")
    else:
        assert model.n_neighbors == 10
    assert np.isfinite(model.fit(TABLE, S).predict_proba(TABLE)).all()


def test_views_of_a_single_example_are_not_normalised_against_each_other():
    bags, sets, target = small_bags([3] * 60)
    model = seeded(DASMClassifier, batch_size=1, max_epochs=4, lr=0.003).fit(bags, sets)
    assert model.score(bags, target) > 0.9


def test_early_stopping_waits_for_the_warm_up():
    options = {"early_stopping": True, "n_iter_no_change": 1, "warmup_fraction": 0.5}
    model = quick(VALENClassifier, max_epochs=40, **options).fit(TABLE, np.roll(S, 1, axis=0))
    assert model.n_iter_ > 21


def test_a_loss_that_jumps_after_the_warm_up_is_no_divergence():
    model = quick(VALENClassifier, standardize=False, max_epochs=5).fit(TABLE + 500, S)
    assert model.loss_curve_[-1] > 1e4 * model.loss_curve_[0]


def test_an_augmentation_may_change_the_type_but_is_suspected_of_nan():
    assert quick(DASMClassifier, strong_augmentation=torch.Tensor.double).fit(TABLE, S).n_iter_ == 3
    with pytest.raises(ValueError, match="your augmentation"):
        quick(DASMClassifier, strong_augmentation=torch.log).fit(TABLE, S)


@pytest.mark.parametrize(
    ("cls", "params"), [(VALENClassifier, {"form": "paper"}), (LWSClassifier, {"loss": "sigmoid"})]
)
def test_the_other_forms_learn_too(cls, params):
    bags, sets, target = small_bags([3] * 90)
    model = seeded(cls, max_epochs=60, **params).fit(bags, sets)
    assert np.mean(model.transduction_ == target) > 0.95


def test_solar_estimates_a_long_tailed_prior():
    y = np.repeat([0, 1, 2], [240, 48, 12])
    X = np.random.default_rng(0).normal(size=(300, 3)) + 5 * np.eye(3)[y]
    model = seeded(SoLarClassifier, max_epochs=50, embedding_dim=16).fit(
        X, make_candidates(y, "flip", random_state=0)
    )
    assert_allclose(model.class_prior_, [0.8, 0.16, 0.04], atol=0.02)


@pytest.mark.filterwarnings("ignore:No training example has the class")
def test_proden_on_real_candidates(real_data):
    lost = load_mat(real_data / "pll" / "lost.mat")
    model = seeded(PRODENClassifier).fit(lost.data[::2], lost.candidates[::2])
    assert model.score(lost.data[1::2], lost.target[1::2]) > 0.6
