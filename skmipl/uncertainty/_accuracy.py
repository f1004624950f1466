"""Accuracy without true labels, or with a few."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
from scipy import stats

from skmipl._utils.messages import warn
from skmipl._utils.rules import FRACTION
from skmipl._utils.validation import check_sample_weight
from skmipl.metrics._inputs import read_named_probabilities
from skmipl.uncertainty._beliefs import Beliefs, infer_truth
from skmipl.uncertainty._inputs import check_audit_size, read_audit, read_predictions

AUDITED = "The audited examples were drawn at random, and their labels are true."


@dataclass(frozen=True, eq=False)
class AccuracyEstimate:
    """How accurate some predictions probably are. :func:`estimate_accuracy` returns it.

    Parameters
    ----------
    estimate : float
        The estimated accuracy.
    low, high : float
        The ends of its interval.
    confidence_level : float
        The level of that interval.
    assumption : str
        What the interval rests on, as a sentence.
    doubt : str or None
        Why the data contradict that assumption, if they do.
    n_audited : int
        The number of true labels that were used.
    bounds : tuple of float
        The least and the most that the accuracy can be, if every set holds the truth.
    classes : ndarray of shape (n_classes,)
        The classes.
    confusion : ndarray of shape (n_classes, n_classes)
        The expected number of examples, by true and predicted class. For examples that were not
        audited it rests on how the labels arose, and so do the figures for each class.

    Examples
    --------
    >>> from skmipl.uncertainty import estimate_accuracy
    >>> result = estimate_accuracy(["a", "b", "b"], [[0.9, 0.1], [0.8, 0.2], [0.1, 0.9]])
    >>> result.recall, result.precision, result.support
    (array([1. , 0.5]), array([0.5, 1. ]), array([1., 2.]))
    """

    estimate: float
    low: float
    high: float
    confidence_level: float
    assumption: str
    doubt: str | None
    n_audited: int
    bounds: tuple[float, float]
    classes: np.ndarray = field(repr=False)
    confusion: np.ndarray = field(repr=False)

    @property
    def support(self) -> np.ndarray:
        """The expected number of examples of each class, of shape ``(n_classes,)``."""
        return self.confusion.sum(axis=1)

    @property
    def recall(self) -> np.ndarray:
        """The share of each class that is recognised, or NaN if it has no example."""
        return self._hits_among(self.support)

    @property
    def precision(self) -> np.ndarray:
        """The share of each class's predictions that are right, or NaN if there are none."""
        return self._hits_among(self.confusion.sum(axis=0))

    def _hits_among(self, totals: np.ndarray) -> np.ndarray:
        return self.confusion.diagonal() / np.where(totals > 0, totals, np.nan)

    def __str__(self) -> str:
        return (
            f"Accuracy is about {self.estimate:.1%}, with a {100 * self.confidence_level:g}% "
            f"interval from {self.low:.1%} to {self.high:.1%}.\nAssumed: {self.assumption}"
        ) + (f"\nThe data contradict this: {self.doubt}." if self.doubt else "")


def estimate_accuracy(
    y: Any,
    proba: Any,
    *,
    audited: Any = None,
    confidence_level: float = 0.9,
    classes: Any = None,
) -> AccuracyEstimate:
    """Estimate the accuracy of out-of-fold predictions from weak labels.

    It fits a model of how the labels arose, and averages the chance that each prediction is the
    true label. That rests on an assumption, which the result states, and it warns if the data
    contradict it. An audit measures and removes the bias, so that no such assumption remains.

    Parameters
    ----------
    y : array-like of shape (n_samples, n_classes), or sequence of length n_samples
        A candidate matrix, which may be weighted, label sets, or exact labels.
    proba : array-like of shape (n_samples, n_classes)
        Probabilities from models that did not see these examples, such as those of
        :func:`~skmipl.model_selection.cross_val_proba` or ``oof_proba_``.
    audited : dict or Series, default=None
        The true labels of some examples, by row number, or for a Series by the index of ``y`` if
        it has one. They must be drawn at random, so answers to :func:`review_order` do not qualify.
    confidence_level : float, default=0.9
        The level of the interval.
    classes : array-like of shape (n_classes,), default=None
        The class of each column. By default, the sorted labels of ``y``.

    Returns
    -------
    AccuracyEstimate
        The ``estimate``, the ``low`` and ``high`` ends of its interval, and figures by class.
        They describe these examples. New data of the same kind add a sampling error of their own.

    References
    ----------
    The estimate without an audit is our own. With one, it follows A. N. Angelopoulos, J. C. Duchi
    and T. Zrnic, "PPI++: efficient prediction-powered inference", 2023.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from skmipl import KernelRidgeClassifier
    >>> from skmipl.datasets import make_candidates
    >>> from skmipl.model_selection import cross_val_proba
    >>> from skmipl.uncertainty import estimate_accuracy
    >>> X, truth = load_iris(return_X_y=True)
    >>> y = make_candidates(truth, random_state=0)
    >>> proba = cross_val_proba(KernelRidgeClassifier(), X, y)
    >>> result = estimate_accuracy(y, proba)
    >>> bool(result.low < (proba.argmax(axis=1) == truth).mean() < result.high)
    True
    """
    FRACTION.check("confidence_level", confidence_level, "estimate_accuracy")
    labels, proba, classes = read_predictions(y, proba, classes)
    rows, truth = read_audit({} if audited is None else audited, y, len(labels), classes)
    if audited is not None and len(rows) < len(labels):
        check_audit_size(len(rows), confidence_level)
    beliefs, predicted = infer_truth(labels, proba), proba.argmax(axis=1)
    chosen = np.arange(len(labels)), predicted
    possible = labels[chosen] > 0
    bounds = float(np.mean(possible & ((labels > 0).sum(axis=1) == 1))), float(possible.mean())
    if audited is None:
        assumption, doubt = beliefs.assumption, beliefs.doubt
        figures = _by_assumption(beliefs, chosen, confidence_level)
    else:
        assumption, doubt = AUDITED, None
        hits = truth == predicted[rows]
        figures = by_audit(beliefs.posterior[chosen], rows, hits, confidence_level)
    if doubt:
        warn(
            f"This estimate of accuracy may be far off: {doubt}. Pass audited=, the true labels "
            "of some examples drawn at random, for an interval that holds regardless."
        )
    one_hot, posterior = np.eye(len(classes)), beliefs.posterior.copy()
    posterior[rows] = one_hot[truth]
    estimate, low, high = np.clip(figures, 0, 1).tolist()
    facts = confidence_level, assumption, doubt, len(rows), bounds, classes
    return AccuracyEstimate(estimate, low, high, *facts, posterior.T @ one_hot[predicted])


def _by_assumption(beliefs: Beliefs, chosen: tuple, level: float) -> tuple[float, float, float]:
    """Span both readings of the labels, and add the error of a sample of this size."""
    estimate, plain = beliefs.posterior[chosen].mean(), beliefs.plain[chosen].mean()
    n, z = len(beliefs.plain), stats.norm.ppf((1 + level) / 2)
    margin = z * np.sqrt(n * estimate * (1 - estimate) + z**2 / 4) / (n + z**2)
    shift = z**2 * (0.5 - estimate) / (n + z**2)  # as in Wilson's interval
    return estimate, min(estimate, plain) + shift - margin, max(estimate, plain) + shift + margin


def by_audit(
    chances: np.ndarray, rows: np.ndarray, hits: np.ndarray, level: float
) -> tuple[float, float, float]:
    """Correct the mean chance of being right by its residual on the audited rows."""
    n, sample = len(rows), chances[rows]
    covariance = (sample - sample.mean()) @ (hits - hits.mean())
    trust = np.clip((covariance + 1) / (n * chances.var() + 1), 0, 1)
    residuals = hits - trust * sample
    estimate = trust * chances.mean() + residuals.mean()
    # Half a surprise of each kind, or a small audit without any would claim certainty.
    padded, weight = np.r_[residuals, 1, -trust], np.r_[np.ones(n), 0.5, 0.5]
    centre = np.average(padded, weights=weight)
    variance = weight @ (padded - centre) ** 2 / n
    unseen = 1 - n / len(chances)
    margin = stats.norm.ppf((1 + level) / 2) * np.sqrt(variance * unseen / n)
    centre = estimate + unseen * (centre - residuals.mean())
    return estimate, min(centre - margin, estimate), max(centre + margin, estimate)


def estimated_accuracy(y: Any, proba: Any, *, classes: Any, sample_weight: Any) -> float:
    """Return the estimate alone, for the scorer of this name."""
    labels, proba, _ = read_named_probabilities(y, proba, classes)
    weight, known = check_sample_weight(sample_weight, len(proba)), labels.any(axis=1)
    posterior = infer_truth(labels[known], proba[known]).posterior
    right = posterior[np.arange(len(posterior)), proba[known].argmax(axis=1)]
    return float(right @ weight[known] / weight.sum())
