"""Line up labels and predictions."""

from typing import Any

import numpy as np

from skmipl._labels.doubts import warn_of_look_alikes
from skmipl._labels.matching import find_columns, is_numbering, pairs_by_name, read_score_header
from skmipl._labels.matrix import column_names
from skmipl._labels.parsing import align, check_classes, is_plain_matrix, parse_labels
from skmipl._utils.messages import name_items, warn
from skmipl._utils.validation import check_lengths
from skmipl.exceptions import DataWarning


def match_columns(
    y: Any, classes: Any, table: Any, values: np.ndarray, name: str, **options: bool
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Give y and the ``values`` of a table the same columns, and return their classes too.

    Columns are paired by name if both sides have names.
    """
    columns = list(getattr(table, "columns", ()))
    if classes is None and not is_numbering(columns):
        classes = column_names(y)
    declared = classes is not None
    candidates, classes = parse_labels(y, classes, skip_unknown=True, **options)
    check_lengths(**{"y": candidates, name: values})
    header = read_score_header(columns, classes)
    if header and len(header) == len(classes) and not declared and is_plain_matrix(y):
        if set(header) == set(classes.tolist()) and not is_numbering(header):
            warn(
                f"{name} has the {name_items('column', header)}, and is paired by position with "
                "the columns of y, which have no names. Name those with classes=.",
                DataWarning,
            )
        return candidates, values, classes
    if header and pairs_by_name(header, classes, name):
        names = check_classes(header, f"The header of {name}")
        # In the order of the classes, so that a tie is broken alike however the table is ordered.
        places = find_columns(names.tolist(), classes)
        order = np.argsort(np.where(places < 0, len(classes), places), kind="stable")
        aligned = align(candidates, classes, names[order], skip_unknown=True)
        return aligned, values[:, order], names[order]
    if len(classes) != values.shape[1]:
        raise ValueError(
            f"{name} has {values.shape[1]} columns for {len(classes)} classes. Name its columns "
            "with classes=estimator.classes_."
        )
    return candidates, values, classes


def read_probabilities(
    y: Any, table: Any, classes: Any, weighted: bool = True
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return candidates and probabilities with the same rows and columns, and their classes."""
    proba = np.asarray(table, dtype=np.float64)
    if proba.ndim != 2:
        raise ValueError(
            f"proba has shape {proba.shape}; expected (n_samples, n_classes), as predict_proba "
            "returns."
        )
    valid = (proba >= 0).all(axis=1) & np.isclose(proba.sum(axis=1), 1, atol=1e-3)
    if not valid.all():
        raise ValueError(
            "proba must be non-negative and sum to 1 in each row, which fails for "
            f"{name_items('example', np.flatnonzero(~valid))}."
        )
    return match_columns(y, classes, table, proba, "proba", weighted=weighted)


def is_candidate(y: Any, y_pred: Any, classes: Any) -> np.ndarray:
    """Return whether each predicted label is a candidate, or its weight if y has weights."""
    y_pred = np.asarray(y_pred)
    if y_pred.ndim != 1:
        raise ValueError(
            f"y_pred has shape {y_pred.shape}; expected one label per example, as predict returns."
        )
    candidates, known = parse_labels(y, classes, skip_unknown=True, weighted=True)
    check_lengths(y=candidates, y_pred=y_pred)
    predicted, which = np.unique(y_pred, return_inverse=True)
    predicted = check_classes(predicted, "y_pred")
    columns = find_columns(predicted.tolist(), known)
    same_kind = (predicted.dtype.kind == "U") == (known.dtype.kind == "U")
    # Label sets need not mention every class, but a matrix and `classes` must.
    complete = classes is not None or len(getattr(y, "shape", ())) == 2
    if not same_kind or (complete and columns.min() < 0):
        raise ValueError(
            f"y_pred has the {name_items('label', predicted)}, but y has the "
            f"{name_items('class', known)}. Name the columns of a candidate matrix with "
            "classes=estimator.classes_."
        )
    if classes is None and known.dtype.kind == "U":
        texts = [*known.tolist(), *predicted[columns < 0].tolist()]
        warn_of_look_alikes(texts, "classes", "spell them alike; if not, pass classes=.")
    return candidates[np.arange(len(y_pred)), columns[which]] * (columns[which] >= 0)


def chosen_classes(proba: np.ndarray, is_multi_label: bool) -> np.ndarray:
    """Return the predicted classes as a boolean matrix. A row of NaN has none."""
    if is_multi_label:
        return proba > 0.5
    is_tested = ~np.isnan(proba).any(axis=1, keepdims=True)
    return np.eye(proba.shape[1], dtype=bool)[proba.argmax(axis=1)] & is_tested


def spell_classes(matrix: np.ndarray, classes: np.ndarray, separator: str = "; ") -> list[str]:
    """Spell the classes that each row marks, as a sheet of labels does."""
    names = np.array(list(map(str, classes.tolist())), object)
    return [separator.join(names[row > 0]) for row in matrix]


def read_verified(verified: Any, labels: np.ndarray) -> np.ndarray:
    """Return the mask of the labels that are certainly true, each of which must be one class."""
    if verified is None:
        return np.zeros(len(labels), bool)
    if (mask := np.asarray(verified)).ndim != 1 or not np.isin(mask, [0, 1]).all():
        raise ValueError("verified must be a mask, with True or False for each example.")
    if len(several := np.flatnonzero((mask == 1) & ((labels > 0).sum(axis=1) != 1))):
        raise ValueError(
            f"y has several labels, or none, for the verified {name_items('example', several)}. A "
            "verified example has one, its true class."
        )
    return mask == 1
