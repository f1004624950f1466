"""The network of FastMIPL: a linear attention and effect per class, with a Gaussian posterior."""

from math import log, sqrt
from typing import Any

import torch
from torch import Tensor, nn

from skmipl.nn._networks import Network, Output, log_ratio_to_uniform
from skmipl.nn._segments import Segments

_JITTER = 1e-4  # added to the diagonal of every posterior covariance
_LEAST_EFFECT = 1.2  # from less, an effect and its learned prior scale can shrink to 0 together


class GaussianWeights(nn.Module):
    """A full-covariance posterior over each class's attention and effect vectors, and a prior."""

    def __init__(self, n_classes: int, width: int) -> None:
        super().__init__()
        self.mean = nn.Parameter(torch.zeros(n_classes, 2, width))  # attention, effect
        self.factor = nn.Parameter(1e-4 * torch.randn(n_classes, 2 * width, 2 * width))
        self.log_prior_scale = nn.Parameter(torch.zeros(n_classes, 2, 1))
        self.start_from(torch.randn(n_classes, width))

    @torch.no_grad()
    def start_from(self, effects: Tensor) -> None:
        """Centre the posterior on these effects and on uniform attention."""
        width, variance = effects.shape[1], 0.1 * effects.square().mean()
        self.mean[:, 1] = effects
        self.factor.diagonal(dim1=1, dim2=2)[:, :width] = sqrt(0.1)
        self.factor.diagonal(dim1=1, dim2=2)[:, width:] = variance.sqrt()
        self.log_prior_scale[:, 0] = log(0.5) / 2
        self.log_prior_scale[:, 1, 0] = (effects.square().mean(dim=1) + variance).log() / 2

    def draw(self, n_draws: int) -> Tensor:
        """Return reparameterised draws, of shape (n_draws, n_classes, 2, width)."""
        noise = self.mean.new_empty(2, len(self.mean), n_draws, self.factor.shape[1]).normal_()
        offsets = noise[0] @ self.factor.mT + sqrt(_JITTER) * noise[1]
        return self.mean + offsets.transpose(0, 1).unflatten(2, (2, -1))

    def divergence(self) -> Tensor:
        """Return the KL divergence of the posterior from the prior, summed over the classes."""
        variances = self.factor.square().sum(dim=2).view_as(self.mean) + _JITTER
        relative = (variances + self.mean.square()) * (-2 * self.log_prior_scale).exp()
        per_weight = relative - 1 + 2 * self.log_prior_scale
        return (per_weight.sum() - _LogDeterminant.apply(self.factor)) / 2


class _LogDeterminant(torch.autograd.Function):
    """The sum of ``log det(F F' + jitter)``, whose gradient is one solve with its own factor."""

    @staticmethod
    def forward(context: Any, factor: Tensor) -> Tensor:
        covariance = factor @ factor.mT
        covariance.diagonal(dim1=1, dim2=2).mul_(1 + 1e-6).add_(_JITTER)
        root = torch.linalg.cholesky_ex(covariance).L
        context.save_for_backward(factor, root)
        return 2 * root.diagonal(dim1=1, dim2=2).log().sum()

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> Tensor:
        return 2 * gradient * torch.cholesky_solve(*context.saved_tensors)


class BayesianNetwork(Network):
    """Scores each class by its pooled effect, standardised over the training bags."""

    moments: Tensor  # (2, n_classes): the mean and variance of the pooled effects
    offset: Tensor  # (n_classes,)

    def __init__(self, encoder: nn.Module, width: int, n_classes: int) -> None:
        super().__init__(encoder)
        self.weights = GaussianWeights(n_classes, width)
        self.register_buffer("moments", torch.arange(2.0).repeat(n_classes, 1).T.contiguous())
        self.register_buffer("offset", torch.zeros(n_classes))

    def expect(self, shares: Tensor) -> None:
        """Fix the shares in the logits, which standardising would otherwise centre."""
        self.offset.copy_(log_ratio_to_uniform(shares))

    def pool(self, features: Tensor, segments: Segments, weights: Tensor) -> Tensor:
        """Return the pooled effects under each draw, of shape (n_bags, n_draws, n_classes)."""
        attention, effects = self._per_instance(features, segments, weights)
        return segments.sum(attention * effects).unflatten(1, weights.shape[:2])

    def standardize(self, pooled: Tensor, weights: Tensor, moments: Tensor | None = None) -> Tensor:
        """Turn pooled effects into logits, whose spread is the size of their effect vector."""
        mean, variance = self.moments if moments is None else moments
        return _size(weights) * (pooled - mean) * (variance + 1e-12).rsqrt()

    def classify(self, features: Tensor, segments: Segments) -> Output:
        """Classify bags by the posterior mean, from features of shape (n_instances, width)."""
        mean = self.weights.mean
        attention, effects = self._per_instance(features, segments, mean)
        logits = self.standardize(segments.sum(attention * effects), mean) + self.offset
        return Output(logits, segments.pool(attention.mean(1, keepdim=True), features), attention)

    def instance_scores(self, features: Tensor, segments: Segments) -> Tensor:
        """Split each logit of a bag among its instances."""
        attention, effects = self._per_instance(features, segments, self.weights.mean)
        return attention * (self.standardize(effects, self.weights.mean) + self.offset)

    def _per_instance(
        self, features: Tensor, segments: Segments, weights: Tensor
    ) -> tuple[Tensor, Tensor]:
        gamma, beta = weights.unbind(dim=-2)
        beta = beta / _size(weights)[..., None]
        attention = segments.softmax(features @ gamma.flatten(end_dim=-2).T)
        return attention, features @ beta.flatten(end_dim=-2).T


def _size(weights: Tensor) -> Tensor:
    return (weights[..., 1, :].square().mean(dim=-1) + 1e-12).sqrt()


def variance_of(values: Tensor) -> Tensor:
    """Return the variance of each column, and 0 for a single row."""
    return values.var(dim=0, correction=len(values) > 1)


def initial_effects(embeddings: Tensor, targets: Tensor) -> Tensor:
    """Return the directions of a softmax regression, each at least as large as its logit varies."""
    inputs = (embeddings - embeddings.mean(dim=0)) * (variance_of(embeddings) + 1e-12).rsqrt()
    inputs /= sqrt(inputs.shape[1])
    effects = inputs.new_zeros(inputs.shape[1], targets.shape[1])
    step = min(0.1, 100 / len(inputs))  # the loss is a sum, so many bags need a shorter step
    for _ in range(1000):
        effects.addmm_(inputs.T, targets - (inputs @ effects).softmax(dim=1), alpha=step)
    effects = effects.T + 1e-6 * torch.randn_like(effects.T)  # equal bags give no direction
    shares = targets.mean(dim=0)  # a rare class with a large effect would be predicted too often
    least = (_LEAST_EFFECT * shares / shares.max()).clamp(min=1e-2)
    spread = variance_of(inputs @ effects.T).sqrt().maximum(least)
    return spread[:, None] * effects / effects.square().mean(dim=1, keepdim=True).sqrt()


def unscaled_effects(embeddings: Tensor, targets: Tensor) -> Tensor:
    """Return the weights of a softmax regression after steps so long that they grow very large."""
    inputs = torch.cat([embeddings, embeddings.new_ones(len(embeddings), 1)], dim=1)
    effects = inputs.new_zeros(inputs.shape[1], targets.shape[1])
    for _ in range(1000):
        effects.addmm_(inputs.T, targets - (inputs @ effects).softmax(dim=1), alpha=0.1)
    return effects[:-1].T + 1e-6 * torch.randn_like(effects[:-1].T)
