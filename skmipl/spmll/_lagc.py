"""LAGC (Xie, Xiao and Huang, NeurIPS 2022)."""

from typing import Any, ClassVar, Self

import torch
from torch import Tensor, nn
from torch.nn import functional

from skmipl._utils import rules as rule
from skmipl.base import Batch, parameters
from skmipl.base._positive_losses import LabelObjective
from skmipl.nn._augmentation import Augmentation
from skmipl.nn._labelwise import LabelwiseNetwork, binary_loss
from skmipl.nn._memory import Queue
from skmipl.spmll._labelwise import IMAGE_SETS, LabelwiseClassifier, backbone_rate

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


def _flat_weights(network: nn.Module) -> Tensor:
    return torch.cat([p.reshape(-1) for p in network.parameters()])  # of any memory format


class _GlobalConsistency(LabelObjective["LAGCClassifier"]):
    mean_weights: Tensor
    mass: Tensor  # of the steps in that mean, which starts from nothing

    def build(self, network: LabelwiseNetwork) -> None:
        inner = network.weight.shape[1]
        self.rate_factors |= backbone_rate(self)
        if self.estimator.weight_average:
            self.register_buffer("mean_weights", 0 * _flat_weights(network).detach())
            self.register_buffer("mass", torch.zeros(()))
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

    def after_step(self, network: LabelwiseNetwork, batch: Batch, logits: Tensor) -> None:
        if decay := self.estimator.weight_average:
            self.mean_weights.lerp_(_flat_weights(network), 1 - decay)
            self.mass.mul_(decay).add_(1 - decay)

    def after_training(self, network: LabelwiseNetwork) -> None:
        if self.estimator.weight_average and self.mass and not self.settings.early_stopping:
            parts = (self.mean_weights / self.mass).split([p.numel() for p in network.parameters()])
            for parameter, part in zip(network.parameters(), parts, strict=True):
                parameter.data.copy_(part.view(parameter.shape))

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
class LAGCClassifier(LabelwiseClassifier):
    """Learn several labels per example by label-aware global consistency.

    Unobserved labels count as negative on a weak view, whose confident predictions teach a strong
    view. In a second stage, the embeddings of each label's positives are drawn together, across
    views and a queue of earlier examples.

    The losses and, over a backbone, the label queries are those of the authors' program. The
    defaults are ours: a small encoder, and one short schedule for both stages. :meth:`from_paper`
    gives each stage a cycle of 40 epochs. The second stage starts from the last weights of the
    first, since no full labels are there to choose the best.

    Parameters
    ----------
    contrastive_weight : float, default=1.0
        The weight of the second stage's loss.
    queue_size : int, default=128
        The number of positives that are compared. The authors' program keeps 512.
    warmup_fraction : float, default=0.5
        The share of the epochs in the first stage.
    weight_average : float, default=0.0
        The decay of a moving average of the weights, which then predicts, unless training stops
        early. 0 keeps the last weights.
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
    weight_average: float = 0.0
    strong_augmentation: str | Augmentation | None = "auto"

    _objective: ClassVar = _GlobalConsistency
    _rules: ClassVar = {
        "contrastive_weight": rule.NON_NEGATIVE,
        "queue_size": rule.POSITIVE_INT,
        "warmup_fraction": rule.BELOW_ONE,
        "weight_average": rule.BELOW_ONE,
    }

    @classmethod
    def from_paper(cls, dataset: str = "VOC", **overrides: Any) -> Self:
        """Return the estimator with the settings of its authors' program.

        Parameters
        ----------
        dataset : str, default="VOC"
            "VOC", "COCO", "NUS" or "CUB".
        **overrides : dict
            Parameters to set differently. Give the papers' backbone, a pretrained ResNet-50 without
            its pooling, as ``encoder``. They leave ``query_dim`` open, and 256 is our choice.

        Returns
        -------
        estimator
            An unfitted estimator.
        """
        rule.published_name(dataset, IMAGE_SETS)
        own = {"head": "queries", "query_dim": 256, "queue_size": 512, "weight_average": 0.9997}
        own |= {"lr": 1e-4, "lr_schedule": "two_cycles", "weight_decay": 0.01}
        return cls().set_params(**own | {"max_epochs": 80, "batch_size": 32} | overrides)
