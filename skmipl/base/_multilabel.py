"""The base class of classifiers whose examples have several true labels."""

from typing import Any, ClassVar

import numpy as np
from sklearn.utils import Tags

from skmipl._core.classifier import Classifier
from skmipl._labels.parsing import discover_labels, for_model
from skmipl._utils.declaration import parameters
from skmipl._utils.validation import pair_rows
from skmipl.metrics._ranking import ranking_precision


@parameters
class BaseMultiLabelClassifier(Classifier):
    """Base class of classifiers whose examples have any number of true labels.

    A subclass joins it with a network base, whose logits then pass through a sigmoid each, or
    implements ``_fit`` and ``_log_proba``. ``data.candidates`` marks the given labels.

    Parameters
    ----------
    {inherited parameters}

    Examples
    --------
    >>> from skmipl import SMILEClassifier
    >>> from skmipl.base import BaseMultiLabelClassifier
    >>> issubclass(SMILEClassifier, BaseMultiLabelClassifier)
    True
    """

    _roles: ClassVar = {"multi_label"}

    def predict_proba(self, X: Any) -> np.ndarray:
        """Predict a probability for each label.

        Parameters
        ----------
        X : sequence of length n_samples
            The examples.

        Returns
        -------
        ndarray of shape (n_samples, n_classes)
            Columns follow ``classes_``. Rows need not sum to 1.
        """
        return super().predict_proba(X)

    def predict(self, X: Any) -> np.ndarray:
        """Predict the labels of each example.

        Parameters
        ----------
        X : sequence of length n_samples
            The examples.

        Returns
        -------
        ndarray of shape (n_samples, n_classes)
            A 0/1 matrix. Columns follow ``classes_``.
        """
        return self._choose(self.predict_log_proba(X))

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Return the label-ranking average precision, which needs only single positives.

        Parameters
        ----------
        X : sequence of length n_samples
            The examples.
        y : array-like of shape (n_samples, n_classes), or sequence of length n_samples
            Their observed or full labels. Examples without any are left out.
        sample_weight : array-like of shape (n_samples,), default=None
            The weight of each example.

        Returns
        -------
        float
            For single positives, their mean reciprocal rank.
        """
        scores = self.predict_log_proba(X)
        y, sample_weight = pair_rows(X, y=y, sample_weight=sample_weight)
        y = for_model(y, self)
        return ranking_precision(y, scores, classes=self.classes_, sample_weight=sample_weight)

    def _read_labels(self, y: Any, classes: Any) -> tuple[np.ndarray, np.ndarray]:
        return discover_labels(y, classes, allow_empty=True)

    def _check_expected(self, n_classes: int) -> None:
        if (expected := getattr(self, "expected_labels", None) or 1) > max(n_classes, 1):
            raise ValueError(f"expected_labels={expected} exceeds the {n_classes} labels.")

    def _choose(self, log_proba: np.ndarray) -> np.ndarray:
        return (log_proba > np.log(0.5)).astype(np.int64)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_label = tags.target_tags.multi_output = True
        tags.target_tags.single_output = False
        return tags
