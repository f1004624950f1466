"""Index arithmetic on bags that lie one after another."""

from collections.abc import Iterator

import numpy as np

# Values handled at a time by code that streams over instances: 16 MB in float32.
CHUNK_VALUES = 2**22


def first_rows(sizes: np.ndarray) -> np.ndarray:
    """Return the row at which each bag starts."""
    return sizes.cumsum() - sizes


def member_rows(starts: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    """Return the rows ``start, ..., start + size - 1`` of every bag, concatenated."""
    if len(sizes) == 1:
        return np.arange(starts[0], starts[0] + sizes[0])
    return np.arange(sizes.sum()) + (starts - first_rows(sizes)).repeat(sizes)


def batch_slices(
    sizes: np.ndarray, max_instances: int, max_bags: int | None = None
) -> Iterator[slice]:
    """Cut a sequence of bags into runs within both limits. A larger bag is a run by itself."""
    ends = np.cumsum(sizes)
    start = 0
    while start < len(sizes):
        stop = int(ends.searchsorted(ends[start] - sizes[start] + max_instances, side="right"))
        stop = max(start + 1, min(stop, start + (max_bags or len(sizes))))
        yield slice(start, stop)
        start = stop
