"""MIME (Liu, Xu, Lv and Geng, ICML 2023)."""

from math import sqrt
from typing import Any, ClassVar, Self

import numpy as np
import torch
from torch import Tensor

from skmipl._core.classifier import TrainingSet
from skmipl._training import auto
from skmipl._utils import rules as rule
from skmipl.base import Batch, parameters
from skmipl.base._positive_losses import LabelObjective
from skmipl.nn._labelwise import LabelwiseNetwork, binary_loss
from skmipl.spmll._labelwise import IMAGE_SETS, LabelwiseClassifier, backbone_rate

_N_DRAWS = 10  # averaged before scoring, which is one draw of a smaller spread


class _Bottleneck(LabelObjective["MIMEClassifier"]):
    positives: Tensor  # (n_samples, n_classes), the observed labels and the pseudo-labels
    ignored: Tensor

    def build(self, network: LabelwiseNetwork) -> None:
        self.register_buffer("positives", self.data.candidates.clone())
        self.undecayed += ["coder.*", "weight"]  # through so many layers, decay leaves no signal
        self.rate_factors |= backbone_rate(self)
        if self.estimator.top_unknown == "ignore":
            if self.estimator.expected_labels is None:
                raise ValueError("top_unknown='ignore' needs expected_labels, to know how many.")
            self.register_buffer("ignored", torch.zeros_like(self.positives))

    def forward(self, network: LabelwiseNetwork, batch: Batch) -> tuple[Tensor, Tensor]:
        mean, log_spread = network.code(network.encoder(self.augmented(batch.instances)))
        assert log_spread is not None
        spread = log_spread.exp()
        logits = network.score(
            mean.addcmul(spread, torch.randn_like(mean), value=1 / sqrt(_N_DRAWS))
        )
        divergence = (mean.square() + spread.square() - 1 - 2 * log_spread).mean(dim=(1, 2)) / 2
        fit = binary_loss(logits, self.positives.index_select(0, batch.index))
        if self.estimator.top_unknown == "ignore":
            fit = fit * ~self.ignored.index_select(0, batch.index)
        return self.average(fit.mean(dim=1) + self.estimator.kl_weight * divergence, batch), logits

    def after_epoch(self, network: LabelwiseNetwork) -> None:
        if self.epoch + 1 >= self.warmup_epochs:
            logits = self.over_all(lambda batch: network(batch.instances, batch.segments).logits)
            if self.estimator.top_unknown == "promote":
                self.positives |= logits.sigmoid() > self.estimator.pseudo_threshold
                return
            # Each label is taken to be missed in proportion to how often it is observed.
            counts = self.positives.sum(dim=0)
            quota = counts * (self.estimator._expected_ * len(logits) / counts.sum() - 1)
            ranks = (-logits).masked_fill(self.positives, torch.inf).argsort(dim=0).argsort(dim=0)
            self.ignored = ~self.positives & (ranks < quota.floor())


@parameters
class MIMEClassifier(LabelwiseClassifier):
    """Learn several labels per example through an information bottleneck for each.

    Every label has its own Gaussian code of an example, which must predict that label and stay
    close to the standard normal. Unobserved labels count as negative, until the model is
    confident enough to make them positive for good. Prediction uses the mean of the code.

    The loss, the rule for pseudo-labels and, over a backbone, the label queries are those of the
    authors' program. The defaults are ours: a small encoder and AdamW. :meth:`from_paper` takes ten
    epochs of Adamax, with a tenth of the rate for the backbone.

    Parameters
    ----------
    kl_weight : float, default=0.0001
        The weight of the bottleneck.
    pseudo_threshold : float, default=0.95
        The probability above which a label becomes positive. On tables few pass the published
        value, and the method is then close to "an"; see ``n_pseudo_labels_``.
    warmup_fraction : float, default=0.2
        The share of the epochs before the first pseudo-labels.
    top_unknown : {"promote", "ignore"}, default="promote"
        What becomes of the unobserved labels that score highest. "promote" makes them positive, and
        is the paper's form. "ignore" leaves them out of the loss, as the authors' first release
        did. That took their number from the true labels; here ``expected_labels`` sets it.
    weight_decay : float or "auto", default="auto"
        It spares the layers after the embeddings. Decoupled for "adamw", where "auto" is 16 for
        vectors and 0.05 for images. For other optimisers "auto" is 0.0001.
    {inherited parameters}

    Attributes
    ----------
    {inherited attributes}
    n_pseudo_labels_ : int
        The number of labels that training added.

    References
    ----------
    B. Liu, N. Xu, J. Lv and X. Geng, "Revisiting pseudo-label for single-positive multi-label
    learning", ICML 2023.

    Examples
    --------
    >>> from sklearn.datasets import make_multilabel_classification
    >>> from skmipl import MIMEClassifier
    >>> from skmipl.datasets import make_single_positive
    >>> X, Y = make_multilabel_classification(400, allow_unlabeled=False, random_state=0)
    >>> observed = make_single_positive(Y, random_state=0)
    >>> model = MIMEClassifier(expected_labels=2, max_epochs=20, random_state=0)
    >>> model.fit(X[:300], observed[:300]).score(X[300:], Y[300:]) > 0.8
    True
    """

    kl_weight: float = 1e-4
    pseudo_threshold: float = 0.95
    warmup_fraction: float = 0.2
    top_unknown: str = "promote"

    _bottleneck: ClassVar = True
    _objective: ClassVar = _Bottleneck
    _auto: ClassVar = {"weight_decay": auto.decay(auto.by_kind(16.0, 0.05))}
    _rules: ClassVar = {
        "kl_weight": rule.NON_NEGATIVE,
        "pseudo_threshold": rule.PROBABILITY,
        "warmup_fraction": rule.BELOW_ONE,
        "top_unknown": rule.one_of("promote", "ignore"),
    }

    def _finish(self, data: TrainingSet, label_weights: np.ndarray) -> None:
        super()._finish(data, label_weights)
        objective = self.net_.criterion_
        self.n_pseudo_labels_ = int((objective.positives & (objective.label_weights == 0)).sum())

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
        is_cub = rule.published_name(dataset, IMAGE_SETS) == "CUB"
        own = {"head": "queries", "query_dim": 256, "optimizer": "adamax", "weight_decay": 0.0}
        own |= {"lr": 1e-3, "backbone_lr_factor": 0.1, "lr_schedule": "constant", "max_epochs": 10}
        own |= {"batch_size": 16 if is_cub else 32, "warmup_fraction": 0.5 if is_cub else 0.2}
        return cls().set_params(**own | overrides)
