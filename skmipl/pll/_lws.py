"""The leveraged weighted loss (Wen et al., ICML 2021)."""

from typing import Any, ClassVar, Self

import torch
from torch import Tensor

from skmipl._utils import rules as rule
from skmipl.base import BaseCandidateClassifier, BaseRowClassifier, Batch, parameters
from skmipl.nn._losses import cross_entropy, non_candidate_loss, restrict
from skmipl.nn._networks import Output
from skmipl.pll._published import published
from skmipl.pll._stream_purify import PurifiedObjective


class _LeveragedLoss(PurifiedObjective["LWSClassifier"]):
    leverage: Tensor  # (n_samples, n_classes), the weights inside and outside the candidates

    def build(self, network: Any) -> None:
        start = torch.full_like(self.label_weights, 1 / self.settings.n_classes)
        self.register_buffer("leverage", start)

    def losses(self, output: Output, batch: Batch) -> Tensor:
        logits, weights = output.logits, self.leverage.index_select(0, batch.index)
        inside = self.targets(batch, weights * batch.candidates)
        outside = weights * ~batch.candidates
        if self.estimator.loss == "sigmoid":
            pull = (inside * (-logits).sigmoid()).sum(dim=1)
            push = (outside * logits.sigmoid()).sum(dim=1)
        else:
            pull = cross_entropy(logits.log_softmax(dim=1), inside)
            push = non_candidate_loss(logits.softmax(dim=1), batch.candidates, outside)
        return pull + self.estimator.beta * push

    def after_step(self, network: Any, batch: Batch, logits: Tensor) -> None:
        logits = network(batch.instances).logits
        inside = restrict(logits, batch.candidates)
        self.move_weights(batch, inside)
        # A full candidate set has nothing outside, and so takes none of those NaNs.
        both = torch.where(batch.candidates, inside, restrict(logits, ~batch.candidates))
        self.leverage.index_copy_(0, batch.index, both)


@parameters
class LWSClassifier(BaseRowClassifier, BaseCandidateClassifier):
    """Weigh a loss on the candidates against a loss on the non-candidates.

    Both parts are weighted by the model's own probabilities, renormalised within each part by
    a second forward pass after the step.

    The defaults are ours: the cross-entropy form, a hidden layer with dropout, and a short run
    of AdamW. :meth:`from_paper` gives the sigmoid form and 250 epochs of SGD.

    Parameters
    ----------
    loss : {"cross_entropy", "sigmoid"}, default="cross_entropy"
        The cross-entropy form is known as LWC. The sigmoid form gives no meaningful
        probabilities, and can lose whole classes on hard problems.
    beta : float, default=1.0
        The weight of the loss on the non-candidates.
    {inherited parameters}

    Attributes
    ----------
    {inherited attributes}

    References
    ----------
    Wen et al., "Leveraged weighted loss for partial label learning", ICML 2021.

    Examples
    --------
    >>> from sklearn.datasets import load_wine
    >>> from skmipl import LWSClassifier
    >>> from skmipl.datasets import make_candidates
    >>> X, y = load_wine(return_X_y=True)
    >>> candidates = make_candidates(y, "flip", q=0.3, random_state=0)
    >>> model = LWSClassifier(max_epochs=40, random_state=0)
    >>> model.fit(X[::2], candidates[::2]).score(X[1::2], y[1::2]) > 0.85
    True
    """

    loss: str = "cross_entropy"
    beta: float = 1.0
    stream_purify: bool = False
    purify_deadline: float = 0.3

    _objective: ClassVar = _LeveragedLoss
    _rules: ClassVar = {"loss": rule.one_of("cross_entropy", "sigmoid"), "beta": rule.NON_NEGATIVE}

    @classmethod
    def from_paper(cls, dataset: str | None = None, **overrides: Any) -> Self:
        """Return the estimator with its published settings.

        The authors use ``beta`` of 1 or 2 and ``lr`` from 0.05 to 0.1; we take 2 and 0.05.
        Their networks are not included: pass one as ``encoder``.

        Parameters
        ----------
        dataset : str, default=None
            Ignored: these settings do not depend on the data set.
        **overrides : dict
            Parameters to set differently.

        Returns
        -------
        LWSClassifier
            An unfitted estimator.
        """
        settings = published("sgd", 0.05, 1e-3, lr_schedule="halving", max_epochs=250)
        settings |= {"loss": "sigmoid", "beta": 2.0}
        return cls().set_params(**settings | overrides)
