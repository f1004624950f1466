"""Open the arrays in an HDF5, torch or NumPy file, reading as little as the format allows."""

import os
import pickle
import zipfile
from collections.abc import Callable, Iterator, Mapping
from contextlib import closing, contextmanager
from dataclasses import dataclass
from functools import cache, lru_cache
from pathlib import Path
from typing import Any

import numpy as np
from numpy.lib import format as npy

from skmipl._utils.files import check_archive, load_torch, refuse_pointer, reporting_damage
from skmipl._utils.messages import option

_UNNAMED = "arr_0"  # as NumPy calls it


@dataclass
class Arrays:
    """The named arrays of an open file. Each has a shape and a dtype, and can be sliced."""

    names: Any  # a collection
    get: Callable[[str], Any]

    @property
    def record(self) -> Mapping[str, Any]:
        """The attributes of the file, which only HDF5 has."""
        return getattr(self.names, "attrs", {})

    def find(self, name: str) -> Any:
        """Return the array of that name, or the only one if the file gave it none."""
        if name not in self.names and (names := list(self.names)) != [_UNNAMED]:
            has_others = set(names) - {"coords"}
            advice = f"Choose one with {option('key')}" if has_others else "Extract the features"
            raise ValueError(f"it has no array {name!r}, only {names}. {advice}")
        array = self.get(name if name in self.names else _UNNAMED)
        if len(shape := getattr(array, "shape", None) or [0]) != 3 or shape[0] != 1:
            return array
        read = lambda r: array[0, r] if isinstance(r, slice) else array[0][r]  # noqa: E731
        return _Deferred(array.shape[1:], array.dtype, read)  # it was saved as a batch of one bag


@contextmanager
def open_arrays(path: Path, max_bytes: float) -> Iterator[Arrays]:
    """Open a file. Whatever is wrong with it, here or in the block, becomes a ValueError."""
    try:
        if not path.stat().st_size:
            raise ValueError("it is empty")
        refuse_pointer(path)
        with FORMATS[path.suffix.lower()](path, max_bytes) as arrays:
            yield arrays
    except ValueError:
        raise
    except (FileNotFoundError, IsADirectoryError, PermissionError) as error:
        raise ValueError(f"it cannot be opened ({error.strerror})") from error
    except Exception:
        with reporting_damage():
            raise


def own_member(group: Any, name: str) -> Any:
    """Return a member of an HDF5 group, unless it would lead to another file."""
    import h5py

    if group.id.links.get_info(name.encode()).type == h5py.h5l.TYPE_EXTERNAL:
        raise ValueError(f"its {name!r} lies in another file")
    found = h5py.h5o.open(group.id, name.encode())
    is_array = isinstance(found, h5py.h5d.DatasetID)
    return check_own(h5py.Dataset(found, readonly=True) if is_array else group[name], group)


def check_own(member: Any, group: Any) -> Any:
    """Return an HDF5 object if its values are stored in the same file as ``group``."""
    import h5py

    apart = member.id.fileno != group.id.fileno
    if isinstance(member, h5py.Dataset):
        layout = member.id.get_create_plist()
        apart |= layout.get_layout() == h5py.h5d.VIRTUAL or layout.get_external_count() > 0
        _check_filters(layout)
    if apart:
        raise ValueError(f"its {member.name.lstrip('/')!r} lies in another file")
    return member


@contextmanager
def _open_hdf5(path: Path, max_bytes: float) -> Iterator[Arrays]:
    import h5py

    try:  # h5py.File costs more than reading a small bag.
        handle = h5py.h5f.open(os.fsencode(path), h5py.h5f.ACC_RDONLY, _hdf5_access())
        file = h5py.Group(h5py.h5g.open(handle, b"/"))
    except OSError:  # HDF5 refuses other settings for a file that this process has open.
        handle = file = h5py.File(path, "r")
    with closing(handle):
        yield Arrays(file, lambda name: own_member(file, name))


@cache
def _hdf5_access() -> Any:
    """Shared storage often cannot lock, and reading needs no cache of chunks."""
    import h5py

    access = h5py.h5p.create(h5py.h5p.FILE_ACCESS)
    access.set_file_locking(False, False)
    access.set_cache(0, 1, 0, 0.75)
    access.set_fclose_degree(h5py.h5f.CLOSE_STRONG)  # closing the file closes its arrays
    return access


def _check_filters(layout: Any) -> None:
    """Tell a compression that is not installed from damage, which HDF5 reports alike."""
    import h5py

    for number, _, _, name in map(layout.get_filter, range(layout.get_nfilters())):
        if not h5py.h5z.filter_avail(number):
            raise ValueError(
                f"it is compressed with the HDF5 filter {number} "
                f"({name.decode(errors='replace') or 'unnamed'}), which is not installed. Run "
                "pip install hdf5plugin, and set HDF5_PLUGIN_PATH to hdf5plugin.PLUGIN_PATH"
            )


@contextmanager
def _open_torch(path: Path, max_bytes: float) -> Iterator[Arrays]:
    mappable = False
    if zipfile.is_zipfile(path):
        with zipfile.ZipFile(path) as archive:
            check_archive(archive, max_bytes)
            mappable = any("/data/" in name for name in archive.namelist())  # it holds tensors
    try:
        content = load_torch(path, mmap=True) if mappable else _read_whole(path, None, stamp(path))
    except pickle.UnpicklingError as error:
        raise ValueError(
            "it is damaged, or holds objects other than arrays of numbers, which are not loaded"
        ) from error
    named = content if isinstance(content, Mapping) else {_UNNAMED: content}

    def get(name: str) -> Any:
        if not hasattr(value := named[name], "detach"):
            return value
        if "bfloat" in str((value := value.detach()).dtype):  # NumPy has no such type
            return _Deferred(tuple(value.shape), np.dtype("f4"), lambda r: value[r].float())
        return value.numpy()

    yield Arrays(named, get)


@lru_cache(1)
def _read_whole(path: Path, name: str | None, written: object) -> Any:
    """Read a file that cannot be read in parts. The last one is kept for its next chunk."""
    if name is None:
        return load_torch(path)
    with np.load(path, allow_pickle=False) as arrays:
        return arrays[name]


def stamp(path: str | Path) -> tuple[int, int]:
    """Return when a file was last written and its size, or zeros if it is gone."""
    try:
        return (status := os.stat(path)).st_mtime_ns, status.st_size  # noqa: PTH116
    except OSError:
        return 0, 0


@dataclass
class _Deferred:
    """An array whose values are read only when it is sliced."""

    shape: tuple[int, ...]
    dtype: np.dtype
    read: Callable[[Any], Any]

    def __getitem__(self, rows: Any) -> np.ndarray:
        return np.asarray(self.read(rows))


@reporting_damage()
def _npy_header(file: Any) -> tuple[tuple[int, ...], bool, np.dtype]:
    first = npy.read_magic(file) == (1, 0)
    return npy.read_array_header_1_0(file) if first else npy.read_array_header_2_0(file)


def _mapped(path: Path, header: tuple[Any, ...], offset: int, end: int) -> _Deferred:
    """Stand for the array that lies uncompressed between two positions of a file."""
    shape, by_column, dtype = header
    size = dtype.itemsize * np.prod(shape, dtype=float)
    if size > end - offset and not dtype.hasobject:
        raise ValueError(f"it is truncated: {end - offset:,} of its {size:,.0f} bytes are there")
    order: Any = "F" if by_column else "C"
    return _Deferred(shape, dtype, lambda r: np.memmap(path, dtype, "r", offset, shape, order)[r])


@contextmanager
def _open_npy(path: Path, max_bytes: float) -> Iterator[Arrays]:
    with path.open("rb") as file:
        array = _mapped(path, _npy_header(file), file.tell(), path.stat().st_size)
    yield Arrays([_UNNAMED], lambda name: array)


@contextmanager
def _open_npz(path: Path, max_bytes: float) -> Iterator[Arrays]:
    with path.open("rb") as file, np.lib.npyio.NpzFile(file, allow_pickle=False) as arrays:
        archive: Any = arrays.zip

        def get(name: str) -> _Deferred:
            with archive.open(f"{name}.npy") as member:
                start = file.tell()
                shape, _, dtype = header = _npy_header(member)
                offset = start + member.tell()
            if (info := archive.getinfo(f"{name}.npy")).compress_type == zipfile.ZIP_STORED:
                return _mapped(path, header, offset, start + info.file_size)
            return _Deferred(shape, dtype, lambda r: _read_whole(path, name, stamp(path))[r])

        yield Arrays(arrays.files, get)


FORMATS: dict[str, Any] = dict.fromkeys([".h5", ".hdf5"], _open_hdf5)
FORMATS |= {".pt": _open_torch, ".npy": _open_npy, ".npz": _open_npz}
