"""Examples that are not bags, held as bags of one instance so that one core serves all."""

from typing import Any

import numpy as np
from scipy import sparse

from skmipl.bags._bags import Bags
from skmipl.bags._layout import batch_slices, chunk_size, first_rows, member_rows
from skmipl.bags._lazy import read_ahead

REDUCTIONS = {"mean": ["mean"], "maxmin": ["max", "min"], "meanstd": ["mean", "std"]}


def wrap_rows(rows: Any, names: np.ndarray | None = None) -> Bags:
    """Make each row of an array or CSR matrix a bag, without copying."""
    return Bags._over(rows, np.ones(rows.shape[0], dtype=np.int64), names)


def as_table(rows: Bags) -> Any:
    """Return bags of one instance as a new 2-D table of floats, sparse if they came so."""
    matrix = rows._matrix()
    return (rows.pack().reshape(len(rows), -1) if matrix is None else matrix).astype(np.float64)


def reduce_bags(bags: Bags, reduction: str) -> Any:
    """Return each bag's mean, its maxima and minima, or its mean and standard deviation.

    Sparse bags give a sparse matrix.
    """
    if (matrix := bags._matrix()) is not None:
        return _reduce_sparse(matrix.astype(np.float64), bags.sizes, reduction)
    reduced = []
    runs = batch_slices(bags.sizes, chunk_size(bags.instance_shape))
    packed = ((bags[run].pack(), bags[run].sizes) for run in runs)
    for instances, sizes in read_ahead(packed) if bags.is_lazy else packed:
        reduced.append(reduce_packed(instances, sizes, reduction))
    return np.concatenate(reduced)


def reduce_packed(instances: np.ndarray, sizes: np.ndarray, reduction: str) -> np.ndarray:
    """Reduce bags that lie one after another. Two parts are joined along the first axis."""
    if reduction == "meanstd":
        bags = (bag.astype(np.float64) for bag in np.split(instances, first_rows(sizes)[1:]))
        parts = REDUCTIONS[reduction]
        return np.array(
            [np.concatenate([getattr(b, part)(axis=0) for part in parts]) for b in bags]
        )
    starts = first_rows(sizes)
    if reduction == "mean":
        return (np.add.reduceat(instances, starts, dtype=np.float64).T / sizes).T
    extremes = [extreme.reduceat(instances, starts) for extreme in (np.maximum, np.minimum)]
    return np.concatenate(extremes, axis=1, dtype=np.float64)


def _reduce_sparse(matrix: Any, sizes: np.ndarray, reduction: str) -> Any:
    matrix.sum_duplicates()
    entries, (n_bags, width) = matrix.tocoo(), (len(sizes), matrix.shape[1])
    cells = np.arange(n_bags, dtype=np.int64).repeat(sizes)[entries.row] * width + entries.col
    values = entries.data[cells.argsort(kind="stable")]
    cells, counts = np.unique(cells, return_counts=True)
    (bag, column), starts = np.divmod(cells, width), first_rows(counts)
    if reduction != "maxmin":
        parts = [means := np.add.reduceat(values, starts) / sizes[bag]]
        if reduction == "meanstd":
            squares = np.add.reduceat(np.square(values - means.repeat(counts)), starts)
            parts.append(np.sqrt((squares + (sizes[bag] - counts) * means**2) / sizes[bag]))
    else:
        parts = [extreme.reduceat(values, starts) for extreme in (np.maximum, np.minimum)]
        for extreme, part in zip((np.maximum, np.minimum), parts, strict=True):
            extreme(part, 0, out=part, where=counts < sizes[bag])  # the zeros that are not stored
    # scikit-learn takes only 32-bit indices, which an array, unlike a matrix, would not choose.
    blocks = [sparse.csr_matrix((part, (bag, column)), (n_bags, width)) for part in parts]
    return sparse.hstack(blocks, format="csr")


def instances_of(bags: Bags) -> Bags:
    """Make each instance a bag of its own, without copying, so that any can be looked up."""
    rows = Bags._over(bags._store, np.ones(bags.n_instances, dtype=np.int64))
    rows._starts = member_rows(bags._starts, bags._sizes)
    return rows


def pick_instances(bags: Bags, rows: np.ndarray) -> Bags:
    """Return ``instances_of(bags)[rows]``, without listing all the others."""
    firsts = first_rows(bags.sizes)
    owner = firsts.searchsorted(rows, side="right") - 1
    picked = Bags._over(bags._store, np.ones(len(rows), dtype=np.int64))
    picked._starts = bags._starts[owner] + rows - firsts[owner]
    return picked
