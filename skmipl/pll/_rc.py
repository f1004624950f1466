"""The risk-consistent method (Feng et al., NeurIPS 2020)."""

from typing import Any, ClassVar, Self

from torch import Tensor

from skmipl.base import BaseCandidateClassifier, BaseRowClassifier, Batch, parameters
from skmipl.pll._proden import ProgressiveObjective
from skmipl.pll._published import fengs_settings


class _RiskConsistent(ProgressiveObjective["RCClassifier"]):
    def after_step(self, network: Any, batch: Batch, logits: Tensor) -> None:
        super().after_step(network, batch, network(batch.instances).logits)


@parameters
class RCClassifier(BaseRowClassifier, BaseCandidateClassifier):
    """Minimise a risk-consistent estimate of the loss on the true labels.

    Each candidate's loss is weighted by the model's belief in it. Unlike PRODEN, RC renews that
    belief with a second forward pass, after the step. It is derived for candidate sets that
    are drawn uniformly.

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
    >>> from skmipl import RCClassifier
    >>> from skmipl.datasets import make_candidates
    >>> X, y = load_wine(return_X_y=True)
    >>> candidates = make_candidates(y, "flip", q=0.3, random_state=0)
    >>> model = RCClassifier(max_epochs=40, random_state=0)
    >>> model.fit(X[::2], candidates[::2]).score(X[1::2], y[1::2]) > 0.85
    True
    """

    stream_purify: bool = False
    purify_deadline: float = 0.3

    _takes_weights: ClassVar = True
    _objective: ClassVar = _RiskConsistent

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
        RCClassifier
            An unfitted estimator.
        """
        return cls().set_params(**fengs_settings(dataset) | overrides)
