"""Which labels to look at again."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from skmipl._core.folds import number_sites
from skmipl._labels.process import RECURS
from skmipl._utils import rules as rule
from skmipl.uncertainty._accounts import find_accounts, hits_and_misses, posterior_with_misses
from skmipl.uncertainty._audit import read_audit
from skmipl.uncertainty._inputs import Predictions, read_predictions


def find_label_issues(
    y: Any,
    proba: Any,
    *,
    verified: Any = None,
    classes: Any = None,
    miss_rate: float = 0.1,
    return_scores: bool = False,
) -> np.ndarray:
    """Mark the candidate sets that probably miss the true label.

    Parameters
    ----------
    y : array-like of shape (n_samples, n_classes), or sequence of length n_samples
        A candidate matrix, which may be weighted, label sets, or exact labels.
    proba : array-like of shape (n_samples, n_classes)
        Probabilities from models that did not see these examples.
    verified : array-like of shape (n_samples,), default=None
        A mask of the labels that are certainly true, and so are never marked.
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
    known = read_predictions(y, proba, classes, verified=verified)
    chances = _chance_of_a_miss(known.labels, known.proba, miss_rate) * ~known.verified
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
    confidence = np.where(is_open, np.minimum(posterior, accounts.average)[rows, best], 1)
    if not (posterior * (known.labels == 0)).any():  # a few always do
        confidence *= 1 - is_open * _chance_of_a_miss(known.labels, known.proba, 0.02)
    sets_recur = accounts.process is not None and accounts.process.kind == "recurring"
    answered = replace(known, labels=np.where(is_open[:, None], known.labels, posterior))
    order = _queue(answered, 1 - confidence, sets_recur)
    return SettledLabels(known.classes[best], confidence, posterior, order[is_open[order]])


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

    Doubtful labels come first, but the queue also spreads over patients, and over the sites that
    lack precise labels, where a model can be wrong with confidence. Where a few vague labels recur,
    it takes ordinary examples of the most doubtful ones. It is no random sample, so its answers
    are ``verified`` labels, and must not serve as the audit of :func:`estimate_accuracy`.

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
    >>> y = [{"a"}, {"a", "b"}, {"b", "c"}]
    >>> review_order(y, [[0.9, 0.05, 0.05], [0.5, 0.4, 0.1], [0.1, 0.1, 0.8]]).tolist()
    [1, 2, 0]
    """
    known = {"groups": groups, "sites": sites, "verified": verified}
    return settle_labels(y, proba, classes=classes, **known).order


def _queue(known: Predictions, doubt: np.ndarray, sets_recur: bool) -> np.ndarray:
    """Share the turns out among the sites and recurring sets, by how few exact labels each has.

    Doubt alone does worse than chance where vague labels come from whole sites, since the model
    is then wrong with confidence.
    """
    sets, n_samples = known.labels > 0.01, len(doubt)
    is_vague = sets.sum(axis=1) > 1
    site = np.zeros(n_samples, int) if known.sites is None else number_sites(known.sites)
    exact = np.zeros((site.max() + 1, sets.shape[1]))
    np.add.at(exact, site[~is_vague], sets[~is_vague])
    cell, answered = site, exact.sum(axis=1)[site]
    if sets_recur:
        kind = np.unique(sets, axis=0, return_inverse=True)[1].ravel()
        usual = (np.bincount(kind, doubt) / np.bincount(kind))[kind]
        # Within such a set, ordinary examples teach more than those on the boundary.
        shuffled = usual * np.random.default_rng(0).uniform(0.9, 1.1, n_samples)
        doubt = np.where(is_vague & (np.bincount(kind)[kind] >= RECURS), shuffled, doubt)
        cell, answered = site * n_samples + kind, (exact[site] * sets).sum(axis=1)
        answered *= ~sets.all(axis=1)  # nothing is known of why a label is blank
    doubt = doubt * 0.1 ** _ranks(known.groups, doubt)  # one answer tells much of a patient
    cell = np.unique(np.where(is_vague, cell, -1), return_inverse=True)[1]
    lack = np.bincount(cell)[cell] / (0.5 + answered + _ranks(cell, doubt))
    usual_lack = (is_vague.sum() + 1) / ((~is_vague).sum() + n_samples / 10)
    return np.argsort(-doubt * np.where(is_vague, lack / usual_lack, 1), kind="stable")


def _ranks(groups: np.ndarray, values: np.ndarray) -> np.ndarray:
    """Count the members of each example's group that have higher values."""
    order, ranks = np.lexsort([-values, groups]), np.empty(len(groups), int)
    ranks[order] = np.arange(len(groups)) - groups[order].searchsorted(groups[order])
    return ranks


def _chance_of_a_miss(labels: np.ndarray, proba: np.ndarray, miss_rate: float) -> np.ndarray:
    hits, misses = hits_and_misses(labels, miss_rate)
    share = misses / (hits + misses)
    return (posterior_with_misses(labels, proba, miss_rate) * share).sum(axis=1)
