"""PaPi (Xia et al., CVPR 2023)."""

from typing import Any, ClassVar, Self

import torch
from torch import Tensor

from skmipl._utils import rules as rule
from skmipl.base import BaseCandidateClassifier, BaseRowClassifier, Batch, parameters
from skmipl.nn._augmentation import Augmentation, draw_mixing_share, mix
from skmipl.nn._encoders import Projection
from skmipl.nn._losses import cross_entropy, kl_divergence, likeliest, restrict
from skmipl.nn._memory import Prototypes
from skmipl.pll._published import published
from skmipl.pll._stream_purify import PurifiedObjective


class _PrototypeAlignment(PurifiedObjective["PaPiClassifier"]):
    follows_predictions = False

    def build(self, network: Any) -> None:
        self.projection = Projection(network.head.in_features)
        self.prototypes = Prototypes(self.settings.n_classes, Projection.WIDTH)

    def momentum(self) -> float:
        return self.over_training(0.95, 0.8)

    def forward(self, network: Any, batch: Batch) -> tuple[Tensor, Tensor]:
        views = self.views(batch)
        weak = network(views[0])
        self.move_weights(batch, restrict(weak.logits.detach(), batch.candidates))
        targets = self.targets(batch)
        losses = cross_entropy(weak.logits.log_softmax(dim=1), targets)

        share = draw_mixing_share(self.estimator.mixup_concentration, larger=False)
        partner = torch.randperm(len(batch), device=targets.device)
        mixed = network.encoder(torch.cat([mix(view, partner, share) for view in views]))
        similarities = self.prototypes(self.projection(mixed)) / self.estimator.temperature
        for log_proba in similarities.log_softmax(dim=1).chunk(2):
            # Each example's target is met twice: in its own mixture and in its partner's.
            as_partner = log_proba.index_select(0, partner.argsort())
            alignment = share * kl_divergence(log_proba, targets)
            losses = losses + self.ramp * (
                alignment + (1 - share) * kl_divergence(as_partner, targets)
            )

        with torch.no_grad():
            outputs = weak, network(views[1])
            embeddings = torch.cat([self.projection(output.embedding) for output in outputs])
            labels = torch.cat([likeliest(output.logits, batch.candidates) for output in outputs])
            self.prototypes.update(embeddings, labels, self.over_training(0.9, 0.5))
        return self.average(losses, batch), weak.logits


@parameters
class PaPiClassifier(BaseRowClassifier, BaseCandidateClassifier):
    """Let the classifier teach a set of class prototypes.

    The label weights are a moving average of the classifier's probabilities. Mixtures of weak
    and of strong views are embedded, and their similarity to the prototypes is aligned with
    those weights. There is no queue and no contrastive loss.

    The defaults are ours: light augmentation, and a short run of AdamW. :meth:`from_paper`
    gives 500 epochs of SGD.

    Parameters
    ----------
    temperature : float, default=0.3
        Divides the similarity to the prototypes.
    mixup_concentration : float, default=8.0
        Both parameters of the Beta law from which the mixing share is drawn.
    warmup_fraction : float, default=0.02
        The share of the epochs, at least one, over which the alignment's weight rises to 1.
    {inherited parameters}

    Attributes
    ----------
    {inherited attributes}

    References
    ----------
    Xia et al., "Towards effective visual representations for partial-label learning", CVPR 2023.

    Examples
    --------
    >>> from sklearn.datasets import load_wine
    >>> from skmipl import PaPiClassifier
    >>> from skmipl.datasets import make_candidates
    >>> X, y = load_wine(return_X_y=True)
    >>> candidates = make_candidates(y, "flip", q=0.3, random_state=0)
    >>> model = PaPiClassifier(max_epochs=40, random_state=0)
    >>> model.fit(X[::2], candidates[::2]).score(X[1::2], y[1::2]) > 0.85
    True
    """

    temperature: float = 0.3
    mixup_concentration: float = 8.0
    warmup_fraction: float = 0.02
    augmentation: str | Augmentation | None = "auto"
    strong_augmentation: str | Augmentation | None = "auto"
    stream_purify: bool = False
    purify_deadline: float = 0.3

    _objective: ClassVar = _PrototypeAlignment
    _rules: ClassVar = {
        "temperature": rule.POSITIVE,
        "mixup_concentration": rule.POSITIVE,
        "warmup_fraction": rule.PROBABILITY,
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
        PaPiClassifier
            An unfitted estimator.
        """
        return cls().set_params(
            **published("sgd", 0.05, 1e-3, lr_schedule="cosine", max_epochs=500) | overrides
        )
