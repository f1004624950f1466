"""What the training core expects of a network."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from skmipl.nn._encoders import SideBySide
from skmipl.nn._segments import Segments


@dataclass
class Output:
    """What a network computes for a packed batch.

    Parameters
    ----------
    logits : Tensor of shape (n_bags, n_classes)
        The class scores.
    embedding : Tensor of shape (n_bags, width)
        The vector from which each bag is classified.
    attention : Tensor of shape (n_instances, n_heads), default=None
        The pooling weights, which sum to 1 in each bag.
    attention_scores : Tensor of shape (n_instances, n_heads), default=None
        The same, before they are normalised.

    Examples
    --------
    >>> import torch
    >>> from skmipl.nn import Output
    >>> Output(logits=torch.zeros(2, 3), embedding=torch.zeros(2, 8)).logits.shape
    torch.Size([2, 3])
    """

    logits: Tensor
    embedding: Tensor
    attention: Tensor | None = None
    attention_scores: Tensor | None = None


class Network(nn.Module):
    """An encoder of single instances, and a classifier of bags of encoded instances.

    The two are kept apart so that a large bag can be encoded in chunks. A subclass implements
    :meth:`classify`, and :meth:`instance_scores` if it can.

    Parameters
    ----------
    encoder : torch.nn.Module
        Maps instances to features of shape (n_instances, width).

    Examples
    --------
    >>> import torch
    >>> from skmipl.nn import Network, Output, Segments
    >>> class MeanOfLogits(Network):
    ...     def classify(self, features, segments):
    ...         return Output(segments.mean(features), segments.mean(features))
    >>> MeanOfLogits(torch.nn.Linear(4, 3))(torch.ones(5, 4), Segments([2, 3])).logits.shape
    torch.Size([2, 3])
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
        raise NotImplementedError(f"{type(self).__name__} does not implement instance_scores.")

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
    """Several networks that an objective trains apart, and that predict by their mean logits.

    Parameters
    ----------
    members : list of Network
        Networks whose encoders are equally wide. They become the attribute ``members``.

    Examples
    --------
    >>> from skmipl.base import BaseAttentionClassifier
    >>> from skmipl.nn import Committee
    >>> class Twins(BaseAttentionClassifier):
    ...     def _make_network(self, settings):
    ...         one = super()._make_network
    ...         return Committee([one(settings), one(settings)])
    """

    def __init__(self, members: list[Network]) -> None:
        super().__init__(SideBySide([member.encoder for member in members]))
        self.members: Any = nn.ModuleList(members)

    def expect(self, shares: Tensor) -> None:
        """Tell every member."""
        for member in self.members:
            member.expect(shares)

    def classify(self, features: Tensor, segments: Segments) -> Output:
        """Classify examples from the concatenated features. Each member's attention is a head."""
        outputs = [member.classify(part, segments) for member, part in self._shares(features)]
        heads = [output.attention for output in outputs if output.attention is not None]
        return Output(
            torch.stack([output.logits for output in outputs]).mean(dim=0),
            torch.cat([output.embedding for output in outputs], dim=1),
            torch.cat(heads, dim=1) if heads else None,
        )

    def instance_scores(self, features: Tensor, segments: Segments) -> Tensor:
        """Return the mean of the members' evidence."""
        scores = [member.instance_scores(part, segments) for member, part in self._shares(features)]
        return torch.stack(scores).mean(dim=0)

    def _shares(self, features: Tensor) -> Iterator[tuple[Network, Tensor]]:
        return zip(self.members, features.chunk(len(self.members), dim=1), strict=True)


def logits_of(network: nn.Module, *views: Tensor) -> tuple[Tensor, ...]:
    """Return a row network's logits for each view, from a single pass."""
    return network(torch.cat(views)).logits.split([len(view) for view in views])
