"""Networks with an embedding for each label, and the losses of independent labels."""

from math import sqrt

import torch
from torch import Tensor, nn
from torch.nn import functional

from skmipl.nn._networks import Network, Output
from skmipl.nn._segments import Segments


def binary_loss(logits: Tensor, targets: Tensor) -> Tensor:
    """Return the cross-entropy of each entry."""
    return functional.binary_cross_entropy_with_logits(logits, targets.to(logits), reduction="none")


class LabelwiseNetwork(Network):
    """Gives each label its own embedding of an example, and scores it linearly.

    With a bottleneck the embedding is the mean of a Gaussian code, whose spread training needs.
    Without a ``width``, the encoder gives the embeddings itself.
    """

    offset: Tensor  # (n_labels,)

    def __init__(
        self,
        encoder: nn.Module,
        width: int | None,
        n_labels: int,
        inner: int,
        bottleneck: bool = False,
    ) -> None:
        super().__init__(encoder)
        layer = [] if width is None else [nn.Linear(width, n_labels * inner), nn.ReLU(True)]
        self.per_label = nn.Sequential(*layer, nn.Unflatten(1, (n_labels, inner)))
        self.coder = None
        if bottleneck:
            layers = nn.Linear(inner, inner), nn.ReLU(True), nn.Linear(inner, 2 * inner)
            self.coder = nn.Sequential(*layers)
        self.weight = nn.Parameter(torch.randn(n_labels, inner) / sqrt(3 * inner))
        self.bias = nn.Parameter(torch.zeros(n_labels))
        self.register_buffer("offset", torch.zeros(n_labels))

    def code(self, features: Tensor) -> tuple[Tensor, Tensor | None]:
        """Return the embeddings, of shape (n, n_labels, inner), and any log spreads."""
        embeddings = self.per_label(features)
        if self.coder is None:
            return embeddings, None
        mean, log_variance = self.coder(embeddings).chunk(2, dim=2)
        return mean, (log_variance / 2).clamp(-6, 6)

    def score(self, embeddings: Tensor) -> Tensor:
        """Return the logits, of shape (n, n_labels)."""
        return (embeddings * self.weight).sum(dim=2) + (self.bias + self.offset)

    def classify(self, features: Tensor, segments: Segments) -> Output:
        """Classify examples from features of shape (n, width)."""
        return Output(self.score(self.code(features)[0]), features)
