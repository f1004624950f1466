"""Gaussian process regression with several outputs, one kernel and a noise variance per target.

The exact posterior and the inducing-point one come out in the same form, so one routine predicts.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from math import log, sqrt
from typing import cast

import torch
from torch import Tensor, nn

# Starts a pass over the training inputs: which rows, and their values.
Chunks = Callable[[], Iterator[tuple[slice, Tensor]]]

_JITTER = 1e-4  # relative to the kernel's variance, so that equal points can be factorised


class Prior(nn.Module):
    """A Matérn kernel shared by all outputs, and each output's constant mean and extra noise."""

    def __init__(self, n_outputs: int, nu: float, length_scale: float = 1.0) -> None:
        super().__init__()
        self.nu = nu
        self.log_length_scale = nn.Parameter(torch.tensor(log(length_scale)))
        self.log_variance = nn.Parameter(torch.zeros(()))
        self.log_noise = nn.Parameter(torch.zeros(n_outputs))
        self.mean = nn.Parameter(torch.zeros(n_outputs))

    def forward(self, distances: Tensor) -> Tensor:
        """Return the covariance at these distances."""
        delta = distances * (sqrt(2 * self.nu) * (-self.log_length_scale).exp())
        delta = delta.clamp(max=40)  # beyond this the result is subnormal, and slow to multiply
        covariance = (self.log_variance - delta).exp()
        if self.nu == 0.5:
            return covariance
        return covariance * (1 + delta if self.nu == 1.5 else 1 + delta + delta.square() / 3)

    def between(self, left: Tensor, right: Tensor) -> Tensor:
        """Return the covariance between two sets of points."""
        return self(torch.cdist(left, right))

    def noise(self, variances: Tensor) -> Tensor:
        """Add the learned noise to given variances of shape (n, n_outputs)."""
        return variances + self.log_noise.exp() + _JITTER * self.log_variance.exp().detach()

    @contextmanager
    def through_softplus(self) -> Iterator[None]:
        """Let an optimiser step on each scale's inverse softplus, instead of on its logarithm."""
        scales = self.log_length_scale, self.log_variance, self.log_noise
        for scale in scales:
            value = scale.data.exp()
            slope = -(-value).expm1()
            scale.data, scale.grad = value + slope.log(), slope / value * cast(Tensor, scale.grad)
        yield
        for scale in scales:
            scale.data = nn.functional.softplus(scale.data).log()


@dataclass
class Posterior:
    """With ``k`` the covariance to the points: mean ``m + k'a`` and variance ``k0 - k'Qk``."""

    points: Tensor  # (n_points, n_features)
    weights: Tensor  # a, of shape (n_points, n_outputs)
    reductions: Tensor  # Q, of shape (n_outputs, n_points, n_points)

    def mean(self, prior: Prior, inputs: Tensor) -> Tensor:
        """Return the latent mean, of shape (n, n_outputs), at the precision of the inputs."""
        return prior.mean + prior.between(inputs, self.points.to(inputs)).double() @ self.weights

    def variance(self, prior: Prior, inputs: Tensor) -> Tensor:
        """Return the latent variance, of shape (n, n_outputs)."""
        cross = prior.between(inputs, self.points)
        explained = torch.stack([(cross @ q).mul_(cross).sum(dim=1) for q in self.reductions], 1)
        return (prior.log_variance.exp() - explained).clamp(min=0)


def _inverse(covariance: Tensor, noise: Tensor) -> Tensor:
    return torch.cholesky_inverse(torch.linalg.cholesky(covariance + noise.diag()))


def likelihood_surrogate(prior: Prior, inputs: Tensor, targets: Tensor, noise: Tensor) -> Tensor:
    """Return a number with the gradient of the mean negative log marginal likelihood.

    That gradient is ``tr((C^-1 - a a') dC) / 2 - a' dm`` with ``a = C^-1 (y - m)``. Forming it
    output by output needs no graph through the factorisations, so memory does not grow with them.
    """
    covariance, noise = prior.between(inputs, inputs), prior.noise(noise)
    slope, noise_slope, solved = (torch.zeros_like(like) for like in (covariance, noise, noise))
    with torch.no_grad():
        for c, residual in enumerate((targets - prior.mean).T):
            inverse = _inverse(covariance, noise[:, c])
            solved[:, c] = inverse @ residual
            slope += inverse.addr_(solved[:, c], solved[:, c], alpha=-1)
            noise_slope[:, c] = inverse.diagonal()
    traces = (slope * covariance).sum() + (noise_slope * noise).sum()
    return (traces / 2 - (solved * prior.mean).sum()) / targets.numel()


@torch.no_grad()
def exact_posterior(prior: Prior, inputs: Tensor, targets: Tensor, noise: Tensor) -> Posterior:
    """Condition on every input, in cubic time."""
    covariance = prior.between(inputs, inputs)
    inverses = covariance.new_empty(targets.shape[1], *covariance.shape)
    for c, variances in enumerate(prior.noise(noise).T):
        inverses[c] = _inverse(covariance, variances)
    weights = (inverses @ (targets - prior.mean).T[..., None])[..., 0].T
    return Posterior(inputs, weights, inverses)


@torch.no_grad()
def inducing_posterior(
    prior: Prior, points: Tensor, chunks: Chunks, targets: Tensor, noise: Tensor
) -> Posterior:
    """Return the optimal variational posterior on given points (Titsias, 2009), in one pass."""
    identity = torch.eye(len(points), dtype=points.dtype, device=points.device)
    jitter = _JITTER * prior.log_variance.exp() * identity
    root = torch.linalg.cholesky(prior.between(points, points) + jitter)
    whiten = torch.linalg.solve_triangular(root, identity, upper=False).T
    precision = 1 / prior.noise(noise)
    grams = identity.repeat(targets.shape[1], 1, 1)
    pulls = points.new_zeros(len(points), targets.shape[1])
    for rows, inputs in chunks():
        features = prior.between(inputs, points.to(inputs)) @ whiten.to(inputs)
        pulls += features.T.double() @ (precision[rows] * (targets[rows] - prior.mean))
        _add_grams(grams, features, precision[rows])
    for gram in grams:
        gram.copy_(torch.cholesky_inverse(torch.linalg.cholesky(gram)))
    weights = whiten @ (grams @ pulls.T[..., None])[..., 0].T
    for covariance in grams:
        covariance.copy_(whiten @ (identity - covariance) @ whiten.T)
    return Posterior(points, weights, grams)


def _add_grams(grams: Tensor, features: Tensor, precision: Tensor) -> None:
    """Add ``F' diag(precision) F`` for each output.

    Most targets of an output share its lowest precision, so one product serves them all.
    """
    shared = features.T @ features
    for gram, column in zip(grams, precision.T, strict=True):
        excess = column - column.min()
        scaled = features[excess > 0] * excess[excess > 0, None].sqrt().to(features)
        gram.add_(shared, alpha=column.min().item()).add_(scaled.T @ scaled)
