"""The layout of the partial-label benchmarks: a table and its label matrices."""

from typing import Any

import numpy as np
from scipy import sparse
from sklearn.utils import Bunch

from skmipl._labels.parsing import parse_labels
from skmipl._utils.messages import name_items
from skmipl.bags._convert import as_numbers
from skmipl.datasets._matlab import find, one_based, require


def read_table(variables: dict[str, Any]) -> Bunch:
    """Return examples as rows, whichever way round each variable was stored."""
    data = require(variables, "data")
    data = data if sparse.issparse(data) else as_numbers(data, "'data'")
    sets = as_numbers(require(variables, "partial_target"), "'partial_target'")
    truth = find(variables, "target")
    truth = None if truth is None else as_numbers(truth, "'target'")
    if data.ndim != 2 or sets.ndim != 2:
        raise ValueError("'data' and 'partial_target' must be matrices.")
    if not _examples_are_rows(data.shape, sets, truth):
        sets = sets.T
    if data.shape[0] != len(sets):
        data = data.T
    candidates, classes = parse_labels(sets)
    data = sparse.csr_array(data) if sparse.issparse(data) else np.ascontiguousarray(data)
    target = None if truth is None else _true_labels(truth, sets.shape)
    return Bunch(data=data, candidates=candidates, target=target, classes=classes)


def _examples_are_rows(data_shape: tuple[int, ...], sets: np.ndarray, truth: Any) -> bool:
    """Find the axis of the label matrix that counts the examples."""
    axes = [axis for axis in (0, 1) if sets.shape[axis] in data_shape]
    if len(axes) == 1 and sets.shape[axes[0]] < sets.shape[1 - axes[0]]:
        axes = []  # the features happen to be as many as the classes
    if not axes:
        raise ValueError(
            f"'data' of shape {data_shape} and 'partial_target' of shape {sets.shape} do not have "
            "the same number of examples."
        )
    if len(axes) == 1:
        return axes == [0]
    if truth is not None and truth.shape == sets.shape:
        one_hot = [axis for axis in axes if (truth.sum(axis=1 - axis) == 1).all()]
        if len(one_hot) == 1:
            return one_hot == [0]
    # There are more examples than classes; the published files have them as columns.
    return sets.shape[0] > sets.shape[1]


def _true_labels(truth: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    if truth.size == shape[0]:
        labels = one_based(truth, "'target'") - 1
        if labels.max() >= shape[1]:
            raise ValueError(f"'target' has the label {labels.max() + 1}, of {shape[1]} classes.")
        return labels
    fitting = [matrix for matrix in (truth.T, truth) if matrix.shape == shape]
    if not fitting:
        raise ValueError(
            f"'target' has shape {truth.shape}, for {shape[0]} examples of {shape[1]} classes."
        )
    one_hot = max(fitting, key=lambda matrix: (matrix.sum(axis=1) == 1).sum())
    if len(odd := np.flatnonzero(((one_hot != 0).sum(axis=1) != 1) | (one_hot.sum(axis=1) != 1))):
        raise ValueError(f"there is not exactly one true label for {name_items('example', odd)}.")
    return one_hot.argmax(axis=1)
