"""What the published methods' defaults do when candidate sets are large."""

import numpy as np
import pytest
from helpers import quick, small_bags, untrained_net
from numpy.testing import assert_allclose

from skmipl import (
    MIPLGP,
    CDLClassifier,
    ELIMIPLClassifier,
    FastMIPLClassifier,
    MIPLMAClassifier,
    ProMIPLClassifier,
)
from skmipl.datasets import make_candidates, make_mipl_bags

TARGET = np.arange(20) % 5
IMAGES = np.random.default_rng(0).random((20, 3, 1, 8, 8))


def fitted(cls, r, **params):
    sets = make_candidates(TARGET, "count", r=r, random_state=0)
    return quick(cls, max_epochs=1, **params).fit(IMAGES, sets)


def first_moves(cls, r, **params):
    """Return how far one step moves the first weights of each part of the network."""
    step = {"batch_size": 20, "lr_schedule": "constant", "weight_decay": 0}
    before, after = (
        dict(fitted(cls, r, **step | params | still).net_.module_.named_children())
        for still in ({"lr": 1e-30}, {})
    )
    return {
        name: (next(part.parameters()) - next(before[name].parameters())).abs().max().item()
        for name, part in after.items()
        if list(part.parameters())
    }


@pytest.mark.parametrize(
    ("r", "params", "faster"),
    [
        (1, {}, set()),
        (3, {}, {"scorer", "head"}),
        (3, {"lr": 0.02}, set()),
        (3, {"init": "leave_one_out"}, set()),
        (1, {"attention_lr_factor": 20}, {"scorer"}),
        (1, {"head_lr_factor": 20}, {"head"}),
    ],
)
def test_which_parts_outpace_the_encoder(r, params, faster):
    moves = first_moves(ELIMIPLClassifier, r, **params)
    assert {name for name, move in moves.items() if move > 2 * moves["encoder"]} == faster


def test_fastmipl_holds_its_posterior_back_on_large_sets():
    usual, large = (first_moves(FastMIPLClassifier, r) for r in (1, 3))
    assert large["weights"] / large["encoder"] < usual["weights"] / usual["encoder"] / 2


@pytest.mark.parametrize("cls", [CDLClassifier, MIPLMAClassifier])
def test_on_images_only_our_recipe_standardises_and_only_large_sets(cls):
    found = [fitted(cls, 1), fitted(cls, 3), fitted(cls, 3, lr=0.01)]
    plain = [
        fitted(cls, r, standardize_bags=False, **p)
        for r, p in [(1, {}), (3, {}), (3, {"lr": 0.01})]
    ]
    assert [a.loss_curve_ == b.loss_curve_ for a, b in zip(found, plain, strict=True)] == [
        True,
        False,
        True,
    ]
    assert found[1].set_params(warm_start=True).fit(IMAGES, TARGET).n_iter_ == 1


@pytest.mark.parametrize(("class_weight", "shares"), [(None, [2, 1, 1]), ("balanced", [1, 1, 1])])
def test_standardised_logits_keep_the_shares_of_the_classes(class_weight, shares):
    model = quick(MIPLMAClassifier, standardize_bags=True, class_weight=class_weight)
    net, data = untrained_net(model, small_bags()[0], np.repeat([0, 0, 1, 2], 3))
    _, logits = net.criterion_(net.module_, data.gather(np.arange(12)))
    assert_allclose(logits.mean(0).softmax(0).detach(), np.divide(shares, sum(shares)), atol=0.02)


@pytest.mark.parametrize("cls", [CDLClassifier, ProMIPLClassifier, FastMIPLClassifier])
def test_no_class_loses_all_its_bags(cls):
    shape = {"bag_size": (20, 40), "positive_fraction": 0.1, "n_classes": 3, "n_features": 40}
    bags = make_mipl_bags(n_bags=420, random_state=10, **shape)
    model = cls(max_epochs=40, random_state=10).fit(bags.data[:120], bags.candidates[:120])
    assert model.score(bags.data[120:], bags.target[120:]) > 0.85


@pytest.mark.parametrize("over", [True, "instances"])
def test_miplgp_divides_each_class_by_its_geometric_mean(over):
    X, S, _ = small_bags()
    plain, centred = (quick(MIPLGP, center_classes=on).fit(X, S) for on in (False, over))
    scores = plain.instance_scores(X)
    if over == "instances":
        centres = np.log(np.concatenate(scores)).mean(axis=0)
    else:
        best = np.log([bag.max(axis=0) for bag in scores])
        centres = np.average(best, axis=0, weights=np.where(S, 0.1, 1))
    expected = plain.predict_proba(X) / np.exp(centres)
    assert_allclose(centred.predict_proba(X), expected / expected.sum(1, keepdims=True), atol=1e-4)
    assert np.abs(centred.predict_proba(X) - plain.predict_proba(X)).max() > 1e-3


def test_promipl_is_not_timid_where_it_is_right():
    bags = make_mipl_bags(n_bags=500, n_classes=10, r=2, random_state=0)
    model = ProMIPLClassifier(random_state=0).fit(bags.data[:300], bags.candidates[:300])
    confidence = model.predict_proba(bags.data[300:]).max(axis=1).mean()
    assert model.score(bags.data[300:], bags.target[300:]) > 0.85
    assert confidence > 0.72
