"""Hide all true labels of an example but one."""

from typing import Any

import numpy as np

from skmipl._labels.matrix import column_names, labelled_candidates
from skmipl._labels.parsing import discover_labels
from skmipl._utils.messages import name_items
from skmipl._utils.rules import Seed
from skmipl._utils.validation import make_rng


def make_single_positive(y: Any, *, classes: Any = None, random_state: Seed = None) -> np.ndarray:
    """Keep one true label of each example, drawn uniformly.

    Parameters
    ----------
    y : array-like of shape (n_samples, n_classes), or sequence of label sets
        All true labels. Every example needs at least one.
    classes : array-like of shape (n_classes,), default=None
        Fixes the label space and the order of the columns.
    random_state : int, NumPy generator or None, default=None
        Seeds the draw.

    Returns
    -------
    ndarray of shape (n_samples, n_classes)
        A 0/1 matrix with a single 1 in each row. A 0 means unknown.

    References
    ----------
    E. Cole et al., "Multi-label learning from single positive labels", CVPR 2021.

    Examples
    --------
    >>> from skmipl.datasets import make_single_positive
    >>> make_single_positive([[1, 1, 0], [0, 0, 1]], random_state=0).sum(axis=1)
    array([1, 1])
    """
    truth, classes = discover_labels(
        y, column_names(y) if classes is None else classes, allow_empty=True
    )
    if len(empty := np.flatnonzero(~truth.any(axis=1))):
        raise ValueError(f"y has no label to keep for {name_items('example', empty)}. Drop those.")
    kept = (truth * (1 + make_rng(random_state).random_sample(truth.shape))).argmax(axis=1)
    return labelled_candidates(kept[:, None] == np.arange(truth.shape[1]), classes)
