"""Write files all or not at all."""

import glob
import os
import shutil
import uuid
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from skmipl._utils.messages import name_items, option


@contextmanager
def writing_whole(path: Path) -> Iterator[Path]:
    """Give a file to fill, which replaces ``path`` or its link's target if the block succeeds."""
    target = path.resolve()
    partial = target.with_name(f"{target.name}.{uuid.uuid4().hex[:8]}.partial")
    try:
        target.parent.mkdir(parents=True, exist_ok=True)
        yield partial
        with partial.open("r+b") as file:
            os.fsync(file.fileno())
        with suppress(OSError):  # there may be no old file, or no permissions on this disk
            shutil.copymode(target, partial)
        partial.replace(target)
    except OSError as error:
        raise OSError(
            error.errno,
            f"Cannot write {path}: {error.strerror or error}. What was saved before is whole, and "
            "the same call goes on from there once this is mended.",
        ) from error
    finally:
        with suppress(OSError):
            partial.unlink()


def write_whole(path: Path, content: bytes | memoryview) -> None:
    """Write bytes through ``writing_whole``, again if ``remove_unfinished`` takes them away."""
    for is_last in False, False, True:
        try:
            with writing_whole(path) as partial:
                partial.write_bytes(content)
            return
        except FileNotFoundError:
            if is_last:
                raise


def remove_unfinished(path: Path) -> None:
    """Delete what killed writers of a file have left."""
    target = path.resolve()
    for partial in target.parent.glob(f"{glob.escape(target.name)}.*.partial"):
        with suppress(OSError):  # Windows keeps a file that is open
            partial.unlink()


def refuse_to_overwrite(paths: Iterable[Path], overwrite: bool) -> None:
    """Raise if earlier results are in the way."""
    if not overwrite and (present := [str(path) for path in paths if path.exists()]):
        raise FileExistsError(
            f"There are earlier results in the {name_items('file', present, 3)}. Choose another "
            f"place, or pass {option('overwrite', True)}."
        )
