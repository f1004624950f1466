"""A store of instances that stay in a sparse matrix."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse

from skmipl.bags._convert import transformed


@dataclass(frozen=True, eq=False)
class SparseStore:
    """Looks like one array of all instances, and makes dense only the rows that are asked for."""

    matrix: Any  # a csr_array
    steps: tuple[Callable[[np.ndarray], Any], ...] = ()  # applied to whatever is read
    given: tuple[tuple[int, ...], str] | None = None  # the shape and type of an instance after them

    @property
    def shape(self) -> tuple[int, ...]:
        """The shape of all instances together."""
        return (self.matrix.shape[0], *self.given[0]) if self.given else self.matrix.shape

    @property
    def dtype(self) -> np.dtype:
        """The type of the values."""
        return np.dtype(self.given[1]) if self.given else self.matrix.dtype

    def __getitem__(self, rows: slice | np.ndarray) -> np.ndarray:
        values = self.matrix[rows].toarray()
        if not len(values):
            return np.empty((0, *self.shape[1:]), self.dtype)
        for step in self.steps:
            values = transformed(step, values)
        return values


def store_of(instances: Any) -> Any:
    """Return an array as it is, and a sparse matrix as a store."""
    return SparseStore(sparse.csr_array(instances)) if sparse.issparse(instances) else instances


def is_mostly_zero(instances: np.ndarray) -> bool:
    """Tell whether a sparse matrix can hold these instances, and in less memory."""
    storable = instances.ndim == 2 and instances.dtype != np.float16
    return storable and int(np.count_nonzero(instances)) < instances.size / 4


def stack_sparse(parts: Iterable[Any]) -> Any:
    """Stack arrays and sparse matrices, of which only one need exist at a time."""
    return sparse.vstack(list(map(sparse.csr_array, parts)), format="csr")
