"""What a file of features records about how they were made."""

import io
import re
from collections.abc import Iterable, Mapping
from itertools import combinations
from pathlib import Path
from typing import Any

import numpy as np

from skmipl._utils.files import MAX_BYTES
from skmipl.bags._array_files import open_arrays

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
        return dict(getattr(arrays.names, "attrs", {}))


def read_thumbnails(paths: list[str], shapes: list[tuple[int, int]]) -> np.ndarray | None:
    """Return the slides of these shapes side by side and in small, if their files hold them."""
    contents = []
    for path in paths:
        with open_arrays(Path(path), MAX_BYTES) as arrays:
            if describe_origin(getattr(arrays.names, "attrs", {})) is None:
                return None
            contents.append(arrays.get("thumbnail")[:].tobytes())
    import PIL.Image

    pillow, (heights, widths) = PIL.Image, np.transpose(shapes)
    scale = 1500 / max(heights.max(), widths.sum())
    edges, heights = (np.ceil(scale * v).astype(int) for v in (np.r_[0, widths.cumsum()], heights))
    canvas = pillow.new("RGB", (edges[-1], heights.max()), "white")
    for content, left, width, height in zip(contents, edges, np.diff(edges), heights, strict=False):
        canvas.paste(pillow.open(io.BytesIO(content)).resize((max(width, 1), height)), (left, 0))
    return np.asarray(canvas, np.float32) / 255
