"""Write a slide's file of features, and judge those that a folder has."""

import io
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import IO, Any

import numpy as np
from filelock import FileLock

from skmipl._utils.messages import option
from skmipl._utils.writing import remove_unfinished, write_whole, writing_whole
from skmipl.bags._origin import CLAM, comparable, describe_origin, read_record
from skmipl.slides._recipe import LOCKS, Recipe

_ROWS = 4096  # that are copied at once


def claim_folder(recipe: Recipe, ids: Any) -> bool:
    """Refuse to mix features or to replace others' files. Tell whether any are of format 1."""
    origin, has_format_1 = describe_origin(recipe.record), False
    with _folder_lock(recipe):
        for path in sorted(recipe.out.glob("*.h5")):
            if not path.name.startswith(".") and not (recipe.overwrite and path.stem in ids):
                record = stored_record(path)
                if not comparable(found := describe_origin(record), origin):
                    other = f", or pass {option('overwrite', True)}" * (path.stem in ids)
                    raise ValueError(
                        f"{path} has features from {found or 'an unknown source'}, but this would "
                        f"add some from {origin}. Write to another folder{other}."
                    )
                has_format_1 |= "encoder_identity" not in record
        write_whole(recipe.out / LOCKS / "origin", str(origin).encode())
    return has_format_1


def stored_record(path: Path) -> dict[str, Any]:
    """Return the attributes of a file, which a damaged one lacks."""
    try:
        return read_record(path)
    except ValueError:
        return {}


def _folder_lock(recipe: Recipe) -> Any:
    (recipe.out / LOCKS).mkdir(parents=True, exist_ok=True)
    return FileLock(recipe.out / LOCKS / "folder")


def write_features(
    recipe: Recipe,
    target: Path,
    features: IO[bytes],
    corners: np.ndarray,
    attributes: tuple[dict[str, Any], dict[str, Any]],
) -> None:
    """Write the float32 rows in a stream, with the attributes of the file and of its coords."""
    import h5py

    remove_unfinished(target)
    width = features.tell() // (4 * len(corners))
    features.seek(0)
    with ExitStack() as until_renamed, writing_whole(target) as partial:
        with _forgiving(partial) as stream, h5py.File(stream, "w") as file:
            file.attrs.update(attributes[0])
            file.create_dataset("coords", data=corners).attrs.update(attributes[1])
            rows = file.create_dataset("features", (len(corners), width), "f4")
            for start in range(0, len(corners), _ROWS):
                block = np.frombuffer(features.read(4 * width * _ROWS), np.float32)
                rows[start : start + _ROWS] = block.reshape(-1, width)
        until_renamed.enter_context(_folder_lock(recipe))
        claimed = (recipe.out / LOCKS / "origin").read_bytes().decode()
        if not comparable(claimed, describe_origin(recipe.record)):
            raise ValueError(
                f"another run has begun to fill its folder with features from {claimed}"
            )


def write_for_clam(out: Path, corners: np.ndarray, layout: dict[str, Any]) -> None:
    """Write the tiles as CLAM lists them. Its patch_size is of a level, and TRIDENT's of a tile."""
    import h5py

    at_finest = {"patch_level": 0, "patch_size": layout["patch_size_level0"]}
    with h5py.File(content := io.BytesIO(), "w") as file:
        attributes = file.create_dataset("coords", data=corners).attrs
        attributes.update({name: layout[name] for name in ("name", "patch_size")})
        attributes.update(
            {"patch_level": layout["patch_level"]} if "patch_level" in layout else at_finest
        )
    write_whole(out / CLAM / "patches" / f"{layout['name']}.h5", content.getvalue())


class _Forgiving(io.FileIO):
    """Keeps a failed write from HDF5, which would crash the process on closing the file."""

    error: OSError | None = None

    def write(self, content: Any) -> int:
        rest = whole = memoryview(content).cast("B")
        try:
            while rest:
                rest = rest[super().write(rest) :]
        except OSError as error:
            self.error = self.error or error
        return len(whole)

    def truncate(self, size: Any = None) -> int:
        return size if self.error else super().truncate(size)


@contextmanager
def _forgiving(path: Path) -> Iterator[_Forgiving]:
    with _Forgiving(path, "w+") as stream:
        yield stream
    if stream.error:
        raise stream.error
