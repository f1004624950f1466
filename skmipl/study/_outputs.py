"""A run's files appear together or not at all, and replace only what an earlier run wrote."""

import hashlib
import json
import shutil
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from skmipl._utils.messages import name_items, option
from skmipl._utils.writing import refuse_to_overwrite, write_whole


class Outputs:
    """The folder of one run, while it is locked.

    Files are written to ``new``, and moved into place at the end. A hidden list of their checksums
    tells the next run which files are ours. ``kept`` outlives an interruption, for resuming.
    """

    def __init__(self, out: Path, command: str, names: Sequence[str]) -> None:
        self.out, self.names, self._list = out, names, f".skmipl-{command}.json"
        self.work = out.absolute() / ".skmipl-unfinished"
        self.kept, self._swap = self.work / "kept", self.work / "swap"
        self.new, self._old, self._arriving = (self._swap / n for n in ("new", "old", "arriving"))

    def make_room(self, wanted: Iterable[str]) -> list[str]:
        """Return the earlier results to take away, or refuse if other files are in the way."""
        lists = {path.name: _read_list(path) for path in self.out.glob(".skmipl-*.json")}
        ours, wanted = lists.pop(self._list, {}), set(wanted)
        earlier = {name for name, digest in ours.items() if checksum(self.out / name) == digest}
        fixed = wanted.intersection(self.names).difference(*lists.values())
        if ours or not (self.out / self.names[0]).exists():
            fixed.discard("labels.csv")  # people keep work of their own under this name
        earlier |= {name for name in fixed if (self.out / name).is_file()}
        if foreign := sorted(name for name in wanted - earlier if (self.out / name).exists()):
            raise FileExistsError(
                f"The results would replace the {name_items('file', foreign, 3)} in {self.out}, "
                "which this command did not write, or which somebody has edited since. Move "
                f"{'them' if foreign[1:] else 'it'} away, or choose another {option('out')}."
            )
        return self._in_order(earlier)[::-1]

    def publish(self) -> None:
        """Take the earlier files away, and only then bring the new ones, so that none mix."""
        arriving = {name: checksum(self.new / name) for name in _files_in(self.new)}
        leaving = self.make_room(arriving) + [self._list] * (self.out / self._list).exists()
        write_whole(self.new / self._list, json.dumps(arriving, indent=0).encode())
        self._old.mkdir()
        for name in leaving:
            _move(self.out / name, self._old / name)
        arriving[self._list] = checksum(self.new / self._list)
        write_whole(self._arriving, json.dumps(arriving).encode())
        for name in self._in_order(arriving):
            _move(self.new / name, self.out / name)
        self._old.rename(self._swap / "replaced")  # from here on there is no way back
        self._prune(leaving)

    def tidy(self) -> None:
        """Undo a publication that broke off, and delete unfinished files."""
        if self._old.exists():
            arrived = _read_list(self._arriving)
            for name, digest in arrived.items():
                if not (self.new / name).exists() and checksum(self.out / name) == digest:
                    (self.out / name).unlink()
            self._arriving.unlink(missing_ok=True)
            self._prune(arrived)
            for name in self._in_order(_files_in(self._old)):
                if not (self.out / name).exists():
                    _move(self._old / name, self.out / name)
        shutil.rmtree(self._swap, ignore_errors=True)

    def _in_order(self, names: Iterable[str]) -> list[str]:
        """Let the main file arrive last and leave first, so that it vouches for the others."""
        return sorted(names, key=lambda name: (name == self.names[0], name))

    def _prune(self, names: Iterable[str]) -> None:
        folders = {folder for name in names for folder in Path(name).parents[:-1]}
        _remove_empty(self.out / folder for folder in sorted(folders, reverse=True))


@contextmanager
def writing_run(out: Any, command: str, names: Sequence[str], overwrite: bool) -> Iterator[Outputs]:
    """Lock a folder before the work, and publish what the block has written if it succeeds.

    ``names`` are the files that such a run has at the top of the folder, the main one first.
    """
    outputs = Outputs(out := Path(out).expanduser(), command, names)
    with _locked(out):
        try:
            outputs.tidy()
            outputs.make_room(names)
            refuse_to_overwrite([out / name for name in names], overwrite)
            outputs.new.mkdir(parents=True)
            yield outputs
            outputs.publish()
            shutil.rmtree(outputs.work, ignore_errors=True)
        finally:
            outputs.tidy()
            _remove_empty([outputs.kept, outputs.work])


@contextmanager
def _locked(out: Path) -> Iterator[None]:
    """Leave no trace of a run that wrote nothing. The system frees the lock of a killed one."""
    if out.is_file():
        raise NotADirectoryError(f"{option('out')} must be a folder, but {out} is a file.")
    missing = [folder for folder in (out, *out.parents) if not folder.exists()]
    lock = FileLock(path := out / ".skmipl.lock", timeout=0)
    try:
        out.mkdir(parents=True, exist_ok=True)
        lock.acquire()
    except Timeout:
        raise BlockingIOError(
            f"Another run is writing to {out}. Wait for it, or choose another {option('out')}."
        ) from None
    except OSError as error:
        raise type(error)(
            f"Cannot write to {out}: {error.strerror}. Choose another {option('out')}."
        ) from error
    try:
        yield
    finally:
        with suppress(OSError):  # Windows keeps an open file, and there the release deletes it
            path.unlink()
        lock.release()
        _remove_empty(missing)


def checksum(path: Path) -> str | None:
    """Return a digest of a file's content, or None if there is no such file."""
    if not path.is_file():
        return None
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()[:32]


def _read_list(path: Path) -> dict[str, str]:
    """Take a missing or damaged list to vouch for nothing, and none for files elsewhere."""
    try:
        listed = dict(json.loads(path.read_bytes()))
    except (FileNotFoundError, ValueError, TypeError):
        return {}
    return {n: v for n, v in listed.items() if not Path(n).anchor and ".." not in Path(n).parts}


def _files_in(folder: Path) -> list[str]:
    return [path.relative_to(folder).as_posix() for path in folder.rglob("*") if path.is_file()]


def _move(source: Path, target: Path) -> None:
    target.parent.mkdir(parents=True, exist_ok=True)
    shutil.move(source, target)


def _remove_empty(folders: Iterable[Path]) -> None:
    for folder in folders:
        with suppress(OSError):
            folder.rmdir()
