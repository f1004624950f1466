"""DPLL (Wu, Wang and Zhang, ICML 2022)."""

from typing import Any, ClassVar, Self

import torch
from torch import Tensor

from skmipl._utils import rules as rule
from skmipl.base import BaseCandidateClassifier, BaseRowClassifier, Batch, parameters
from skmipl.nn._augmentation import Augmentation
from skmipl.nn._losses import kl_divergence, non_candidate_loss
from skmipl.nn._networks import logits_of
from skmipl.pll._published import published
from skmipl.pll._stream_purify import PurifiedObjective


class _Consistency(PurifiedObjective["DPLLClassifier"]):
    def forward(self, network: Any, batch: Batch) -> tuple[Tensor, Tensor]:
        views = logits_of(network, *self.views(batch), self.strong_view(batch))
        log_probas, targets = [logits.log_softmax(dim=1) for logits in views], self.targets(batch)
        consistency = sum(kl_divergence(log_proba, targets) for log_proba in log_probas)
        supervised = non_candidate_loss(log_probas[0].exp(), batch.candidates)
        losses = supervised + self.estimator.consistency_weight * self.ramp * consistency
        # The mean log-probability is that of the views' geometric mean, which renews the weights.
        return self.average(losses, batch), torch.stack(log_probas).mean(dim=0)


@parameters
class DPLLClassifier(BaseRowClassifier, BaseCandidateClassifier):
    """Learn from the non-candidates, and make three views agree on the candidates.

    A weak view is penalised for probability on non-candidates. It and two strong views are
    drawn towards the label weights, which are their geometric mean from the last visit. The
    method is also known as PLCR or CRDPLL.

    The defaults are ours: light augmentation, and a short run of AdamW. :meth:`from_paper`
    gives 200 epochs of SGD.

    Parameters
    ----------
    consistency_weight : float, default=1.0
        The final weight of the agreement between views.
    warmup_fraction : float, default=0.5
        The share of the epochs over which that weight rises from 0.
    {inherited parameters}

    Attributes
    ----------
    {inherited attributes}

    References
    ----------
    Wu, Wang and Zhang, "Revisiting consistency regularization for deep partial label learning",
    ICML 2022.

    Examples
    --------
    >>> from sklearn.datasets import load_wine
    >>> from skmipl import DPLLClassifier
    >>> from skmipl.datasets import make_candidates
    >>> X, y = load_wine(return_X_y=True)
    >>> candidates = make_candidates(y, "flip", q=0.3, random_state=0)
    >>> model = DPLLClassifier(max_epochs=40, random_state=0)
    >>> model.fit(X[::2], candidates[::2]).score(X[1::2], y[1::2]) > 0.85
    True
    """

    consistency_weight: float = 1.0
    warmup_fraction: float = 0.5
    augmentation: str | Augmentation | None = "auto"
    strong_augmentation: str | Augmentation | None = "auto"
    stream_purify: bool = False
    purify_deadline: float = 0.3

    _objective: ClassVar = _Consistency
    _rules: ClassVar = {
        "consistency_weight": rule.NON_NEGATIVE,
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
        DPLLClassifier
            An unfitted estimator.
        """
        settings = published("sgd", 0.1, 1e-4, lr_schedule="step", batch_size=64, max_epochs=200)
        return cls().set_params(**settings | overrides)
