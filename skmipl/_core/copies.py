"""Tell examples apart by their values, while reading as little of them as possible."""

import hashlib
from collections import Counter
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.utils import _safe_indexing

from skmipl._core.examples import kind_of
from skmipl._utils.validation import length
from skmipl.bags._bags import Bags


def number_copies(X: Any) -> np.ndarray:
    """Give each example a number from 0, which identical ones share."""
    if kind_of(X) == "bags":
        bags = Bags(X)
        keys: list[Any] = bags.sizes.tolist()
        # Only bags of one size are opened, and only those that look alike are read whole.
        for read in _first_instance if bags.is_lazy else _some_maxima, _sorted_instances:
            counts = Counter(keys)
            keys = [
                (key, _hash(read(bags[row : row + 1]))) if counts[key] > 1 else key
                for row, key in enumerate(keys)
            ]
    else:
        keys = list(map(_hash, rows := _rows(X)))
        for row in _alike_by_chance(rows, keys):
            keys[row] = row
    numbers: dict[Any, int] = {}
    return np.array([numbers.setdefault(key, len(numbers)) for key in keys], dtype=np.int64)


def glimpse(X: Any) -> str:
    """Hash a few examples from all over X: enough to notice other data, or another order."""
    some = _safe_indexing(X, np.unique(np.linspace(0, length(X) - 1, 12).astype(int)))
    if kind_of(X) == "bags":
        bags = Bags(some)
        parts = [bags.sizes, *(_first_instance(bags[[row]]) for row in range(len(bags)))]
    else:
        parts = list(_rows(some))
    return _hash(np.array([str(length(X)), *map(_hash, parts)]))


def _first_instance(bag: Bags) -> np.ndarray:
    return next(bag._chunks(1))


def _some_maxima(bag: Bags) -> np.ndarray:
    instances = bag.pack().reshape(bag.n_instances, -1)
    return instances[:, :: instances.shape[1] // 16 + 1].max(axis=0)


def _sorted_instances(bag: Bags) -> np.ndarray:
    return np.array(" ".join(sorted(map(_hash, bag.pack()))))


def _rows(X: Any) -> Any:
    if sparse.issparse(X):
        return [np.r_[row.indices, row.data] for row in sparse.csr_matrix(X).sorted_indices()]
    return np.asarray(X) if getattr(X, "ndim", 1) > 1 else list(X)


def _hash(values: Any) -> str:
    values = np.asarray(values)
    try:  # alike for any type of number, and for -0.0
        content = (values.astype(float) + 0.0).tobytes()
    except (TypeError, ValueError):
        content = repr(values.tolist()).encode()
    return hashlib.sha256(content).hexdigest()[:24]


def _alike_by_chance(rows: Any, keys: list[str]) -> np.ndarray:
    """List the repeated rows that features with few values would give anyway."""
    _, which, counts = np.unique(keys, return_inverse=True, return_counts=True)
    repeated = np.flatnonzero(counts[which] > 1)
    if not len(repeated) or not isinstance(rows, np.ndarray):
        return np.flatnonzero(counts[which] > max(4, 0.05 * len(keys)))  # such as empty documents
    expected = np.full(len(repeated), float(len(rows)))
    for column in rows.reshape(len(rows), -1).T[:200]:
        comparable = column.astype(str) if column.dtype == object else column
        _, value, frequency = np.unique(comparable, return_inverse=True, return_counts=True)
        expected *= frequency[value[repeated]] / len(rows)
    return repeated[expected > 0.5]
