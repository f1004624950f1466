"""Line up labels and predictions."""

from typing import Any

import numpy as np

from skmipl._labels import check_classes, parse_labels
from skmipl._messages import name_items
from skmipl._validation import check_lengths


def read_probabilities(y: Any, y_proba: Any, classes: Any) -> tuple[np.ndarray, np.ndarray]:
    """Return candidates and probabilities with the same rows and columns."""
    proba = np.asarray(y_proba, dtype=np.float64)
    if proba.ndim != 2:
        raise ValueError(
            f"y_proba has shape {proba.shape}; expected (n_samples, n_classes), as predict_proba "
            "returns."
        )
    valid = (proba >= 0).all(axis=1) & np.isclose(proba.sum(axis=1), 1, atol=1e-3)
    if not valid.all():
        raise ValueError(
            "y_proba must be non-negative and sum to 1 in each row, which fails for "
            f"{name_items('example', np.flatnonzero(~valid))}."
        )
    candidates, classes = parse_labels(y, classes, skip_unknown=True)
    check_lengths(y=candidates, y_proba=proba)
    if len(classes) != proba.shape[1]:
        raise ValueError(
            f"y_proba has {proba.shape[1]} columns for {len(classes)} classes. Name its columns "
            "with classes=estimator.classes_."
        )
    return candidates, proba


def is_candidate(y: Any, y_pred: Any, classes: Any) -> np.ndarray:
    """Tell for each example whether the predicted label is among its candidates."""
    y_pred = np.asarray(y_pred)
    if y_pred.ndim != 1:
        raise ValueError(
            f"y_pred has shape {y_pred.shape}; expected one label per example, as predict returns."
        )
    candidates, known = parse_labels(y, classes, skip_unknown=True)
    check_lengths(y=candidates, y_pred=y_pred)
    predicted = check_classes(np.unique(y_pred), "y_pred")
    same_kind = (predicted.dtype.kind == "U") == (known.dtype.kind == "U")
    # Label sets need not mention every class, but a matrix and `classes` must.
    complete = classes is not None or getattr(y, "ndim", 1) == 2
    if not same_kind or (complete and not np.isin(predicted, known).all()):
        raise ValueError(
            f"y_pred has the {name_items('label', predicted)}, but y has the "
            f"{name_items('class', known)}. Name the columns of a candidate matrix with "
            "classes=estimator.classes_."
        )
    return (candidates & (y_pred[:, None] == known)).any(axis=1)
