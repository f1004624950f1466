"""The layout of the multi-instance multi-label benchmarks: ``bags`` and ``targets``."""

from typing import Any

import numpy as np
from sklearn.utils import Bunch

from skmipl._labels.matrix import labelled_candidates
from skmipl._labels.parsing import check_classes
from skmipl.bags import Bags
from skmipl.bags._convert import as_numbers
from skmipl.datasets._matlab import find, require


def find_marks(variables: dict[str, Any]) -> str | None:
    """Return the name of the labels, if the file has this layout."""
    if find(variables, "targets") is not None:
        return "targets"
    return "target" if all(find(variables, n) is not None for n in ("bags", "target")) else None


def read_multi_label_bags(variables: dict[str, Any]) -> Bunch:
    """Return the bags, and as ``target`` their 0/1 matrix of labels."""
    cells, name = require(variables, "bags"), str(find_marks(variables))
    if cells.dtype != object:
        raise ValueError("'bags' must be a cell array of instance matrices")
    bags, marks = Bags(cells.ravel()), as_numbers(require(variables, name), repr(name))
    if marks.ndim != 2 or len(bags) not in marks.shape:
        raise ValueError(f"{name!r} has shape {marks.shape}, for {len(bags)} bags")
    marks = marks.T if marks.shape[1] == len(bags) else marks  # published with bags as columns
    if not any(np.isin(marks, (absent, 1)).all() for absent in (0, -1)):
        raise ValueError(f"{name!r} must hold only -1 and 1, or only 0 and 1")
    classes = np.arange(marks.shape[1])
    if (names := find(variables, "class_name")) is not None:
        texts = ["".join(map(str, np.ravel(cell))).strip() for cell in names.flat]
        if len(texts) != len(classes):
            raise ValueError(f"'class_name' has {len(texts)} names, for {len(classes)} classes")
        classes = check_classes(texts, "'class_name'")
    target = labelled_candidates(marks == 1, classes)
    return Bunch(data=bags, candidates=None, target=target, classes=classes)
