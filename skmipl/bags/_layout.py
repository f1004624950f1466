"""Index arithmetic on bags that lie one after another.

Sums name their type, because the default has 32 bits on Windows under NumPy 1.
"""

from collections.abc import Iterator
from math import prod
from typing import Any

import numpy as np


def chunk_size(instance_shape: tuple[int, ...]) -> int:
    """Return how many instances to handle at a time: 16 MB of them in float32."""
    return max(1, 2**22 // prod(instance_shape))


def owners(sizes: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """Return the distinct bags that some packed rows belong to."""
    return np.unique(sizes.cumsum(dtype=np.int64).searchsorted(rows, side="right"))


def first_rows(sizes: np.ndarray) -> np.ndarray:
    """Return the row at which each bag starts."""
    return sizes.cumsum(dtype=np.int64) - sizes


def member_rows(starts: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    """Return the rows ``start, ..., start + size - 1`` of every bag, concatenated."""
    offsets = (starts - first_rows(sizes)).repeat(sizes)
    return offsets + np.arange(len(offsets))


def batch_slices(
    sizes: np.ndarray, max_instances: int, max_bags: int | None = None
) -> Iterator[slice]:
    """Cut a sequence of bags into runs within both limits. A larger bag is a run by itself."""
    ends = np.cumsum(sizes, dtype=np.int64)
    start = 0
    while start < len(sizes):
        stop = int(ends.searchsorted(ends[start] - sizes[start] + max_instances, side="right"))
        stop = max(start + 1, min(stop, start + (max_bags or len(sizes))))
        yield slice(start, stop)
        start = stop


def highest_of_each(scores: np.ndarray, sizes: np.ndarray, counts: Any) -> np.ndarray:
    """Return the packed rows of the ``counts`` highest scores of each bag, or all that it has."""
    starts, counts = first_rows(sizes), np.minimum(counts, sizes)
    return np.concatenate(
        [
            start + np.sort(np.argpartition(-scores[start : start + size], count - 1)[:count])
            for start, size, count in zip(starts, sizes, counts, strict=True)
        ]
    )
