"""How far probabilities can be believed."""

from typing import Any

import numpy as np

from skmipl._labels.scores import read_probabilities
from skmipl._utils.messages import name_items
from skmipl._utils.rules import POSITIVE_INT
from skmipl._utils.validation import check_order, check_sample_weight


def expected_calibration_error(
    y_true: Any, proba: Any, *, n_bins: int = 15, classes: Any = None, sample_weight: Any = None
) -> float:
    """Compute the mean gap between confidence and accuracy. This needs true labels.

    Examples are binned by their top probability. Each bin adds its share of the examples
    times the absolute difference between its accuracy and its mean top probability.

    Parameters
    ----------
    y_true : array-like of shape (n_samples,)
        The true labels.
    proba : array-like of shape (n_samples, n_classes)
        The predicted probabilities. Columns that are named for classes are matched by name.
    n_bins : int, default=15
        The number of equally wide bins, each closed on the right.
    classes : array-like of shape (n_classes,), default=None
        The class of each column of ``proba``. By default, the sorted labels of ``y_true``.
    sample_weight : array-like of shape (n_samples,), default=None
        The weight of each example.

    Returns
    -------
    float
        A value from 0 to 1; lower is better.

    References
    ----------
    Guo et al., "On calibration of modern neural networks", ICML 2017.

    Examples
    --------
    >>> from skmipl.metrics import expected_calibration_error
    >>> round(expected_calibration_error([0, 1], [[0.9, 0.1], [0.9, 0.1]]), 2)
    0.4
    """
    confidence, accuracy, shares = calibration_bins(y_true, proba, n_bins, classes, sample_weight)
    return float(shares @ np.abs(accuracy - confidence))


def calibration_bins(
    y_true: Any, proba: Any, n_bins: int, classes: Any, sample_weight: Any
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the confidence, the accuracy and the share of each bin that holds examples."""
    POSITIVE_INT.check("n_bins", n_bins, "this call")
    check_order(y_true=y_true, proba=proba, sample_weight=sample_weight)
    truth, proba, _ = read_probabilities(y_true, proba, classes, weighted=False)
    if len(ambiguous := np.flatnonzero(truth.sum(axis=1) > 1)):
        raise ValueError(
            f"Calibration needs true labels, but y_true has several candidates for "
            f"{name_items('example', ambiguous)}. Without true labels, use candidate_log_loss."
        )
    weight = check_sample_weight(sample_weight, len(proba))
    confidence = proba.max(axis=1)
    correct = truth[np.arange(len(proba)), proba.argmax(axis=1)]
    bins = np.searchsorted(np.arange(1, n_bins) / n_bins, confidence)
    sums = np.array([np.bincount(bins, weight * values) for values in (confidence, correct, 1)])
    confidences, hits, sizes = sums[:, sums[2] > 0]
    return confidences / sizes, hits / sizes, sizes / sizes.sum()
