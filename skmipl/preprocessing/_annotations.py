"""From several annotators' opinions to candidate sets."""

from typing import Any

import numpy as np

from skmipl._labels.answers import (
    check_columns_hold_labels,
    is_collection,
    labels_in,
    read_cell,
    tidy_answers,
)
from skmipl._labels.doubts import warn_of_doubtful_texts, warn_of_negative_code
from skmipl._labels.matching import find_columns
from skmipl._labels.parsing import check_classes, parse_labels
from skmipl._utils import rules as _rules
from skmipl._utils.messages import name_items

_RULES = {
    "rule": _rules.one_of("crc", "union", "threshold"),
    "threshold": _rules.PROBABILITY,
    "separator": _rules.Rule("some text", lambda v: isinstance(v, str) and v != "") | _rules.NONE,
}
_FORMS = "a table with a row per example and a column per annotator, or a 3-D array of confidences"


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
        A DataFrame or a list of rows. A cell is a label, a set of labels, a dict from labels to
        confidences, or blank; a placeholder such as "NA" is a blank. Or a NumPy array of
        confidences, of shape ``(n_samples, n_annotators, n_classes)``, with zeros or NaN where
        there is no answer.
        The confidences of each answer are scaled to sum to 1.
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
        The candidates of each example, ready to be the ``y`` of a classifier.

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
        confidence = np.nan_to_num(np.asarray(annotations, float), posinf=-1, neginf=-1)
        classes = np.arange(confidence.shape[2]) if classes is None else check_classes(classes)
        if len(classes) != confidence.shape[2]:
            raise ValueError(
                f"annotations has shape {confidence.shape}, for {len(classes)} classes. Expected "
                "(n_samples, n_annotators, n_classes)."
            )
    else:
        confidence, classes = _read_table(annotations, classes, separator)
    if len(invalid := np.flatnonzero((confidence < 0).any(axis=(1, 2)))):
        raise ValueError(f"{name_items('Example', invalid)}: a confidence is negative or infinite.")
    _check_answered(confidence.any(axis=(1, 2)))
    return [set(classes[row].tolist()) for row in _choose(confidence, rule, threshold)]


def _choose(confidence: np.ndarray, rule: str, threshold: float) -> np.ndarray:
    named = confidence > 0
    if rule == "union":
        return named.max(axis=1)
    if rule == "crc":
        shared = named.sum(axis=1) >= 2
        likeliest = named & np.isclose(confidence, confidence.max(axis=2, keepdims=True), atol=0)
        return shared | (likeliest.any(axis=1) & (shared.sum(axis=1, keepdims=True) < 2))
    totals = confidence.sum(axis=2, keepdims=True)
    mean = (confidence / np.where(totals > 0, totals, 1)).sum(axis=1) / (totals > 0).sum(axis=1)
    bar = np.minimum(threshold, mean.max(axis=1, keepdims=True))
    return named.any(axis=1) & (mean >= bar - 1e-9)


def _is_confidence_array(annotations: Any) -> bool:
    if hasattr(annotations, "columns"):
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


def _read_table(table: Any, classes: Any, separator: str | None) -> tuple[np.ndarray, np.ndarray]:
    if hasattr(table, "columns"):  # polars would give an array of one type
        table = table.rows() if hasattr(table, "iter_rows") else np.asarray(table, dtype=object)
    given = list(table) if is_collection(table) else []
    if not given or not all(map(is_collection, given)):
        raise ValueError(f"annotations must be {_FORMS}.")
    known = None if classes is None else check_classes(classes)
    spelt = set() if known is None else set(known.tolist())
    rows = [[read_cell(cell, separator, spelt, i) for cell in row] for i, row in enumerate(given)]
    rows = tidy_answers(rows, known, "annotations")
    if known is None:
        check_columns_hold_labels(rows, "annotations")
    named = [set().union(*row) for row in rows]
    _check_answered(np.array([bool(labels) for labels in named]))
    classes = parse_labels(named, known)[1]
    if known is None:
        warn_of_negative_code(classes, "pass classes= without it")
        if classes.dtype.kind == "U":
            warn_of_doubtful_texts(classes, "pass separator=")
    labels = labels_in(rows)
    column = dict(zip(labels, find_columns(labels, classes), strict=True))
    confidence = np.zeros((len(rows), max(map(len, rows)), len(classes)))
    for example, row in enumerate(rows):
        for annotator, cell in enumerate(row):
            confidence[example, annotator, [column[label] for label in cell]] = list(cell.values())
    return confidence, classes


def _check_answered(answered: np.ndarray) -> None:
    if not answered.all():
        raise ValueError(
            f"No annotator gave a label for {name_items('example', np.flatnonzero(~answered))}. "
            "Drop such examples, or name every class for them."
        )
