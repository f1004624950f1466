"""The single-positive losses of Cole et al. (CVPR 2021) and Zhou et al. (ECCV 2022)."""

from math import log
from typing import Any, ClassVar, TypeVar

import torch
from torch import Tensor, nn
from torch.nn import functional

from skmipl._training.batches import BagDataset, Batch
from skmipl._training.objective import Objective
from skmipl._training.settings import Settings
from skmipl._utils import rules as rule
from skmipl._utils.declaration import parameters
from skmipl._utils.messages import warn
from skmipl.base._multilabel import BaseMultiLabelClassifier
from skmipl.exceptions import SetupWarning
from skmipl.nn._labelwise import binary_loss
from skmipl.nn._losses import candidate_log_loss
from skmipl.nn._networks import Output

Owner = TypeVar("Owner", bound=BaseMultiLabelClassifier)


class LabelObjective(Objective[Owner]):
    """An objective on observed positives, which ``batch.candidates`` holds."""

    follows_predictions = False

    def __init__(
        self, estimator: Owner, settings: Settings, network: Any, data: BagDataset, *others: Any
    ) -> None:
        if not settings.warm:
            # A fixed offset gives each label its frequency, which a decayed bias would not reach.
            network.offset = ((data.candidates.sum(dim=0) + 1) / (len(data) + 2)).logit()
        super().__init__(estimator, settings, network, data, *others)

    def validation_losses(self, logits: Tensor, batch: Batch) -> Tensor:
        """Ask only that the observed labels lead, since the others are not known to be false."""
        is_empty = ~batch.candidates.any(dim=1, keepdim=True)
        return candidate_log_loss(logits, batch.candidates | is_empty)


def _positive_loss(logits: Tensor, batch: Batch) -> Tensor:
    return -functional.logsigmoid(logits) * batch.candidates


class _Loss(LabelObjective["LossOptions"]):
    @property
    def warmup_epochs(self) -> int:
        """Only "em-apl" has any. Early stopping should not wait for the others."""
        return super().warmup_epochs if self.estimator.loss == "em-apl" else 0


class _AssumeNegative(_Loss):
    def losses(self, output: Output, batch: Batch) -> Tensor:
        observed, loss = batch.candidates, self.estimator.loss
        smoothing = self.estimator.smoothing if loss == "an-ls" else 0.0
        entries = binary_loss(output.logits, torch.where(observed, 1 - smoothing, smoothing))
        if loss == "wan":
            entries = torch.where(observed, entries, entries / (observed.shape[1] - 1))
        return entries.mean(dim=1)


class _ExpectedPositives(_Loss):
    @property
    def expected(self) -> float:
        given = self.estimator.expected_labels
        return given or float(self.data.examples.candidates.sum(axis=1).mean())

    def before_training(self, network: Any) -> None:
        if self.estimator.expected_labels is None:
            warn(
                f"loss={self.estimator.loss!r} trains towards expected_labels, which is not given. "
                f"Using the {self.expected:.3g} observed per example, which is too few.",
                SetupWarning,
            )

    def losses(self, output: Output, batch: Batch) -> Tensor:
        count = output.logits.sigmoid().sum(dim=1).mean()
        excess = (count - self.expected) / self.settings.n_classes
        return _positive_loss(output.logits, batch).mean(dim=1) + excess.square()


class _OnlineEstimation(_ExpectedPositives):
    def build(self, network: Any) -> None:
        start = log(0.6 / 0.4) * (2 * torch.rand(self.label_weights.shape) - 1)
        self.table = nn.Parameter(
            torch.where(self.data.candidates, log(199), start.to(self.data.device))
        )
        self.rate_factors["table"] = 10.0

    def losses(self, output: Output, batch: Batch) -> Tensor:
        def taught_by(logits: Tensor, teacher: Tensor) -> Tensor:
            own = _ExpectedPositives.losses(self, Output(logits, logits), batch)
            return own + binary_loss(logits, teacher.detach().sigmoid()).mean(dim=1)

        estimates = self.table.index_select(0, batch.index)
        return (taught_by(output.logits, estimates) + taught_by(estimates, output.logits)) / 2


class _EntropyMaximization(_Loss):
    negatives: Tensor  # (n_samples, n_classes), frozen soft labels, and -1 where there is none

    def build(self, network: Any) -> None:
        if self.settings.max_epochs <= self.warmup_epochs:
            raise ValueError("em-apl needs an epoch after its warm-up. Raise max_epochs.")
        self.register_buffer("negatives", torch.full_like(self.label_weights, -1))

    def losses(self, output: Output, batch: Batch) -> Tensor:
        logits, soft = output.logits, self.negatives.index_select(0, batch.index)
        unknown = torch.where(
            soft >= 0,
            self.estimator.negative_weight * binary_loss(logits, soft),
            -self.estimator.entropy_weight * binary_loss(logits, logits.sigmoid()),
        )
        return torch.where(batch.candidates, _positive_loss(logits, batch), unknown).mean(dim=1)

    def after_epoch(self, network: Any) -> None:
        n_rounds = self.settings.max_epochs - self.warmup_epochs
        if self.estimator.loss == "em" or not 0 <= self.epoch + 1 - self.warmup_epochs < n_rounds:
            return
        proba = self.over_all(
            lambda batch: network(batch.instances, batch.segments).logits
        ).sigmoid()
        unknown = ~self.data.candidates
        available = unknown & (self.negatives < 0)
        ranks = proba.masked_fill(~available, 2).argsort(dim=0, stable=True).argsort(dim=0)
        quota = (self.estimator.negative_fraction * unknown.sum(dim=0) / n_rounds).floor()
        self.negatives = torch.where(available & (ranks < quota), proba, self.negatives)


OBJECTIVES: dict[str, type[_Loss]] = {
    **dict.fromkeys(["an", "an-ls", "wan"], _AssumeNegative),
    "epr": _ExpectedPositives,
    "role": _OnlineEstimation,
    **dict.fromkeys(["em", "em-apl"], _EntropyMaximization),
}


@parameters
class LossOptions(BaseMultiLabelClassifier):
    """The parameters of these losses.

    Parameters
    ----------
    smoothing : float, default=0.1
        For "an-ls", the target of an unobserved label, and 1 less that of an observed one.
    entropy_weight : float, default=0.1
        For "em" and "em-apl", the weight of the entropy.
    negative_weight : float, default=0.2
        For "em-apl", the weight of the soft negatives.
    negative_fraction : float, default=0.9
        For "em-apl", the share of each label's unobserved entries that end up as negatives.
        Lower it if a label is true of more than a tenth of the examples.
    warmup_fraction : float, default=0.5
        For "em-apl", the share of the epochs before the first negatives.
    """

    loss: str = "wan"
    expected_labels: float | None = None
    smoothing: float = 0.1
    entropy_weight: float = 0.1
    negative_weight: float = 0.2
    negative_fraction: float = 0.9
    warmup_fraction: float = 0.5

    _rules: ClassVar = {
        "loss": rule.one_of(*OBJECTIVES),
        "expected_labels": rule.POSITIVE | rule.NONE,
        "smoothing": rule.BELOW_ONE,
        "entropy_weight": rule.NON_NEGATIVE,
        "negative_weight": rule.NON_NEGATIVE,
        "negative_fraction": rule.PROBABILITY,
        "warmup_fraction": rule.BELOW_ONE,
    }
