"""Attention pooling: score the instances, weight them within each bag, classify the sum."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from skmipl.nn._networks import Network, Output
from skmipl.nn._segments import Segments


class ScaledPooling(nn.Module):
    """Weight by ``softmax(score / scale)``. ELIMIPL's scale is the root of the embedding width."""

    def __init__(self, scale: float) -> None:
        super().__init__()
        self.scale = scale

    def forward(self, scores: Tensor, segments: Segments) -> Tensor:
        """Map raw scores of shape (n_instances, 1) to weights that sum to 1 in each bag."""
        return segments.softmax(scores / self.scale)


class SigmoidPooling(nn.Module):
    """Weight by ``sigmoid(score)`` over its sum, as DEMIPL does."""

    def forward(self, scores: Tensor, segments: Segments) -> Tensor:
        """Map raw scores of shape (n_instances, 1) to weights that sum to 1 in each bag."""
        return segments.softmax(functional.logsigmoid(scores))


class AnnealedPooling(ScaledPooling):
    """Standardise the scores within each bag, then scale and temper them, as MIPLMA does."""

    temperature: Tensor  # lowered in training, and stored with the weights

    def __init__(self, scale: float, temperature: float) -> None:
        super().__init__(scale)
        self.register_buffer("temperature", torch.tensor(float(temperature)))

    def forward(self, scores: Tensor, segments: Segments) -> Tensor:
        """Map raw scores of shape (n_instances, 1) to weights that sum to 1 in each bag."""
        sizes = segments.sum(torch.ones_like(scores))
        centred = scores - segments.spread(segments.mean(scores))
        variance = segments.sum(centred.detach().square()) / (sizes - 1).clamp(min=1)
        # Where all scores of a bag are equal, a floor of 1e-8 would amplify rounding errors.
        spread = variance.sqrt().clamp(min=1e-4)
        return super().forward(centred / segments.spread(spread * self.temperature), segments)


class GatedScorer(nn.Module):
    """The score ``v . (tanh(W_t h + b_t) * sigmoid(W_s h + b_s))`` of the papers."""

    def __init__(self, width: int, inner: int) -> None:
        super().__init__()
        self.branches = nn.Linear(width, 2 * inner)
        self.read_out = nn.Linear(inner, 1, bias=False)

    def forward(self, features: Tensor) -> Tensor:
        """Map (n_instances, width) to (n_instances, 1)."""
        value, gate = self.branches(features).chunk(2, dim=1)
        return self.read_out(value.contiguous().tanh() * gate.contiguous().sigmoid())


def tanh_scorer(width: int, inner: int) -> nn.Module:
    """Return the ungated score ``v . tanh(W h + b)``."""
    return nn.Sequential(nn.Linear(width, inner), nn.Tanh(), nn.Linear(inner, 1, bias=False))


class TiedScorer(nn.Module):
    """The score of the authors' programs: a gate tied to the tanh branch, then two layers."""

    def __init__(self, width: int, n_classes: int, inner: int) -> None:
        super().__init__()
        self.branch = nn.Linear(width, n_classes)
        self.read_out = nn.Sequential(nn.Linear(n_classes, inner), nn.ReLU(), nn.Linear(inner, 1))

    def forward(self, features: Tensor) -> Tensor:
        """Map (n_instances, width) to (n_instances, 1)."""
        shared = self.branch(features)
        return self.read_out(shared.tanh() * shared.sigmoid())


class AttentionNetwork(Network):
    """A linear classifier on the attention-weighted sum of the encoded instances."""

    def __init__(
        self,
        encoder: nn.Module,
        scorer: nn.Module,
        pooling: nn.Module,
        head: nn.Linear,
        bounded: bool,
    ) -> None:
        super().__init__(encoder)
        self.scorer, self.pooling, self.head, self.bounded = scorer, pooling, head, bounded

    def classify(self, features: Tensor, segments: Segments) -> Output:
        """Classify bags from features of shape (n_instances, width)."""
        scores = self.scorer(features)
        attention = self.pooling(scores, segments)
        embedding = segments.pool(attention, features)  # (n_bags, width)
        return Output(self.bound(self.head(embedding)), embedding, attention, scores)

    def bound(self, logits: Tensor) -> Tensor:
        """Pass the logits of a bounded head through its sigmoid."""
        if not self.bounded:
            return logits
        return logits.sigmoid().clamp(1e-5, 1 - 1e-5) if self.training else logits.sigmoid()

    def instance_scores(self, features: Tensor, segments: Segments) -> Tensor:
        """Split the bag's class scores, centred over the classes, among its instances."""
        scores = self.head(features)
        attention = self.pooling(self.scorer(features), segments)
        return attention * (scores - scores.mean(dim=1, keepdim=True))
