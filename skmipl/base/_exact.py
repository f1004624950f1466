"""The base class of classifiers of exact labels."""

from typing import Any, Self

import numpy as np

from skmipl._core.classifier import Classifier
from skmipl._utils.declaration import parameters
from skmipl._utils.messages import name_items, warn
from skmipl.exceptions import SetupWarning


@parameters
class BaseExactClassifier(Classifier):
    """Base class of classifiers that learn from one known label for each bag.

    A subclass joins it with a network base, or implements ``_fit`` and ``_log_proba`` as for
    :class:`BaseCandidateClassifier`. Each row of ``data.candidates`` marks one class.

    Parameters
    ----------
    {inherited parameters}

    Examples
    --------
    >>> from skmipl import DSMILClassifier
    >>> from skmipl.base import BaseExactClassifier
    >>> issubclass(DSMILClassifier, BaseExactClassifier)
    True
    """

    def fit(self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None) -> Self:
        """Learn from bags and their labels.

        Parameters
        ----------
        X : Bags or sequence of bags
            The training bags.
        y : array-like of shape (n_samples,)
            One label per bag. Of two classes, the second in ``classes_`` is the positive one,
            which some instance must show.
        sample_weight : array-like of shape (n_samples,), default=None
            The relative weight of each bag. Weight 0 is the same as leaving it out.
        groups : array-like of shape (n_samples,), default=None
            Groups, such as patients, that an inner validation split must not divide.

        Returns
        -------
        self
            The fitted classifier.
        """
        return super().fit(X, y, sample_weight, groups)

    def _read_labels(self, y: Any, classes: Any) -> tuple[np.ndarray, np.ndarray]:
        labels, classes = super()._read_labels(y, classes)
        if len(ambiguous := np.flatnonzero(labels.sum(axis=1) > 1)):
            raise ValueError(
                f"{type(self).__name__} needs one label per bag, but y has several for "
                f"{name_items('bag', ambiguous)}. For candidate sets use skmipl.mipl, such as "
                "MIPLClassifier."
            )
        self._check_order(classes)
        return labels, classes

    def _check_order(self, classes: np.ndarray) -> None:
        if (np.sort(classes) != classes).any():
            warn(
                "classes is not sorted, but scikit-learn's scorers of probabilities, such as "
                "roc_auc, assume that it is. To choose the positive class, pass y == 'its name'.",
                SetupWarning,
            )
