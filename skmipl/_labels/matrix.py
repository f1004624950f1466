"""A candidate matrix that remembers the classes of its columns."""

from typing import Any

import numpy as np

from skmipl._labels.matching import is_numbering


class CandidateMatrix(np.ndarray):
    """A 0/1 array whose column names follow copies and selections of rows, and nothing else.

    Forgetting is always safe: the columns are then paired by position, like any array's.
    """

    # A pickled data set names this class, so it is named by a path that will not move.
    __module__ = "skmipl.datasets"

    _names: tuple[Any, ...] | None = None

    def __getitem__(self, key: Any) -> Any:
        others = key[1:] if isinstance(key, tuple) else ()
        only_rows = all(map(_takes_all, others))
        return self._derive(np.asarray(self)[key], only_rows)

    def __setitem__(self, key: Any, value: Any) -> None:
        super().__setitem__(key, value)
        if np.ndim(value) > 0:  # it may come from other columns
            self._names = None

    def take(self, indices: Any, axis: Any = None, *args: Any, **kwargs: Any) -> Any:
        return self._derive(np.asarray(self).take(indices, axis, *args, **kwargs), axis == 0)

    def copy(self, *args: Any, **kwargs: Any) -> Any:
        return self._derive(np.asarray(self).copy(*args, **kwargs))

    def astype(self, *args: Any, **kwargs: Any) -> Any:
        return self._derive(np.asarray(self).astype(*args, **kwargs))

    def __copy__(self) -> Any:
        return self.copy("K")

    def __deepcopy__(self, memo: Any) -> Any:
        return self.copy("K")

    def __array_wrap__(self, array: Any, context: Any = None, return_scalar: bool = False) -> Any:
        return np.asarray(array)[()]  # arithmetic gives plain arrays and scalars

    def __reduce_ex__(self, protocol: Any) -> Any:
        if self._names is None:
            return np.asarray(self).__reduce_ex__(protocol)
        return CandidateMatrix._restore, (np.asarray(self), self._names)

    def __repr__(self) -> str:
        return repr(np.asarray(self))

    @classmethod
    def _restore(cls, values: np.ndarray, names: tuple[Any, ...]) -> "CandidateMatrix":
        matrix = values.view(cls)
        matrix._names = names
        return matrix

    def _derive(self, values: Any, same_columns: bool = True) -> Any:
        names = column_names(self)
        keep = same_columns and names is not None and np.shape(values)[1:] == (len(names),)
        return self._restore(values, names) if keep and names else values


def _takes_all(key: Any) -> bool:
    return key is Ellipsis or (isinstance(key, slice) and key == slice(None))


def named_candidates(matrix: Any, classes: Any) -> np.ndarray:
    """Return the 0/1 array that a loader gives as ``candidates``."""
    names = tuple(np.asarray(classes).tolist())
    values = np.asarray(matrix)
    has_weights = values.dtype.kind == "f" and not np.isin(values, (0, 1)).all()
    return CandidateMatrix._restore(values if has_weights else values.astype(np.int64), names)


def labelled_candidates(matrix: np.ndarray, classes: np.ndarray) -> np.ndarray:
    """Return a matrix made from a user's labels, where 0, 1, 2 may only number other classes."""
    return matrix.astype(np.int64) if is_numbering(classes) else named_candidates(matrix, classes)


def column_names(y: Any) -> tuple[Any, ...] | None:
    """Return the classes that y remembers, if any."""
    names = y._names if isinstance(y, CandidateMatrix) else None
    return names if names and y.shape[1:] == (len(names),) else None
