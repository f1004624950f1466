import pickle

import numpy as np
import pytest
import torch
from helpers import quick, untrained_net
from numpy.testing import assert_allclose, assert_array_equal
from torch import nn
from torch.nn.utils import parameters_to_vector

from skmipl import LAGCClassifier, MIMEClassifier
from skmipl.nn._label_queries import LabelQueries, sine_positions
from skmipl.spmll._lagc import label_aware_loss

# Each label lights one channel, in a corner of its own choosing.
RNG = np.random.default_rng(0)
Y = (RNG.random((120, 3)) < 0.2) | np.eye(3, dtype=bool)[np.arange(120) % 3]
X = (Y[..., None] * np.eye(4)[RNG.integers(4, size=Y.shape)]).reshape(-1, 3, 2, 2)
X = X + 0.05 * RNG.normal(size=X.shape)
SEEN = np.eye(3)[np.arange(120) % 3]
each = pytest.mark.parametrize("cls", [LAGCClassifier, MIMEClassifier])


def backbone():
    torch.manual_seed(0)
    return nn.Conv2d(3, 8, 1)


@each
def test_queries_find_labels_anywhere_in_a_map(cls):
    model = quick(cls, encoder=backbone(), query_dim=16, max_epochs=12, dropout=0, lr=0.01)
    assert model.fit(X, SEEN).score(X, Y) > 0.95
    assert model.embed(X).shape == (120, 3 * 16)
    assert_array_equal(pickle.loads(pickle.dumps(model)).predict_proba(X), model.predict_proba(X))


def test_positions_matter_in_a_map_but_are_not_added_to_tokens():
    torch.manual_seed(0)
    head, cells = LabelQueries(5, 8, 3, 0.0), torch.randn(2, 5, 2, 3)
    tokens = cells.flatten(2).mT
    with torch.no_grad():
        assert_allclose(head(tokens.flip(1)), head(tokens), atol=1e-5)
        assert (head(cells.flip(3)) - head(cells)).abs().max() > 1e-3
    first = sine_positions(4, 2, torch.zeros(4))[0]  # at a quarter turn down and half across
    assert_allclose(first, [1, 0, 0, -1], atol=1e-6)


@each
def test_the_head_follows_the_encoder(cls):
    pooled = nn.Sequential(backbone(), nn.Flatten())
    for encoder, head in (backbone(), "queries"), (pooled, "layer"), ("cnn", "layer"):
        auto, named = (quick(cls, encoder=encoder, max_epochs=1, head=h) for h in ("auto", head))
        assert_array_equal(auto.fit(X, SEEN).predict_proba(X), named.fit(X, SEEN).predict_proba(X))
    with pytest.raises(ValueError, match="feature map"):
        quick(cls, head="queries").fit(X.reshape(120, -1), SEEN)


@each
def test_published_settings_train(cls):
    encoder = nn.Conv2d(3, 8, 2, padding=1).to(memory_format=torch.channels_last)
    model = cls.from_paper("CUB", encoder=encoder, query_dim=8, max_epochs=2)
    assert model.backbone_lr_factor == (1 if cls is LAGCClassifier else 0.1)
    for factor in 1, 0:
        learnt = model.set_params(backbone_lr_factor=factor).fit(X[:12], SEEN[:12]).net_.module_
        moved = (next(learnt.encoder.parameters()) - encoder.weight).abs().max()
        assert (moved > 1e-6) == bool(factor)


def test_lagc_predicts_with_the_moving_average_of_its_weights():
    net, data = untrained_net(quick(LAGCClassifier, weight_average=0.5), X, SEEN)
    objective, network = net.criterion_, net.module_
    with torch.no_grad():
        for value in 1.0, 4.0:
            for parameter in network.parameters():
                parameter.fill_(value)
            objective.after_step(network, data.gather(np.arange(2)), None)
        objective.after_training(network)
        assert_allclose(parameters_to_vector(network.parameters()), (0.25 + 2) / 0.75)


def test_mime_can_ignore_the_top_unknown_labels():
    model = quick(MIMEClassifier, top_unknown="ignore", expected_labels=1.5).fit(X, SEEN)
    ignored = model.net_.criterion_.ignored.numpy()
    assert ignored.sum(axis=0).tolist() == [20, 20, 20]
    assert not (ignored * SEEN).any()
    assert model.n_pseudo_labels_ == 0
    with pytest.raises(ValueError, match="needs expected_labels"):
        quick(MIMEClassifier, top_unknown="ignore").fit(X, SEEN)


def test_the_contrastive_loss_on_a_worked_case():
    loss = label_aware_loss(torch.eye(2)[[0, 0, 1, 1]], torch.tensor([3, 3, 1, 1]))
    assert loss.item() == pytest.approx(-np.log(np.e**2 / (np.e**2 + 2)))
    padded = label_aware_loss(torch.eye(2)[[1, 0, 0, 0, 1, 1]], torch.tensor([-1, -1, 3, 3, 1, 1]))
    assert padded.item() == pytest.approx(loss.item())
