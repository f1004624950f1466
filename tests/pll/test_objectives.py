"""Each loss and update rule, against a case worked example by example from its formula."""

import copy
from functools import partial

import numpy as np
import pytest
import torch
from helpers import quick, untrained_net
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy.spatial.distance import cdist
from torch.distributions import Dirichlet, kl_divergence
from torch.nn.functional import binary_cross_entropy, normalize, one_hot, softplus
from torch.testing import assert_close

from skmipl import pll
from skmipl.nn import _variational
from skmipl.nn._memory import ConfidenceWindow, Readiness
from skmipl.nn._transport import sinkhorn
from skmipl.pll import _crosel, _papi, _solar, _valen
from skmipl.pll._plaggd_ridge import KernelRidge, kernel_scores
from skmipl.pll._simplex import project

X = torch.tensor(np.random.default_rng(0).normal(size=(6, 4)), dtype=torch.float32)
S = torch.tensor([[1, 1, 0], [0, 1, 1], [1, 0, 1], [1, 1, 1], [0, 1, 0], [1, 1, 0]]).float()
WEAK, STRONG = 0.9 * X, X.flip(1) + 0.3
ORDER = np.array([2, 0, 5, 1, 3, 4])  # where the rows of the batch lie in the data set
UNIFORM = S / S.sum(1, keepdim=True)


def R(values, sets=S):
    return (values * sets / (values * sets).sum(1, keepdim=True)).detach()


def CE(weights, proba):
    return -(weights * proba.log()).sum(1)


def KL(weights, proba):
    return CE(weights, proba) + torch.xlogy(weights, weights).sum(1)


def top(scores):
    return one_hot(scores.masked_fill(S == 0, -9).argmax(1), 3).float()


W = R(torch.tensor([0.2, 0.5, 0.3]))


class Case:
    """A method in the given epoch of ten, with known views, label weights and batch."""

    def __init__(self, cls, epoch=2, **params):
        if hasattr(cls, "strong_augmentation"):
            params |= {
                "augmentation": lambda x: 0.9 * x,
                "strong_augmentation": lambda x: x.flip(1) + 0.3,
            }
        plain = {"max_epochs": 10, "dropout": 0, "standardize": False, "augmentation": None}
        torch.manual_seed(0)
        encoder = torch.nn.Sequential(torch.nn.Linear(4, 8), torch.nn.Tanh())
        model = quick(cls, **plain | {"encoder": encoder, "optimizer": "sgd", "lr": 0.5} | params)
        self.net, data = untrained_net(
            model, X[ORDER.argsort()].numpy(), S[ORDER.argsort()].numpy()
        )
        self.network, self.objective = self.net.module_, self.net.criterion_
        self.objective.epoch, self.batch = epoch, data.gather(ORDER)
        self.objective.label_weights[ORDER] = W

    def p(self, inputs, network=None):
        return (network or self.network)(inputs).logits.softmax(1)

    def check(self, loss, value=True):
        """Take a step, and compare its loss and gradient with the expected ones."""
        parameters = [p for _, p in self.net.get_all_learnable_params() if p.requires_grad]
        expected = torch.autograd.grad(loss, parameters, allow_unused=True, materialize_grads=True)
        step = self.net.train_step((self.batch, None))
        self.net.on_batch_end(self.net, (self.batch, None), training=True, **step)
        if value:
            assert_close(step["loss"], loss.detach())
        found = tuple(torch.zeros_like(p) if p.grad is None else p.grad for p in parameters)
        assert_close(found, expected, atol=1e-4, rtol=1e-4)
        return self.objective.label_weights[ORDER]


@pytest.fixture
def fixed_mixup(monkeypatch):
    def share_if(published, *law, larger):
        assert (*law, larger) == published
        return 0.7

    for module, law in {_papi: (8, False), _solar: (4, True), _crosel: (0.75, True)}.items():
        monkeypatch.setattr(module, "draw_mixing_share", partial(share_if, law))
    monkeypatch.setattr(torch, "randperm", lambda n, **kwargs: torch.arange(n).roll(1))
    return lambda values: 0.7 * values + 0.3 * values.roll(1, 0)


def test_proden_renews_weights_from_before_the_step():
    case = Case(pll.PRODENClassifier)
    p = case.p(X)
    assert_close(case.check(CE(W, p).mean()), R(p))


def test_rc_renews_weights_from_after_the_step():
    case = Case(pll.RCClassifier)
    p = case.p(X)
    assert_close(case.check(CE(W, p).mean()), R(case.p(X)))
    assert not torch.allclose(case.p(X), p, atol=0.01)


@pytest.mark.parametrize("cls", [pll.CCClassifier, pll.SASMClassifier])
def test_cc_and_sasm_share_a_gradient(cls):
    case = Case(cls)
    case.check(-(case.p(X) * S).sum(1).log().mean(), value=cls is pll.CCClassifier)


@pytest.mark.parametrize("loss", ["sigmoid", "cross_entropy"])
def test_lws(loss):
    case, w = Case(pll.LWSClassifier, loss=loss, beta=2), 1 / 3
    for _ in range(2):
        z, p = case.network(X).logits, case.p(X)
        a, b = ((-z).sigmoid(), z.sigmoid()) if loss == "sigmoid" else (-p.log(), -(1 - p).log())
        weights = case.check((w * (S * a + 2 * (1 - S) * b)).sum(1).mean())
        assert_close(weights, R(case.p(X)))
        w = weights + R(case.p(X), 1 - S).nan_to_num()


def test_dpll():
    case = Case(pll.DPLLClassifier, consistency_weight=3, warmup_fraction=0.5)
    p0, p1 = case.p(WEAK), case.p(STRONG)
    loss = -((1 - S) * (1 - p0).log()).sum(1) + 3 * 2 / 5 * (KL(W, p0) + 2 * KL(W, p1))
    assert_close(case.check(loss.mean()), R((p0 * p1 * p1) ** (1 / 3)))


@pytest.mark.parametrize(("targets", "choose"), [("soft", R), ("hard", top)])
def test_dasm(targets, choose):
    case = Case(pll.DASMClassifier, targets=targets)
    p1, p2 = case.p(WEAK), case.p(STRONG)
    case.check((CE(choose(p2), p1) + CE(choose(p1), p2)).mean())


@pytest.mark.parametrize("targets", ["epoch", "once"])
def test_dasm_with_frozen_targets(targets):
    case = Case(pll.DASMClassifier, targets=targets, warmup_fraction=0.3)
    first = second = UNIFORM
    for case.objective.epoch in range(1, 5):
        case.check((CE(first, case.p(WEAK)) + CE(second, case.p(STRONG))).mean())
        case.net.on_epoch_end(case.net)
        if targets == "epoch":
            first, second = R(case.p(STRONG)), R(case.p(WEAK))
        elif case.objective.epoch == 2:
            first = second = top(case.p(X))


def moved_prototypes(prototypes, embeddings, labels, momentum):
    prototypes = prototypes.clone()
    for embedding, label in zip(embeddings.detach(), labels.argmax(1), strict=True):
        prototypes[label] = momentum * prototypes[label] + (1 - momentum) * embedding
    return normalize(prototypes)


@pytest.mark.parametrize("warm", [False, True])
def test_pico(warm):
    case = Case(pll.PiCOClassifier, warmup_fraction=0.1 if warm else 0.5, key_momentum=0.75)
    objective, old = case.objective, normalize(torch.randn(3, 128))
    queue, queue_labels = normalize(torch.randn(2, 128)), [0, 2]
    objective.prototypes.vectors = old
    objective.keys.push(queue)
    objective.key_labels.push(torch.eye(3)[queue_labels])
    for parameter in objective.key_network.parameters():
        parameter.zero_()
    key_network = copy.deepcopy(torch.nn.Sequential(case.network.encoder, objective.projection))
    for parameter in key_network.requires_grad_(False).parameters():
        parameter *= 0.25

    p, q, k = case.p(WEAK), objective.projection(case.network.encoder(WEAK)), key_network(STRONG)
    labels = top(p).argmax(1).tolist()
    w = 0.92 * W + 0.08 * top(q @ old.T) if warm else W
    contrast = []
    for i in range(6):
        pool = [(k[i], True), *((key, False) for key in queue)]
        if warm:
            members = enumerate(zip([*q, *k, *queue], labels * 2 + queue_labels, strict=True))
            pool = [(member, label == labels[i]) for j, (member, label) in members if j != i]
        log_shares = torch.stack([q[i] @ member / 0.07 for member, _ in pool]).log_softmax(0)
        contrast.append(-log_shares[[positive for _, positive in pool]].mean())
    assert_close(case.check((CE(w, p) + 0.5 * torch.stack(contrast)).mean()), w)
    assert_close(objective.prototypes.vectors, moved_prototypes(old, q, top(p), 0.99))
    assert_close(objective.keys.rows, k)  # the queue is no longer than the data


def test_papi(fixed_mixup):
    case, old = Case(pll.PaPiClassifier, warmup_fraction=0.5), normalize(torch.randn(3, 128))
    case.objective.prototypes.vectors = old

    def embed(inputs):
        return case.objective.projection(case.network.encoder(inputs))

    w = 0.92 * W + 0.08 * R(case.p(WEAK))
    loss = CE(w, case.p(WEAK))
    for view in (WEAK, STRONG):
        s = (embed(fixed_mixup(view)) @ old.T / 0.3).softmax(1)
        loss = loss + 2 / 5 * (0.7 * KL(w, s) + 0.3 * KL(w.roll(1, 0), s))
    labels = torch.cat([top(case.p(WEAK)), top(case.p(STRONG))])
    prototypes = moved_prototypes(old, embed(torch.cat([WEAK, STRONG])), labels, 0.82)
    assert_close(case.check(loss.mean()), w)
    assert_close(case.objective.prototypes.vectors, prototypes)


def textbook_sinkhorn(P, prior):
    M, v = P.detach().double() ** 3, torch.ones(len(P)).double() / len(P)
    for _ in range(50):
        u = prior / (M.T @ v)
        v = 1 / len(P) / (M @ u)
    return (len(P) * v[:, None] * M * u).float()


@pytest.mark.parametrize("queued", [False, True])
def test_solar(queued, fixed_mixup, monkeypatch):
    case = Case(pll.SoLarClassifier, warmup_fraction=0.4, reliable_fraction=0.6, prior_rate=0.1)
    prior = case.objective.prior.copy_(torch.tensor([0.2, 0.5, 0.3])).clone()
    case.objective.queue.push(W if queued else W[:2])
    monkeypatch.setattr(torch, "rand_like", lambda like: torch.linspace(0.9, 0, len(like)))
    p = case.p(WEAK)
    Q = textbook_sinkhorn(torch.cat([W, p * S]) if queued else p * S, prior)[-6:]
    reliable = []
    for j in range(3):
        members = sorted(np.flatnonzero(Q.argmax(1) == j).tolist(), key=lambda i: CE(Q, p)[i])
        reliable += members[: int((0.4 * prior[j] * 6).ceil())]
    reliable, rest = sorted(reliable), sorted(set(range(6)) - set(reliable))
    assert len(reliable) > 1
    assert rest
    mixed_inputs, mixed_Q = (0.7 * v[reliable] + 0.3 * v[reliable[::-1]] for v in (WEAK, Q))
    trusted = (CE(Q, p) + CE(Q, case.p(STRONG)))[reliable] + CE(mixed_Q, case.p(mixed_inputs))
    assert_close(case.check(0.45 * trusted.mean() + 0.55 * CE(W, p)[rest].mean()), R(p))
    case.net.on_epoch_end(case.net)
    assert_close(case.objective.prior, 0.9 * prior + 0.1 * top(case.p(X)).mean(0))


def test_solar_starts_as_proden():
    case = Case(pll.SoLarClassifier, epoch=0)
    case.check(CE(W, case.p(WEAK)).mean())


@pytest.mark.parametrize("prior", [[0.3, 0.3, 0.4], [1.0, 0.0, 0.0], [1e-30, 1e-30, 1.0]])
def test_sinkhorn_survives_a_class_without_mass_and_an_impossible_prior(prior):
    sets = torch.tensor([[True, True, False], [False, True, False], [True, False, False]])
    for proba in (sets * 0.5, sets * 1e-44, sets * 0.0):
        plan = sinkhorn(proba, torch.tensor(prior), sets)
        assert_close((plan * sets).sum(1), torch.ones(3))


def test_crosel(fixed_mixup):
    case = Case(pll.CroSelClassifier, warmup_fraction=0.3, consistency_weight=4, temperature=0.5)
    members = case.network.members
    case.check(sum(-(case.p(WEAK, member) * S).sum(1).log().mean() for member in members))

    case.objective.epoch, case.objective.n_drawn = 3, 0
    case.objective.picks = [ORDER[[0, 4]], np.array([], dtype=int)]
    case.objective.windows[0].labels[-1, ORDER] = torch.tensor([0, 9, 9, 9, 1, 9])
    loss = CE(torch.eye(3)[:2], case.p(WEAK[[0, 4]], members[1])).mean()  # only the other's picks
    for member in members:
        targets = torch.cat([R(case.p(view, member) ** 2) for view in (STRONG, WEAK)])
        mixed = case.p(fixed_mixup(torch.cat([WEAK, STRONG])), member)
        loss = loss + 4 * (1 - 2 / 12) * CE(fixed_mixup(targets), mixed).mean()
    case.check(loss)
    mean_logits = sum(member(X).logits for member in members) / 2
    assert_close(case.network(X, None).logits, mean_logits)


def test_the_selection_rule_wants_a_steady_confident_candidate_and_readiness_lasts():
    #           passes, changes class, unsure, no candidate
    history = torch.tensor(
        [[0.8, 0.01, 0.9, 0.01], [0.95, 0.99, 0.9, 0.01], [0.99, 0.99, 0.85, 0.01]]
    )
    sets = torch.tensor([[True, True]] * 3 + [[True, False]])
    window, readiness = ConfidenceWindow(4), Readiness(4)
    logits = [torch.stack([p, 1 - p], dim=1).log() for p in history]
    assert [window.record(z, sets).tolist() for z in logits] == [[False] * 4] * 2 + [
        [True, False, False, False]
    ]
    shares = [readiness.update(z, sets, overdue=False) for z in [*logits, torch.zeros(4, 2)]]
    assert shares == [0, 0, 0.25, 0.25]
    assert readiness.update(logits[0], sets, overdue=True) == 1


@pytest.mark.parametrize("cls", [pll.PRODENClassifier, pll.CCClassifier])
def test_stream_purify_trains_waiting_examples_on_uniform_weights(cls):
    case = Case(cls, stream_purify=True)
    case.objective.readiness.ready[ORDER[:2]] = True
    own = W if cls is pll.PRODENClassifier else R(case.p(X))
    case.check(CE(torch.cat([own[:2], UNIFORM[2:]]), case.p(X)).mean(), value=False)


def valen_after_warmup(monkeypatch, **params):
    """Replace the draw by a smooth function of the concentrations, so that it can be repeated."""
    monkeypatch.setattr(_valen, "draw_dirichlet", lambda alpha: alpha.softmax(1))
    case = Case(pll.VALENClassifier, warmup_fraction=0.3, n_neighbors=2, **params)
    p = case.p(X)
    assert_close(case.check(CE(W, p).mean()), R(p))
    case.net.on_epoch_end(case.net)
    return case, R(p)


@pytest.mark.parametrize("warm", [False, True])
def test_valen_can_infer_from_the_warmed_up_encoder(warm):
    model = pll.VALENClassifier(warm_inference=warm, max_epochs=2, warmup_fraction=1.0)
    net = model.fit(X.numpy(), S.numpy()).net_
    ours, theirs = (next(n.encoder.parameters()) for n in (net.module_, net.criterion_.inference))
    assert torch.equal(ours, theirs) == warm


def dense_neighbors(features):
    return one_hot(torch.cdist(features, features).argsort(1)[:, :3], 6).sum(1).float()


def divergence(alpha, prior):
    return kl_divergence(Dirichlet(alpha), Dirichlet(torch.full((3,), prior)))


@pytest.mark.parametrize("pairs_at_a_time", [12, 36])
def test_valen_program(pairs_at_a_time, monkeypatch):
    monkeypatch.setattr(_variational, "_CHUNK_PAIRS", pairs_at_a_time)
    weights = {"kl_weight": 0.3, "reconstruction_weight": 2, "graph_weight": 50}
    case, o = valen_after_warmup(monkeypatch, form="program", enhancement_fraction=0.6, **weights)
    r, A = o, dense_neighbors(X) / 3
    for _ in range(2):
        p, a = case.p(X), case.objective.inference(X).logits
        s = a.softmax(1) * S / (a.softmax(1) * S).sum(1, keepdim=True).detach() + 0.01
        d = s.softmax(1)
        loss = (
            2 * (case.objective.decoder(d) - X).square().mean()
            + 0.01 * binary_cross_entropy(d.sigmoid(), S)
            + 50 * ((d @ d.T).sigmoid().softmax(1) - A).square().mean()
            + 0.3 * divergence((a / 4).exp().clamp(0.01, 30), 1.0).mean()
            + (20 * CE(o, a.softmax(1)) + CE(r, p)).mean()
        )
        assert_close(case.check(loss), 0.6 * R(s) + 0.4 * o)
        r, o = 0.6 * R(d) + 0.4 * o, R(p)


def test_valen_paper(monkeypatch):
    case, _ = valen_after_warmup(monkeypatch, form="paper", graph_weight=6, prior_concentration=0.1)
    features = case.network.encoder(X).detach()
    A = (dense_neighbors(features) + dense_neighbors(features).T).clamp(max=1)
    An = A / (A.sum(0) * A.sum(1, keepdim=True)).sqrt()
    W0, W1 = case.objective.inference.parameters()
    alpha = softplus(An @ (An @ torch.cat([features, S], 1) @ W0.T).relu() @ W1.T) + 1e-4
    d, p = alpha.softmax(1), case.p(X)
    elbo = (
        -binary_cross_entropy(case.objective.observation(d).sigmoid(), S, reduction="sum")
        - (A - (d @ d.T).sigmoid()).square().sum()
        - divergence(alpha, 0.1).sum()
    )
    compatibility = (R(p) * (alpha.sum(1, keepdim=True).digamma() - alpha.digamma())).sum(1)
    assert_close(case.check((CE(R(d), p) + 20 * compatibility).mean() - elbo / 6), R(alpha))


def test_valens_graph_error_on_part_of_the_data_scales_up_its_non_edges(monkeypatch):
    case, _ = valen_after_warmup(monkeypatch, form="paper")
    rows, draws = np.array([5, 0, 3, 2]), torch.randn(6, 3).softmax(1)
    edges = case.objective.inference.graph[rows]
    batch, ends = case.objective.data.gather(rows), edges.indices.astype(int)
    found = case.objective._graph_error(batch, edges, draws[rows], draws, ends)
    for row, linked, error in zip(rows, edges.toarray() > 0, found, strict=True):
        similarity = (draws @ draws[row]).sigmoid()
        sampled = similarity[rows[~linked[rows]]].square().mean().nan_to_num()
        assert_close(6 * error, (1 - similarity[linked]).square().sum() + (~linked).sum() * sampled)


@given(st.lists(st.floats(-5, 5), min_size=1, max_size=6))
def test_projection_meets_the_optimality_conditions(values):
    projected = project(np.array([[*values, -np.inf]]))[0]
    gaps = np.array(values) - projected[:-1]
    assert projected.sum() == pytest.approx(1)
    assert projected[-1] == 0
    assert_allclose(gaps[projected[:-1] > 0], gaps.max(), atol=1e-9)


def test_the_low_rank_kernel_is_exact_at_full_rank_and_weights_act_as_repeats():
    rng = np.random.default_rng(0)
    X, targets, weight = rng.normal(size=(20, 3)), rng.random((20, 2)), rng.integers(1, 4, 20)
    exact, low_rank = (KernelRidge(X, weight, 0.1, sample) for sample in (None, np.arange(20)))
    repeated = np.repeat(np.arange(20), weight)
    K = np.exp(-exact.gamma * cdist(X[repeated], X[repeated]) ** 2)
    ones = np.ones((len(K), 1))
    system = np.block([[K + 0.1 * np.eye(len(K)), ones], [ones.T, np.zeros((1, 1))]])
    expected = np.c_[K, ones] @ np.linalg.solve(system, np.r_[targets[repeated], [[0, 0]]])
    for ridge in (exact, low_rank):
        assert_allclose(ridge.fit(targets)[repeated], expected, atol=1e-6)
        assert_allclose(kernel_scores(X[repeated], *ridge.state()), expected, atol=1e-6)
