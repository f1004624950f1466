"""From several annotators' opinions to candidate sets."""

import re
from collections import Counter
from collections.abc import Iterable, Mapping
from numbers import Real
from typing import Any

import numpy as np

from skmipl._core.label_doubts import warn_of_doubtful_texts, warn_of_negative_code
from skmipl._core.label_matching import find_columns
from skmipl._core.label_text import find_placeholders, is_negative_code, split_as_spelt
from skmipl._core.labels import check_classes, is_blank, parse_labels, plain
from skmipl._utils import rules as _rules
from skmipl._utils.messages import name_items, shorten, warn

_RULES = {
    "rule": _rules.one_of("crc", "union", "threshold"),
    "threshold": _rules.PROBABILITY,
    "separator": _rules.Rule("some text", lambda v: isinstance(v, str) and v != "") | _rules.NONE,
}
_FORMS = "a table with a row per example and a column per annotator, or a 3-D array of confidences"

Answers = list[list[dict[Any, float]]]  # by example and annotator, the confidence in each label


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
    given = list(table) if _is_collection(table) else []
    if not given or not all(map(_is_collection, given)):
        raise ValueError(f"annotations must be {_FORMS}.")
    known = None if classes is None else check_classes(classes)
    spelt = set() if known is None else set(known.tolist())
    rows = [[_read_cell(cell, separator, spelt, i) for cell in row] for i, row in enumerate(given)]
    rows = _drop_abstentions(_restore_numbers(_drop_abstentions(rows, known), known), known)
    if known is None:
        _check_columns_hold_labels(rows)
    named = [set().union(*row) for row in rows]
    _check_answered(np.array([bool(labels) for labels in named]))
    classes = parse_labels(named, known)[1]
    if known is None:
        warn_of_negative_code(classes, "pass classes= without it")
        if classes.dtype.kind == "U":
            warn_of_doubtful_texts(classes, "pass separator=")
    labels = _labels(rows)
    column = dict(zip(labels, find_columns(labels, classes), strict=True))
    confidence = np.zeros((len(rows), max(map(len, rows)), len(classes)))
    for example, row in enumerate(rows):
        for annotator, cell in enumerate(row):
            confidence[example, annotator, [column[label] for label in cell]] = list(cell.values())
    return confidence, classes


def _read_cell(cell: Any, separator: str | None, spelt: set[Any], example: int) -> dict[Any, float]:
    if not hasattr(cell, "items"):
        cell = split_as_spelt(cell, separator, spelt) if isinstance(cell, str) else plain(cell)
        labels = list(map(plain, cell)) if _is_collection(cell) else [cell]
        if len(cell := dict.fromkeys(labels, 1.0)) < len(labels) and not isinstance(labels[0], str):
            raise ValueError(
                f"An answer for example {example} repeats a label. If its numbers are "
                "confidences, pass all of them as a NumPy array."
            )
    answer = {}
    for label, value in cell.items():
        if value is None:  # Arrow and polars give every dict the keys of all
            continue
        if not isinstance(value := plain(value), Real) or not 0 <= float(value) < np.inf:
            raise ValueError(
                f"Example {example} has the confidence {shorten(value)}; expected a number >= 0."
            )
        if isinstance(label := plain(label), float) and label.is_integer():
            label = int(label)  # a column with a blank turns whole numbers into floats
        if not is_blank(label):
            answer[label.strip() if isinstance(label, str) else label] = float(value)
    return answer


def _labels(rows: Answers) -> list[Any]:
    return list({label for row in rows for cell in row for label in cell})


def _drop_abstentions(rows: Answers, classes: np.ndarray | None) -> Answers:
    labels = _labels(rows)
    marks: set[Any] = find_placeholders(label for label in labels if isinstance(label, str))
    if classes is not None:
        marks |= set(filter(is_negative_code, labels))
        marks &= {x for x, c in zip(labels, find_columns(labels, classes), strict=True) if c < 0}
    elif marks:
        warn(
            f"annotations has the {name_items('placeholder', sorted(marks))}, read as no answer. "
            "Pass classes= to say what the classes are."
        )
    return [[{x: v for x, v in cell.items() if x not in marks} for cell in row] for row in rows]


def _restore_numbers(rows: Answers, classes: np.ndarray | None) -> Answers:
    """Read "1" as a number if other cells or the classes are: "1;2" or "?" makes a column text."""
    labels = _labels(rows)
    kinds = labels if classes is None else classes.tolist()
    if all(isinstance(label, str) for label in kinds) or not all(
        re.fullmatch(r"-?\d+(\.0*)?", str(label)) for label in labels
    ):
        return rows
    whole = {label: int(str(label).partition(".")[0]) for label in labels}
    return [[{whole[label]: v for label, v in cell.items()} for cell in row] for row in rows]


def _check_columns_hold_labels(rows: Answers) -> None:
    """Find a column of ids: it is full, has mostly values of its own, and agrees with no other."""
    columns = list(zip(*rows, strict=False))
    if len(rows) < 6 or not columns:
        return
    votes = [Counter(label for cell in row for label in cell) for row in rows]
    totals = Counter(label for row in rows for cell in row for label in cell)
    for number, column in enumerate(columns):
        counts = Counter(label for cell in column for label in cell)
        own = [label for label, count in counts.items() if count == totals[label]]
        agreed = sum(row[x] > 1 for row, cell in zip(votes, column, strict=True) for x in cell)
        repeats, alone = len(counts) < len(rows), counts.total() == totals.total()
        if (
            any(len(cell) != 1 for cell in column)
            or 2 * len(own) <= len(counts)
            or 4 * agreed >= len(rows)
            or (alone and (repeats or len(rows) < 10))
        ):
            continue
        problem = (
            f"Each value in column {number} of annotations would be a class, but no other column "
            f"has the {name_items('value', own)}. If it names examples or annotators, leave it "
            "out. Turn a long table, with a row per answer, into one with a row per example: "
            "table.pivot(index='task', columns='worker', values='label')."
        )
        if repeats and len(columns) > 2 and all(max(row.values()) == 1 for row in votes):
            raise ValueError(f"{problem} If these are classes, list them in classes=.")
        warn(problem)
        return


def _is_collection(value: Any) -> bool:
    return isinstance(value, Iterable) and not isinstance(value, str | bytes | Mapping)


def _check_answered(answered: np.ndarray) -> None:
    if not answered.all():
        raise ValueError(
            f"No annotator gave a label for {name_items('example', np.flatnonzero(~answered))}. "
            "Drop such examples, or name every class for them."
        )
