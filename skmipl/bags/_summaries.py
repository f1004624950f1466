"""Summarise each bag in one vector, in one pass and without copying a bag."""

from collections.abc import Collection, Iterable, Iterator
from math import prod
from typing import Any

import numpy as np
from scipy import sparse

from skmipl.bags._bags import Bags
from skmipl.bags._layout import first_rows

REDUCTIONS = {"mean": ["mean"], "maxmin": ["max", "min"], "meanstd": ["mean", "std"]}
_CACHED = 2**17  # values, which stay in the processor's cache in double precision


def reduce_bags(bags: Bags, reduction: str) -> Any:
    """Return each bag's mean, its maxima and minima, or its mean and standard deviation."""
    return summarize_bags(bags, [reduction])[reduction]


def summarize_bags(bags: Bags, reductions: Iterable[str]) -> dict[str, Any]:
    """Return several reductions by name, from one pass. Sparse bags give sparse matrices."""
    parts = {reduction: REDUCTIONS[reduction] for reduction in reductions}
    if (matrix := bags._matrix()) is not None:
        found = _of_sparse(matrix.astype(np.float64), bags.sizes)
        return {r: sparse.hstack([found[n] for n in names], "csr") for r, names in parts.items()}
    found = statistics(bags, {name for names in parts.values() for name in names})
    return {r: np.concatenate([found[n] for n in names], axis=1) for r, names in parts.items()}


def statistics(bags: Bags, names: Collection[str]) -> dict[str, np.ndarray]:
    """Return the "mean", "std", "max" or "min" of each feature in each bag, as doubles."""
    shape = len(bags), prod(bags.instance_shape)
    counts, totals, squares = np.zeros((len(bags), 1)), np.zeros(shape), np.zeros(shape)
    found = {n: np.full(shape, v) for n, v in [("max", -np.inf), ("min", np.inf)] if n in names}
    with np.errstate(invalid="ignore", over="ignore"):  # NaN and infinity pass through
        for rows, stack in _stacks(bags):
            for name, extremes in found.items():
                extreme = np.maximum if name == "max" else np.minimum
                extremes[rows] = extreme(extremes[rows], extreme.reduce(stack, axis=1))
            if "mean" not in names and "std" not in names:
                continue
            values, size, before = stack.astype(np.float64), stack.shape[1], counts[rows]
            total = values.sum(axis=1)
            if "std" in names:  # Chan's rule joins the parts of a bag, whatever its offset
                values -= total[:, None] / size
                step = total / size - totals[rows] / before.clip(1)
                between = np.square(step * np.sqrt(before * size / (before + size)))
                squares[rows] += np.einsum("ijk,ijk->ik", values, values) + between
            totals[rows] += total
            counts[rows] += size
    if counts.any() or not len(bags):
        found["mean"] = np.divide(totals, counts, out=totals)
    if "std" in names:
        found["std"] = np.sqrt(np.divide(squares, counts, out=squares), out=squares)
    return {name: found[name].reshape(len(bags), *bags.instance_shape) for name in names}


def _stacks(bags: Bags) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Yield positions, and a (n_bags, n_instances, n_values) stack of those bags or of a part."""
    ends, done = bags.sizes.cumsum(dtype=np.int64), 0
    most = max(1, _CACHED // prod(bags.instance_shape))
    for chunk in bags.chunks():
        first, last = ends.searchsorted([done, done + len(chunk) - 1], side="right")
        sizes = np.diff((ends[first : last + 1] - done).clip(max=len(chunk)), prepend=0)
        starts, done = first_rows(sizes), done + len(chunk)
        chunk = chunk.reshape(len(chunk), -1)
        for size in np.unique(sizes):
            alike = np.flatnonzero(sizes == size)
            if 2 * size <= most:
                for some in np.split(alike, range(most // size, len(alike), most // size)):
                    yield first + some, _computable(chunk[starts[some, None] + np.arange(size)])
                continue
            for bag in alike:
                for start in range(starts[bag], end := starts[bag] + size, most):
                    part = chunk[None, start : min(start + most, end)]
                    yield np.array([first + bag]), _computable(part)


def _computable(values: np.ndarray) -> np.ndarray:
    """NumPy compares half-precision numbers many times more slowly than it converts them."""
    return values.astype(np.float32) if values.dtype == np.float16 else values


def _of_sparse(matrix: Any, sizes: np.ndarray) -> dict[str, Any]:
    matrix.sum_duplicates()
    entries, (n_bags, width) = matrix.tocoo(), (len(sizes), matrix.shape[1])
    cells = np.arange(n_bags, dtype=np.int64).repeat(sizes)[entries.row] * width + entries.col
    values = entries.data[cells.argsort(kind="stable")]
    cells, counts = np.unique(cells, return_counts=True)
    (bag, column), starts = np.divmod(cells, width), first_rows(counts)
    means, n_zeros = np.add.reduceat(values, starts) / sizes[bag], sizes[bag] - counts
    squares = np.add.reduceat(np.square(values - means.repeat(counts)), starts)
    found = {"mean": means, "std": np.sqrt((squares + n_zeros * means**2) / sizes[bag])}
    for name, extreme in ("max", np.maximum), ("min", np.minimum):
        found[name] = part = extreme.reduceat(values, starts)
        extreme(part, 0, out=part, where=n_zeros > 0)
    # scikit-learn takes only 32-bit indices, which an array, unlike a matrix, would not choose.
    return {n: sparse.csr_matrix((v, (bag, column)), (n_bags, width)) for n, v in found.items()}
