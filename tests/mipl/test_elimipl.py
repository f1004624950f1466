import copy

import numpy as np
import pytest
import torch
from helpers import quick, small_bags
from numpy.testing import assert_allclose
from skorch.callbacks import Callback

from skmipl import ELIMIPLClassifier

X, S, TARGET = small_bags()


class Witness(Callback):
    def on_train_begin(self, net, **kwargs):
        self.start, self.order = copy.deepcopy(net.module_), []

    def on_batch_begin(self, net, batch, **kwargs):
        self.order.append(batch[0].index.item())


def test_from_paper_takes_the_steps_of_the_published_algorithm():
    """Replay a whole fit with a loop written from the formulas."""
    T = 4
    model = ELIMIPLClassifier.from_paper(
        "FMNIST", r=3, encoder="linear", dropout=0, max_epochs=T, callbacks=[Witness()]
    )
    model.set_params(standardize=False, device="cpu", random_state=0).fit(X, S)
    witness = dict(model.net_.callbacks_)["Witness"]
    parameters = list(witness.start.parameters())
    W_e, b_e, W_g, b_g, U, c, v, c_0, W_c, b_c = parameters
    optimizer = torch.optim.SGD(parameters, lr=1, momentum=0.9, nesterov=True, weight_decay=1e-4)
    sets = torch.tensor(S, dtype=torch.float32)
    w, losses = sets / 2, []
    for step, i in enumerate(witness.order):
        t = step // len(X) + 1
        optimizer.param_groups[0]["lr"] = 0.05 * (1 + np.cos(np.pi * (t - 1) / T)) / 2
        h = (torch.tensor(X[i]).float() @ W_e.T + b_e).relu()
        g = h @ W_g.T + b_g
        xi = ((g.tanh() * g.sigmoid()) @ U.T + c).relu() @ v[0] + c_0
        p = (W_c @ ((xi / 128**0.5).softmax(0) @ h) + b_c).sigmoid().softmax(0)
        s = sets[i]
        loss = -(w[i] * p.log()).sum() + (p * s).sum() - 0.5 * ((1 - s) * (1 - p).log()).sum()
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        rho = (T - t + 1) / T
        w[i] = rho * w[i] + (1 - rho) * (p * s / (p * s).sum()).detach()
        losses.append(loss.item())
    assert_allclose(model.loss_curve_, np.reshape(losses, (T, -1)).mean(axis=1), rtol=1e-5)
    assert_allclose(model.label_distributions_, w, atol=1e-5)
    torch.testing.assert_close(list(model.net_.module_.parameters()), parameters, atol=1e-4, rtol=0)


def test_the_default_network_follows_the_papers_formulas():
    model = quick(ELIMIPLClassifier, encoder=torch.nn.Identity(), standardize=False).fit(X, S)
    W, b, v, W_c, b_c = (p.detach().double().numpy() for p in model.net_.module_.parameters())
    value, gate = np.split(X[1] @ W.T + b, 2, axis=1)
    a = np.exp((np.tanh(value) / (1 + np.exp(-gate))) @ v[0] / np.sqrt(4))
    a /= a.sum()
    logits = W_c @ (a @ X[1]) + b_c
    assert_allclose(model.attention(X)[1][:, 0], a)
    assert_allclose(model.embed(X)[1], a @ X[1])
    assert_allclose(model.predict_proba(X)[1], np.exp(logits) / np.exp(logits).sum())
    assert_allclose(model.instance_scores(X)[1].sum(axis=0), logits - logits.mean())


@pytest.mark.parametrize(
    ("cell", "expected"),
    [
        (("MNIST", 2), (0.05, 1, 0.1, 128, "lenet")),
        (("MNIST_MIPL", 3), (0.05, 0.1, 0.1, 128, "lenet")),
        (("fmnist",), (0.01, 1, 0.5, 128, "lenet")),
        (("Birdsong", 3), (0.01, 10, 10, 128, "linear")),
        (("SIVAL", 3), (0.05, 10, 10, 128, "linear")),
        (("C-SIFT",), (0.01, 10, 10, 512, "linear")),
    ],
)
def test_published_settings(cell, expected):
    model = ELIMIPLClassifier.from_paper(*cell)
    assert (model.lr, model.mu, model.gamma, model.embedding_dim, model.encoder) == expected


@pytest.mark.parametrize(
    ("cell", "message"),
    [
        (("Birdsongs", 1), "Did you mean 'Birdsong'"),
        (("MNIST", 4), "1, 2, 3"),
        (("CRC", 2), "real"),
    ],
)
def test_unpublished_settings_are_refused(cell, message):
    with pytest.raises(ValueError, match=message):
        ELIMIPLClassifier.from_paper(*cell)


def test_the_image_network_has_the_published_size():
    model = ELIMIPLClassifier.from_paper("MNIST", max_epochs=1).fit(np.zeros((5, 2, 784)), range(5))
    assert round(sum(p.numel() for p in model.net_.module_.parameters()), -4) == 130_000


def test_each_ablation_is_a_different_model():
    ablations = [{}, {"mu": 0}, {"gamma": 0}, {"pooling": "sigmoid"}, {"pooling": "softmax"}]
    ablations += [{"label_update": "none"}, {"label_update": "progressive"}]
    models = [quick(ELIMIPLClassifier, **params).fit(X, S) for params in ablations]
    assert len({model.loss_curve_[-1] for model in models}) == len(ablations)
    assert_allclose(models[5].label_distributions_, S / 2)
