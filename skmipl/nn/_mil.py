"""The networks of multi-instance learning with exact labels."""

from math import sqrt

import torch
from torch import Tensor, nn
from torch.nn import functional

from skmipl.nn._networks import Network, Output
from skmipl.nn._segments import Segments


def winners(values: Tensor, segments: Segments) -> Tensor:
    """Return weights that pick each column's maximum in each bag. Ties share it."""
    top = (values == segments.spread(segments.max(values.detach()))).to(values.dtype)
    return top / segments.spread(segments.sum(top))


def class_logits(branches: Tensor) -> Tensor:
    """Turn one logit for the higher of two classes, or one per class, into log-probabilities."""
    both = torch.cat([-branches, branches], dim=1) if branches.shape[1] == 1 else branches
    return functional.logsigmoid(both)


def ordered_logits(branches: Tensor) -> Tensor:
    """Return log-probabilities of levels. Each needs every higher branch to be negative."""
    none_higher = functional.logsigmoid(-branches).flip(1).cumsum(dim=1).flip(1)
    own = functional.pad(functional.logsigmoid(branches), (1, 0))
    return own + functional.pad(none_higher, (0, 1))


def _per_class(evidence: Tensor, n_classes: int) -> Tensor:
    """Give the lowest class, if it has no branch, the opposite of the strongest evidence."""
    if evidence.shape[1] == n_classes:
        return evidence
    return torch.cat([-evidence.amax(dim=1, keepdim=True), evidence], dim=1)


class FixedPoolingNetwork(Network):
    """A linear classifier on the mean, or the element-wise maximum, of the encoded instances."""

    def __init__(self, encoder: nn.Module, width: int, n_classes: int, pooling: str) -> None:
        super().__init__(encoder)
        self.head, self.pooling = nn.Linear(width, n_classes), pooling

    def classify(self, features: Tensor, segments: Segments) -> Output:
        """Classify bags. An instance's attention is the share of the coordinates that it gives."""
        weights = self._weights(features, segments)
        embedding = segments.sum(weights * features)
        return Output(self.head(embedding), embedding, weights.mean(dim=1, keepdim=True))

    def instance_scores(self, features: Tensor, segments: Segments) -> Tensor:
        """Split the bag's class scores, without their bias and centred, among its instances."""
        scores = (self._weights(features, segments) * features) @ self.head.weight.T
        return scores - scores.mean(dim=1, keepdim=True)

    def _weights(self, features: Tensor, segments: Segments) -> Tensor:
        if self.pooling == "max":
            return winners(features, segments)
        return segments.softmax(features.new_zeros(len(features), 1))


class RegressorGuidedNetwork(Network):
    """RGMIL: each branch's regressor scores the instances, and those scores pool them."""

    def __init__(
        self, encoder: nn.Module, width: int, n_classes: int, ordered: bool, trained: bool
    ) -> None:
        super().__init__(encoder)
        self.n_classes, self.ordered = n_classes, ordered or n_classes == 2
        self.regressor = nn.Linear(width, n_classes - self.ordered, bias=False)
        if not trained:  # the difference of two vectors of unit variance
            nn.init.normal_(self.regressor.weight, std=sqrt(2)).requires_grad_(False)

    def branches(self, features: Tensor, segments: Segments) -> tuple[Tensor, Tensor]:
        """Return each bag's logit in each branch, and the weights of the instances."""
        scores = self.regressor(features)
        centred = scores - segments.spread(segments.mean(scores))
        scale = (segments.mean(centred.square()) + 1e-5).rsqrt()
        attention = segments.softmax(centred * segments.spread(scale))
        return segments.sum(attention * scores), attention

    def logits(self, branches: Tensor) -> Tensor:
        """Return log-probabilities."""
        return (ordered_logits if self.ordered else class_logits)(branches)

    def classify(self, features: Tensor, segments: Segments) -> Output:
        """Classify bags from features of shape (n_instances, width)."""
        branches, attention = self.branches(features, segments)
        embedding = segments.pool(attention.mean(dim=1, keepdim=True), features)
        return Output(self.logits(branches), embedding, attention)

    def instance_scores(self, features: Tensor, segments: Segments) -> Tensor:
        """Return the regressors' scores."""
        return _per_class(self.regressor(features), self.n_classes)


class DualStreamNetwork(Network):
    """DSMIL: one stream finds each class's critical instance, and the other attends to its like."""

    def __init__(
        self,
        encoder: nn.Module,
        width: int,
        n_classes: int,
        inner: int,
        averaged: bool,
        ordered: bool,
    ) -> None:
        super().__init__(encoder)
        self.n_classes, self.averaged = n_classes, averaged
        self.link = ordered_logits if ordered else class_logits
        n_outputs = n_classes - (ordered or n_classes == 2)
        self.instance_head = nn.Linear(width, n_outputs)
        self.query = nn.Sequential(
            nn.Linear(width, inner), nn.ReLU(), nn.Linear(inner, inner), nn.Tanh()
        )
        self.bag_head = nn.Linear(n_outputs * width, n_outputs)

    def streams(self, features: Tensor, segments: Segments) -> tuple[Tensor, Output]:
        """Return the critical instances' logits, and the bag stream with a logit per output."""
        scores, queries = self.instance_head(features), self.query(features)[:, None]
        critical = winners(scores, segments)
        keys = segments.spread(segments.sum(critical[..., None] * queries))
        attention = segments.softmax((queries * keys).sum(dim=2) / sqrt(queries.shape[2]))
        pooled = torch.stack([segments.pool(a[:, None], features) for a in attention.T], dim=1)
        bag = Output(self.bag_head(pooled.flatten(1)), pooled.mean(dim=1), attention)
        return segments.sum(critical * scores), bag

    def logits(self, instance: Tensor, bag: Tensor) -> Tensor:
        """Return the log of the streams' summed probabilities, or of the bag stream's alone."""
        if self.averaged:
            return torch.logaddexp(self.link(instance), self.link(bag))
        return self.link(bag)

    def classify(self, features: Tensor, segments: Segments) -> Output:
        """Classify bags from features of shape (n_instances, width)."""
        instance, bag = self.streams(features, segments)
        return Output(self.logits(instance, bag.logits), bag.embedding, bag.attention)

    def instance_scores(self, features: Tensor, segments: Segments) -> Tensor:
        """Return the logits of the instance stream."""
        return _per_class(self.instance_head(features), self.n_classes)

    def instance_logits(self, features: Tensor, segments: Segments) -> Tensor:
        """Classify each instance by the instance stream."""
        return self.link(self.instance_head(features))
