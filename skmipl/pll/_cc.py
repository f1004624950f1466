"""The classifier-consistent method (Feng et al., NeurIPS 2020)."""

from typing import Any, ClassVar, Self

import torch
from torch import Tensor

from skmipl.base import BaseCandidateClassifier, BaseRowClassifier, Batch, parameters
from skmipl.nn._losses import candidate_log_loss, cross_entropy, uniform
from skmipl.nn._networks import Output
from skmipl.pll._published import fengs_settings
from skmipl.pll._stream_purify import PurifiedObjective


class _CandidateLikelihood(PurifiedObjective["CCClassifier"]):
    def losses(self, output: Output, batch: Batch) -> Tensor:
        return likelihood_losses(self, output.logits, batch)


def likelihood_losses(objective: PurifiedObjective, logits: Tensor, batch: Batch) -> Tensor:
    """Return CC's loss, or cross-entropy on uniform weights where StreamPurify holds it back."""
    losses = candidate_log_loss(logits, batch.labels)
    if objective.readiness is None:
        return losses
    waiting = cross_entropy(logits.log_softmax(dim=1), uniform(batch.labels))
    return torch.where(objective.readiness(batch.index), losses, waiting)


@parameters
class CCClassifier(BaseRowClassifier, BaseCandidateClassifier):
    r"""Maximise the probability of each candidate set.

    The loss is :math:`-\log \sum_{c \in S} p_c`, which needs no stored weights. It is
    classifier-consistent for candidate sets that are drawn uniformly.

    The defaults are ours: a hidden layer with dropout, and a short run of AdamW.
    :meth:`from_paper` gives a linear model and 250 epochs of Adam.

    Parameters
    ----------
    {inherited parameters}

    Attributes
    ----------
    {inherited attributes}

    References
    ----------
    Feng et al., "Provably consistent partial-label learning", NeurIPS 2020.

    Examples
    --------
    >>> from sklearn.datasets import load_wine
    >>> from skmipl import CCClassifier
    >>> from skmipl.datasets import make_candidates
    >>> X, y = load_wine(return_X_y=True)
    >>> candidates = make_candidates(y, "flip", q=0.3, random_state=0)
    >>> model = CCClassifier(max_epochs=40, random_state=0)
    >>> model.fit(X[::2], candidates[::2]).score(X[1::2], y[1::2]) > 0.85
    True
    """

    stream_purify: bool = False
    purify_deadline: float = 0.3

    _takes_weights: ClassVar = True
    _objective: ClassVar = _CandidateLikelihood

    @classmethod
    def from_paper(cls, dataset: str | None = None, **overrides: Any) -> Self:
        """Return the estimator with its published settings.

        The paper searches ``lr`` and ``weight_decay`` over the powers of ten from 1e-6 to 0.1,
        and does not give its choices. We start them at 0.01 and 1e-4.

        Parameters
        ----------
        dataset : str, default=None
            "Lost", "MSRCv2" and so on. The settings are the same for all.
        **overrides : dict
            Parameters to set differently.

        Returns
        -------
        CCClassifier
            An unfitted estimator.
        """
        return cls().set_params(**fengs_settings(dataset) | overrides)
