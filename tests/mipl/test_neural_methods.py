"""Each loss and pooling against a case worked from its formula."""

import numpy as np
import pytest
import torch
from helpers import each_classifier, quick, small_bags, untrained_net
from numpy.testing import assert_allclose
from scipy.special import expit, log_softmax, softmax
from torch.distributions import MultivariateNormal, kl_divergence

from skmipl import (
    CDLClassifier,
    DEMIPLClassifier,
    FastMIPLClassifier,
    MIPLMAClassifier,
    ProMIPLClassifier,
    mipl,
)
from skmipl.nn._bayesian import GaussianWeights, unscaled_effects

X, S, TARGET = small_bags()
S[0], S[1] = [1, 1, 1], [0, 1, 0]  # no non-candidate, and no second candidate
W = S / S.sum(axis=1, keepdims=True)


def first_step(cls, epoch=0, **params):
    """Return the objective, the network, a batch of all bags, and the network's output on it."""
    net, dataset = untrained_net(quick(cls, dropout=0, max_epochs=4, **params), X, S)
    net.criterion_.epoch = epoch
    batch = dataset.gather(np.arange(12))
    with torch.no_grad():
        return net.criterion_, net.module_, batch, net.module_(batch.instances, batch.segments)


def per_bag(values):
    return np.split(values.detach().double().numpy(), np.cumsum([len(bag) for bag in X])[:-1])


def test_demipl_pools_by_gates_and_penalises_their_entropy():
    objective, _, batch, output = first_step(DEMIPLClassifier, attention_weight=0.3)
    gates = [expit(scores) for scores in per_bag(output.attention_scores)]
    assert_allclose(output.attention, np.concatenate([g / g.sum() for g in gates]), rtol=1e-5)
    mapping = -(W * log_softmax(output.logits.numpy(), axis=1)).sum(axis=1)
    expected = mapping - 0.3 * np.array([(g * np.log(g)).sum() for g in gates])
    assert_allclose(objective.losses(output, batch), expected, rtol=1e-5)


def test_annealed_attention_standardises_then_tempers():
    *_, output = first_step(MIPLMAClassifier, temperature=0.3)
    scores, attention = per_bag(output.attention_scores), per_bag(output.attention)
    assert attention[0].item() == 1
    for xi, a in zip(scores[1:], attention[1:], strict=True):
        assert_allclose(a, softmax((xi - xi.mean()) / xi.std(ddof=1) / (0.3 * 8**0.5)), rtol=1e-3)


@pytest.mark.parametrize(
    ("decay", "expected"), [(0.95, 5 * 0.95**4), (0.1, 0.25), ("auto", 0.25), (1, 5)]
)
def test_the_temperature_falls_to_its_floor(decay, expected):
    model = quick(MIPLMAClassifier, temperature=5, temperature_decay=decay, max_epochs=4).fit(X, S)
    assert model.net_.module_.pooling.temperature.item() == pytest.approx(expected)


@pytest.mark.parametrize("form", ["distribution", "single", "mean"])
def test_the_margin_loss(form):
    objective, _, batch, output = first_step(MIPLMAClassifier, margin_weight=2, margin_loss=form)
    output.logits *= 10
    p = softmax(output.logits.double().numpy(), axis=1)
    phi = 1 - (p * S).max(axis=1) + (p * (1 - S)).max(axis=1)
    halves = np.stack([0 * phi, phi / 2])
    margin = {
        "distribution": phi.mean() / (1 - min(phi.std(), 0.9)),
        "single": np.mean(halves.mean(axis=0) / (1 - halves.std(axis=0, ddof=1))),
        "mean": phi.mean(),
    }[form]
    expected = -(W * np.log(p)).sum(axis=1).mean() + 2 * margin
    assert objective.losses(output, batch).mean().item() == pytest.approx(expected, rel=1e-5)


@pytest.mark.parametrize("competitor", ["candidate", "non_candidate"])
@pytest.mark.parametrize("pooling", ["sigmoid", "scaled", "annealed"])
@pytest.mark.parametrize(("epoch", "rho"), [(0, 1), (1, 2 / 4), (3, 0)])
def test_cdl_moves_its_weights_and_then_scales_the_loss(competitor, pooling, epoch, rho):
    objective, _, batch, output = first_step(
        CDLClassifier,
        epoch,
        competitor=competitor,
        pooling=pooling,
        gamma=2,
        standardize_bags=False,
    )
    p = softmax(output.logits.double().numpy(), axis=1)
    w = rho * W + (1 - rho) * p * S / (p * S).sum(axis=1, keepdims=True)
    inside = np.sort(p * S, axis=1)
    rival = inside[:, -2] if competitor == "candidate" else (p * (1 - S)).max(axis=1)
    expected = -((1 - inside[:, -1] + rival) ** 2) * (w * np.log(p)).sum(axis=1)
    assert_allclose(objective.losses(output, batch), expected, rtol=1e-5)
    objective.after_step(None, batch, output.logits)
    assert_allclose(objective.label_weights, w, atol=1e-6)


@torch.no_grad()
@pytest.mark.parametrize("standardize", [False, True])
def test_promipl_follows_its_generator(standardize):
    weights = {"entropy_weight": 0.5, "reconstruction_weight": 1.5}
    objective, _, batch, output = first_step(
        ProMIPLClassifier, epoch=1, standardize_generator=standardize, **weights
    )
    z, w, eps = output.embedding, torch.tensor(W).float(), 2.0**-23
    if standardize:
        z = torch.nn.functional.batch_norm(z, None, None, training=True, eps=1e-3)
    with torch.random.fork_rng():
        u = torch.rand(12, 3)
    q = objective.inference(torch.cat([z, w], 1)) * w
    clipped = q.clamp(eps, 1 - eps)
    g = objective.generator(torch.cat([z, (1.5 * (clipped.logit() + u.logit())).sigmoid()], 1))
    entropy = torch.distributions.Bernoulli(clipped).entropy().mean(1)
    expected = -(q * output.logits.log_softmax(1) + 1.5 * w * g.log_softmax(1)).sum(1) - entropy / 2
    assert_allclose(objective.losses(output, batch), expected, rtol=1e-4)
    inside = g.numpy() * S
    moved = 0.75 * W + 0.25 * inside / inside.sum(axis=1, keepdims=True)
    assert_allclose(objective.label_weights, moved, atol=1e-6)


def test_the_divergence_of_fastmipl_and_its_gradient_match_torch():
    torch.manual_seed(0)
    weights = GaussianWeights(3, 2).double()
    for parameter in weights.parameters():
        parameter.data.normal_()
    covariance = weights.factor @ weights.factor.mT + 1e-4 * torch.eye(4)
    prior = (2 * weights.log_prior_scale).exp().expand(3, 2, 2).flatten(1).diag_embed()
    posterior = MultivariateNormal(weights.mean.flatten(1), covariance)
    expected = kl_divergence(posterior, MultivariateNormal(torch.zeros(3, 4), prior)).sum()
    found = weights.divergence()
    assert found.item() == pytest.approx(expected.item(), rel=1e-4)
    gradients = [torch.autograd.grad(kl, list(weights.parameters())) for kl in (found, expected)]
    torch.testing.assert_close(*gradients, rtol=1e-2, atol=1e-3)
    draws = weights.draw(20_000)[:, 0].flatten(1).detach()
    assert_allclose(draws.T.cov(), covariance[0].detach(), atol=0.25)


@torch.no_grad()
def test_the_linear_data_term_of_fastmipl():
    objective, network, batch, _ = first_step(FastMIPLClassifier, epoch=2, n_draws=3)
    with torch.random.fork_rng():
        draws = network.weights.draw(3).double().numpy()
    bags, scores = per_bag(network.encoder(batch.instances)), np.empty((12, 3, 3))
    for draw, c in np.ndindex(3, 3):
        gamma, beta = draws[draw, c]
        u = np.array([softmax(h @ gamma) @ h @ beta for h in bags])
        scores[:, draw, c] = np.sqrt(np.mean(beta**2)) * (u - u.mean()) / u.std(ddof=1)
    expected = -(W[:, None] * scores).sum() / 12 + network.weights.divergence().item() / 12
    assert objective(network, batch)[0].item() == pytest.approx(expected, rel=1e-4)
    moved = W / 2 + S * softmax(scores, axis=2).mean(axis=1) / 2
    assert_allclose(objective.label_weights, moved, atol=1e-4)


def test_fastmipl_standardises_by_the_training_bags():
    model = quick(FastMIPLClassifier, dropout=0.5).fit(X, S)
    logits = np.array([scores.sum(axis=0) for scores in model.instance_scores(X)])
    sizes = model.net_.module_.weights.mean[:, 1].detach().square().mean(dim=1).sqrt()
    assert_allclose(logits.mean(axis=0), 0, atol=1e-4)
    assert_allclose(logits.std(axis=0, ddof=1), sizes, rtol=1e-4)
    assert_allclose(model.predict_proba(X), softmax(logits, axis=1))
    assert model.attention(X)[1].shape == (9, 3)


def test_fastmipl_learns_when_every_bag_is_a_batch_by_itself():
    bags, candidates, target = small_bags(sizes=[6] * 60)
    model = quick(FastMIPLClassifier, max_epochs=5, max_batch_instances=6).fit(bags, candidates)
    assert model.score(bags, target) > 0.9


@each_classifier("instance_scores")
def test_identical_bags_give_finite_probabilities(cls):
    bags = np.ones((12, 3, 4))
    assert_allclose(quick(cls).fit(bags, S).predict_proba(bags).sum(axis=1), 1)


@pytest.mark.parametrize(
    "name", [n for n in mipl.__all__ if hasattr(getattr(mipl, n), "from_paper")]
)
@pytest.mark.parametrize("cell", [("MNIST", 3), ("Birdsong", 2), ("SIVAL", 1), ("C-SIFT",)])
def test_every_published_setting_fits(name, cell):
    model = getattr(mipl, name).from_paper(*cell, device="cpu", random_state=0)
    model.set_params(**{"max_epochs" if hasattr(model, "max_epochs") else "max_iter": 1})
    bags = np.random.default_rng(0).random((12, 2, 784 if cell[0] == "MNIST" else 5))
    assert_allclose(model.fit(bags, S).predict_proba(bags).sum(axis=1), 1)


def test_settings_that_depend_on_the_cell():
    assert DEMIPLClassifier.from_paper("MNIST", 3).lr == 0.05
    assert MIPLMAClassifier.from_paper("Birdsong").margin_weight == 5
    assert ProMIPLClassifier.from_paper("FMNIST").temperature_decay == 1
    assert FastMIPLClassifier.from_paper("C-SIFT").hidden_dims == (1024, 512)
    assert FastMIPLClassifier.from_paper("C-Row").hidden_dims == (512,)
    assert CDLClassifier.from_paper("CRC").max_epochs == 100
    assert CDLClassifier.from_paper("C-Row", pooling="sigmoid").max_epochs == 200


def test_the_unscaled_start_of_fastmipl_follows_its_recursion():
    Z, G, c = np.random.default_rng(0).random((12, 3)), np.zeros((3, 3)), np.zeros(3)
    for _ in range(1000):
        R = W - softmax(Z @ G + c, axis=1)
        G, c = G + 0.1 * Z.T @ R, c + 0.1 * R.sum(axis=0)
    assert_allclose(unscaled_effects(torch.tensor(Z), torch.tensor(W)), G.T, atol=1e-4)
