"""From several annotators' opinions to candidate sets."""

from collections import Counter
from collections.abc import Iterable, Mapping
from numbers import Real
from typing import Any

import numpy as np

from skmipl import _rules
from skmipl._labels import check_classes, is_blank, parse_labels, warn_of_joined_labels
from skmipl._messages import name_items, warn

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
        confidences, or blank. Or a NumPy array of confidences, of shape
        ``(n_samples, n_annotators, n_classes)``, with zeros or NaN where there is no answer.
        The confidences of each answer are scaled to sum to 1.
    rule : {"crc", "union", "threshold"}, default="crc"
        "crc" is the rule of CRC-MIPL: the labels that at least two annotators name. If that
        leaves fewer than two, each annotator's likeliest label joins them, ties included.
        "union" takes every label named. "threshold" takes those whose mean confidence reaches
        ``threshold``, or else the highest.
    threshold : float, default=0.25
        The least mean confidence over the annotators who answered.
    classes : array-like of shape (n_classes,), default=None
        Names the last axis of an array. For a table, any other label is an error.
    separator : str, default=None
        Splits a cell such as ``"a; b"`` into labels.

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
    table = np.asarray(table, dtype=object) if hasattr(table, "columns") else table
    given = list(table) if _is_collection(table) else []
    if not given or not all(map(_is_collection, given)):
        raise ValueError(f"annotations must be {_FORMS}.")
    rows = [[_read_cell(cell, separator, i) for cell in row] for i, row in enumerate(given)]
    if separator:
        rows = _restore_numbers(rows)
    _warn_of_identifiers(rows)
    named = [set().union(*row) for row in rows]
    _check_answered(np.array([bool(labels) for labels in named]))
    if classes is None:
        warn_of_joined_labels(parse_labels(named)[1], "pass separator=")
    classes = parse_labels(named, classes)[1]
    column = {label: index for index, label in enumerate(classes.tolist())}
    confidence = np.zeros((len(rows), max(map(len, rows)), len(classes)))
    for example, row in enumerate(rows):
        for annotator, cell in enumerate(row):
            confidence[example, annotator, [column[label] for label in cell]] = list(cell.values())
    return confidence, classes


def _read_cell(cell: Any, separator: str | None, example: int) -> dict[Any, float]:
    if separator and isinstance(cell, str):
        cell = cell.split(separator)
    if not hasattr(cell, "items"):
        labels = list(cell) if _is_collection(cell) else [cell]
        if len(cell := dict.fromkeys(labels, 1.0)) < len(labels) and not isinstance(labels[0], str):
            raise ValueError(
                f"An answer for example {example} repeats a label. If its numbers are "
                "confidences, pass all of them as a NumPy array."
            )
    answer = {}
    for label, value in cell.items():
        if not isinstance(value, Real) or not 0 <= float(value) < np.inf:
            raise ValueError(
                f"Example {example} has the confidence {value!r}; expected a number >= 0."
            )
        label = label.item() if isinstance(label, np.generic) else label
        if isinstance(label, float) and label.is_integer():
            label = int(label)  # a column with a blank turns whole numbers into floats
        if not is_blank(label):
            answer[label.strip() if isinstance(label, str) else label] = float(value)
    return answer


def _restore_numbers(rows: list[list[dict[Any, float]]]) -> list[list[dict[Any, float]]]:
    """Read "1;2" as numbers if the other cells, which needed no splitting, are numbers."""
    labels = {label for row in rows for cell in row for label in cell}
    if all(isinstance(label, str) for label in labels) or not all(
        str(label).removeprefix("-").isdecimal() for label in labels
    ):
        return rows
    return [[{int(label): v for label, v in cell.items()} for cell in row] for row in rows]


def _warn_of_identifiers(rows: list[list[dict[Any, float]]]) -> None:
    counts = Counter(label for row in rows for cell in row for label in cell)
    for number, column in enumerate(zip(*rows, strict=False)):
        if len(rows) >= 10 and all([counts[label] for label in cell] == [1] for cell in column):
            warn(
                f"Every value in column {number} of annotations occurs only once, and becomes a "
                "class. If it names the examples, leave that column out."
            )


def _is_collection(value: Any) -> bool:
    return isinstance(value, Iterable) and not isinstance(value, str | bytes | Mapping)


def _check_answered(answered: np.ndarray) -> None:
    if not answered.all():
        raise ValueError(
            f"No annotator gave a label for {name_items('example', np.flatnonzero(~answered))}. "
            "Drop such examples, or name every class for them."
        )
