"""Read files within a size limit."""

import bz2
import codecs
import gzip
import lzma
import threading
import zipfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from os import PathLike
from pathlib import Path
from typing import IO, Any

import numpy as np

from skmipl._utils.messages import abridge, option, warn
from skmipl.exceptions import DataWarning

MAX_BYTES = 2**32

_USUAL = "utf-8", "utf-16le", "utf-16be", "cp1252"
_NO_TEXT = b"", codecs.BOM_UTF8, codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE
_DECOMPRESSORS: dict[bytes, Callable[..., Any]] = {
    b"\x1f\x8b": gzip.open,
    **{b"BZh%d1AY" % level: bz2.open for level in range(1, 10)},
    b"\xfd7zXZ": lzma.open,
}
_TORCH_GLOBALS = threading.Lock()  # torch keeps one list of allowed types for the process


class _TooLargeError(ValueError):
    pass


@contextmanager
def naming(source: Any, otherwise: str = "the table") -> Iterator[None]:
    """Say which file an error in the block is about."""
    try:
        yield
    except ValueError as error:
        name = source if isinstance(source, str | PathLike) else otherwise
        error.args = (abridge(f"Cannot read {name}: {error}".rstrip(". \n") + "."),)
        if type(error).__str__ is not ValueError.__str__:  # it would ignore its args
            raise ValueError(*error.args) from error
        raise


@contextmanager
def reporting_damage(problem: str = "it is truncated or damaged") -> Iterator[None]:
    """Turn the many kinds of error that libraries raise for a damaged file into one."""
    try:
        yield
    except (ImportError, _TooLargeError):
        raise
    except Exception as error:
        raise ValueError(f"{problem} ({str(error).partition('. ')[0][:120]})") from error


def check_size(n_bytes: int, max_bytes: float) -> None:
    """Refuse a size that a file declares, before anything is allocated for it."""
    if n_bytes > max_bytes:
        raise _TooLargeError(
            f"it would take at least {n_bytes:,} bytes, over the limit of {max_bytes:,.0f}. "
            f"If that is right, pass a larger {option('max_bytes')}"
        )


def check_archive(archive: zipfile.ZipFile, max_bytes: float) -> None:
    """Refuse a zip file, such as a workbook, that unpacks to too much."""
    check_size(sum(member.file_size for member in archive.infolist()), max_bytes)


def refuse_pointer(path: Path) -> None:
    """Refuse the few lines of text that a clone holds in place of a large file."""
    with path.open("rb") as file:
        if file.read(23) == b"version https://git-lfs":
            raise ValueError("it is a Git LFS pointer. Fetch the data with 'git lfs pull'")


def read_bytes(path: Path, max_bytes: float = MAX_BYTES) -> bytes:
    """Return the content of a file, plain or compressed, whatever its name."""
    refuse_pointer(path)
    with path.open("rb") as file:
        start = file.peek(8)
        if start.startswith(b"PK\x03\x04"):
            return _only_member(file, max_bytes)
        opener = next((f for magic, f in _DECOMPRESSORS.items() if start.startswith(magic)), None)
        with reporting_damage():
            if opener is None:
                check_size(path.stat().st_size, max_bytes)
                return file.read()
            stream = opener(file)
            blocks: list[bytes] = []
            while block := stream.read(2**24):
                check_size(2**24 * len(blocks) + len(block), max_bytes)
                blocks.append(block)
            return b"".join(blocks)


def _only_member(file: IO[bytes], max_bytes: float) -> bytes:
    with reporting_damage():
        archive = zipfile.ZipFile(file)
    names = [name for name in archive.namelist() if name[-1] != "/" and "__MACOSX" not in name]
    if len(names) != 1:
        raise ValueError(f"it is an archive of {len(names)} files; expected one")
    check_archive(archive, max_bytes)
    with reporting_damage():
        return archive.read(names[0])


def read_text(path: Path, max_bytes: float, encoding: str | None) -> str:
    """Return the text of a file, in the encoding given or in one of three usual ones."""
    from bs4 import UnicodeDammit

    content = read_bytes(path, max_bytes)
    remedy = f"If it is text, pass its {option('encoding')}"
    if encoding:
        with reporting_damage(f"it is not in {encoding}. {remedy}"):
            return content.decode(encoding).removeprefix("\N{BYTE ORDER MARK}")
    if content in _NO_TEXT:  # which UnicodeDammit takes for a failure to decode
        return ""
    found = UnicodeDammit(content, user_encodings=["utf-8", "cp1252"])
    # Its own guesses take Shift-JIS for Korean, and its last resort replaces what it cannot read.
    if found.original_encoding not in _USUAL or found.contains_replacement_characters:
        raise ValueError(f"it is not in UTF-8, UTF-16 or Windows-1252. {remedy}")
    if found.original_encoding == "cp1252":
        assumed = f"{path.name} was assumed to be in Windows-1252"
        warn(f"{assumed}. Pass its {option('encoding')} to be sure.", DataWarning)
    return found.unicode_markup or ""


def load_torch(path: Path, *, mmap: bool = False) -> Any:
    """Load tensors, NumPy arrays of numbers and built-in values. No other code can run."""
    import torch

    rebuild = np.empty(0).__reduce__()[0]
    allowed: list[Any] = [np.ndarray, np.dtype, *{type(np.dtype(c)) for c in "?bBhHiIlLqQefdSU"}]
    allowed += [(rebuild, f"numpy.{core}.multiarray._reconstruct") for core in ("core", "_core")]
    scalar = np.float64().__reduce__()[0]  # metadata beside the features
    allowed += [(scalar, f"numpy.{core}.multiarray.scalar") for core in ("core", "_core")]
    with _TORCH_GLOBALS:
        present = torch.serialization.get_safe_globals()
        with torch.serialization.safe_globals([kind for kind in allowed if kind not in present]):
            return torch.load(path, map_location="cpu", weights_only=True, mmap=mmap)
