import numpy as np
import pytest
import torch
from helpers import quick, seeded, small_bags, untrained_net
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import expit, softmax
from sklearn.model_selection import StratifiedKFold, cross_val_score
from torch import nn

from skmipl import AttentionMILClassifier, DSMILClassifier, RGMILClassifier

X, S, TARGET = small_bags()
RAW = {"encoder": nn.Identity(), "standardize": False}
each = pytest.mark.parametrize("cls", [AttentionMILClassifier, DSMILClassifier, RGMILClassifier])


def weights_of(model):
    return {name: value.double().numpy() for name, value in model.net_.module_.state_dict().items()}


def affine(w, name, x):
    return x @ w[f"{name}.weight"].T + w.get(f"{name}.bias", 0)


def ordinal_bags(n_levels, n_bags=120):
    rng = np.random.default_rng(0)
    labels = np.arange(n_bags) % n_levels
    levels = [np.r_[label, rng.integers(label + 1, size=5)] for label in labels]
    return [4 * np.eye(4)[row] + rng.normal(size=(6, 4)) for row in levels], labels, levels


@pytest.mark.parametrize("pooling", ["gated", "attention", "max", "mean"])
def test_each_pooling_follows_its_formula(pooling):
    model = quick(AttentionMILClassifier, pooling=pooling, **RAW).fit(X, TARGET)
    w, h = weights_of(model), X[1]
    if pooling == "gated":
        value, gate = np.split(affine(w, "scorer.branches", h), 2, axis=1)
        pooled = softmax(affine(w, "scorer.read_out", np.tanh(value) * expit(gate))[:, 0]) @ h
    elif pooling == "attention":
        pooled = softmax(affine(w, "scorer.2", np.tanh(affine(w, "scorer.0", h)))[:, 0]) @ h
    else:
        pooled = getattr(h, pooling)(axis=0)
    assert_allclose(model.predict_proba(X)[1], softmax(affine(w, "head", pooled)), atol=1e-6)


@pytest.mark.parametrize("ordered", [False, True])
def test_regressor_guided_pooling_follows_its_formula(ordered):
    model = quick(RGMILClassifier, ordered=ordered, **RAW).fit(X, TARGET)
    d = affine(weights_of(model), "regressor", X[1])
    attention = softmax((d - d.mean(axis=0)) / np.sqrt(d.var(axis=0) + 1e-5), axis=0)
    p = expit((attention * d).sum(axis=0))
    expected = [(1 - p[0]) * (1 - p[1]), p[0] * (1 - p[1]), p[1]] if ordered else p / p.sum()
    assert_allclose(model.attention(X)[1], attention, atol=1e-6)
    assert_allclose(model.predict_proba(X)[1], expected, atol=1e-6)


def test_the_highest_positive_branch_is_predicted():
    model = quick(RGMILClassifier, ordered=True, classes=["low", "mid", "high"], **RAW)
    model.fit(X, np.eye(3)[TARGET]).net_.module_.regressor.weight.data = torch.eye(2, 4)
    scores = np.array([[-1, -1, 0, 0], [9, -0.1, 0, 0], [9, 0.1, 0, 0], [0.1, -0.1, 0, 0]])
    assert model.predict(scores[:, None]).tolist() == ["low", "mid", "high", "mid"]
    assert model.predict_instances([scores])[0].tolist() == ["low", "mid", "high", "mid"]


def test_the_published_regressor_is_never_trained():
    short, long = (
        weights_of(RGMILClassifier.from_paper(max_epochs=n, random_state=0).fit(X, TARGET > 0))
        for n in (1, 2)
    )
    assert_array_equal(short["regressor.weight"], long["regressor.weight"])
    assert not np.array_equal(short["encoder.1.weight"], long["encoder.1.weight"])
    assert short["regressor.weight"].var() == pytest.approx(2, rel=0.2)


def test_both_streams_and_their_loss_follow_the_formulas():
    model = quick(DSMILClassifier, **RAW)
    net, data = untrained_net(model, X, TARGET)
    model.net_ = net
    w, h = weights_of(model), X[1]
    scores = affine(w, "instance_head", h)
    queries = np.tanh(affine(w, "query.2", affine(w, "query.0", h).clip(min=0)))
    attention = softmax(queries @ queries[scores.argmax(axis=0)].T / 32**0.5, axis=0)
    p = expit([scores.max(axis=0), affine(w, "bag_head", (attention.T @ h).ravel())])
    loss, logits = net.criterion_(net.module_, data.gather(np.array([1])))
    assert_allclose(loss.item(), -np.log(np.where([0, 1, 0], p, 1 - p)).mean(), rtol=1e-5)
    assert_allclose(logits.softmax(dim=1)[0].detach(), p.sum(axis=0) / p.sum(), rtol=1e-5)


@pytest.mark.parametrize("cls", [DSMILClassifier, RGMILClassifier])
def test_ordered_bags_teach_the_levels_of_instances(cls):
    bags, labels, levels = ordinal_bags(4)
    model = seeded(cls, ordered=True).fit(bags, labels)
    assert np.mean(np.array(model.predict_instances(bags)) == levels) > 0.9


@each
def test_plain_stratified_folds_and_roc_auc(cls):
    bags, labels, _ = ordinal_bags(2)
    names = np.array(["healthy", "ill"])[labels]
    model = seeded(cls, max_epochs=12)
    scores = cross_val_score(model, bags, names, cv=StratifiedKFold(2), scoring="roc_auc")
    assert scores.min() > 0.95


@each
def test_instance_outputs_follow_the_rows(cls):
    model = quick(cls).fit(X, TARGET > 0)
    for method in model.attention, model.instance_scores, model.predict_instances:
        assert_allclose(method([X[1][::-1]])[0][::-1] * 1.0, method(X)[1] * 1.0, atol=1e-9)
    assert model.instance_scores(X)[1].shape == (9, 2)


@each
def test_candidate_sets_are_sent_to_mipl(cls):
    with pytest.raises(ValueError, match=r"several for bags 0, .* skmipl\.mipl"):
        cls().fit(X, S)


@pytest.mark.parametrize(
    ("cls", "dataset"),
    [(AttentionMILClassifier, "MNIST"), (DSMILClassifier, "Fox"), (RGMILClassifier, "MMNIST")],
)
def test_published_settings_train(cls, dataset):
    bags = X if dataset == "Fox" else [np.resize(bag, (len(bag), 1, 28, 28)) for bag in X]
    model = cls.from_paper(dataset, max_epochs=3, random_state=0).fit(bags, TARGET)
    assert model.batch_size == 1
    assert model.loss_curve_[-1] < model.loss_curve_[0]


def test_the_order_of_classes_is_never_guessed():
    with pytest.raises(ValueError, match="order of text labels"):
        RGMILClassifier(ordered=True).fit(X, np.array(["low", "mid", "high"])[TARGET])
    with pytest.warns(UserWarning, match="not sorted"):
        quick(DSMILClassifier, classes=[2, 1, 0]).fit(X, TARGET)


@pytest.mark.parametrize(("cumulative", "targets"), [(True, [1, 1]), (False, [0, 1])])
def test_an_ordered_branch_learns_its_level_or_also_the_higher_ones(cumulative, targets):
    model = quick(RGMILClassifier, ordered=True, cumulative=cumulative, **RAW)
    net, data = untrained_net(model, X, TARGET)
    batch = data.gather(np.flatnonzero(TARGET == 2)[:1])
    p = net.module_.branches(batch.instances, batch.segments)[0].sigmoid().detach().numpy()
    loss, _ = net.criterion_(net.module_, batch)
    assert_allclose(loss.item(), -np.log(np.where(targets, p, 1 - p)).sum(), rtol=1e-5)
