"""LAGC (Xie, Xiao and Huang, NeurIPS 2022)."""

from typing import ClassVar

import torch
from torch import Tensor, nn
from torch.nn import functional

from skmipl._utils import rules as rule
from skmipl.base import Batch, Settings, parameters
from skmipl.nn._augmentation import Augmentation
from skmipl.nn._labelwise import LabelwiseNetwork, binary_loss
from skmipl.nn._memory import Queue
from skmipl.spmll._base import LabelObjective, SinglePositiveBase

_PROJECTION, _TEMPERATURE = 128, 0.5
_CONFIDENCE = 0.6, 0.9  # that a pseudo-label needs, in each stage


def label_aware_loss(vectors: Tensor, labels: Tensor) -> Tensor:
    """Return the supervised contrastive loss of unit vectors, each of which has a partner.

    Vectors with the label -1 take no part.
    """
    present = labels >= 0
    others = present & ~torch.eye(len(vectors), dtype=torch.bool, device=vectors.device)
    log_proba = (vectors @ vectors.T / _TEMPERATURE).masked_fill(~others, -1e9).log_softmax(dim=1)
    alike = (labels[:, None] == labels) & others
    return -((log_proba * alike).sum(dim=1) / alike.sum(dim=1).clamp(min=1)).sum() / present.sum()


class _GlobalConsistency(LabelObjective["LAGCClassifier"]):
    def build(self, network: LabelwiseNetwork) -> None:
        inner = self.estimator.label_dim
        self.project = nn.Sequential(
            nn.Linear(inner, inner), nn.ReLU(), nn.Linear(inner, _PROJECTION)
        )
        self.queue = Queue(self.estimator.queue_size, 2 * _PROJECTION + 1)  # two views and a label

    def forward(self, network: LabelwiseNetwork, batch: Batch) -> tuple[Tensor, Tensor]:
        strong = self.strong_view(batch)
        codes, _ = network.code(
            network.encoder(torch.cat([self.augmented(batch.instances), strong]))
        )
        weak, strong = network.score(codes).chunk(2)
        second_stage = self.epoch >= self.warmup_epochs
        belief, needed = weak.detach().sigmoid() + batch.candidates, _CONFIDENCE[second_stage]
        positive = belief >= needed
        confident = positive | (belief < 1 - needed)
        consistency = (binary_loss(strong, positive) * confident).sum(dim=1)
        losses = binary_loss(weak, batch.candidates).mean(dim=1)
        loss = self.average(losses + consistency * len(batch) / confident.sum(), batch)
        if second_stage:
            loss = loss + self.estimator.contrastive_weight * self._contrast(codes, positive)
        return loss, weak

    def _contrast(self, codes: Tensor, positive: Tensor) -> Tensor:
        # Counting the positives would wait for the device, so fill up with others, labelled -1.
        chosen = (~positive).flatten().byte().argsort(stable=True)[: self.queue.capacity]
        labels = torch.where(positive.flatten()[chosen], chosen % positive.shape[1], -1)
        views = (
            functional.normalize(self.project(v.flatten(0, 1)[chosen])) for v in codes.chunk(2)
        )
        pairs = torch.cat([self.queue.rows, torch.column_stack([*views, labels])])
        pairs = pairs[(pairs[:, -1] >= 0).byte().argsort(stable=True)][-self.queue.capacity :]
        self.queue.rows = pairs.detach()
        vectors = pairs[:, :-1].reshape(-1, _PROJECTION)
        return label_aware_loss(vectors, pairs[:, -1].repeat_interleave(2))


@parameters
class LAGCClassifier(SinglePositiveBase):
    """Learn several labels per example by label-aware global consistency.

    Unobserved labels count as negative on a weak view, whose confident predictions teach a strong
    view. In a second stage, the embeddings of each label's positives are drawn together, across
    views and a queue of earlier examples.

    The losses are those of the authors' program. That takes each label's embedding from attention
    over a ResNet-50; here it is a layer on the encoder's output, for images too. Both stages
    share one schedule, and the last weights predict, as no full labels choose between averages.

    Parameters
    ----------
    contrastive_weight : float, default=1.0
        The weight of the second stage's loss.
    queue_size : int, default=128
        The number of positives that are compared. The authors' program keeps 512.
    warmup_fraction : float, default=0.5
        The share of the epochs in the first stage.
    label_dim : int, default=16
        The width of each label's embedding.
    {inherited parameters}

    Attributes
    ----------
    {inherited attributes}

    References
    ----------
    M.-K. Xie, J.-H. Xiao and S.-J. Huang, "Label-aware global consistency for multi-label
    learning with single positive labels", NeurIPS 2022.

    Examples
    --------
    >>> from sklearn.datasets import make_multilabel_classification
    >>> from skmipl import LAGCClassifier
    >>> from skmipl.datasets import make_single_positive
    >>> X, Y = make_multilabel_classification(400, allow_unlabeled=False, random_state=0)
    >>> observed = make_single_positive(Y, random_state=0)
    >>> model = LAGCClassifier(expected_labels=2, max_epochs=20, random_state=0)
    >>> model.fit(X[:300], observed[:300]).score(X[300:], Y[300:]) > 0.8
    True
    """

    contrastive_weight: float = 1.0
    queue_size: int = 128
    warmup_fraction: float = 0.5
    label_dim: int = 16
    strong_augmentation: str | Augmentation | None = "auto"

    _objective: ClassVar = _GlobalConsistency
    _rules: ClassVar = {
        "contrastive_weight": rule.NON_NEGATIVE,
        "queue_size": rule.POSITIVE_INT,
        "warmup_fraction": rule.BELOW_ONE,
        "label_dim": rule.POSITIVE_INT,
    }

    def _make_network(self, settings: Settings) -> LabelwiseNetwork:
        sizes = settings.n_classes, self.label_dim
        return LabelwiseNetwork(*settings.make_encoder(min_layers=0), *sizes)
