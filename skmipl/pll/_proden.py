"""PRODEN (Lv et al., ICML 2020)."""

from typing import Any, ClassVar, Self

from torch import Tensor

from skmipl._training.objective import Owner
from skmipl.base import BaseCandidateClassifier, BaseRowClassifier, Batch, parameters
from skmipl.nn._losses import cross_entropy
from skmipl.nn._networks import Output
from skmipl.pll._published import published, real_set
from skmipl.pll._stream_purify import PurifiedObjective

_PUBLISHED = {  # lr and weight_decay
    "Lost": (0.01, 1e-2),
    "MSRCv2": (0.1, 1e-3),
    "BirdSong": (0.01, 1e-4),
    "Soccer Player": (0.1, 1e-4),
    "Yahoo! News": (0.01, 1e-4),
}


class ProgressiveObjective(PurifiedObjective[Owner]):
    """Cross-entropy against the label weights that each example got on its last visit."""

    def losses(self, output: Output, batch: Batch) -> Tensor:
        """Return the loss of each example."""
        return cross_entropy(output.logits.log_softmax(dim=1), self.targets(batch))


@parameters
class PRODENClassifier(BaseRowClassifier, BaseCandidateClassifier):
    """Identify the true candidates progressively, while training on them.

    Each example has weights on its candidates, uniform at first. A step minimises the
    cross-entropy against them, and then replaces them with the probabilities of that same
    forward pass, restricted to the candidates.

    The defaults are ours: a hidden layer with dropout, and a short run of AdamW.
    :meth:`from_paper` gives a linear model and 500 epochs of SGD.

    Parameters
    ----------
    {inherited parameters}

    Attributes
    ----------
    {inherited attributes}

    References
    ----------
    Lv et al., "Progressive identification of true labels for partial-label learning", ICML 2020.

    Examples
    --------
    >>> from sklearn.datasets import load_wine
    >>> from skmipl import PRODENClassifier
    >>> from skmipl.datasets import make_candidates
    >>> X, y = load_wine(return_X_y=True)
    >>> candidates = make_candidates(y, "flip", q=0.3, random_state=0)
    >>> model = PRODENClassifier(random_state=0).fit(X[::2], candidates[::2])
    >>> model.score(X[1::2], y[1::2]) > 0.85
    True
    """

    stream_purify: bool = False
    purify_deadline: float = 0.3

    _takes_weights: ClassVar = True
    _objective: ClassVar = ProgressiveObjective

    @classmethod
    def from_paper(cls, dataset: str, **overrides: Any) -> Self:
        """Return the estimator with its published settings.

        Features are standardised.

        Parameters
        ----------
        dataset : str
            "Lost", "MSRCv2", "BirdSong", "Soccer Player" or "Yahoo! News".
        **overrides : dict
            Parameters to set differently.

        Returns
        -------
        PRODENClassifier
            An unfitted estimator.
        """
        lr, decay = _PUBLISHED[real_set(dataset)]
        settings = published("sgd", lr, decay, encoder="linear", batch_size=100, max_epochs=500)
        return cls().set_params(**settings | overrides)
