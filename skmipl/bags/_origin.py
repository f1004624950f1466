"""What a file of features records about how they were made."""

import io
import os
import re
from collections.abc import Iterable, Mapping
from itertools import combinations
from pathlib import Path
from typing import Any

import numpy as np

from skmipl._migrations._feature_files import source_inside
from skmipl._utils.files import MAX_BYTES
from skmipl.bags._array_files import Arrays, open_arrays

SOURCES, THUMBNAILS, CLAM = "sources", "thumbnails", "clam"  # the folders beside the files
_ORIGIN = re.compile(
    r"the encoder (?P<name>.*) \((identity (?P<identity>\w+))?(, )?(weights (?P<weights>.*))?\), "
    r"(?P<tiles>with tiles .*)",
    re.DOTALL,
)


def describe_origin(record: Mapping[str, Any]) -> str | None:
    """Name all that decides whether features are comparable, if it is recorded."""
    keys = (key for key in ("identity", "weights") if f"encoder_{key}" in record)
    marks = ", ".join(f"{key} {record[f'encoder_{key}']}" for key in keys)
    if not marks or not {"encoder", "mpp", "tile_size"} <= set(record):
        return None
    scale = f"{record['mpp']:g} µm per pixel" if record["mpp"] else "the images' own scale"
    return (
        f"the encoder {record['encoder']} ({marks}), with tiles of {record['tile_size']} pixels "
        f"at {scale}"
    )


def comparable(first: str | None, second: str | None) -> bool:
    """Tell whether features of these origins may be mixed.

    The identity decides, under whatever name. Files of the first format have only a mark of the
    weights, which later files bear too if that format would have held the same features.
    """
    a, b = (_ORIGIN.fullmatch(origin or "") for origin in (first, second))
    if not a or not b or a["tiles"] != b["tiles"]:
        return first == second
    if a["identity"] and b["identity"]:
        return a["identity"] == b["identity"]
    marks = a["weights"], b["weights"]
    return a["name"] == b["name"] and all(marks) and (marks[0] == marks[1] or "any" in marks)


def common_origin(origins: Iterable[str | None]) -> str | None:
    """Return the origin that stands for all of these, or None if they cannot be mixed."""
    # Features with an identity and no other mark are comparable with the fewest.
    distinct = sorted(
        set(origins), key=lambda o: ("weights " in str(o), "(ident" not in str(o), str(o))
    )
    mixable = all(comparable(*pair) for pair in combinations(distinct, 2))
    return distinct[0] if distinct and mixable else None


def read_record(path: str | Path) -> dict[str, Any]:
    """Return the attributes of a file, which only HDF5 has."""
    with open_arrays(Path(path), MAX_BYTES) as arrays:
        return dict(arrays.record)


def read_source(path: Path) -> tuple[str | None, bytes | None]:
    """Return the path of a file's scan, and its picture as a JPEG, if they lie beside the file."""
    with open_arrays(path, MAX_BYTES) as arrays:
        return source_of(arrays, path)


def source_of(arrays: Arrays, path: Path) -> tuple[str | None, bytes | None]:
    """Do the same for a file that is open."""
    if (digest := arrays.record.get("slide_digest")) is None:
        return source_inside(arrays)
    note, picture = source_files(path.resolve(), str(digest))
    return (
        os.fsdecode(note.read_bytes()) if note.is_file() else None,
        picture.read_bytes() if picture.is_file() else None,
    )


def source_files(path: Path, digest: str) -> tuple[Path, Path]:
    """Return where those two lie. The digest keeps them from another scan's features."""
    stem = path.parent / SOURCES / f"{path.stem}.{digest[:8]}"
    return Path(f"{stem}.txt"), Path(f"{stem}.jpg")


def read_thumbnails(paths: list[str], shapes: list[tuple[int, int]]) -> np.ndarray | None:
    """Return the slides of these shapes side by side and in small, if all have a picture."""
    from PIL import Image

    contents = [read_source(Path(path))[1] for path in paths]
    if not all(contents):
        return None
    pictures = [Image.open(io.BytesIO(content or b"")) for content in contents]
    return np.asarray(side_by_side_pictures(pictures, shapes, 1500), np.float32) / 255


def side_by_side_pictures(pictures: list[Any], shapes: list[tuple[int, int]], side: int) -> Any:
    """Lay pictures of slides of these shapes in a row, no longer than ``side`` and not enlarged."""
    from PIL import Image

    heights, widths = np.transpose(shapes)
    scale = max(picture.width / width for picture, width in zip(pictures, widths, strict=True))
    scale = min(scale, side / max(heights.max(), widths.sum()))
    edges, heights = (np.rint(scale * v).astype(int) for v in (np.r_[0, widths.cumsum()], heights))
    canvas = Image.new("RGB", (max(edges[-1], 1), max(heights.max(), 1)), "white")
    for picture, left, width, height in zip(pictures, edges, np.diff(edges), heights, strict=False):
        picture.draft("RGB", size := (max(width, 1), max(height, 1)))
        canvas.paste(picture.resize(size, Image.Resampling.BILINEAR), (left, 0))
    return canvas
