"""Attention pooling: score the instances, weight them within each bag, classify the sum."""

from collections.abc import Callable
from math import sqrt

from torch import Tensor, nn
from torch.nn import functional

from skmipl.nn._networks import Network, Output
from skmipl.nn._segments import Segments

# Maps raw scores of shape (n_instances, 1) and the embedding width to pooling weights.
Pooling = Callable[[Tensor, Segments, int], Tensor]


def scaled_pooling(scores: Tensor, segments: Segments, width: int) -> Tensor:
    """Weight by ``softmax(score / sqrt(width))``, as ELIMIPL does."""
    return segments.softmax(scores / sqrt(width))


def softmax_pooling(scores: Tensor, segments: Segments, width: int) -> Tensor:
    """Weight by ``softmax(score)``."""
    return segments.softmax(scores)


def sigmoid_pooling(scores: Tensor, segments: Segments, width: int) -> Tensor:
    """Weight by ``sigmoid(score)`` over its sum, as DEMIPL does."""
    return segments.softmax(functional.logsigmoid(scores))


POOLINGS: dict[str, Pooling] = {
    "scaled": scaled_pooling,
    "softmax": softmax_pooling,
    "sigmoid": sigmoid_pooling,
}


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
        pooling: Pooling,
        head: nn.Linear,
        bounded: bool,
    ) -> None:
        super().__init__(encoder)
        self.scorer, self.pooling, self.head, self.bounded = scorer, pooling, head, bounded

    def classify(self, features: Tensor, segments: Segments) -> Output:
        """Classify bags from features of shape (n_instances, width)."""
        attention = self._attend(features, segments)
        embedding = segments.pool(attention, features)  # (n_bags, width)
        logits = self.head(embedding)
        if self.bounded:
            logits = logits.sigmoid().clamp(1e-5, 1 - 1e-5) if self.training else logits.sigmoid()
        return Output(logits, embedding, attention)

    def instance_scores(self, features: Tensor, segments: Segments) -> Tensor:
        """Split the bag's class scores, centred over the classes, among its instances."""
        scores = self.head(features)
        return self._attend(features, segments) * (scores - scores.mean(dim=1, keepdim=True))

    def _attend(self, features: Tensor, segments: Segments) -> Tensor:
        return self.pooling(self.scorer(features), segments, features.shape[1])
