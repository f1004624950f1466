"""Write files all or not at all."""

import glob
import os
import shutil
import uuid
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from skmipl._utils.messages import name_items


def write_whole(path: Path, content: bytes | memoryview) -> None:
    """Replace a file, or the target of a link, in one step once the new one is on disk."""
    target = path.resolve()
    try:
        target.parent.mkdir(parents=True, exist_ok=True)
        while not _replace(target, content):
            pass
    except OSError as error:
        raise OSError(
            error.errno,
            f"Cannot write {path}: {error.strerror or error}. What was saved before is whole, and "
            "the same call goes on from there once this is mended.",
        ) from error


def remove_unfinished(path: Path) -> None:
    """Delete what killed writers of a file have left. A writer that is alive starts again."""
    target = path.resolve()
    for partial in target.parent.glob(f"{glob.escape(target.name)}.*.partial"):
        with suppress(OSError):  # Windows keeps a file that is open
            partial.unlink()


def _replace(target: Path, content: bytes | memoryview) -> bool:
    """Return False if ``remove_unfinished`` took the new file away."""
    partial = target.with_name(f"{target.name}.{uuid.uuid4().hex[:8]}.partial")
    try:
        with partial.open("wb") as file:
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        with suppress(OSError):  # there may be no old file, or no permissions on this disk
            shutil.copymode(target, partial)
        with suppress(FileNotFoundError):
            partial.replace(target)
            return True
        return False
    finally:
        partial.unlink(missing_ok=True)


@contextmanager
def writing_whole(path: Path) -> Iterator[Path]:
    """Give the path of a file to fill, which takes the place of ``path`` if the block succeeds."""
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f"{path.name}.{uuid.uuid4().hex[:8]}.partial")
    try:
        yield partial
        with partial.open("r+b") as file:
            os.fsync(file.fileno())
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def refuse_to_overwrite(paths: Iterable[Path], overwrite: bool) -> None:
    """Raise if earlier results are in the way."""
    if not overwrite and (present := [str(path) for path in paths if path.exists()]):
        raise FileExistsError(
            f"There are earlier results in the {name_items('file', present, 3)}. Choose another "
            "place, or pass overwrite=True."
        )
