"""Examples that are not bags, held as bags of one instance so that one core serves all."""

from typing import Any

import numpy as np
from scipy import sparse

from skmipl.bags._bags import Bags
from skmipl.bags._layout import batch_slices, chunk_size, first_rows, member_rows
from skmipl.bags._lazy import read_ahead

REDUCTIONS = ("mean", "maxmin")


class _SparseRows:
    """A store that keeps a sparse matrix, and makes dense only the rows that are asked for."""

    def __init__(self, matrix: Any) -> None:
        self.matrix, self.shape, self.dtype = matrix, matrix.shape, matrix.dtype

    def __getitem__(self, rows: slice | np.ndarray) -> np.ndarray:
        return self.matrix[rows].toarray()


def wrap_rows(rows: Any) -> Bags:
    """Make each row of an array or CSR matrix a bag, without copying."""
    store = _SparseRows(sparse.csr_array(rows)) if sparse.issparse(rows) else rows
    return Bags._over(store, np.ones(rows.shape[0], dtype=np.int64))


def as_table(rows: Bags) -> Any:
    """Return bags of one instance as a new 2-D table of floats, sparse if they came so."""
    if isinstance(rows._store, _SparseRows):
        return rows._store.matrix[rows._starts].astype(np.float64)
    return rows.pack().reshape(len(rows), -1).astype(np.float64)


def reduce_bags(bags: Bags, reduction: str) -> np.ndarray:
    """Return each bag's mean, or its maxima followed by its minima along the first axis."""
    reduced = []
    runs = batch_slices(bags.sizes, chunk_size(bags.instance_shape))
    packed = ((bags[run].pack(), bags[run].sizes) for run in runs)
    for instances, sizes in read_ahead(packed) if bags.is_lazy else packed:
        starts = first_rows(sizes)
        if reduction == "mean":
            sums = np.add.reduceat(instances, starts, dtype=np.float64)
            reduced.append((sums.T / sizes).T)
        else:
            extremes = [extreme.reduceat(instances, starts) for extreme in (np.maximum, np.minimum)]
            reduced.append(np.concatenate(extremes, axis=1, dtype=np.float64))
    return np.concatenate(reduced)


def instances_of(bags: Bags) -> Bags:
    """Make each instance a bag of its own, without copying, so that any can be looked up."""
    rows = Bags._over(bags._store, np.ones(bags.n_instances, dtype=np.int64))
    rows._starts = member_rows(bags._starts, bags._sizes)
    return rows
