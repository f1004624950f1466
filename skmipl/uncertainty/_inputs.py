"""Weak labels, probabilities and what else is known of the examples, checked and lined up."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from skmipl._core.folds import name_sites
from skmipl._core.out_of_fold import OutOfFold
from skmipl._labels.groups import number_groups
from skmipl._labels.matching import find_columns, is_numbering
from skmipl._labels.matrix import column_names
from skmipl._labels.parsing import align, is_plain_matrix, parse_labels
from skmipl._labels.scores import read_probabilities, read_verified
from skmipl._utils.messages import name_items, warn
from skmipl._utils.validation import check_lengths
from skmipl.exceptions import DataWarning


@dataclass(frozen=True)
class Predictions:
    """Held-out probabilities, and all that is known of their examples."""

    labels: np.ndarray  # (n_samples, n_classes), boolean or weights
    proba: np.ndarray
    classes: np.ndarray
    groups: np.ndarray  # numbers; without groups, each example has its own
    sites: np.ndarray | None  # text
    verified: np.ndarray
    tested: np.ndarray  # published splits need not test every example
    folds: Any = None

    @property
    def is_exact(self) -> bool:
        """Whether every example has one label."""
        return np.count_nonzero(self.labels) == len(self.labels)

    @property
    def called(self) -> np.ndarray:
        """The predicted classes, as a 0/1 matrix."""
        return np.eye(len(self.classes))[self.proba.argmax(axis=1)]

    @property
    def sources(self) -> np.ndarray:
        """The number of each example's site, if there are several, or else of its group."""
        if self.sites is None or len(set(self.sites)) < 5:
            return self.groups
        return np.unique(self.sites, return_inverse=True)[1]

    def __getitem__(self, rows: np.ndarray) -> "Predictions":
        names = "labels", "proba", "groups", "sites", "verified", "tested"
        parts = {name: part for name in names if (part := getattr(self, name)) is not None}
        return replace(self, **{name: part[rows] for name, part in parts.items()})


def read_predictions(
    y: Any, proba: Any, classes: Any, groups: Any = None, sites: Any = None, verified: Any = None
) -> Predictions:
    """Take groups and sites from the folds if none are given, and refuse those that they divide."""
    folds, tested = proba.folds if isinstance(proba, OutOfFold) else None, None
    if folds is not None:
        proba.check(groups=groups)
        tested = folds.fold >= 0
        proba = np.where(np.isnan(proba) & ~tested[:, None], 1 / proba.shape[1], proba)
        sites = folds.sites if sites is None else sites
    about = {"groups": groups, "sites": sites, "verified": verified}
    check_lengths(y=y if hasattr(y, "iloc") else None, **about)
    labels, values, classes = _with_new_classes(y, proba, classes)
    if len(classes) < 2:
        raise ValueError("proba has one column, but at least two classes are needed.")
    if len(empty := np.flatnonzero(~labels.any(axis=1))):
        raise ValueError(f"No label of {name_items('example', empty)} has a column in proba.")
    check_lengths(y=labels, **about)
    units = np.arange(len(labels)) if folds is None else folds.units
    return Predictions(
        labels,
        values,
        classes,
        units if groups is None else number_groups(groups),
        None if sites is None else name_sites(sites),
        read_verified(verified, labels),
        np.ones(len(labels), bool) if tested is None else tested,
        folds,
    )


def _with_new_classes(
    y: Any, proba: Any, classes: Any
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Give a column of zeros to each class that y names and the model lacks."""
    if classes is None or hasattr(proba, "columns") or np.ndim(proba) != 2:
        return read_probabilities(y, proba, classes)
    if not is_plain_matrix(y) or not is_numbering(column_names(y) or [0]):
        labels, found = parse_labels(y, weighted=True)
        is_new = find_columns(found.tolist(), classes := np.asarray(classes)) < 0
        if is_new.any() and not is_new.all():
            if len(new := found[is_new & labels.any(axis=0)]):
                warn(
                    f"y has the {name_items('class', new)}, which the model does not know. It "
                    "counts as wrong there.",
                    DataWarning,
                )
            classes, proba = np.r_[classes, new], np.pad(np.asarray(proba), [(0, 0), (0, len(new))])
            y = align(labels, found, classes, skip_unknown=True)
    return read_probabilities(y, proba, classes)
