"""Open MATLAB files, and read their 1-based numbers."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
from scipy.io import loadmat

from skmipl.bags._convert import as_numbers


@contextmanager
def matlab_variables(path: Path) -> Iterator[dict[str, Any]]:
    """Give the variables of a file to the block, and name the file in any error from it."""
    with path.open("rb") as file:
        try:
            content = loadmat(file)
        except NotImplementedError as error:
            raise ValueError(
                f"{path} is a MATLAB v7.3 file, which cannot be read. Save it with '-v7'."
            ) from error
        except Exception as error:  # SciPy raises many kinds for a damaged file
            raise ValueError(
                f"{path} is truncated, or not a MATLAB file ({type(error).__name__}: {error})."
            ) from error
    try:
        yield {name: value for name, value in content.items() if not name.startswith("__")}
    except ValueError as error:
        raise ValueError(f"Cannot read {path}: {error}") from error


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
