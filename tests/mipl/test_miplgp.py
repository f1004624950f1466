import numpy as np
import pytest
import torch
from helpers import seeded, small_bags
from numpy.testing import assert_allclose
from scipy.special import softmax
from sklearn.gaussian_process import GaussianProcessRegressor
from sklearn.gaussian_process.kernels import Matern

from skmipl import MIPLGP, Bags
from skmipl.datasets import make_mipl_bags
from skmipl.exceptions import SetupWarning
from skmipl.mipl._miplgp_fit import log_normal
from skmipl.nn import _gaussian_process as gp

X, S, TARGET = small_bags()


def problem(nu=2.5, n=40):
    rng = np.random.default_rng(0)
    inputs, targets = torch.tensor(rng.normal(size=(2, n, 3)))
    prior = gp.Prior(3, nu, length_scale=1.7).double()
    prior.mean.data += torch.tensor([1, -2, 0.5])
    prior.log_variance.data += 0.4
    return prior, inputs, targets, torch.tensor(rng.choice([0.5, 2, 9], size=(n, 3)))


def moments(posterior, prior, inputs):
    return torch.stack([posterior.mean(prior, inputs), posterior.variance(prior, inputs)])


def test_a_non_candidate_has_the_published_target():
    assert_allclose(log_normal(torch.zeros(1)), [[-13.8156], [9.2104]], atol=1e-4)


@pytest.mark.parametrize("nu", [0.5, 1.5, 2.5])
@torch.no_grad()
def test_the_exact_posterior_is_that_of_scikit_learn(nu):
    prior, inputs, targets, noise = problem(nu)
    mean, variance = moments(gp.exact_posterior(prior, inputs, targets, noise), prior, inputs + 0.3)
    for c in range(3):
        kernel, alpha = np.exp(0.4) * Matern(1.7, nu=nu), prior.noise(noise)[:, c].numpy()
        textbook = GaussianProcessRegressor(kernel, alpha=alpha, optimizer=None)
        textbook.fit(inputs, targets[:, c] - prior.mean[c])
        expected, spread = textbook.predict(inputs + 0.3, return_std=True)
        assert_allclose(mean[:, c] - prior.mean[c], expected, atol=1e-6)
        assert_allclose(variance[:, c], spread**2, atol=1e-6)


@torch.no_grad()
def test_the_inducing_form_approaches_the_exact_one():
    prior, inputs, targets, noise = problem()
    exact = moments(gp.exact_posterior(prior, inputs, targets, noise), prior, -inputs)

    def error(n_points):
        def chunks():
            return ((rows, inputs[rows].float()) for rows in (slice(25), slice(25, 50)))

        posterior = gp.inducing_posterior(prior, inputs[:n_points], chunks, targets, noise)
        return (moments(posterior, prior, -inputs) - exact).abs().mean()

    assert error(40) < 1e-4 < error(30) < error(10)


def test_steps_follow_the_gradient_of_the_marginal_likelihood():
    prior, inputs, targets, noise = problem()
    covariances = prior.between(inputs, inputs) + prior.noise(noise).T.diag_embed()
    law = torch.distributions.MultivariateNormal(prior.mean[:, None].expand(3, 40), covariances)
    losses = (
        -law.log_prob(targets.T).sum() / 120,
        gp.likelihood_surrogate(prior, inputs, targets, noise),
    )
    torch.testing.assert_close(*(torch.autograd.grad(v, list(prior.parameters())) for v in losses))


def test_a_step_through_the_softplus_is_one_on_its_argument():
    prior, *observed = problem()
    gp.likelihood_surrogate(prior, *observed).backward()
    raw = prior.log_noise.detach().exp().expm1().log().requires_grad_()
    torch.nn.functional.softplus(raw).log().backward(prior.log_noise.grad)
    with prior.through_softplus():
        torch.optim.SGD(prior.parameters(), lr=3).step()
    expected = torch.nn.functional.softplus(raw - 3 * raw.grad)
    torch.testing.assert_close(prior.log_noise.exp(), expected)


def test_the_published_steps_do_not_run_away_to_a_flat_kernel():
    rng = np.random.default_rng(0)
    noise = [rng.normal(size=(8, 20)) for _ in S]  # whose likelihood is highest when all is flat
    model = MIPLGP.from_paper("MNIST", max_iter=200, random_state=0).fit(noise, S)
    assert model.length_scale_ < 1 + 0.1 * 200 / 2


def test_a_length_scale_far_below_the_distances_is_named():
    with pytest.warns(SetupWarning, match="apart, so at length_scale=1.0 .* standardize=True"):
        MIPLGP.from_paper("Birdsong", max_iter=1).fit([255 * bag for bag in X], S)


@pytest.mark.parametrize("update", ["none", "prior", "posterior"])
def test_a_whole_fit_matches_a_dense_solve(update):
    model = seeded(MIPLGP, label_update=update, max_iter=1, update_every=1, standardize=False)
    model.set_params(n_draws=20_000, average_draws=True).fit(X, S)
    learned, instances = model._prior_, np.concatenate(X)
    variance = np.exp(learned["log_variance"])
    K = variance * Matern(model.length_scale_, nu=1.5)(instances)
    sets = np.column_stack([S, np.ones(12)]).repeat([len(bag) for bag in X], axis=0)

    def solve(shares):
        alpha = 1e-4 + shares / shares.sum(axis=1, keepdims=True)
        v = np.log(1 + 1 / alpha)
        y, noise = np.log(alpha) - v / 2, v + np.exp(learned["log_noise"]) + 1e-4 * variance
        gains = np.array([K @ np.linalg.inv(K + np.diag(column)) for column in noise.T])
        mean = learned["mean"] + np.einsum("cij,jc->ic", gains, y - learned["mean"])
        return mean, np.sqrt(variance - np.einsum("cij,ji->ic", gains, K))

    mean, spread = solve(sets)
    if update == "posterior":
        mean, spread = solve(sets * np.exp(mean))
    noise = np.random.default_rng(0).normal(size=(20_000, 1, 4))
    draws = softmax(mean + spread * noise, axis=2)[..., :3]
    scores, spreads = model.instance_scores(X, return_std=True)
    assert_allclose(np.concatenate(scores), draws.mean(axis=0), atol=0.01)
    assert_allclose(np.concatenate(spreads), draws.std(axis=0), atol=0.01)
    model.set_params(average_draws=False, center_classes=False).fit(X, S)
    at_mean = model.instance_scores(X)
    assert_allclose(np.concatenate(at_mean), softmax(mean, axis=1)[:, :3], atol=1e-6)
    scores = at_mean
    best = np.array([bag.max(axis=0) for bag in scores])
    assert_allclose(model.predict_proba(X), best / best.sum(axis=1, keepdims=True))


@pytest.mark.parametrize("negative_class", ["training", "never"])
def test_without_the_negative_class_an_instance_sums_to_one(negative_class):
    model = seeded(MIPLGP, negative_class=negative_class).fit(X, S)
    assert_allclose(np.concatenate(model.instance_scores(X)).sum(axis=1), 1)


def test_both_forms_predict_alike():
    data = make_mipl_bags(n_bags=200, n_classes=3, bag_size=8, random_state=0)
    exact, inducing = (
        seeded(MIPLGP, n_inducing=n).fit(data.data[:60], data.candidates[:60]).predict(data.data)
        for n in (None, 200)
    )
    assert np.mean(exact == inducing) >= 0.97


def test_uncertainty_grows_away_from_the_data():
    _, (near, far) = seeded(MIPLGP).fit(X, S).instance_scores([X[1], X[1] + 1e3], return_std=True)
    assert far.mean() > near.mean()


@pytest.mark.parametrize("n_inducing", [None, 20])
def test_duplicate_instances_and_constant_features_factorise(n_inducing):
    bags = [np.tile([[label, 7.0, 0]], (5, 1)) for label in TARGET]
    model = seeded(MIPLGP, n_inducing=n_inducing).fit(bags, S, sample_weight=[1e6] + [1] * 11)
    assert np.isfinite(model.predict_proba(bags)).all()
    assert model.fit(bags, S).score(bags, TARGET) == 1


def test_an_exact_process_too_large_for_memory_is_refused():
    bags = Bags.from_instances(np.zeros((1_200_000, 1)), [100_000] * 12)
    with pytest.raises(MemoryError, match=r"1,200,000 points .* 161,280.0 GB.* Set n_inducing"):
        MIPLGP(n_inducing=None).fit(bags, S)


def test_a_large_offset_does_not_change_the_inducing_form():
    model = seeded(MIPLGP, n_inducing=30, standardize=False, max_iter=5)
    shifted = [bag + 1e5 for bag in X]
    expected = model.fit(X, S).predict_proba(X)
    assert_allclose(model.fit(shifted, S).predict_proba(shifted), expected, atol=1e-3)


def test_a_short_fit_still_disambiguates():
    fits = [seeded(MIPLGP, max_iter=2, label_update=u).fit(X, S) for u in ("posterior", "none")]
    assert not np.allclose(*(model.predict_proba(X) for model in fits), atol=1e-3)
