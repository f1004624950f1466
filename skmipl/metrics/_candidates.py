"""Metrics that need no true labels."""

from typing import Any

import numpy as np

from skmipl._labels.scores import is_candidate, read_probabilities
from skmipl._utils.validation import check_order, check_sample_weight


def _mean(values: np.ndarray, sample_weight: Any) -> float:
    return float(np.average(values, weights=check_sample_weight(sample_weight, len(values))))


def covering_rate(y: Any, y_pred: Any, *, classes: Any = None, sample_weight: Any = None) -> float:
    """Compute the share of predictions that lie in their candidate set.

    When false candidates are drawn at random, this ranks models as accuracy does. When they
    follow the true class, it also rewards predicting the habitual companion.

    Parameters
    ----------
    y : array-like of shape (n_samples, n_classes), or sequence of length n_samples
        A candidate matrix, label sets, or exact labels, for which this is accuracy. A weighted
        candidate counts with its weight, relative to the highest of its example.
    y_pred : array-like of shape (n_samples,)
        The predicted labels.
    classes : array-like of shape (n_classes,), default=None
        The names of the columns of a candidate matrix.
    sample_weight : array-like of shape (n_samples,), default=None
        The weight of each example.

    Returns
    -------
    float
        A value from 0 to 1; higher is better.

    References
    ----------
    Wang et al., "Realistic evaluation of deep partial-label learning algorithms", ICLR 2025.

    Examples
    --------
    >>> from skmipl.metrics import covering_rate
    >>> covering_rate([{"cat", "dog"}, {"dog", "fox"}], ["cat", "cat"])
    0.5
    """
    check_order(y=y, y_pred=y_pred, sample_weight=sample_weight)
    return _mean(is_candidate(y, y_pred, classes), sample_weight)


def approximated_accuracy(
    y: Any, proba: Any, *, classes: Any = None, sample_weight: Any = None
) -> float:
    """Estimate accuracy by the model's own belief that each prediction is the true candidate.

    An example counts with the predicted class's share of the probability on its candidates,
    or 0 if that class is no candidate. The estimate is unbiased for calibrated probabilities.
    Overconfidence inflates it, so do not use it to compare different kinds of model.

    Parameters
    ----------
    y : array-like of shape (n_samples, n_classes), or sequence of length n_samples
        A candidate matrix, which may be weighted, label sets, or exact labels.
    proba : array-like of shape (n_samples, n_classes)
        The predicted probabilities. Columns that are named for classes are matched by name.
    classes : array-like of shape (n_classes,), default=None
        The class of each column of ``proba``. By default, the classes of ``y``.
    sample_weight : array-like of shape (n_samples,), default=None
        The weight of each example.

    Returns
    -------
    float
        A value from 0 to the covering rate; higher is better.

    References
    ----------
    Wang et al., "Realistic evaluation of deep partial-label learning algorithms", ICLR 2025.

    Examples
    --------
    >>> from skmipl.metrics import approximated_accuracy
    >>> round(approximated_accuracy([[1, 1, 0]], [[0.6, 0.2, 0.2]]), 2)
    0.75
    """
    check_order(y=y, proba=proba, sample_weight=sample_weight)
    candidates, proba, _ = read_probabilities(y, proba, classes)
    allowed = candidates * proba
    top = allowed[np.arange(len(proba)), proba.argmax(axis=1)]
    share = np.divide(top, allowed.sum(axis=1), out=np.zeros_like(top), where=top > 0)
    return _mean(share, sample_weight)


def candidate_log_loss(
    y: Any, proba: Any, *, classes: Any = None, sample_weight: Any = None
) -> float:
    """Compute the mean of ``-log`` of the probability given to each candidate set.

    For exact labels this is the usual log loss. Probabilities are floored at machine epsilon.

    Parameters
    ----------
    y : array-like of shape (n_samples, n_classes), or sequence of length n_samples
        A candidate matrix, which may be weighted, label sets, or exact labels.
    proba : array-like of shape (n_samples, n_classes)
        The predicted probabilities. Columns that are named for classes are matched by name.
    classes : array-like of shape (n_classes,), default=None
        The class of each column of ``proba``. By default, the classes of ``y``.
    sample_weight : array-like of shape (n_samples,), default=None
        The weight of each example.

    Returns
    -------
    float
        A non-negative value; lower is better.

    References
    ----------
    Feng et al., "Provably consistent partial-label learning", NeurIPS 2020.

    Examples
    --------
    >>> from skmipl.metrics import candidate_log_loss
    >>> round(candidate_log_loss([[1, 1, 0]], [[0.25, 0.25, 0.5]]), 3)
    0.693
    """
    check_order(y=y, proba=proba, sample_weight=sample_weight)
    candidates, proba, _ = read_probabilities(y, proba, classes)
    mass = np.clip((candidates * proba).sum(axis=1), np.finfo(np.float64).eps, 1)
    return _mean(-np.log(mass), sample_weight)
