"""The MATLAB files in which the MIPL and partial-label benchmarks are published."""

import re
from math import prod
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
from sklearn.utils import Bunch

from skmipl._labels.matrix import named_candidates
from skmipl._labels.parsing import parse_labels
from skmipl._utils.files import MAX_BYTES
from skmipl._utils.messages import name_items, warn
from skmipl.bags import Bags
from skmipl.bags._convert import as_numbers
from skmipl.datasets._mat_mil import read_labelled_bags
from skmipl.datasets._mat_miml import find_marks, read_multi_label_bags
from skmipl.datasets._mat_tables import read_table
from skmipl.datasets._matlab import find, matlab_variables, one_based, require
from skmipl.exceptions import DataWarning


def load_mat(
    path: str | PathLike[str],
    *,
    instance_shape: tuple[int, ...] | None = None,
    max_bytes: float = MAX_BYTES,
) -> Bunch:
    """Load a MATLAB file, v7.3 too, in the layout of the MIPL, MIL, MIML or PLL benchmarks.

    Parameters
    ----------
    path : path
        For bags, a file whose variable ``data`` is a cell array with one row per bag: the
        instance matrix, the candidate labels and the true label, both counted from 1. For a
        table, one with the matrices ``data``, ``partial_target`` and perhaps ``target``, each
        dense or sparse and either way round. For bags with exact labels, a PRTools data set, or
        cells of instances and label; a last feature that repeats the label is dropped, with a
        warning. For bags with several labels, ``bags``, ``targets`` or ``target``, and perhaps
        ``class_name``.
    instance_shape : tuple of int, default=None
        Reshapes each row. The image benchmarks are stored flat, and need ``(1, 28, 28)`` for
        ``encoder="auto"`` to see images.
    max_bytes : int, default=4294967296
        A file that would unpack to more is refused.

    Returns
    -------
    Bunch
        ``data`` (:class:`~skmipl.bags.Bags`, or a table with one row per example),
        ``candidates`` (a 0/1 matrix of shape ``(n_samples, n_classes)``), ``target`` (the true
        labels, or None) and ``classes``. Labels are numbered from 0, like the columns of
        ``candidates``, except that MIL cells keep theirs. Examples keep the order of the file.
        With several labels a bag, ``target`` is their 0/1 matrix and ``candidates`` is None.

    Examples
    --------
    >>> import tempfile
    >>> import numpy as np
    >>> from scipy.io import savemat
    >>> from skmipl.datasets import load_mat
    >>> cells = np.array([[np.ones((4, 2)), [1, 3], 3], [np.ones((1, 2)), [2], 2]], dtype=object)
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     savemat(f"{folder}/bags.mat", {"data": cells})
    ...     bags = load_mat(f"{folder}/bags.mat")
    >>> bags.candidates.tolist(), bags.target.tolist()
    ([[1, 0, 1], [0, 1, 0]], [2, 1])
    """
    with matlab_variables(Path(path).expanduser(), max_bytes) as variables:
        if find(variables, "data") is None and find_marks(variables):
            bunch = read_multi_label_bags(variables)
        elif (bunch := read_labelled_bags(variables)) is None:
            data = require(variables, "data")
            bunch = _read_bag_cells(data) if data.dtype == object else read_table(variables)
        if instance_shape is not None:
            bunch.data = _reshape(bunch.data, tuple(instance_shape))
    if bunch.candidates is not None:
        bunch.candidates = named_candidates(bunch.candidates, bunch.classes)
    if np.ndim(bunch.target) == 1:
        covered = (bunch.candidates * (bunch.target[:, None] == bunch.classes)).any(axis=1)
        if len(outside := np.flatnonzero(~covered)):
            warn(
                f"The true label is not among the candidates of {name_items('example', outside)}.",
                DataWarning,
            )
    return bunch


def _read_bag_cells(cells: Any) -> Bunch:
    if cells.ndim != 2 or cells.shape[1] != 3:
        raise ValueError(
            f"'data' is a cell array of shape {cells.shape}; expected one row per bag, with the "
            "columns instances, candidate labels and true label, or instances and label."
        )
    bags = Bags(cells[:, 0])
    sets = [one_based(c, f"the candidates of bag {i}") - 1 for i, c in enumerate(cells[:, 1])]
    truths = [one_based(c, f"the true label of bag {i}") - 1 for i, c in enumerate(cells[:, 2])]
    if odd := [index for index, truth in enumerate(truths) if len(truth) != 1]:
        raise ValueError(f"there is not exactly one true label for {name_items('bag', odd)}.")
    target = np.concatenate(truths)
    used = set(target).union(*sets)
    # One stray number must not allocate a matrix with millions of columns.
    if max(used) >= 1000 + 10 * len(used):
        raise ValueError(f"it has {len(used)} labels, but one is numbered {max(used) + 1}.")
    if repeats := [index for index, labels in enumerate(sets) if len(set(labels)) < len(labels)]:
        raise ValueError(f"a candidate is listed twice for {name_items('bag', repeats)}.")
    candidates, classes = parse_labels(list(map(set, sets)), range(max(used) + 1))
    return Bunch(data=bags, candidates=candidates, target=target, classes=classes)


def _reshape(data: Any, shape: tuple[int, ...]) -> Any:
    if isinstance(data, Bags):
        return Bags.from_instances(_reshape(data.pack(), shape), data.sizes)
    if prod(shape) != prod(data.shape[1:]):
        raise ValueError(f"instances of shape {data.shape[1:]} cannot take the shape {shape}.")
    return as_numbers(data, "'data'").reshape(-1, *shape)


def load_splits(path: str | PathLike[str]) -> list[tuple[np.ndarray, np.ndarray]]:
    """Load the train/test splits that come with a MIPL benchmark.

    Parameters
    ----------
    path : path
        The folder of ``index1.mat``, ``index2.mat`` and so on, the benchmark's folder above
        it, or one such file. Each holds ``trainIndex`` and ``testIndex``, counted from 1.

    Returns
    -------
    list of (train, test)
        Indices counted from 0, in the numerical order of the files. The list works as ``cv=``.

    Examples
    --------
    >>> import tempfile
    >>> from scipy.io import savemat
    >>> from skmipl.datasets import load_splits
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     savemat(f"{folder}/index1.mat", {"trainIndex": [1, 3], "testIndex": [2]})
    ...     load_splits(folder)
    [(array([0, 2]), array([1]))]
    """
    path = Path(path).expanduser()
    if not path.is_dir():
        return [_read_split(path)]
    folder = path / "index" if (path / "index").is_dir() else path
    numbered = sorted(
        (int(match[1]), file)
        for file in folder.iterdir()
        if (match := re.fullmatch(r"index(\d+)\.mat", file.name, re.IGNORECASE))
    )
    if not numbered:
        raise FileNotFoundError(f"{folder} holds no files named index1.mat, index2.mat and so on.")
    return [_read_split(file) for _, file in numbered]


def _read_split(path: Path) -> tuple[np.ndarray, np.ndarray]:
    with matlab_variables(path) as variables:
        train, test = (one_based(require(variables, n), n) - 1 for n in ("trainIndex", "testIndex"))
        if not len(train) or not len(test):
            raise ValueError("trainIndex or testIndex is empty.")
        numbers, counts = np.unique(np.r_[train, test] + 1, return_counts=True)
        if len(twice := numbers[counts > 1]):
            raise ValueError(f"trainIndex and testIndex repeat the {name_items('number', twice)}.")
    return train, test
