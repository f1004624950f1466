"""A small network under any of the single-positive losses."""

from typing import Any, ClassVar

from skmipl.base import Objective, parameters
from skmipl.base._positive_losses import OBJECTIVES, LossOptions
from skmipl.spmll._base import SinglePositiveBase


def _chosen_loss(estimator: "SinglePositiveClassifier", *parts: Any) -> Objective:
    return OBJECTIVES[estimator.loss](estimator, *parts)


@parameters
class SinglePositiveClassifier(SinglePositiveBase, LossOptions):
    """Learn several labels per example from one, by a loss on the labels not observed.

    The losses are the published ones. The small network, which starts from each label's observed
    frequency, and its training are ours: the papers fine-tune
    a ResNet-50, and choose the epoch on full labels.

    Parameters
    ----------
    loss : {"an", "an-ls", "wan", "epr", "role", "em", "em-apl"}, default="wan"
        "an" assumes that the unobserved labels are negative, "an-ls" smooths those targets, and
        "wan" divides their loss by the number of labels less one.
        "epr" only keeps the mean number of labels
        near ``expected_labels``, and "role" adds a learned estimate of every training label.
        "em" maximises the entropy of the unobserved ones, and "em-apl" freezes the least likely
        of them as soft negatives.
    {inherited parameters}

    Attributes
    ----------
    {inherited attributes}

    References
    ----------
    E. Cole et al., "Multi-label learning from single positive labels", CVPR 2021.

    D. Zhou et al., "Acknowledging the unknown for multi-label learning with single positive
    labels", ECCV 2022.

    Examples
    --------
    >>> from sklearn.datasets import make_multilabel_classification
    >>> from skmipl import SinglePositiveClassifier
    >>> from skmipl.datasets import make_single_positive
    >>> X, Y = make_multilabel_classification(400, allow_unlabeled=False, random_state=0)
    >>> observed = make_single_positive(Y, random_state=0)
    >>> model = SinglePositiveClassifier(expected_labels=2, max_epochs=20, random_state=0)
    >>> model.fit(X[:300], observed[:300]).score(X[300:], Y[300:]) > 0.8
    True
    """

    _objective: ClassVar = _chosen_loss
