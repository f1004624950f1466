"""How well scores rank the labels of an example. A tie counts against the model."""

from typing import Any

import numpy as np
from sklearn.metrics import coverage_error, label_ranking_average_precision_score
from sklearn.utils import check_array

from skmipl._labels.parsing import parse_labels
from skmipl._labels.scores import match_columns
from skmipl._utils.validation import check_order, check_sample_weight


def one_error(y_true: Any, proba: Any, *, classes: Any = None, sample_weight: Any = None) -> float:
    """Compute the share of examples whose top label is not among their true ones.

    Parameters
    ----------
    y_true : array-like of shape (n_samples, n_classes), or sequence of label sets
        All true labels. Examples without any are left out.
    proba : array-like of shape (n_samples, n_classes)
        The probability of each label, or any score that ranks alike.
        Columns that are named for labels are matched by name.
    classes : array-like of shape (n_classes,), default=None
        The label of each column of ``proba``.
    sample_weight : array-like of shape (n_samples,), default=None
        The weight of each example.

    Returns
    -------
    float
        From 0 to 1; lower is better. A false label tied at the top is an error.

    Examples
    --------
    >>> from skmipl.metrics import one_error
    >>> one_error([[1, 0, 1], [0, 1, 0]], [[0.9, 0.5, 0.1], [0.9, 0.5, 0.1]])
    0.5
    """
    truth, scores, weight = _labelled_rows(y_true, proba, classes, sample_weight)
    wrong = (~truth & (scores == scores.max(axis=1, keepdims=True))).any(axis=1)
    return float(np.average(wrong, weights=weight))


def normalized_coverage(
    y_true: Any, proba: Any, *, classes: Any = None, sample_weight: Any = None
) -> float:
    """Compute the share of the labels that are ranked above the last true one.

    This is the "coverage" of the single-positive papers: scikit-learn's ``coverage_error``,
    less 1, over the number of labels.

    Parameters
    ----------
    y_true : array-like of shape (n_samples, n_classes), or sequence of label sets
        All true labels. Examples without any are left out.
    proba : array-like of shape (n_samples, n_classes)
        The probability of each label, or any score that ranks alike.
        Columns that are named for labels are matched by name.
    classes : array-like of shape (n_classes,), default=None
        The label of each column of ``proba``.
    sample_weight : array-like of shape (n_samples,), default=None
        The weight of each example.

    Returns
    -------
    float
        From 0 to 1; lower is better.

    Examples
    --------
    >>> from skmipl.metrics import normalized_coverage
    >>> normalized_coverage([[1, 0, 1, 0]], [[0.9, 0.5, 0.2, 0.1]])
    0.5
    """
    truth, scores, weight = _labelled_rows(y_true, proba, classes, sample_weight)
    return float((coverage_error(truth, scores, sample_weight=weight) - 1) / truth.shape[1])


def ranking_precision(y: Any, proba: Any, *, classes: Any, sample_weight: Any) -> float:
    """Return the papers' average precision: for single positives, their mean reciprocal rank."""
    truth, scores, weight = _labelled_rows(y, proba, classes, sample_weight)
    return float(label_ranking_average_precision_score(truth, scores, sample_weight=weight))


def _labelled_rows(y: Any, proba: Any, classes: Any, sample_weight: Any) -> list[np.ndarray]:
    check_order(y=y, proba=proba, sample_weight=sample_weight)
    scores = check_array(proba, input_name="proba")
    labels, scores, _ = match_columns(y, classes, proba, scores, "proba", several=True)
    truth, last = labels > 0, 2 * min(scores.min(), 0) - 1
    scores = np.where(np.isnan(labels), 2 * last, scores)  # an unknown entry outranks nothing
    unseen = (parse_labels(y, several=True)[0] > 0).sum(axis=1) > truth.sum(axis=1)
    if unseen.any():  # a label that the model never saw ranks last
        truth = np.column_stack([truth, unseen])
        scores = np.column_stack([scores, np.full(len(scores), last)])
    if not (labelled := truth.any(axis=1)).any():
        raise ValueError("No example has a label, so there is nothing to rank.")
    return [a[labelled] for a in (truth, scores, check_sample_weight(sample_weight, len(truth)))]
