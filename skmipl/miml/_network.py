"""The network of MIMLClassifier: each instance is of one class, or background."""

from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from skmipl._evidence.network import at_least_one, sum_of_highest
from skmipl.nn import Network, Output, Segments


class PresenceNetwork(Network):
    """Scores a label by the odds that at least one instance is of its class."""

    offset: Tensor  # (n_classes,), the log odds of each label before training
    sharpness: Tensor  # with ``shift``, the calibration of the logits
    shift: Tensor

    def __init__(
        self, encoder: nn.Module, width: int, n_classes: int, context: bool, large: bool
    ) -> None:
        super().__init__(encoder)
        self.head, self.large, self.context = nn.Linear(width, n_classes), large, None
        if context:
            layers = nn.Linear(width, width), nn.GELU(), nn.Dropout(0.2)
            self.context = nn.Sequential(*layers, nn.Linear(width, n_classes))
        self.register_buffer("offset", torch.zeros(n_classes))
        self.register_buffer("sharpness", torch.ones(()))
        self.register_buffer("shift", torch.zeros(()))

    def instance_scores(self, features: Tensor, segments: Segments) -> Tensor:
        """Return ``-log(1 - r)``, for the chance r that an instance is of each class."""
        sizes = segments.spread(segments.sum(features.new_ones(len(features), 1)))
        logits = self.head(features) + self.offset - (3.0 if self.large else sizes.log())
        if self.context is not None:
            logits = logits + segments.spread(self.context(segments.mean(features)))
        return functional.softplus(odds_against_the_rest(logits).clamp(min=-40))

    def logits(self, batch: Any) -> Tensor:
        """Classify a batch."""
        return self(batch.instances, batch.segments).logits

    def classify(self, features: Tensor, segments: Segments) -> Output:
        """Classify bags from features of shape (n_instances, width)."""
        evidence = self.instance_scores(features, segments)
        totals = sum_of_highest(evidence, segments) if self.large else segments.sum(evidence)
        logits = at_least_one(totals)
        if self.training:
            return Output(logits, totals)
        attention = segments.softmax(evidence.log())
        embedding = segments.pool(attention.mean(dim=1, keepdim=True), features)
        return Output(self.sharpness * logits + self.shift, embedding, attention)


def odds_against_the_rest(logits: Tensor) -> Tensor:
    """Return ``log(r / (1 - r))``, where r is the softmax of the logits and a 0 for background."""
    logits = functional.pad(logits, (0, 1))
    top, place = logits.detach().max(dim=1, keepdim=True)
    shifted = logits - top
    odds = shifted.clamp(min=-60).exp()
    # The total less the highest would cancel to nothing, so the others are added by themselves.
    others = odds.scatter(1, place, 0).sum(dim=1, keepdim=True)
    rest = (odds.sum(dim=1, keepdim=True) - odds).scatter(1, place, others)
    return (shifted - rest.log())[:, :-1]
