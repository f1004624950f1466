"""What the training core expects of a network."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from skmipl.nn._encoders import SideBySide
from skmipl.nn._segments import Segments


@dataclass
class Output:
    """What a network computes for a packed batch."""

    logits: Tensor  # (n_bags, n_classes)
    embedding: Tensor  # (n_bags, width)
    attention: Tensor | None = None  # (n_instances, n_heads)
    attention_scores: Tensor | None = None  # the same, before they are normalised


class Network(nn.Module):
    """An encoder of single instances, and a classifier of bags of encoded instances.

    The two are kept apart so that a large bag can be encoded in chunks.
    """

    def __init__(self, encoder: nn.Module) -> None:
        super().__init__()
        self.encoder = encoder

    def forward(self, instances: Tensor, segments: Segments) -> Output:
        """Classify packed bags."""
        return self.classify(self.encoder(instances), segments)

    def classify(self, features: Tensor, segments: Segments) -> Output:
        """Classify bags from features of shape (n_instances, width)."""
        raise NotImplementedError

    def instance_scores(self, features: Tensor, segments: Segments) -> Tensor:
        """Return each instance's evidence for each class, of shape (n_instances, n_classes)."""
        raise NotImplementedError

    def instance_logits(self, features: Tensor, segments: Segments) -> Tensor:
        """Classify each instance as a bag of one."""
        alone = Segments(np.ones(len(features), dtype=np.int64), features.device)
        return self.classify(features, alone).logits

    def expect(self, shares: Tensor) -> None:
        """Take note, before training, of the share that class weights give each class."""


def log_ratio_to_uniform(shares: Tensor) -> Tensor:
    """Return the offsets of logits that give the classes these shares."""
    return (shares * len(shares)).clamp(min=1e-4).log()


class RowNetwork(Network):
    """A linear classifier of encoded examples, each a bag of one that needs no pooling."""

    offset: Tensor  # (n_classes,)

    def __init__(self, encoder: nn.Module, width: int, n_classes: int) -> None:
        super().__init__(encoder)
        self.head = nn.Linear(width, n_classes)
        nn.init.xavier_uniform_(self.head.weight)
        self.register_buffer("offset", torch.zeros(n_classes))

    def expect(self, shares: Tensor) -> None:
        """Fix the shares in the logits, as a decayed bias on centred features cannot reach them."""
        self.offset.copy_(log_ratio_to_uniform(shares))

    def forward(self, instances: Tensor, segments: Segments | None = None) -> Output:
        """Classify examples."""
        return self.classify(self.encoder(instances), segments)

    def classify(self, features: Tensor, segments: Segments | None) -> Output:
        """Classify examples from features of shape (n_samples, width)."""
        return Output(self.head(features) + self.offset, features)


class Committee(Network):
    """Several row networks that train apart, and predict by the mean of their logits."""

    def __init__(self, members: list[RowNetwork]) -> None:
        super().__init__(SideBySide([member.encoder for member in members]))
        self.members: Any = nn.ModuleList(members)

    def expect(self, shares: Tensor) -> None:
        """Tell every member."""
        for member in self.members:
            member.expect(shares)

    def classify(self, features: Tensor, segments: Segments) -> Output:
        """Classify examples from the concatenated features of all members."""
        parts = zip(self.members, features.chunk(len(self.members), dim=1), strict=True)
        logits = [member.classify(part, segments).logits for member, part in parts]
        return Output(torch.stack(logits).mean(dim=0), features)
