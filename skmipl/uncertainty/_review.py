"""Which labels to look at again."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from skmipl._labels.calibration import normalise
from skmipl._utils import rules as rule
from skmipl.uncertainty._accounts import find_accounts, posterior_with_misses
from skmipl.uncertainty._audit import read_audit
from skmipl.uncertainty._inputs import Predictions, read_predictions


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
    known = read_predictions(y, proba, classes)
    chances = _chance_of_a_miss(known.labels, known.proba, miss_rate)
    return chances if return_scores else chances > 0.5


@dataclass(frozen=True, eq=False)
class SettledLabels:
    """The likeliest label of each example, and whom to ask about. See :func:`settle_labels`.

    Parameters
    ----------
    labels : ndarray of shape (n_samples,)
        The likeliest class. It may lie outside a set that probably missed the truth.
    confidence : ndarray of shape (n_samples,)
        The chance that it is true. This is 1 where an expert has answered.
    posterior : ndarray of shape (n_samples, n_classes)
        The chance of each class.
    order : ndarray of shape (n_open,)
        The rows that no expert has answered, the most worth an answer first.

    Examples
    --------
    >>> from skmipl.uncertainty import settle_labels
    >>> settle_labels([{"a"}, {"a", "b"}], [[0.9, 0.1], [0.2, 0.8]]).labels.tolist()
    ['a', 'b']
    """

    labels: np.ndarray
    confidence: np.ndarray
    posterior: np.ndarray
    order: np.ndarray


def settle_labels(
    y: Any,
    proba: Any,
    *,
    groups: Any = None,
    sites: Any = None,
    verified: Any = None,
    audited: Any = None,
    classes: Any = None,
) -> SettledLabels:
    """Choose each example's likeliest label, and queue the examples for an expert.

    Parameters
    ----------
    y : array-like of shape (n_samples, n_classes), or sequence of length n_samples
        A candidate matrix, which may be weighted, label sets, or exact labels.
    proba : array-like of shape (n_samples, n_classes)
        Probabilities from models that did not see these examples.
    groups, sites, verified : array-like of shape (n_samples,), default=None
        As for :func:`review_order`.
    audited : dict or Series, default=None
        True labels by row number, as for :func:`estimate_accuracy`. They are final.
    classes : array-like of shape (n_classes,), default=None
        The class of each column. By default, the sorted labels of ``y``.

    Returns
    -------
    SettledLabels
        The labels, the confidence in them, and the queue.

    Examples
    --------
    >>> from skmipl.uncertainty import settle_labels
    >>> y, proba = [{"a"}, {"a", "b"}, {"a", "b"}], [[0.9, 0.1], [0.2, 0.8], [0.3, 0.7]]
    >>> settled = settle_labels(y, proba, audited={2: "a"})
    >>> settled.labels.tolist(), settled.order.tolist()
    (['a', 'b', 'a'], [1, 0])
    """
    known = read_predictions(y, proba, classes, groups, sites, verified)
    answers, accounts = read_audit(audited, y, known), find_accounts(known)
    answers = np.where(known.verified, known.labels.argmax(axis=1), answers)
    is_open, rows = answers < 0, np.arange(len(answers))
    best = np.where(is_open, accounts.posterior.argmax(axis=1), answers)
    posterior = np.where(is_open[:, None], accounts.posterior, np.eye(len(known.classes))[best])
    confidence = posterior[rows, best]
    if not (posterior * (known.labels == 0)).any():  # a few always do
        confidence *= 1 - is_open * _chance_of_a_miss(known.labels, known.proba, 0.02)
    order = _queue(known, posterior, confidence, is_open)
    return SettledLabels(known.classes[best], confidence, posterior, order)


def review_order(
    y: Any,
    proba: Any,
    *,
    groups: Any = None,
    sites: Any = None,
    verified: Any = None,
    classes: Any = None,
) -> np.ndarray:
    """Order the examples by how much an expert's answer would teach.

    Doubtful labels come first, but the queue also spreads over the sites and classes that lack
    precise labels, where a model can be wrong with confidence. It is no random sample, so its
    answers are ``verified`` labels, and must not serve as the audit of :func:`estimate_accuracy`.

    Parameters
    ----------
    y : array-like of shape (n_samples, n_classes), or sequence of length n_samples
        A candidate matrix, which may be weighted, label sets, or exact labels.
    proba : array-like of shape (n_samples, n_classes)
        Probabilities from models that did not see these examples.
    groups, sites : array-like of shape (n_samples,), default=None
        The patient and the hospital of each example. By default, those of the folds.
    verified : array-like of shape (n_samples,), default=None
        A mask of the labels that are certainly true. Those examples leave the queue.
    classes : array-like of shape (n_classes,), default=None
        The class of each column. By default, the sorted labels of ``y``.

    Returns
    -------
    ndarray of shape (n_unverified,)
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
    known = {"groups": groups, "sites": sites, "verified": verified}
    return settle_labels(y, proba, classes=classes, **known).order


def _queue(
    known: Predictions, posterior: np.ndarray, confidence: np.ndarray, is_open: np.ndarray
) -> np.ndarray:
    order = confidence.argsort(kind="stable")
    return order[is_open[order]]


def _chance_of_a_miss(labels: np.ndarray, proba: np.ndarray, miss_rate: float) -> np.ndarray:
    misses = miss_rate * (outside := 1.0 - labels) / outside.sum(axis=1, keepdims=True).clip(1)
    share = misses / (misses + (1 - miss_rate) * normalise(1.0 * labels))
    return (posterior_with_misses(labels, proba, miss_rate) * share).sum(axis=1)
