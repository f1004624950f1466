"""What one cell of a table of annotators says."""

import re
from collections import Counter
from collections.abc import Iterable, Mapping
from numbers import Real
from typing import Any

import numpy as np

from skmipl._labels.matching import find_columns
from skmipl._labels.parsing import is_blank, plain
from skmipl._labels.text import find_placeholders, is_negative_code, split_as_spelt
from skmipl._utils.messages import name_items, shorten, warn

Answers = list[list[dict[Any, float]]]  # by example and annotator, the confidence in each label


def read_cell(cell: Any, separator: str | None, spelt: set[Any], example: Any) -> dict[Any, float]:
    """Return the labels of one answer, with their confidences."""
    if not hasattr(cell, "items"):
        cell = split_as_spelt(cell, separator, spelt) if isinstance(cell, str) else plain(cell)
        labels = list(map(plain, cell)) if is_collection(cell) else [cell]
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


def labels_in(rows: Answers) -> list[Any]:
    """Return the distinct labels."""
    return list({label for row in rows for cell in row for label in cell})


def tidy_answers(rows: Answers, classes: np.ndarray | None, name: str) -> Answers:
    """Leave out the marks for no answer, and give the labels one type."""
    rows = _restore_numbers(_drop_abstentions(rows, classes, name), classes)
    return _drop_abstentions(rows, classes, name)


def _drop_abstentions(rows: Answers, classes: np.ndarray | None, name: str) -> Answers:
    labels = labels_in(rows)
    marks: set[Any] = find_placeholders(label for label in labels if isinstance(label, str))
    if classes is not None:
        marks |= set(filter(is_negative_code, labels))
        marks &= {x for x, c in zip(labels, find_columns(labels, classes), strict=True) if c < 0}
    elif marks:
        warn(
            f"{name} has the {name_items('placeholder', sorted(marks))}, read as no answer. "
            "Pass classes= to say what the classes are."
        )
    return [[{x: v for x, v in cell.items() if x not in marks} for cell in row] for row in rows]


def _restore_numbers(rows: Answers, classes: np.ndarray | None) -> Answers:
    """Read "1" as a number if other cells or the classes are: "1;2" or "?" makes a column text."""
    labels = labels_in(rows)
    kinds = labels if classes is None else classes.tolist()
    if all(isinstance(label, str) for label in kinds) or not all(
        re.fullmatch(r"-?\d+(\.0*)?", str(label)) for label in labels
    ):
        return rows
    whole = {label: int(str(label).partition(".")[0]) for label in labels}
    return [[{whole[label]: v for label, v in cell.items()} for cell in row] for row in rows]


def check_columns_hold_labels(rows: Answers, name: str) -> None:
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
            f"Each value in column {number} of {name} would be a class, but no other column "
            f"has the {name_items('value', own)}. If it names examples or annotators, leave it "
            "out. Turn a long table, with a row per answer, into one with a row per example: "
            "table.pivot(index='task', columns='worker', values='label')."
        )
        if repeats and len(columns) > 2 and all(max(row.values()) == 1 for row in votes):
            raise ValueError(f"{problem} If these are classes, list them in classes=.")
        warn(problem)
        return


def is_collection(value: Any) -> bool:
    """Tell whether a value lists labels or cells."""
    return isinstance(value, Iterable) and not isinstance(value, str | bytes | Mapping)
