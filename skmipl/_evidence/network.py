"""The network of MIPLClassifier: each instance is background, or evidence for a class."""

from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from skmipl.nn import Network, Output, Segments

_N_COUNTED = 16  # the highest scores of a bag for each class, where evidence is rare


class EvidenceNetwork(Network):
    """Scores a class by the odds that a bag holds its instances, and background otherwise."""

    sharpness: Tensor  # the calibrated factor on the logits
    offset: Tensor | None  # (n_classes,), calibrated too; only where evidence is rare

    def __init__(self, encoder: nn.Module, width: int, n_classes: int, rare: bool = False) -> None:
        super().__init__(encoder)
        self.head = nn.Linear(width, n_classes)
        self.register_buffer("sharpness", torch.ones(()))
        self.register_buffer("offset", None)
        if rare:
            self.count_the_highest()

    def count_the_highest(self) -> None:
        """Suit rare evidence, which the many small scores of the background would drown."""
        if self.offset is None:
            self.offset = torch.zeros(self.head.out_features)

    def evidence(self, features: Tensor, sizes: Tensor) -> Tensor:
        """Return ``-log P(background)`` of each instance, if its bag is of each class.

        Before training a bag expects two instances of a class, however large it is.
        """
        odds_against = (sizes / 2).log() if self.offset is None else 4.0
        return functional.softplus((self.head(features) - odds_against).clamp(min=-40))

    def instance_scores(self, features: Tensor, segments: Segments) -> Tensor:
        """Return the evidence, of shape (n_instances, n_classes)."""
        sizes = segments.sum(features.new_ones(len(features), 1))
        return self.evidence(features, segments.spread(sizes))

    def explain(self, features: Tensor, segments: Segments) -> tuple[Tensor, Tensor]:
        """Return the logits of the bags, and the evidence behind them."""
        evidence = self.instance_scores(features, segments)
        if self.offset is None:
            return self.sharpness * at_least_one(segments.sum(evidence)), evidence
        log_odds = at_least_one(sum_of_highest(evidence, segments)) + self.offset
        return self.sharpness * log_odds, evidence

    def logits(self, batch: Any) -> Tensor:
        """Classify a batch, without the attention and embedding that enter no prediction."""
        return self.explain(self.encoder(batch.instances), batch.segments)[0]

    def classify(self, features: Tensor, segments: Segments) -> Output:
        """Classify bags from features of shape (n_instances, width)."""
        logits, evidence = self.explain(features, segments)
        attention = segments.softmax(evidence.sum(dim=1, keepdim=True).log())
        return Output(logits, segments.pool(attention, features), attention)


def sum_of_highest(evidence: Tensor, segments: Segments) -> Tensor:
    """Add up the few highest scores of each bag for each class."""
    bags = evidence.split(segments.sizes.tolist())
    return torch.stack([bag.topk(min(_N_COUNTED, len(bag)), dim=0).values.sum(0) for bag in bags])


def at_least_one(total: Tensor) -> Tensor:
    """Return ``log(exp(total) - 1)``: the log odds of some positive instance against none."""
    return total + (-torch.expm1(-total)).log()
