"""Weak labels, probabilities and audits, as the functions of this package take them."""

import math
from collections.abc import Mapping
from numbers import Integral
from typing import Any

import numpy as np

from skmipl._labels.parsing import true_columns
from skmipl._utils.messages import name_items
from skmipl.metrics._inputs import read_named_probabilities


def read_predictions(y: Any, proba: Any, classes: Any) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return labels and probabilities with the same columns, and the classes of those."""
    labels, values, classes = read_named_probabilities(y, proba, classes, name="proba")
    if len(classes) < 2:
        raise ValueError("proba has one column, but at least two classes are needed.")
    if len(empty := np.flatnonzero(~labels.any(axis=1))):
        raise ValueError(f"No label of {name_items('example', empty)} has a column in proba.")
    return labels, values, classes


def read_audit(
    audited: Any, y: Any, n_samples: int, classes: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return the audited rows and their true columns."""
    if not (isinstance(audited, Mapping) or hasattr(audited, "iloc")):
        raise ValueError(
            "audited must map row numbers to true labels, as dict(zip(rows, labels)) does; got "
            f"{type(audited).__name__}."
        )
    rows = list(audited.keys())
    if hasattr(audited, "iloc") and hasattr(y, "iloc"):
        if not (y.index.is_unique and audited.index.isin(y.index).all()):
            raise ValueError(
                "The index of audited must name rows in that of y, which must be unique. For row "
                "numbers, pass a dict."
            )
        rows = y.index.get_indexer(audited.index).tolist()
    if odd := [
        row for row in rows if not (isinstance(row, Integral) and 0 <= int(row) < n_samples)
    ]:
        raise ValueError(
            f"audited has the {name_items('key', odd)}, but its keys must be row numbers from 0 to "
            f"{n_samples - 1}."
        )
    if len(set(rows)) < len(rows):
        raise ValueError("audited gives a row twice.")
    labels = [label for _, label in audited.items()]
    try:
        return np.array(rows, int), true_columns(labels, classes) if rows else np.arange(0)
    except ValueError as error:
        raise ValueError(
            f"audited must hold one of the classes for each row. Counting its entries: {error}"
        ) from None


def check_audit_size(n_audited: int, level: float) -> None:
    """Refuse an audit that could be faultless even if the promise were broken."""
    if n_audited < (needed := math.ceil(level / (1 - level) - 1e-9)):
        raise ValueError(
            f"An audit of {n_audited} is too small for a confidence level of {level:g}, which "
            f"needs at least {needed} true labels. Audit more examples, or lower confidence_level."
        )
