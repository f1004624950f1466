"""The base class of classifiers of candidate sets."""

from typing import Any, ClassVar

import numpy as np

from skmipl._core.classifier import Classifier, TrainingSet
from skmipl._labels.parsing import discover_labels, for_model, parse_labels
from skmipl._utils.declaration import parameters
from skmipl._utils.validation import check_lengths, pair_rows


@parameters
class BaseCandidateClassifier(Classifier):
    """Base class of classifiers that learn from candidate sets, of which one label is true.

    It validates X and y, and restores the user's labels. A subclass implements two methods
    and never sees raw input: ``_fit(data)`` learns from ``data.bags`` and the boolean matrix
    ``data.candidates`` and returns the label weights, and ``_log_proba(bags)`` predicts.
    ``data`` also has ``sample_weight``, which is positive, and ``groups``.

    Weighted candidates are refused, unless the class sets ``_takes_weights = True``. It then
    finds them in ``data.labels``, as likelihoods whose highest in each row is 1.

    Parameters
    ----------
    {inherited parameters}

    Attributes
    ----------
    {inherited attributes}
    label_distributions_ : ndarray of shape (n_samples, n_classes)
        The final weight of each candidate of each training example. Rows sum to 1. Examples
        that were held out, or had no weight, get their predicted probabilities instead,
        restricted to their candidates.
    transduction_ : ndarray of shape (n_samples,)
        The label settled on for each training example.

    Examples
    --------
    >>> import numpy as np
    >>> from skmipl.base import BaseCandidateClassifier
    >>> class Commonest(BaseCandidateClassifier):
    ...     def _fit(self, data):
    ...         self.prior_ = data.candidates.sum(axis=0) / data.candidates.sum()
    ...         return data.candidates * self.prior_
    ...     def _log_proba(self, bags):
    ...         return np.tile(np.log(self.prior_), (len(bags), 1))
    >>> X = np.zeros((2, 3, 4))
    >>> Commonest().fit(X, [{"a", "b"}, {"b", "c"}]).predict(X).tolist()
    ['b', 'b']
    """

    _takes_weights: ClassVar = False

    def disambiguate(self, X: Any, y: Any) -> np.ndarray:
        """Choose the likeliest label among each example's candidates.

        Parameters
        ----------
        X : sequence of length n_samples
            The examples.
        y : array-like of shape (n_samples, n_classes), or sequence of length n_samples
            Their candidates, in any form that ``fit`` takes.

        Returns
        -------
        ndarray of shape (n_samples,)
            Values of ``classes_``.
        """
        (y,), log_proba = pair_rows(X, y=y), self.predict_log_proba(X)
        candidates, _ = parse_labels(for_model(y, self), self.classes_, weighted=True)
        check_lengths(X=log_proba, y=candidates)
        return self.classes_[_restrict(log_proba, candidates).argmax(axis=1)]

    def _read_labels(self, y: Any, classes: Any) -> tuple[np.ndarray, np.ndarray]:
        return discover_labels(y, classes, weighted=self._takes_weights)

    def _finish(self, data: TrainingSet, label_weights: np.ndarray) -> None:
        bags, labels = data.bags, data.labels
        label_weights *= data.candidates
        if len(unseen := np.flatnonzero(~label_weights.any(axis=1))):
            label_weights[unseen] = _restrict(self._log_proba(bags[unseen]), labels[unseen])
        self.label_distributions_ = label_weights / label_weights.sum(axis=1, keepdims=True)
        self.transduction_ = self.classes_[label_weights.argmax(axis=1)]


def _restrict(log_proba: np.ndarray, candidates: np.ndarray) -> np.ndarray:
    """Return probabilities among the candidates, up to scale, even if all of them underflow."""
    with np.errstate(divide="ignore"):
        allowed = np.maximum(log_proba, np.finfo(float).min) + np.log(candidates.astype(float))
    return np.exp(allowed - allowed.max(axis=1, keepdims=True))
