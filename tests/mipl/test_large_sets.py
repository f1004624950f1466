"""What the published methods' defaults do when candidate sets are large."""

import numpy as np
import pytest
import torch
from helpers import quick, small_bags, untrained_net
from numpy.testing import assert_allclose
from torch import nn

from skmipl import MIPLGP, CDLClassifier, ELIMIPLClassifier, FastMIPLClassifier, MIPLMAClassifier
from skmipl.datasets import make_candidates, make_mipl_bags
from skmipl.nn._standardized import StandardizedHead

TARGET = np.arange(20) % 5
IMAGES = np.random.default_rng(0).random((20, 3, 1, 8, 8))


def fitted(cls, r, **params):
    sets = make_candidates(TARGET, "count", r=r, random_state=0)
    return quick(cls, max_epochs=1, **params).fit(IMAGES, sets)


def rates(model):
    return sorted(group["initial_lr"] for group in model.net_.optimizer_.param_groups)


@pytest.mark.parametrize(
    ("cls", "r", "params", "expected"),
    [
        (ELIMIPLClassifier, 1, {}, [0.003]),
        (ELIMIPLClassifier, 3, {}, [0.001, 0.01, 0.024]),
        (ELIMIPLClassifier, 3, {"lr": 0.02}, [0.02]),
        (ELIMIPLClassifier, 3, {"init": "leave_one_out"}, [0.003]),
        (ELIMIPLClassifier, 1, {"attention_lr_factor": 2}, [0.003, 0.006]),
        (CDLClassifier, 3, {"head_lr_factor": 2}, [0.003, 0.006]),
        (FastMIPLClassifier, 3, {}, [0.00018, 0.0003, 0.006]),
    ],
)
def test_the_rates_of_the_parts(cls, r, params, expected):
    assert rates(fitted(cls, r, **params)) == pytest.approx(expected)


@pytest.mark.parametrize("cls", [CDLClassifier, MIPLMAClassifier])
def test_on_images_only_our_recipe_standardises_and_only_large_sets(cls):
    found = [fitted(cls, 1), fitted(cls, 3), fitted(cls, 3, lr=0.01)]
    assert [model._settings_["standardize_bags"] for model in found] == [False, True, False]
    assert found[1].set_params(warm_start=True).fit(IMAGES, TARGET).n_iter_ == 1


@pytest.mark.parametrize(("class_weight", "shares"), [(None, [2, 1, 1]), ("balanced", [1, 1, 1])])
def test_standardised_logits_keep_the_shares_of_the_classes(class_weight, shares):
    model = quick(MIPLMAClassifier, standardize_bags=True, class_weight=class_weight)
    net, data = untrained_net(model, small_bags()[0], np.repeat([0, 0, 1, 2], 3))
    _, logits = net.criterion_(net.module_, data.gather(np.arange(12)))
    assert_allclose(logits.mean(0).softmax(0).detach(), np.divide(shares, sum(shares)), atol=0.02)


@pytest.mark.parametrize("n_rows", [1, 200])
def test_a_standardised_head_folds_into_a_plain_one(n_rows):
    torch.manual_seed(0)
    plain, inputs = nn.Linear(4, 3), 5 + 3 * torch.randn(200, 4)
    head = StandardizedHead(plain, torch.arange(3.0))
    expected = (inputs - inputs.mean(0)) / inputs.std(0) @ plain.weight.T + torch.arange(3)
    for rows in inputs.repeat(10, 1).split(n_rows):
        head(rows)
    head.fold_into(plain)
    assert_allclose(plain(inputs).detach(), expected.detach(), atol=0.1 if n_rows == 1 else 0.01)


def test_no_class_loses_all_its_bags():
    shape = {"bag_size": (20, 40), "positive_fraction": 0.1, "n_classes": 3, "n_features": 40}
    bags = make_mipl_bags(n_bags=420, random_state=10, **shape)
    model = CDLClassifier(max_epochs=40, random_state=10).fit(
        bags.data[:120], bags.candidates[:120]
    )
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
