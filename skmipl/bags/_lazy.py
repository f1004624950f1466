"""A store of instances that stay in their files, one file per bag."""

from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise
from pathlib import Path
from typing import Any, TypeVar

import numpy as np

from skmipl.bags._array_files import open_arrays, stamp
from skmipl.bags._convert import transformed
from skmipl.bags._layout import chunk_size, first_rows
from skmipl.bags._origin import common_origin
from skmipl.bags._regions import Regions, side_by_side
from skmipl.bags._tiles import read_tiles

_Item = TypeVar("_Item")


@dataclass(frozen=True, eq=False)
class FileStore:
    """Looks like one array of all instances, and reads the rows that are asked for."""

    paths: list[str]
    sizes: np.ndarray
    key: str
    max_bytes: float
    stored: tuple[tuple[int, ...], str]  # the shape and type of an instance in the files
    given: tuple[tuple[int, ...], str]  # and after the steps
    steps: tuple[Callable[[np.ndarray], Any], ...] = ()  # applied to whatever is read
    has_tiles: bool = True  # as far as the files say where they lie
    finite: bool = False  # whether to refuse NaN and infinity
    origin: str | None = None  # the encoder and the scale, if the files record them
    stamps: Any = None  # (n_files, 2): when each file was written and its size, on listing it

    def __post_init__(self) -> None:
        if self.stamps is None:
            vars(self)["stamps"] = np.array(list(map(stamp, self.paths)), np.int64).reshape(-1, 2)

    @cached_property
    def starts(self) -> np.ndarray:
        """The first row of each file."""
        return first_rows(self.sizes)

    @property
    def shape(self) -> tuple[int, ...]:
        """The shape of all instances together."""
        return int(self.sizes.sum(dtype=np.int64)), *self.given[0]

    @property
    def dtype(self) -> np.dtype:
        """The type of the values."""
        return np.dtype(self.given[1])

    def __getitem__(self, rows: slice | np.ndarray) -> np.ndarray:
        rows = np.arange(rows.start, rows.stop) if isinstance(rows, slice) else rows
        if not len(rows):
            return np.empty((0, *self.given[0]), self.dtype)
        files = self.files_of(rows)
        edges = [0, *np.flatnonzero(np.diff(files)) + 1, len(rows)]
        if len(edges) == 2:
            return self._read(files[0], rows - self.starts[files[0]])
        values = np.empty((len(rows), *self.given[0]), self.dtype)
        for a, b in pairwise(edges):
            values[a:b] = self._read(files[a], rows[a:b] - self.starts[files[a]])
        return values

    def files_of(self, rows: np.ndarray) -> np.ndarray:
        """Return the number of the file that holds each row."""
        return self.starts.searchsorted(rows, side="right") - 1

    def spans(self, starts: np.ndarray, sizes: np.ndarray) -> list[range]:
        """Return the files of each bag. A patient's bag has several."""
        return list(map(range, self.files_of(starts), self.files_of(starts + sizes - 1) + 1))

    def regions(self, starts: np.ndarray, sizes: np.ndarray) -> list[Regions] | None:
        """Return the tiles of each bag, if all files say where they lie."""
        found = []
        for span in self.spans(starts, sizes):
            parts = []
            for file in span:
                with self._naming(file) as path:
                    if not self.has_tiles:
                        return None
                    if (tiles := read_tiles(path, self.sizes[file], self.max_bytes)) is None:
                        return None
                    self._check_unchanged(file)
                parts.append(tiles)
            found.append(side_by_side(parts))
        return found

    def only(self, starts: np.ndarray, sizes: np.ndarray) -> "FileStore":
        """Return a store of the files of these bags, in their order."""
        files = [file for span in self.spans(starts, sizes) for file in span]
        paths = [self.paths[file] for file in files]
        return replace(self, paths=paths, sizes=self.sizes[files], stamps=self.stamps[files])

    def has_array(self, name: str) -> bool:
        """Tell whether the first file has an array of this name."""
        with self._naming(0) as path, open_arrays(path, self.max_bytes) as arrays:
            return name in arrays.names

    def _read(self, file: int, rows: np.ndarray) -> np.ndarray:
        shape, dtype = self.stored
        with self._naming(file) as path:
            with open_arrays(path, self.max_bytes) as arrays:
                array, expected = arrays.find(self.key), (int(self.sizes[file]), *shape)
                if tuple(array.shape) != expected or not np.can_cast(array.dtype, dtype):
                    raise ValueError(
                        f"it has changed since it was listed, from {dtype} of shape "
                        f"{expected} to {array.dtype} of shape {tuple(array.shape)}"
                    )
                values = _take(array, rows, dtype)
            self._check_unchanged(file)
            for step in self.steps:
                values = transformed(step, values)
            if self.finite and not np.isfinite(values).all():
                raise ValueError("it contains NaN or infinity")
        return values

    def _check_unchanged(self, file: int) -> None:
        """Come after a read, to notice also a file that was written during it."""
        if stamp(self.paths[file]) != tuple(self.stamps[file]):
            raise ValueError(
                "it has been written again since it was listed, perhaps by another encoder. "
                "Load the folder again"
            )

    @contextmanager
    def _naming(self, file: int) -> Iterator[Path]:
        try:
            yield Path(self.paths[file])
        except ValueError as error:
            problem = str(error).rstrip(".")
            raise ValueError(f"Cannot use the bag in {self.paths[file]}: {problem}.") from error


def name_origin(origin: str | None) -> str:
    """Say where the features in some files come from."""
    return origin or "files that do not record their encoder"


def check_one_origin(origins: set[str | None]) -> None:
    """Refuse to mix encoders or scales, which a classifier would learn to tell apart."""
    if len(origins) > 1 and common_origin(origins) is None:
        names = " and from ".join(sorted(map(name_origin, origins)))
        raise ValueError(f"Features from {names} cannot be mixed. Extract all in the same way.")


def are_read_alike(stores: list[FileStore]) -> bool:
    """Tell whether one store could stand for all."""
    return len({(s.key, s.stored[0], tuple(map(id, s.steps))) for s in stores}) == 1


def join_stores(stores: list[FileStore]) -> FileStore:
    """Return one store of all files."""
    first = stores[0]
    if not are_read_alike(stores):
        raise ValueError(
            "Lazy bags can be joined only with the same key, and before any transform."
        )
    dtype = np.result_type(*(store.stored[1] for store in stores)).name
    return replace(
        first,
        paths=[path for store in stores for path in store.paths],
        sizes=np.concatenate([store.sizes for store in stores]),
        stored=(first.stored[0], dtype),
        given=first.given if first.steps else (first.stored[0], dtype),
        origin=common_origin(store.origin for store in stores),
        stamps=np.concatenate([store.stamps for store in stores]),
    )


def _take(array: Any, rows: np.ndarray, dtype: str) -> np.ndarray:
    """Copy rows out of an open file."""
    low, high = rows.min(), rows.max() + 1
    if len(rows) == high - low and (np.diff(rows) == 1).all():
        return _take_range(array, low, high, dtype)
    if not hasattr(array, "attrs"):
        return np.require(array[rows], dtype, ["C", "W", "O", "E"])
    # HDF5 picks single rows slowly, and only in order, so pick from whole blocks.
    values = np.empty((len(rows), *array.shape[1:]), dtype)
    blocks = rows // chunk_size(array.shape[1:])
    for block in np.unique(blocks):
        within = rows[blocks == block]
        whole = _take_range(array, within.min(), within.max() + 1, dtype)
        values[blocks == block] = whole[within - within.min()]
    return values


def _take_range(array: Any, low: int, high: int, dtype: str) -> np.ndarray:
    """Copy adjacent rows. HDF5 is twice as fast when no call spans thousands of its chunks."""
    chunks = getattr(array, "chunks", None)
    if chunks is None or high - low <= (step := 64 * chunks[0]):
        return np.require(array[low:high], dtype, ["C", "W", "O", "E"])
    values = np.empty((high - low, *array.shape[1:]), dtype)
    for start in range(low, high, step):
        values[start - low : start - low + step] = array[start : min(start + step, high)]
    return values


def read_ahead(items: Iterable[_Item]) -> Iterator[_Item]:
    """Make each item in a thread, while the caller works on the one before."""
    iterator = iter(items)
    with ThreadPoolExecutor(1, "skmipl-reader") as reader:
        coming: Any = reader.submit(next, iterator, None)
        while (item := coming.result()) is not None:
            coming = reader.submit(next, iterator, None)
            yield item
