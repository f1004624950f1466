"""From several annotators' opinions to candidate sets."""

from collections.abc import Iterable, Mapping
from itertools import zip_longest
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from skmipl._labels.parsing import check_classes
from skmipl._labels.votes import Votes
from skmipl._tables.votes import as_votes
from skmipl._utils import rules as _rules
from skmipl._utils.messages import name_items

_RULES = {
    "rule": _rules.one_of("crc", "union", "threshold"),
    "threshold": _rules.PROBABILITY,
    "separator": _rules.Rule("some text", lambda v: isinstance(v, str) and v != "") | _rules.NONE,
}
_FORMS = "a table with a row per example and a column per annotator, or a 3-D array of confidences"


class _NamedSets(list[set[Any]]):
    """Label sets that know their tasks, so that they cannot reach the wrong bags."""

    ids: np.ndarray


def aggregate_annotations(
    annotations: Any,
    rule: str = "crc",
    *,
    threshold: float = 0.25,
    classes: Any = None,
    separator: str | None = None,
) -> list[set[Any]]:
    """Turn the labels of several annotators into one candidate set per example.

    Parameters
    ----------
    annotations : table of shape (n_samples, n_annotators), or ndarray
        Votes in any form that :class:`~skmipl.crowd.DawidSkene` takes. A cell is a label, a set
        of labels, a dict from labels to confidences, or no answer: a blank, -1 or a placeholder
        such as "NA". Or a NumPy array of confidences, of shape
        ``(n_samples, n_annotators, n_classes)``, with zeros or NaN where there is no answer. The
        confidences of each answer are scaled to sum to 1.
    rule : {"crc", "union", "threshold"}, default="crc"
        "crc" is the rule of CRC-MIPL: the labels that at least two annotators name. If that
        leaves fewer than two, each annotator's likeliest label joins them, ties included.
        "union" takes every label named. "threshold" takes those whose mean confidence reaches
        ``threshold``, or else the highest.
    threshold : float, default=0.25
        The least mean confidence over the annotators who answered.
    classes : array-like of shape (n_classes,), default=None
        Names the last axis of an array. For a table, any other label is an error, except that a
        placeholder or a negative number then means no answer.
    separator : str, default=None
        Splits a cell such as ``"a; b"`` into labels. Printed lists are read without it.

    Returns
    -------
    list of set
        The candidates of each example, ready to be the ``y`` of a classifier. Those of a long
        table follow its sorted tasks, which the list has as ``ids``.

    References
    ----------
    W. Tang, W. Zhang and M.-L. Zhang, "Disambiguated attention embedding for multi-instance
    partial-label learning", NeurIPS 2023. It leaves open whether the second step adds to the
    first or replaces it; adding never loses a majority label.

    Examples
    --------
    >>> from skmipl.preprocessing import aggregate_annotations
    >>> sheet = [["mucus", "mucus", None], [{"mucus": 0.8, "debris": 0.2}, "stroma", "stroma"]]
    >>> [sorted(labels) for labels in aggregate_annotations(sheet)]
    [['mucus'], ['mucus', 'stroma']]
    """
    _rules.check_arguments("aggregate_annotations", _RULES, locals())
    if _is_confidence_array(annotations):
        votes = _read_confidences(annotations, classes)
    else:
        votes = as_votes(_as_table(annotations), classes, separator, is_strict=False)
    if len(silent := votes.tasks[~votes.counts().any(axis=1)]):
        raise ValueError(
            f"No annotator gave a label for {name_items('example', silent)}. Drop such examples, "
            "or name every class for them."
        )
    sets = [set(votes.classes[row].tolist()) for row in _choose(votes, rule, threshold)]
    if not votes.is_named:
        return sets
    named = _NamedSets(sets)
    named.ids = votes.tasks.astype(str)
    return named


def _choose(votes: Votes, rule: str, threshold: float) -> np.ndarray:
    counts, (row, annotator, label, share) = votes.counts(), votes.entries()
    if rule == "union":
        return counts > 0
    if rule == "threshold":
        mean = counts / counts.sum(axis=1, keepdims=True)
        return (mean > 0) & (mean >= np.minimum(threshold, mean.max(axis=1, keepdims=True)) - 1e-9)
    is_top = np.isclose(share, pd.Series(share).groupby([row, annotator]).transform("max"), atol=0)
    named, likeliest = np.zeros((2, *counts.shape), int)
    np.add.at(named, (row, label), 1)
    likeliest[row[is_top], label[is_top]] = 1
    shared = named >= 2
    return shared | ((likeliest > 0) & (shared.sum(axis=1, keepdims=True) < 2))


def _read_confidences(annotations: Any, classes: Any) -> Votes:
    confidence = np.nan_to_num(np.asarray(annotations, float), posinf=-1, neginf=-1)
    n_samples, n_annotators, n_classes = confidence.shape
    classes = np.arange(n_classes) if classes is None else check_classes(classes)
    if len(classes) != n_classes:
        raise ValueError(
            f"annotations has shape {confidence.shape}, for {len(classes)} classes. Expected "
            "(n_samples, n_annotators, n_classes)."
        )
    if len(invalid := np.flatnonzero((confidence < 0).any(axis=(1, 2)))):
        raise ValueError(f"{name_items('Example', invalid)}: a confidence is negative or infinite.")
    shares = confidence / confidence.sum(axis=2, keepdims=True).clip(1e-300)
    matrix = sparse.csr_array(shares.reshape(n_samples, -1))
    return Votes(matrix, np.arange(n_samples), np.arange(n_annotators), classes)


def _is_confidence_array(annotations: Any) -> bool:
    if hasattr(annotations, "columns") or isinstance(annotations, Votes):
        return False
    try:
        array = np.asarray(annotations)
    except ValueError:  # ragged
        return False
    if array.ndim != 3 or array.dtype.kind not in "biuf":
        return False
    if array.dtype.kind in "iu" and not hasattr(annotations, "ndim") and array.shape[2] > 1:
        raise ValueError(
            "annotations holds lists of whole numbers, which could be labels or confidences. "
            "Pass sets for labels, or a NumPy array for confidences."
        )
    named = not hasattr(annotations, "ndim") and hasattr(annotations[0][0], "items")
    return not named and (hasattr(annotations, "ndim") or array.shape[2] > 1)


def _as_table(annotations: Any) -> Any:
    """Pad the rows of a list, since it does not matter here who gave which answer."""
    if not isinstance(annotations, list | tuple):
        return annotations
    if not all(
        isinstance(row, Iterable) and not isinstance(row, str | Mapping) for row in annotations
    ):
        raise ValueError(f"annotations must be {_FORMS}.")
    return list(zip(*zip_longest(*annotations), strict=True))
