"""SoLar (Wang et al., NeurIPS 2022)."""

from typing import Any, ClassVar, Self

import numpy as np
import torch
from torch import Tensor

from skmipl._core.classifier import TrainingSet
from skmipl._training.start import Stage
from skmipl._utils import rules as rule
from skmipl.base import BaseCandidateClassifier, BaseRowClassifier, Batch, parameters
from skmipl.nn._augmentation import Augmentation, draw_mixing_share, mix
from skmipl.nn._losses import cross_entropy, likeliest
from skmipl.nn._memory import Queue
from skmipl.nn._networks import logits_of
from skmipl.nn._transport import sinkhorn
from skmipl.pll._published import published
from skmipl.pll._stream_purify import PurifiedObjective


class _Transport(PurifiedObjective["SoLarClassifier"]):
    prior: Tensor  # (n_classes,)

    def build(self, network: Any) -> None:
        n_samples, n_classes = self.label_weights.shape
        start = self.settings.parameters.get("class_prior", np.full(n_classes, 1 / n_classes))
        self.register_buffer("prior", torch.tensor(start, dtype=torch.float32))
        self.queue = Queue(min(64 * self.settings.batch_size, n_samples), n_classes)

    def forward(self, network: Any, batch: Batch) -> tuple[Tensor, Tensor]:
        weak, strong = self.views(batch)
        logits, strong_logits = logits_of(network, weak, strong)
        log_proba = logits.log_softmax(dim=1)
        progressive = self.weigh(cross_entropy(log_proba, self.targets(batch)), batch)
        past, allowed = self.queue.rows, log_proba.detach().exp() * batch.candidates
        self.queue.push(allowed)
        if self.epoch == 0:
            return progressive.mean(), logits

        pool = torch.cat([past, allowed]) if len(past) == self.queue.capacity else allowed
        targets = self.targets(batch, sinkhorn(pool, self.prior, batch.candidates))
        reliable = self._reliable(targets, log_proba.detach())
        # Sorting puts the reliable examples first, so that they are shuffled among themselves.
        shuffled = (torch.rand_like(progressive) - 2 * reliable).argsort()
        partner = shuffled.scatter(0, (~reliable).int().argsort(stable=True), shuffled)
        share, targets = draw_mixing_share(4.0, larger=True), self.weigh(targets, batch)
        mixed = network(mix(weak, partner, share)).logits.log_softmax(dim=1)
        trusted = cross_entropy(log_proba + strong_logits.log_softmax(dim=1), targets)
        trusted = trusted + cross_entropy(mixed, mix(targets, partner, share))
        trust = 0.9 * self.ramp
        loss = trust * _mean_of(trusted, reliable) + (1 - trust) * _mean_of(progressive, ~reliable)
        return loss, logits

    def _reliable(self, targets: Tensor, log_proba: Tensor) -> Tensor:
        """Pick each class's share of the smallest losses, and whatever is nearly certain."""
        labels, order = targets.argmax(dim=1), cross_entropy(log_proba, targets).argsort()
        members = torch.zeros_like(targets).scatter_(1, labels[:, None], 1.0)[order]
        rank = (members.cumsum(dim=0) * members).sum(dim=1)[order.argsort()]  # from 1, by class
        share = 0.2 + (self.estimator.reliable_fraction - 0.2) * self.ramp
        quota = (share * len(labels) * self.prior[labels]).ceil().clamp(min=1)
        return (rank <= quota) | ((targets * log_proba.exp()).sum(dim=1) > 0.99)

    def after_epoch(self, network: Any) -> None:
        labels = self.over_all(lambda b: likeliest(network(b.instances).logits, b.candidates))
        self.prior.lerp_(labels.mean(dim=0), self.settings.parameters["prior_rate"])


def _mean_of(losses: Tensor, mask: Tensor) -> Tensor:
    return (losses * mask).sum() / mask.sum().clamp(min=1)


@parameters
class SoLarClassifier(BaseRowClassifier, BaseCandidateClassifier):
    """Keep rare classes alive by matching the targets to an estimated class prior.

    Targets come from optimal transport between examples and classes. The most reliable
    examples of each class train on them, with a strong view and mixup; the rest train as in
    PRODEN. A short pilot run estimates the prior, and a fresh model is then trained from it.

    The defaults are ours: a prior that adapts within a short run of AdamW. :meth:`from_paper`
    gives 1,000 epochs of SGD.

    Parameters
    ----------
    reliable_fraction : float, default=0.8
        The final share of each class that counts as reliable. It starts at 0.2.
    warmup_fraction : float, default=0.2
        The share of the epochs over which that share and the trust in the targets rise.
    prior_rate : float, default=0.05
        How far the prior moves towards the predicted class frequencies after each epoch.
    pilot_fraction : float, default=0.3
        The length of the pilot run, as a share of ``max_epochs``.
    pilot_prior_rate : float, default=0.3
        ``prior_rate`` during the pilot run.
    {inherited parameters}

    Attributes
    ----------
    {inherited attributes}
    class_prior_ : ndarray of shape (n_classes,)
        The estimated frequency of each true class.

    References
    ----------
    Wang et al., "SoLar: Sinkhorn label refinery for imbalanced partial-label learning",
    NeurIPS 2022.

    Examples
    --------
    >>> from sklearn.datasets import load_wine
    >>> from skmipl import SoLarClassifier
    >>> from skmipl.datasets import make_candidates
    >>> X, y = load_wine(return_X_y=True)
    >>> candidates = make_candidates(y, "flip", q=0.3, random_state=0)
    >>> model = SoLarClassifier(max_epochs=40, random_state=0)
    >>> model.fit(X[::2], candidates[::2]).score(X[1::2], y[1::2]) > 0.85
    True
    """

    reliable_fraction: float = 0.8
    warmup_fraction: float = 0.2
    prior_rate: float = 0.05
    pilot_fraction: float = 0.3
    pilot_prior_rate: float = 0.3
    augmentation: str | Augmentation | None = "auto"
    strong_augmentation: str | Augmentation | None = "auto"
    stream_purify: bool = False
    purify_deadline: float = 0.3

    _objective: ClassVar = _Transport
    _rules: ClassVar = dict.fromkeys(
        [
            "reliable_fraction",
            "warmup_fraction",
            "prior_rate",
            "pilot_fraction",
            "pilot_prior_rate",
        ],
        rule.PROBABILITY,
    )

    def _fit(self, data: TrainingSet, stage: Stage = dict) -> np.ndarray:
        if not hasattr(self, "net_"):  # a warm start has its prior
            super()._fit(data, self._as_pilot)
            self.class_prior_ = self.net_.criterion_.prior.cpu().numpy()
            del self.net_  # the main run starts afresh
        weights = super()._fit(data, lambda settings: settings | {"class_prior": self.class_prior_})
        self.class_prior_ = self.net_.criterion_.prior.cpu().numpy().astype(np.float64)
        return weights

    def _as_pilot(self, settings: dict[str, Any]) -> dict[str, Any]:
        n_epochs = max(1, round(self.pilot_fraction * settings["max_epochs"]))
        return settings | {
            "max_epochs": n_epochs,
            "warmup_fraction": self.warmup_fraction * settings["max_epochs"] / n_epochs,
            "prior_rate": self.pilot_prior_rate,
            "callbacks": None,
        }

    @classmethod
    def from_paper(cls, dataset: str | None = None, **overrides: Any) -> Self:
        """Return the estimator with its published settings.

        They were chosen for CIFAR with a deep network and its augmentations, which are not
        included: pass your own as ``encoder`` and ``strong_augmentation``.

        Parameters
        ----------
        dataset : str, default=None
            Ignored: these settings do not depend on the data set.
        **overrides : dict
            Parameters to set differently.

        Returns
        -------
        SoLarClassifier
            An unfitted estimator.
        """
        settings = published("sgd", 0.01, 1e-3, lr_schedule="cosine", max_epochs=1000)
        settings |= {"reliable_fraction": 0.6, "warmup_fraction": 0.05, "prior_rate": 0.01}
        settings |= {"pilot_fraction": 0.1, "pilot_prior_rate": 0.1}
        return cls().set_params(**settings | overrides)
