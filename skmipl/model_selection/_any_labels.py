"""Labels of whichever kind, for code that only splits the examples."""

from contextlib import suppress
from typing import Any

import numpy as np

from skmipl._labels.parsing import parse_labels
from skmipl._labels.votes import parse_votes


def read_any_labels(y: Any, classes: Any = None) -> tuple[np.ndarray, np.ndarray]:
    """Return how strongly each example belongs to each class, or NaN, and the classes."""
    try:
        return parse_labels(y, classes, weighted=True, allow_empty=True)
    except ValueError:
        with suppress(ValueError):
            return parse_labels(y, classes, several=True)
        with suppress(ValueError):
            if not (votes := parse_votes(y, classes)).is_long and len(votes.annotators) > 1:
                counts = votes.counts() + 1e-9
                return counts / counts.max(axis=1, keepdims=True), votes.classes
        raise  # the first message is the likeliest to help
