"""Open MATLAB files, and read their 1-based numbers."""

from collections.abc import Iterator
from contextlib import contextmanager
from math import prod
from pathlib import Path
from typing import Any

import numpy as np
from scipy.io.matlab import loadmat, matfile_version, whosmat

from skmipl._utils.files import MAX_BYTES, check_size, naming, refuse_pointer, reporting_damage
from skmipl.bags._convert import as_numbers
from skmipl.datasets._matlab_hdf5 import read_hdf5_variables

_SPARSE = ("sparse", "logical")  # a sparse logical matrix is listed as the latter


@contextmanager
def matlab_variables(path: Path, max_bytes: float = MAX_BYTES) -> Iterator[dict[str, Any]]:
    """Give the variables of a file to the block, and name the file in any error from it."""
    with naming(path):
        refuse_pointer(path)
        with path.open("rb") as file, reporting_damage("it is truncated, or not a MATLAB file"):
            if matfile_version(file)[0] == 2:
                content = read_hdf5_variables(path, max_bytes)
            else:
                dense = [prod(shape) for _, shape, kind in whosmat(file) if kind not in _SPARSE]
                check_size(sum(dense), max_bytes)
                content = loadmat(file)
        yield {name: value for name, value in content.items() if not name.startswith("__")}


def find(variables: dict[str, Any], name: str) -> Any:
    """Return a variable, whatever the case of its name, or None."""
    alike = (value for found, value in variables.items() if found.lower() == name.lower())
    return variables.get(name, next(alike, None))


def require(variables: dict[str, Any], name: str) -> Any:
    """Return a variable, or list those that the file has."""
    if (value := find(variables, name)) is None:
        raise ValueError(f"it has no variable {name!r}, only {sorted(variables)}.")
    return value


def one_based(values: Any, name: str) -> np.ndarray:
    """Return a row or column of whole numbers from 1 upwards as a flat integer array."""
    numbers = as_numbers(values, name).ravel()
    with np.errstate(invalid="ignore"):
        valid = (numbers >= 1) & (numbers < 2**31) & (numbers % 1 == 0)
    if not valid.all():
        raise ValueError(f"{name} must be whole numbers counted from 1; got {numbers[~valid][0]}.")
    return numbers.astype(np.int64)
