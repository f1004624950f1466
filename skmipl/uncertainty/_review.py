"""Which labels to look at again."""

from typing import Any

import numpy as np

from skmipl._utils import rules as rule
from skmipl.uncertainty._beliefs import infer_truth, normalise, recalibrate
from skmipl.uncertainty._inputs import read_predictions


def find_label_issues(
    y: Any, proba: Any, *, classes: Any = None, miss_rate: float = 0.1, return_scores: bool = False
) -> np.ndarray:
    """Mark the candidate sets that probably miss the true label.

    Parameters
    ----------
    y : array-like of shape (n_samples, n_classes), or sequence of length n_samples
        A candidate matrix, which may be weighted, label sets, or exact labels.
    proba : array-like of shape (n_samples, n_classes)
        Probabilities from models that did not see these examples.
    classes : array-like of shape (n_classes,), default=None
        The class of each column. By default, the sorted labels of ``y``.
    miss_rate : float, default=0.1
        The share of the sets that you expect to miss. The data cannot tell it from the model's own
        error rate. A higher one marks more sets, and hardly changes their order.
    return_scores : bool, default=False
        Return the chance of a miss, instead of whether it exceeds one half.

    Returns
    -------
    ndarray of shape (n_samples,)
        A boolean mask, or the chances.

    References
    ----------
    Our own. For single labels, see C. Northcutt, L. Jiang and I. Chuang, "Confident learning",
    JAIR 70, 2021.

    Examples
    --------
    >>> from skmipl.uncertainty import find_label_issues
    >>> y = [{"a", "b"}] * 30 + [{"b", "c"}]
    >>> find_label_issues(y, [[0.98, 0.01, 0.01]] * 31).nonzero()[0].tolist()
    [30]
    """
    rules = {"miss_rate": rule.FRACTION, "return_scores": rule.BOOLEAN}
    rule.check_arguments("find_label_issues", rules, locals())
    chances = _chance_of_a_miss(*read_predictions(y, proba, classes)[:2], miss_rate)
    return chances if return_scores else chances > 0.5


def review_order(y: Any, proba: Any, *, classes: Any = None) -> np.ndarray:
    """Order the examples by how likely their best candidate is to be wrong.

    It is wrong if another candidate is true, or none is. The queue is no random sample, so its
    answers must not serve as the audit of :func:`estimate_accuracy`.

    Parameters
    ----------
    y : array-like of shape (n_samples, n_classes), or sequence of length n_samples
        A candidate matrix, which may be weighted, label sets, or exact labels.
    proba : array-like of shape (n_samples, n_classes)
        Probabilities from models that did not see these examples.
    classes : array-like of shape (n_classes,), default=None
        The class of each column. By default, the sorted labels of ``y``.

    Returns
    -------
    ndarray of shape (n_samples,)
        Row numbers, the most worth relabelling first.

    References
    ----------
    D. Lewis and W. Gale, "A sequential algorithm for training text classifiers", SIGIR 1994, has
    the idea of asking about the least certain examples.

    Examples
    --------
    >>> from skmipl.uncertainty import review_order
    >>> y = [{"a"}, {"a", "b"}, {"a", "c"}]
    >>> review_order(y, [[0.9, 0.05, 0.05], [0.5, 0.4, 0.1], [0.8, 0.1, 0.1]]).tolist()
    [1, 2, 0]
    """
    labels, proba, _ = read_predictions(y, proba, classes)
    return np.argsort(settle(labels, proba)[1], kind="stable")


def settle(labels: np.ndarray, proba: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return each example's likeliest candidate, and the chance that it is true."""
    posterior = infer_truth(labels, proba).posterior
    holds = 1 - _chance_of_a_miss(labels, proba, 0.02)
    return posterior.argmax(axis=1), posterior.max(axis=1) * holds


def _chance_of_a_miss(labels: np.ndarray, proba: np.ndarray, miss_rate: float) -> np.ndarray:
    """Suppose that a set which misses is any set of its size without the truth."""
    inside, outside = labels.astype(float), 1.0 - labels
    holds = (1 - miss_rate) * normalise(inside)
    misses = miss_rate * outside / outside.sum(axis=1, keepdims=True).clip(1)
    # Blind guesses of the model would explain every miss away.
    calibrated = recalibrate(proba, holds + misses, most_blind=0.01)
    return (misses * calibrated).sum(axis=1) / ((holds + misses) * calibrated).sum(axis=1)
