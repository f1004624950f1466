"""Encoders of the user's own that normalise by batch."""

import copy
import pickle

import pytest
import torch
from helpers import ALL_SINGLE, each_classifier, examples_for, quick, small_bags
from numpy.testing import assert_allclose, assert_array_equal
from torch import nn

from skmipl import ELIMIPLClassifier
from skmipl.nn._encoders import make_encoder


@pytest.mark.parametrize("limit", [{"batch_size": 1}, {"max_batch_instances": 1}], ids=str)
def test_a_step_on_a_single_instance_trains(limit):
    bags, candidates, _ = small_bags(sizes=[3, 1, 4, 2, 1, 5])
    encoder = nn.Sequential(nn.Linear(4, 8), nn.BatchNorm1d(8), nn.ReLU())
    model = quick(ELIMIPLClassifier, encoder=encoder, max_epochs=1, **limit).fit(bags, candidates)
    assert model.net_.module_.encoder[1].num_batches_tracked == 4
    opened = pickle.loads(pickle.dumps(model))
    assert_array_equal(opened.predict_proba(bags), model.predict_proba(bags))
    with pytest.raises(ValueError, match="more than 1 value"):  # the user's module is unchanged
        encoder(torch.zeros(1, 4))


@each_classifier("encoder", "batch_size", among=ALL_SINGLE)
def test_every_method_takes_a_last_step_of_one_and_predicts_each_example_alone(cls):
    X, y = examples_for(cls, *small_bags(sizes=[1] * 7))
    encoder = nn.Sequential(nn.Linear(4, 8), nn.BatchNorm1d(8), nn.ReLU())
    model = quick(cls, encoder=encoder, batch_size=6, max_epochs=2).fit(X, y)
    assert_allclose(model.predict_proba(X[:1]), model.predict_proba(X)[:1], atol=1e-5)


@pytest.mark.parametrize(
    ("layer", "shape", "lone"),
    [
        (nn.BatchNorm1d, (2,), True),
        (nn.BatchNorm2d, (2, 1, 1), True),
        (nn.BatchNorm2d, (2, 1, 3), False),
    ],
)
def test_only_a_single_value_per_channel_takes_the_running_statistics(layer, shape, lone):
    plain = nn.Sequential(layer(2), nn.Flatten())
    encoder, _ = make_encoder(copy.deepcopy(plain), shape, 0, 0)
    for n in 3, 1, 2:
        instances = torch.randn(n, *shape)
        assert torch.equal(encoder(instances), plain.train(n > 1 or not lone)(instances))
        assert encoder[0].training
    torch.testing.assert_close(encoder.state_dict(), plain.state_dict())
