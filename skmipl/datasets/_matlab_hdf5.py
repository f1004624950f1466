"""Read MATLAB's v7.3 files into the arrays that SciPy gives for older ones."""

from math import prod
from pathlib import Path
from typing import Any

import numpy as np
from scipy import sparse

from skmipl._utils.files import check_size
from skmipl.bags._array_files import check_own, own_member

_MAX_DEPTH = 16
_OVERHEAD = 4096  # charged for each value, so that cells which refer to each other run out


def read_hdf5_variables(path: Path, max_bytes: float) -> dict[str, Any]:
    """Return the variables of a file."""
    import h5py

    with h5py.File(path, "r", locking=False) as file:
        reader = _Reader(file, max_bytes)
        return {name: reader.read(own_member(file, name), 0) for name in file if name[0] != "#"}


class _Reader:
    def __init__(self, file: Any, max_bytes: float) -> None:
        self.file, self.max_bytes, self.n_bytes = file, max_bytes, 0

    def read(self, node: Any, depth: int) -> Any:
        if depth > _MAX_DEPTH:
            raise ValueError(f"its cells are nested more than {_MAX_DEPTH} deep")
        if "MATLAB_sparse" in node.attrs:
            return self._sparse(node)
        if not hasattr(node, "dtype"):  # a struct, or an object such as a PRTools data set
            record = np.empty((1, 1), [(name, object) for name in node])
            for name in node:
                record[name][0, 0] = self.read(own_member(node, name), depth + 1)
            return record
        if node.attrs.get("MATLAB_empty"):
            return np.empty((0, 0))
        values = np.atleast_2d(self._values(node)).T  # MATLAB stores columns first
        if values.dtype == object:
            for index, reference in np.ndenumerate(values):
                values[index] = self.read(check_own(self.file[reference], self.file), depth + 1)
        elif node.attrs.get("MATLAB_class") in (b"char", "char"):
            return np.ascontiguousarray(values, np.uint32).view(f"U{values.shape[-1]}")[..., 0]
        return values

    def _sparse(self, node: Any) -> Any:
        starts = self._values(own_member(node, "jc"))
        shape = int(node.attrs["MATLAB_sparse"]), len(starts) - 1
        check_size(8 * shape[0], self.max_bytes)
        if "data" not in node:
            return sparse.csc_array(shape)
        values, rows = (self._values(own_member(node, name)) for name in ("data", "ir"))
        matrix = sparse.csc_array((values, rows.astype(np.int64), starts.astype(np.int64)), shape)
        matrix.check_format()
        return matrix

    def _values(self, dataset: Any) -> np.ndarray:
        self.n_bytes += prod(dataset.shape) * dataset.dtype.itemsize + _OVERHEAD
        check_size(self.n_bytes, self.max_bytes)
        return dataset[()]
