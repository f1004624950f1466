"""What a file of features records about how they were made."""

import io
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from skmipl._utils.files import MAX_BYTES
from skmipl.bags._array_files import open_arrays


def describe_origin(record: Mapping[str, Any]) -> str | None:
    """Name all that must be equal for features to be comparable, if it is recorded."""
    if not {"encoder", "encoder_weights", "mpp", "tile_size"} <= set(record):
        return None
    scale = f"{record['mpp']:g} µm per pixel" if record["mpp"] else "the images' own scale"
    return (
        f"the encoder {record['encoder']} (weights {record['encoder_weights']}), with tiles of "
        f"{record['tile_size']} pixels at {scale}"
    )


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
