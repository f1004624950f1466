"""The network of MIPLClassifier: each instance is background, or evidence for a class."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from skmipl.nn._networks import Network, Output
from skmipl.nn._segments import Segments

N_COUNTED = 16  # the highest scores of a bag for each class, where evidence is rare


class EvidenceNetwork(Network):
    """Scores a class by the odds that a bag holds its instances, and background otherwise."""

    sharpness: Tensor  # the calibrated factor on the logits

    def __init__(self, encoder: nn.Module, width: int, n_classes: int, rare: bool = False) -> None:
        super().__init__(encoder)
        self.head = nn.Linear(width, n_classes)
        self.register_buffer("sharpness", torch.ones(()))
        # Where evidence is rare, the many small scores of the background would drown it.
        self.n_counted = N_COUNTED if rare else None

    def evidence(self, features: Tensor, sizes: Tensor) -> Tensor:
        """Return ``-log P(background)`` of each instance, if its bag is of each class.

        Before training a bag expects two instances of a class, however large it is.
        """
        odds_against = (sizes / 2).log() if self.n_counted is None else 4.0
        return functional.softplus((self.head(features) - odds_against).clamp(min=-40))

    def instance_scores(self, features: Tensor, segments: Segments) -> Tensor:
        """Return the evidence, of shape (n_instances, n_classes)."""
        sizes = segments.sum(features.new_ones(len(features), 1))
        return self.evidence(features, segments.spread(sizes))

    def classify(self, features: Tensor, segments: Segments) -> Output:
        """Classify bags from features of shape (n_instances, width)."""
        evidence = self.instance_scores(features, segments)
        attention = segments.softmax(evidence.sum(dim=1, keepdim=True).log())
        logits = self.sharpness * at_least_one(self._totals(evidence, segments))
        return Output(logits, segments.pool(attention, features), attention)

    def _totals(self, evidence: Tensor, segments: Segments) -> Tensor:
        if (most := self.n_counted) is None:
            return segments.sum(evidence)
        bags = evidence.split(segments.sizes.tolist())
        return torch.stack([bag.topk(min(most, len(bag)), dim=0).values.sum(dim=0) for bag in bags])


def at_least_one(total: Tensor) -> Tensor:
    """Return ``log(exp(total) - 1)``: the log odds of some positive instance against none."""
    return total + (-torch.expm1(-total)).log()
