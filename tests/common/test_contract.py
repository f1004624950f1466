"""The contract of every classifier, restated for ragged bags."""

import copy
import pickle
import random

import numpy as np
import pandas as pd
import pytest
import torch
from helpers import each_classifier, object_array, quick, seeded, small_bags
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.base import clone
from sklearn.exceptions import NotFittedError

from skmipl import Bags
from skmipl.datasets import make_mipl_bags

X, S, TARGET = small_bags()
NAMES = np.array(["ant", "bee", "cow"])


@each_classifier()
def test_defaults_learn_unscaled_bags(cls):
    bags, candidates, target = small_bags(sizes=[3, 8, 5, 4] * 45)
    bags = [bag * [1e4, 1, 1e-3, 10] + 1e6 for bag in bags]
    model = seeded(cls).fit(bags[:120], candidates[:120])
    assert model.score(bags[120:], target[120:]) >= 0.9
    assert np.mean(model.transduction_ == target[:120]) >= 0.9


@each_classifier()
def test_every_container_gives_the_same_model(cls):
    stacked = np.stack(small_bags(sizes=[4] * 12)[0])
    split_series = pd.Series(list(stacked), index=range(11, -1, -1))
    forms = [list(stacked), object_array(stacked), Bags(stacked), split_series, stacked.tolist()]
    model = quick(cls, **{"reduction": "mean"} if hasattr(cls, "reduction") else {})
    expected = clone(model).fit(stacked, S).predict_proba(stacked)
    for form in forms:
        assert_array_equal(clone(model).fit(form, S).predict_proba(form), expected)


@each_classifier()
def test_every_form_of_y_gives_the_same_model(cls):
    named = quick(cls, classes=NAMES).fit(X, S)
    assert_array_equal(named.predict(X), NAMES[named.predict_proba(X).argmax(axis=1)])
    for y in [pd.DataFrame(S, columns=NAMES), [set(NAMES[row == 1]) for row in S]]:
        model = quick(cls).fit(X, y)
        assert_array_equal(model.classes_, NAMES)
        assert_array_equal(model.predict_proba(X), named.predict_proba(X))
    assert_array_equal(
        quick(cls).fit(X, sparse.csr_array(S)).predict_proba(X), named.predict_proba(X)
    )


@each_classifier()
def test_score_is_accuracy_or_covering_rate(cls):
    model = quick(cls).fit(X, S)
    predicted, weight = model.predict(X), np.arange(12)
    assert model.score(X, TARGET) == np.mean(predicted == TARGET)
    assert model.score(X, S, weight) == np.average(S[np.arange(12), predicted], weights=weight)
    with pytest.warns(UserWarning, match="label 7"):
        assert model.score(X, [7, *predicted[1:]]) == pytest.approx(11 / 12)


@each_classifier()
def test_disambiguation_stays_among_the_candidates(cls):
    model = quick(cls).fit(X, S)
    assert_allclose(model.label_distributions_.sum(axis=1), 1)
    assert not model.label_distributions_[S == 0].any()
    assert_array_equal(model.transduction_, model.label_distributions_.argmax(axis=1))
    others = 1 - np.eye(3, dtype=int)[model.predict(X)]
    expected = np.where(others, model.predict_proba(X), -1).argmax(axis=1)
    assert_array_equal(model.disambiguate(X, others), expected)


@each_classifier()
@pytest.mark.parametrize("y", [[[1, 1, 0], [1, 1, 1], [0, 0, 1]] * 4, [[1, 1], [1, 0], [0, 1]] * 4])
def test_full_sets_and_two_classes_give_one_label_and_a_distribution(cls, y):
    model = quick(cls).fit(X, y)
    assert model.predict(X).shape == (12,)
    assert model.predict_proba(X).shape == (12, len(y[0]))
    assert_allclose(model.predict_proba(X).sum(axis=1), 1)


@each_classifier()
def test_a_bag_is_predicted_regardless_of_its_companions_and_row_order(cls):
    model = quick(cls).fit(*small_bags(sizes=[1, 3, 500] * 4)[:2])

    @settings(max_examples=8)
    @given(st.lists(st.sampled_from([1, 2, 3, 17, 500]), min_size=1, max_size=5), st.randoms())
    def check(sizes, source):
        bags = small_bags(sizes, seed=1)[0]
        shuffled = [bag[source.sample(range(len(bag)), len(bag))] for bag in bags]
        alone = np.concatenate([model.predict_proba([bag]) for bag in shuffled])
        assert_allclose(model.predict_proba(bags), alone, atol=1e-9)

    check()


@each_classifier()
def test_a_refit_starts_afresh(cls):
    other, candidates, _ = small_bags(n_features=6, seed=1)
    refitted = quick(cls).fit(X, TARGET % 2).fit(other, candidates)
    fresh = quick(cls).fit(other, candidates)
    assert refitted.n_features_in_ == 6
    assert_array_equal(refitted.predict_proba(other), fresh.predict_proba(other))


@each_classifier()
def test_inputs_and_parameters_are_left_alone(cls):
    bags, candidates = np.concatenate(X).astype(np.float32), S.copy()
    bags.flags.writeable = candidates.flags.writeable = False
    bags = Bags.from_instances(bags, [len(bag) for bag in X])
    model = quick(cls)
    params = copy.deepcopy(model.get_params())
    stored = pickle.dumps(model.fit(bags, candidates))
    model.predict(bags)
    assert model.get_params() == params
    assert pickle.dumps(model) == stored
    assert_array_equal(bags.pack(), np.concatenate(X).astype(np.float32))


def global_generators():
    return pickle.dumps((random.getstate(), np.random.get_state(), torch.get_rng_state().numpy()))


@each_classifier("random_state")
def test_the_seed_alone_decides_and_global_generators_are_untouched(cls):
    results = []
    for global_seed, seed in enumerate([0, 0, 1, None]):
        np.random.seed(global_seed)
        torch.manual_seed(global_seed)
        before = global_generators()
        model = pickle.loads(pickle.dumps(quick(cls, random_state=seed).fit(X, S)))
        results.append(model.predict_proba(X))
        assert global_generators() == before
    assert_array_equal(results[0], results[1])
    if hasattr(cls, "max_epochs"):
        assert not np.array_equal(results[0], results[2])


@each_classifier()
def test_zero_weight_is_the_same_as_leaving_out(cls):
    bags, candidates, _ = small_bags(sizes=[2, 3, 4] * 6)
    weighted = quick(cls).fit(bags, candidates, sample_weight=[3] * 12 + [0] * 6)
    fewer = quick(cls).fit(bags[:12], candidates[:12], sample_weight=[3] * 12)
    assert_array_equal(weighted.predict_proba(bags), fewer.predict_proba(bags))
    assert_array_equal(weighted.transduction_[12:], fewer.disambiguate(bags[12:], candidates[12:]))


@each_classifier()
def test_a_class_without_candidates_draws_a_warning_and_keeps_its_column(cls):
    with pytest.warns(UserWarning, match="class 'dog'") as record:
        model = quick(cls, classes=[*NAMES, "dog"]).fit(X, NAMES[TARGET])
    assert record[0].filename == __file__
    assert np.isfinite(model.predict_proba(X)).all()
    assert model.predict_proba(X).shape == (12, 4)


@each_classifier()
def test_an_unfitted_model_says_so(cls):
    for method in {"predict", "predict_proba", "embed", "attention", "instance_scores"} & {
        *dir(cls)
    }:
        with pytest.raises(NotFittedError):
            getattr(cls(), method)(X)


@each_classifier("instance_scores")
def test_the_planted_instance_ranks_first(cls):
    data = make_mipl_bags(n_bags=150, n_classes=3, positive_fraction=0, random_state=0)
    scores = seeded(cls).fit(data.data, data.candidates).instance_scores(data.data)
    assert [score.shape for score in scores] == [(size, 3) for size in data.data.sizes]
    first = [
        planted[score[:, label].argmax()]
        for score, planted, label in zip(scores, data.positive, data.target, strict=True)
    ]
    assert np.mean(first) >= 0.9


@each_classifier("attention")
def test_instance_outputs_follow_the_rows_of_the_input(cls):
    model = quick(cls).fit(X, S)
    for method in (model.attention, model.instance_scores):
        for forward, backward in zip(method(X), method([bag[::-1] for bag in X]), strict=True):
            assert_allclose(forward, backward[::-1], atol=1e-9)
    assert_allclose([weights.sum(axis=0) for weights in model.attention(X)], 1)
