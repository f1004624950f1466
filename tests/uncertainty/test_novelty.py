import numpy as np
import pytest
from helpers import write_folder
from numpy.testing import assert_allclose
from scipy.spatial.distance import cdist
from sklearn.utils.estimator_checks import parametrize_with_checks

from skmipl import KernelRidgeClassifier, NoveltyDetector
from skmipl.datasets import load_bag_folder, load_digits_mipl

toy = load_digits_mipl()
train, test = toy.data[:200], toy.data[200:]


@pytest.mark.parametrize("estimator", [None, KernelRidgeClassifier()])
def test_it_flags_noise_and_the_chosen_share_of_ordinary_bags(estimator):
    model = NoveltyDetector(contamination=0.1, estimator=estimator)
    assert np.mean(model.fit_predict(train, toy.candidates[:200]) < 0) == pytest.approx(0.1)
    assert 0.04 < np.mean(model.predict(test) < 0) < 0.17
    rng, instances = np.random.default_rng(0), train.pack()
    noise = [rng.normal(instances.mean(axis=0), instances.std(axis=0), b.shape) for b in test]
    assert np.mean(model.predict(noise) < 0) > 0.9
    assert (model.predict([0 * test[0], 5 * test[0]]) < 0).all()


def test_groups_keep_copies_from_vouching_for_each_other():
    twice, groups = train[np.arange(200) // 2], np.arange(200) // 2
    nearly = [bag + 1e-3 * n % 2e-3 for n, bag in enumerate(twice)]
    assert np.mean(NoveltyDetector().fit(twice).predict(test) < 0) < 0.15
    assert np.mean(NoveltyDetector().fit(nearly, groups=groups).predict(test) < 0) < 0.15


@pytest.mark.parametrize("size", [1, 6])
@pytest.mark.parametrize("n_bags", [5, 40])
def test_it_keeps_no_instance_and_no_bag(n_bags, size):
    bags = np.random.default_rng(0).normal(size=(n_bags, size, 8))
    model = NoveltyDetector().fit(list(bags))
    summaries = np.c_[bags.mean(axis=1), bags.std(axis=1)]
    for chart, secrets in (model._chart_, summaries), (model._sample_, bags.reshape(-1, 8)):
        points, axes = chart["points"], chart["axes"]
        points = points + (points @ axes.T * chart["shrink"] / (1 - chart["shrink"])) @ axes
        assert len(points) <= len(secrets) / 3
        assert cdist(points * chart["scale"] + chart["centre"], secrets).min() > 0.3


def test_neither_order_nor_laziness_matters(tmp_path):
    expected = NoveltyDetector().fit(train[:30]).score_samples(test[:9])
    lazy = load_bag_folder(write_folder(tmp_path, train[:30], toy.candidates[:30])).data
    backwards = [bag[::-1] for bag in test[:9]]
    assert_allclose(NoveltyDetector().fit(lazy).score_samples(backwards), expected, atol=1e-3)


def test_identical_bags_and_too_few():
    model = NoveltyDetector().fit([train[0]] * 6)
    assert model.predict([train[0], train[0] + 1]).tolist() == [1, -1]
    with pytest.raises(ValueError, match="at least 5 groups"):
        model.fit(train[:6], groups=[0, 0, 1, 1, 2, 2])


OWN_NEIGHBOUR = "a training example is its own neighbour, so fit_predict holds each one out"


@pytest.mark.untraced
@parametrize_with_checks(
    [NoveltyDetector()],
    expected_failed_checks=lambda _: dict.fromkeys(
        ["check_outliers_train", "check_outliers_fit_predict"], OWN_NEIGHBOUR
    ),
)
def test_scikit_learn_check(estimator, check):
    check(estimator)
