"""The label parser: every form of y becomes a candidate matrix and its classes."""

from collections import Counter
from collections.abc import Iterable, Mapping, Set
from dataclasses import dataclass
from numbers import Real
from typing import Any

import numpy as np
from scipy import sparse

from skmipl._labels.doubts import warn_of_doubtful_classes
from skmipl._labels.matching import (
    find_columns,
    is_numbering,
    is_renumbering,
    merge_spellings,
    pairs_by_name,
    read_header,
    refuse_pairing_by_position,
)
from skmipl._labels.matrix import column_names, named_candidates
from skmipl._labels.text import find_look_alikes
from skmipl._utils.messages import name_items, shorten, warn
from skmipl._utils.unwrap import unwrap
from skmipl.exceptions import DataWarning

_FORMS = "a 0/1 candidate matrix, a sequence of label sets, or 1-D exact labels"


class WeightsError(ValueError):
    """y has weights between 0 and 1, where only 0 and 1 have a meaning."""


@dataclass(frozen=True)
class _Translated:
    """Candidates whose columns are named as a model names its classes."""

    candidates: np.ndarray
    names: np.ndarray


def parse_labels(
    y: Any,
    classes: Any = None,
    *,
    skip_unknown: bool = False,
    allow_empty: bool = False,
    weighted: bool = False,
    several: bool = False,
) -> tuple[np.ndarray, np.ndarray]:
    """Return the ``(n_samples, n_classes)`` boolean candidate matrix and the classes.

    ``classes`` names the columns of a matrix, or fixes the label space and its order. With
    ``skip_unknown``, labels outside it draw a warning and are left out, so a row may end up
    empty: a model that never saw a class is then scored as wrong there. ``allow_empty`` leaves
    rows without any label to the caller. With ``weighted``, entries between 0 and 1 are allowed,
    and give a matrix of floats whose rows are scaled to a maximum of 1. With ``several``, all
    labels are true: a row may be empty, a matrix may have -1 for 0, and NaN for unknown is kept.
    """
    if y is None:
        raise ValueError(f"This call requires y to be passed, but the target y is None: {_FORMS}.")
    classes = None if classes is None else check_classes(classes)
    if isinstance(y, _Translated):
        candidates, found = y.candidates, y.names
    elif _is_matrix(rows := _as_rows(y), classes) or (several and _lists_marks(rows)):
        candidates = _read_presence(rows) if several else _read_matrix(rows)
        found = _name_columns(y, candidates.shape[1], classes)
    else:
        candidates, found = _read_label_sets(rows)
        classes = merge_spellings(found) if classes is None else classes
    if candidates.dtype != bool and not several:
        candidates = _scale_weights(candidates, weighted)
    if not (allow_empty or several) and len(empty := np.flatnonzero(~candidates.any(axis=1))):
        raise ValueError(
            f"y has an empty candidate set for {name_items('example', empty)}. Every bag or row "
            "needs at least one candidate; if nothing is known, make every class a candidate. If "
            "all listed labels are true, and there may be none, use MIMLClassifier."
        )
    if classes is None or classes is found:
        return candidates, found
    return align(candidates, found, classes, skip_unknown), classes


def discover_labels(y: Any, classes: Any, **options: bool) -> tuple[np.ndarray, np.ndarray]:
    """Parse labels that define a label space, and warn of classes that look like slips."""
    candidates, found = parse_labels(y, classes, **options)
    if classes is None and not column_names(y):  # a loader has judged those
        warn_of_doubtful_classes(found.tolist(), "convert y with CandidateBinarizer(separator=...)")
    return candidates, found


def true_columns(true_labels: Any, classes: np.ndarray) -> np.ndarray:
    """Return the position of each true label among the classes."""
    truth, _ = parse_labels(true_labels, classes)
    if len(ambiguous := np.flatnonzero(truth.sum(axis=1) > 1)):
        raise ValueError(
            f"Expected true labels, but got several for {name_items('example', ambiguous)}."
        )
    return truth.argmax(axis=1)


def training_columns(y: Any, candidates: np.ndarray) -> tuple[Any, ...] | None:
    """Return what a model keeps for ``for_model``: the names that y remembers for its columns.

    There are none to keep if the classes are y's own labels, and None means they are not known.
    """
    if (names := column_names(y)) and np.array_equal(candidates > 0, y > 0):
        return names
    return None if is_plain_matrix(y) else ()


def for_model(y: Any, model: Any) -> Any:
    """Return y for ``parse_labels(y, model.classes_)``, matched to the model's training columns.

    ``classes_`` cannot do that alone, as ``classes=`` may have renamed those columns.
    """
    model, _ = unwrap(model)
    names, trained = column_names(y), getattr(model, "_column_names_", None)
    if names and trained == () and is_renumbering(names, model.classes_):
        refuse_pairing_by_position(names, model.classes_, "y")
    if not names or not trained:
        return y
    columns, classes = find_columns(names, np.array(trained)), model.classes_.tolist()
    if (columns < 0).all():
        if len(names) == len(classes) and (find_columns(names, model.classes_) < 0).all():
            refuse_pairing_by_position(names, trained, "y")
        return y
    if sorted(columns) == list(range(len(classes))):
        return named_candidates(np.asarray(y)[:, columns.argsort()], classes)
    # As text, an unknown number cannot be taken for the number of a column.
    meant = [classes[c] if c >= 0 else str(name) for name, c in zip(names, columns, strict=True)]
    return _Translated(_read_matrix(y), np.array(meant, dtype=object))


def is_plain_matrix(y: Any) -> bool:
    """Tell whether y is a candidate matrix whose columns have no names."""
    is_named = hasattr(y, "columns") or isinstance(y, _Translated)
    return not is_named and _is_matrix(_as_rows(y), None)


def check_classes(classes: Any, name: str = "classes") -> np.ndarray:
    """Return distinct labels of one kind as an array, in the order given."""
    if isinstance(classes, str | Set | Mapping) or not isinstance(classes, Iterable):
        raise ValueError(f"{name} must be an ordered sequence of labels; got {shorten(classes)}.")
    labels = [plain(label) for label in classes]
    if not labels or not all(isinstance(label, str | Real) for label in labels):
        raise ValueError(f"{name} must hold strings or numbers; got {shorten(classes)}.")
    if repeated := [label for label, count in Counter(labels).items() if count > 1]:
        raise ValueError(f"{name} repeats the {name_items('label', repeated)}.")
    _check_one_kind(labels, name)
    return np.array(labels)


def uniform_weights(candidates: np.ndarray) -> np.ndarray:
    """Spread each example's weight evenly over its candidates."""
    return candidates / candidates.sum(axis=1, keepdims=True)


def _as_rows(y: Any) -> Any:
    """Return a DataFrame, a 2-D array, or a list with one label or label set per example."""
    if sparse.issparse(y):
        y = y.toarray()
    elif hasattr(y, "columns"):
        return y if len(y.columns) > 1 else _as_rows(np.asarray(y)[:, 0])
    elif hasattr(y, "__array__"):
        y = np.asarray(y)
    if isinstance(y, str | bytes | Set | Mapping) or not isinstance(y, Iterable):
        raise ValueError(f"y must be {_FORMS}; got {type(y).__name__}.")
    if isinstance(y, np.ndarray):
        if y.ndim not in (1, 2):
            raise ValueError(f"y must be {_FORMS}; got an array of shape {y.shape}.")
        if y.ndim == 2 and y.shape[1] != 1 and y.dtype.kind in "biuf":
            return y
    return [plain(entry) for entry in y]


def _is_matrix(y: Any, classes: np.ndarray | None) -> bool:
    """Tell nested lists of zeros and ones from label sets that happen to be equally long."""
    if not isinstance(y, list):
        return True
    if not y or not all(isinstance(row, list | tuple) for row in y):
        return False
    width = len(y[0])
    if width < 2 or any(len(row) != width for row in y):
        return False
    values = [plain(value) for row in y for value in row]
    if not all(isinstance(value, Real) for value in values):
        return False
    if not set(values) <= {0, 1}:
        return any(0 < abs(value) < 1 for value in values)  # weights, for no label is a fraction
    # [[0, 1], [0, 1]] over three classes can only be two label sets.
    return classes is None or len(classes) == width or any(len(set(row)) < width for row in y)


def _read_matrix(y: Any) -> np.ndarray:
    try:
        values = np.asarray(y, dtype=np.float64)
    except (TypeError, ValueError) as error:
        raise ValueError(f"A candidate matrix must hold only 0 and 1: {error!s:.300}") from error
    if (invalid := ~((values >= 0) & (values <= 1))).any():
        raise ValueError(
            "A candidate matrix must hold only 0 and 1, or weights between them, but y has "
            f"{values[invalid][0]:g} for "
            f"{name_items('example', np.flatnonzero(invalid.any(axis=1)))}. If its rows list "
            "labels, pass [set(row) for row in y]. If they count votes, divide each by its largest."
        )
    return _boolean_if_possible(values)


def _lists_marks(y: list[Any]) -> bool:
    """Tell whether nested lists are a matrix with -1 or unknown entries."""
    if not y or not all(isinstance(row, list | tuple) and len(row) == len(y[0]) > 1 for row in y):
        return False
    marks = {None if is_blank(value := plain(v)) else repr(value) for row in y for v in row}
    return marks <= {None, "0", "1", "-1", "0.0", "1.0", "-1.0", "True", "False"} and bool(
        marks & {None, "-1", "-1.0"}
    )


def _read_presence(y: Any) -> np.ndarray:
    try:
        filled = y.to_numpy(np.float64, na_value=np.nan) if hasattr(y, "iloc") else y
        values = np.asarray(filled, dtype=np.float64)
    except (TypeError, ValueError) as error:
        raise ValueError(f"A matrix of labels must hold 0, 1 or NaN: {error!s:.300}") from error
    absent, unknown = -1 if (values == -1).any() and values.all() else 0, np.isnan(values)
    if (invalid := ~(np.isin(values, (absent, 1)) | unknown)).any():
        raise ValueError(
            "A matrix of labels must hold 1 for present, NaN for unknown, and either 0 or -1 for "
            f"absent, but y has {values[invalid][0]:g} for "
            f"{name_items('example', np.flatnonzero(invalid.any(axis=1)))}. If -1 or 0 means "
            "unknown, replace it by NaN."
        )
    return np.where(unknown, np.nan, values == 1) if unknown.any() else values == 1


def _boolean_if_possible(values: np.ndarray) -> np.ndarray:
    return values if ((values > 0) & (values < 1)).any() else values == 1


def _scale_weights(weights: np.ndarray, allowed: bool) -> np.ndarray:
    if not allowed:
        between = (weights > 0) & (weights < 1)
        raise WeightsError(
            f"A candidate matrix must hold only 0 and 1 here, but y has {weights[between][0]:g} "
            f"for {name_items('example', np.flatnonzero(between.any(axis=1)))}."
        )
    top = weights.max(axis=1, keepdims=True)
    return _boolean_if_possible(weights / np.where(top > 0, top, 1))


def _name_columns(y: Any, width: int, classes: np.ndarray | None) -> np.ndarray:
    """Return the label that each column of a matrix stands for."""
    header = list(getattr(y, "columns", ()))
    if classes is None:
        own = column_names(y) or header
        return np.arange(width) if is_numbering(own) else check_classes(own, "The header of y")
    if len(header) == len(classes) and set(header) == set(classes.tolist()):
        return np.array(header)
    if names := read_header(header, classes):
        return check_classes(names, "The header of y")
    if (remembered := column_names(y)) and pairs_by_name(remembered, classes, "y"):
        if width != len(classes) or not (is_numbering(remembered) or is_numbering(classes)):
            return np.array(remembered)
        if list(remembered) != classes.tolist():  # 0, 1, 2 may be positions as well as labels
            refuse_pairing_by_position(remembered, classes, "y")
    if len(classes) != width:
        raise ValueError(
            f"y has {width} columns, but there are {len(classes)} classes. A candidate matrix "
            "needs one column per class."
        )
    return classes


def _read_label_sets(y: list[Any]) -> tuple[np.ndarray, np.ndarray]:
    if not y:
        raise ValueError("y holds no examples; at least one is needed.")
    rows, labels = [], []
    for index, entry in enumerate(y):
        if isinstance(entry, Mapping):
            raise ValueError(
                f"y must be {_FORMS}, but example {index} has the mapping {shorten(entry)}."
            )
        single = isinstance(entry, str | bytes) or not isinstance(entry, Iterable)
        for label in [entry] if single else entry:
            rows.append(index)
            labels.append(plain(label))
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


def plain(value: Any) -> Any:
    """Return a scalar or an array of NumPy or torch as Python's own."""
    return value.tolist() if hasattr(value, "tolist") else value


def is_blank(label: Any) -> bool:
    """Tell whether a label is missing."""
    if isinstance(label, str):
        return not label.strip()
    if isinstance(label, float):
        return not np.isfinite(label)
    return label is None or type(label).__name__ in ("NAType", "NaTType")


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
                f"Unknown label type: y has {shorten(label)} for example {row}; labels must be "
                "strings or whole numbers."
            )
    _check_one_kind(labels, "y")


def _check_one_kind(labels: list[Any], name: str) -> None:
    example = {isinstance(label, str): label for label in labels}
    if len(example) > 1:
        raise ValueError(
            f"{name} mixes strings and numbers, such as {shorten(example[True])} and "
            f"{example[False]!r}. Convert the labels to one type."
        )


def align(
    candidates: np.ndarray, found: np.ndarray, classes: np.ndarray, skip_unknown: bool
) -> np.ndarray:
    """Reorder columns from the labels ``found`` in y to ``classes``."""
    columns = find_columns(found.tolist(), classes)
    known = columns >= 0
    unknown = ~known & (candidates > 0).any(axis=0)
    if unknown.any():
        rows = np.flatnonzero(candidates[:, unknown].any(axis=1))
        problem = (
            f"y has the {name_items('label', found[unknown])} for {name_items('example', rows)}, "
            f"outside the {name_items('class', classes)}."
        )
        if classes.dtype.kind == "U" == found.dtype.kind and (
            pair := find_look_alikes([*classes.tolist(), *found[unknown].tolist()])
        ):
            problem += f" {shorten(pair[1])} may be a spelling of {shorten(pair[0])}."
        if is_numbering(classes):
            problem += (
                " If a model was fitted on a candidate matrix, name its columns with classes=."
            )
        if not (skip_unknown and known.any()):
            raise ValueError(problem)
        warn(f"{problem} Such labels count as never predicted.", DataWarning)
    aligned = np.zeros((len(candidates), len(classes)), dtype=candidates.dtype)
    rows, sources = np.nonzero((candidates != 0) & known)
    # Two spellings may share a column.
    with np.errstate(invalid="ignore"):
        np.maximum.at(aligned, (rows, columns[sources]), candidates[rows, sources])
    return aligned
