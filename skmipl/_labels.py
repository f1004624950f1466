"""The label parser: every form of y becomes a boolean candidate matrix and its classes."""

import re
from collections import Counter
from collections.abc import Iterable, Mapping, Set
from numbers import Real
from typing import Any

import numpy as np
from scipy import sparse

from skmipl._label_matrix import named_candidates as named_candidates
from skmipl._messages import name_items, warn

_FORMS = "a 0/1 candidate matrix, a sequence of label sets, or 1-D exact labels"


def parse_labels(
    y: Any, classes: Any = None, *, skip_unknown: bool = False, allow_empty: bool = False
) -> tuple[np.ndarray, np.ndarray]:
    """Return the ``(n_samples, n_classes)`` boolean candidate matrix and the classes.

    ``classes`` names the columns of a matrix, or fixes the label space and its order. With
    ``skip_unknown``, labels outside it draw a warning and are left out, so a row may end up
    empty: a model that never saw a class is then scored as wrong there. ``allow_empty`` leaves
    rows without any label to the caller.
    """
    if y is None:
        raise ValueError(f"This call requires y to be passed, but the target y is None: {_FORMS}.")
    classes = None if classes is None else check_classes(classes)
    y = _as_rows(y)
    if _is_matrix(y, classes):
        candidates, found = _read_matrix(y, classes)
    else:
        candidates, found = _read_label_sets(y)
    if not allow_empty and len(empty := np.flatnonzero(~candidates.any(axis=1))):
        raise ValueError(
            f"y has an empty candidate set for {name_items('example', empty)}. Every bag or row "
            "needs at least one candidate; if nothing is known, make every class a candidate."
        )
    if classes is None:
        return candidates, found
    return _align(candidates, found, classes, skip_unknown), classes


def is_plain_matrix(y: Any) -> bool:
    """Tell whether y is a candidate matrix whose columns have no names."""
    return not hasattr(y, "columns") and _is_matrix(_as_rows(y), None)


def check_classes(classes: Any, name: str = "classes") -> np.ndarray:
    """Return distinct labels of one kind as an array, in the order given."""
    if isinstance(classes, str | Set | Mapping) or not isinstance(classes, Iterable):
        raise ValueError(f"{name} must be an ordered sequence of labels; got {classes!r}.")
    labels = [_plain(label) for label in classes]
    if not labels or not all(isinstance(label, str | Real) for label in labels):
        raise ValueError(f"{name} must hold strings or numbers; got {classes!r}.")
    if repeated := [label for label, count in Counter(labels).items() if count > 1]:
        raise ValueError(f"{name} repeats the {name_items('label', repeated)}.")
    _check_one_kind(labels, name)
    return np.array(labels)


def warn_of_joined_labels(
    classes: np.ndarray, remedy: str = "convert y with CandidateBinarizer(separator=...)"
) -> None:
    """Warn if a class such as "a;b" looks like a candidate set that was left as text."""
    if classes.dtype.kind != "U":
        return
    parts = [re.findall(r"[^;,|\s'\"{}\[\]()]+", name) for name in classes.tolist()]
    counts = Counter(part for found in parts for part in set(found))
    for name, found in zip(classes.tolist(), parts, strict=True):
        if re.search("[;,|]", name) and len(found) > 1 and all(counts[p] > 1 for p in found):
            warn(
                f"The label {name!r} is read as one class. If it lists candidates, {remedy}; "
                "if not, pass classes= to silence this."
            )
            return


def uniform_weights(candidates: np.ndarray) -> np.ndarray:
    """Spread each example's weight evenly over its candidates."""
    return candidates / candidates.sum(axis=1, keepdims=True)


def _as_rows(y: Any) -> Any:
    """Return a DataFrame, a 2-D array, or a list with one label or label set per example."""
    if sparse.issparse(y):
        y = y.toarray()
    elif hasattr(y, "columns"):
        return y if len(y.columns) > 1 else list(np.asarray(y)[:, 0])
    elif hasattr(y, "__array__"):
        y = np.asarray(y)
    if isinstance(y, str | bytes | Set | Mapping) or not isinstance(y, Iterable):
        raise ValueError(f"y must be {_FORMS}; got {type(y).__name__}.")
    if isinstance(y, np.ndarray):
        if y.ndim not in (1, 2):
            raise ValueError(f"y must be {_FORMS}; got an array of shape {y.shape}.")
        if y.ndim == 2 and y.shape[1] != 1 and y.dtype.kind in "biuf":
            return y
    return list(y)


def _is_matrix(y: Any, classes: np.ndarray | None) -> bool:
    """Tell nested lists of zeros and ones from label sets that happen to be equally long."""
    if not isinstance(y, list):
        return True
    if not y or not all(isinstance(row, list | tuple | np.ndarray) for row in y):
        return False
    width = len(y[0])
    if width < 2 or any(len(row) != width for row in y):
        return False
    if not all(isinstance(v, Real | np.bool_) and v in (0, 1) for row in y for v in row):
        return False
    # [[0, 1], [0, 1]] over three classes can only be two label sets.
    return classes is None or len(classes) == width or any(len(set(row)) < width for row in y)


def _read_matrix(y: Any, classes: np.ndarray | None) -> tuple[np.ndarray, np.ndarray]:
    try:
        values = np.asarray(y, dtype=np.float64)
    except (TypeError, ValueError) as error:
        raise ValueError(f"A candidate matrix must hold only 0 and 1: {error}") from error
    invalid = (values != 0) & (values != 1)
    if invalid.any():
        raise ValueError(
            f"A candidate matrix must hold only 0 and 1, but y has {values[invalid][0]:g} for "
            f"{name_items('example', np.flatnonzero(invalid.any(axis=1)))}. If its rows list "
            "labels, pass [set(row) for row in y]."
        )
    numbered = np.arange(values.shape[1])
    names = list(getattr(y, "columns", numbered))
    if names != list(numbered):
        return values == 1, check_classes(names, "The header of y")
    if classes is None or (hasattr(y, "columns") and set(classes.tolist()) == set(names)):
        return values == 1, numbered
    if len(classes) != len(numbered):
        raise ValueError(
            f"y has {len(numbered)} columns, but there are {len(classes)} classes. A candidate "
            "matrix needs one column per class."
        )
    return values == 1, classes


def _read_label_sets(y: list[Any]) -> tuple[np.ndarray, np.ndarray]:
    if not y:
        raise ValueError("y holds no examples; at least one is needed.")
    rows, labels = [], []
    for index, entry in enumerate(y):
        if isinstance(entry, Mapping):
            raise ValueError(f"y must be {_FORMS}, but example {index} has the mapping {entry!r}.")
        entry = _plain(entry)
        single = isinstance(entry, str | bytes) or not isinstance(entry, Iterable)
        for label in [entry] if single else entry:
            rows.append(index)
            labels.append(_plain(label))
    _check_label_values(labels, rows)
    classes, columns = np.unique(labels, return_inverse=True)
    candidates = np.zeros((len(y), len(classes)), dtype=bool)
    candidates[rows, columns] = True
    # A faulty 0/1 matrix would otherwise pass as label sets of the classes 0 and 1.
    if len(repeats := np.flatnonzero(candidates.sum(axis=1) < np.bincount(rows, minlength=len(y)))):
        raise ValueError(
            f"y repeats a label within {name_items('example', repeats)}, so its rows are not label "
            "sets. Nor is it a candidate matrix, with equally long rows of the numbers 0 and 1."
        )
    return candidates, classes


def _plain(label: Any) -> Any:
    is_scalar = isinstance(label, np.generic | np.ndarray) and label.ndim == 0
    return label.item() if is_scalar else label


def is_blank(label: Any) -> bool:
    """Tell whether a label is missing."""
    if isinstance(label, str):
        return not label.strip()
    if isinstance(label, float):
        return not np.isfinite(label)
    return label is None or type(label).__name__ == "NAType"


def _check_label_values(labels: list[Any], rows: list[int]) -> None:
    if blank := sorted({row for row, label in zip(rows, labels, strict=True) if is_blank(label)}):
        raise ValueError(
            f"y has a blank, NaN or infinite label for {name_items('example', blank)}. Fill it "
            "in, or drop the example."
        )
    for row, label in zip(rows, labels, strict=True):
        if isinstance(label, float) and not label.is_integer():
            raise ValueError(
                f"Unknown label type: continuous. y has {label} for example {row}; expected "
                f"{_FORMS}."
            )
        if not isinstance(label, str | Real):
            raise ValueError(
                f"Unknown label type: y has {label!r} for example {row}; labels must be strings "
                "or whole numbers."
            )
    _check_one_kind(labels, "y")


def _check_one_kind(labels: list[Any], name: str) -> None:
    example = {isinstance(label, str): label for label in labels}
    if len(example) > 1:
        raise ValueError(
            f"{name} mixes strings and numbers, such as {example[True]!r} and {example[False]!r}."
            " Convert the labels to one type."
        )


def _align(
    candidates: np.ndarray, found: np.ndarray, classes: np.ndarray, skip_unknown: bool
) -> np.ndarray:
    """Reorder columns from the labels ``found`` in y to ``classes``."""
    position = {label: column for column, label in enumerate(classes.tolist())}
    known = np.array([label in position for label in found.tolist()])
    unknown = ~known & candidates.any(axis=0)
    if unknown.any():
        rows = np.flatnonzero(candidates[:, unknown].any(axis=1))
        problem = (
            f"y has the {name_items('label', found[unknown])} for {name_items('example', rows)}, "
            f"outside the {name_items('class', classes)}."
        )
        if np.array_equal(classes, np.arange(len(classes))):
            problem += (
                " If a model was fitted on a candidate matrix, name its columns with classes=."
            )
        if not (skip_unknown and known.any()):
            raise ValueError(problem)
        warn(f"{problem} Such labels count as never predicted.")
    aligned = np.zeros((len(candidates), len(classes)), dtype=bool)
    aligned[:, [position[label] for label in found[known].tolist()]] = candidates[:, known]
    return aligned
