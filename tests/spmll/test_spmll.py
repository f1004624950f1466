import numpy as np
import pytest
import torch
from helpers import quick, seeded, untrained_net
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.special import expit, xlogy
from sklearn.model_selection import cross_val_score

from skmipl import LAGCClassifier, MIMEClassifier, SinglePositiveClassifier, SMILEClassifier
from skmipl.datasets import make_single_positive
from skmipl.metrics import get_scorer

RNG = np.random.default_rng(0)
Y = (RNG.random((400, 5)) < 0.25) | np.eye(5, dtype=bool)[np.arange(400) % 5]
X = Y + 0.3 * RNG.normal(size=Y.shape)
L = make_single_positive(Y, random_state=0)
LOSSES = ["an", "an-ls", "wan", "epr", "role", "em", "em-apl"]
OTHERS = [LAGCClassifier, MIMEClassifier, SMILEClassifier]


def bce(target, p):
    return -xlogy(target, p) - xlogy(1 - target, 1 - p)


def first_step(cls, **params):
    """Return the objective, the network and the batch of the first 40 examples."""
    net, data = untrained_net(quick(cls, dropout=0.0, **params), X[:40], L[:40])
    with torch.no_grad():
        net.criterion_.before_training(net.module_)
    return net.criterion_, net.module_, data.gather(np.arange(40))


@pytest.mark.parametrize("loss", LOSSES)
def test_each_loss_follows_its_formula(loss):
    objective, network, batch = first_step(SinglePositiveClassifier, loss=loss, expected_labels=2)
    seen, soft = L[:40], np.zeros((40, 5), dtype=bool)
    if loss == "em-apl":
        with torch.no_grad():
            objective.epoch = 1
            objective.after_epoch(network)
        soft = objective.negatives.numpy() >= 0
    value, logits = objective(network, batch)
    p = expit(logits.detach().numpy())
    e = objective.table.sigmoid().detach().numpy() if loss == "role" else p

    def epr(a):
        return -(seen * np.log(a)).mean() + (a.sum(axis=1).mean() - 2) ** 2 / 25

    em = np.where(seen, -np.log(p), np.where(soft, 0.2, -0.1) * bce(p, p))
    expected = {
        "an": bce(seen, p),
        "an-ls": bce(0.1 + 0.8 * seen, p),
        "wan": bce(seen, p) / np.where(seen, 1, 4),
        "epr": epr(p),
        "role": (epr(p) + bce(e, p) + epr(e) + bce(p, e)) / 2,
    }
    assert_allclose(value.item(), expected.get(loss, em).mean(), rtol=1e-4)
    if loss == "em-apl":
        assert_array_equal(soft.sum(axis=0), np.floor(0.9 * (1 - seen).sum(axis=0)))
        assert (np.where(soft, p, 0).max(0) <= np.where(soft | (seen == 1), 1, p).min(0)).all()


def test_the_bottleneck_follows_its_formula():
    objective, network, batch = first_step(MIMEClassifier, kl_weight=0.5)
    value, logits = objective(network, batch)
    mean, log_sd = (t.detach().numpy() for t in network.code(network.encoder(batch.instances)))
    divergence = (mean**2 + np.exp(2 * log_sd) - 1 - 2 * log_sd).mean() / 2
    expected = bce(L[:40], expit(logits.detach().numpy())).mean() + 0.5 * divergence
    assert_allclose(value.item(), expected, rtol=1e-5)


def test_pseudo_labels_are_mostly_true():
    model = seeded(MIMEClassifier, pseudo_threshold=0.5, warmup_fraction=0.7).fit(X, L)
    added = model.net_.criterion_.positives.numpy() & (L == 0)
    assert model.n_pseudo_labels_ == added.sum() > 10
    assert Y[added].mean() > 0.9


@pytest.mark.parametrize("importance", [False, True])
def test_smile_softens_its_targets_by_the_graph(importance):
    params = {"smoothing": 0.1, "enhancement_fraction": 0.4, "unobserved_weight": 0.3}
    objective, network, batch = first_step(SMILEClassifier, importance_weights=importance, **params)
    objective._negative_bound = lambda *_: 0
    value, logits = objective(network, batch)
    graph = torch.tensor(objective.graph.toarray(), dtype=torch.float32)
    scores = objective.inference[1](graph @ objective.inference[0].layers(graph @ batch.instances))
    s, p, seen = (scores + network.offset).sigmoid().detach(), logits.sigmoid().detach(), L[:40]
    risk = bce(0.4 * s.numpy() + 0.6 * np.where(seen, 1, 0.1), p.numpy()) * np.where(seen, 1, 0.3)
    scale = 5 * p.numpy()[seen == 1].clip(min=0.05) if importance else 1
    assert_allclose(value.item(), (risk.mean(axis=1) / scale).mean(), rtol=1e-4)


def test_the_first_stage_of_lagc_follows_its_formula():
    objective, network, batch = first_step(LAGCClassifier, strong_augmentation=torch.neg)
    value, weak = objective(network, batch)
    p = expit(weak.detach().numpy())
    strong = expit(network(-batch.instances, batch.segments).logits.detach().numpy())
    target, mask = p + L[:40] >= 0.6, (p + L[:40] >= 0.6) | (p + L[:40] < 0.4)
    expected = bce(L[:40], p).mean() + bce(target * 1, strong)[mask].mean()
    assert_allclose(value.item(), expected, rtol=1e-5)


@pytest.mark.parametrize(
    "model",
    [
        *(
            seeded(SinglePositiveClassifier, loss=loss, expected_labels=2, max_epochs=20)
            for loss in LOSSES
        ),
        *(seeded(cls, max_epochs=20) for cls in OTHERS),
    ],
    ids=[*LOSSES, "lagc", "mime", "smile"],
)
@pytest.mark.untraced
def test_every_method_ranks_hidden_labels_above_false_ones(model):
    assert model.fit(X[:300], L[:300]).score(X[300:], Y[300:]) > 0.9


def test_the_rules_of_predict():
    def fitted(**params):
        return quick(SinglePositiveClassifier, **params).fit(sparse.csr_array(X), L)

    proba = fitted().predict_proba(X)
    top = proba == proba.max(axis=1, keepdims=True)
    assert_array_equal(fitted().predict(X), top)
    assert fitted(expected_labels=2.25).predict(X).sum(axis=1).mean() == 2.25
    assert_array_equal(fitted().set_params(threshold=0.3).predict(X), top | (proba > 0.3))
    assert_array_equal(fitted(top_k=3).predict(X), proba >= np.sort(proba)[:, [-3]])


def test_the_score_is_the_reciprocal_rank_of_single_positives():
    model = quick(SinglePositiveClassifier).fit(X, L)
    proba = model.predict_proba(X)
    assert model.score(X, L) == pytest.approx(np.mean(1 / (proba[L == 1] <= proba.T).sum(axis=0)))
    scores = [
        cross_val_score(model, X, L, cv=2, scoring=s)
        for s in (None, get_scorer("ranking_precision"))
    ]
    assert_array_equal(*scores)


def test_several_missing_and_unseen_labels():
    model = quick(SinglePositiveClassifier)
    assert model.fit(X, Y).predict(X).sum() == Y.sum()
    with pytest.raises(ValueError, match="no observed label for example 3"):
        model.fit(X, L * (np.arange(400) != 3)[:, None])
    with pytest.warns(UserWarning, match="No training example has the class 5"):
        assert not model.fit(X, np.c_[L, np.zeros(400)]).predict(X)[:, 5].any()
    with pytest.raises(ValueError, match="BagReducer"):
        model.fit(X[:, None], L)


def test_a_loss_that_lacks_what_it_needs_says_so():
    with pytest.warns(UserWarning, match="expected_labels, which is not given"):
        quick(SinglePositiveClassifier, loss="epr").fit(X, L)
    with pytest.raises(ValueError, match="after its warm-up"):
        quick(SinglePositiveClassifier, loss="em-apl", max_epochs=1).fit(X, L)


def test_published_settings_of_smile_train():
    model = SMILEClassifier.from_paper("Image", max_epochs=2, random_state=0).fit(X, L)
    assert model.embed(X).shape == (400, 5)
    assert model.loss_curve_[1] < model.loss_curve_[0]


def test_single_positives_are_drawn_uniformly_from_the_true_labels():
    kept = make_single_positive(np.tile([1, 0, 1, 1], (3000, 1)), random_state=0)
    assert_allclose(kept.mean(axis=0), [1 / 3, 0, 1 / 3, 1 / 3], atol=0.03)
    with pytest.raises(ValueError, match="no label to keep for example 1"):
        make_single_positive(np.array([[1, 0], [0, 0]]))
