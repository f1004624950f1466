"""Where the tiles of a slide lie, as CLAM, TRIDENT, STAMP and slideflow record it."""

from pathlib import Path
from typing import Any

import numpy as np
from scipy.spatial import KDTree

from skmipl.bags._array_files import open_arrays
from skmipl.bags._regions import Regions


def read_tiles(path: Path, n_tiles: int, max_bytes: float) -> Regions | None:
    """Return the squares of the instances in a file, or None if it has no coordinates."""
    # slideflow keeps centres in an index; the others keep top left corners.
    indexes = [path.with_suffix(".index.npz"), path.with_suffix(".index.npy")]
    patches = path.parent.parent / "patches" / f"{path.stem}_patches.h5"
    for source in (p for p in (*indexes, path, patches) if p == path or p.is_file()):
        names = ["locations", "coords", "arr_0"] if (centred := source in indexes) else ["coords"]
        with open_arrays(source, max_bytes) as arrays:
            if name := next((name for name in names if name in arrays.names), None):
                corners, attributes = _read_coords(arrays.get(name), n_tiles)
                break
    else:
        return None
    side = attributes.get("patch_size_level0")
    if "um" in str(attributes.get("unit")) and {"tile_size_px", "tile_size_um"} <= set(attributes):
        side = attributes["tile_size_px"]  # STAMP records no size of the slide's own pixels
        corners = corners * (side / attributes["tile_size_um"])
    elif attributes.get("patch_level") == 0:
        side = side or attributes.get("patch_size")
    corners = corners[:, ::-1].round().astype(np.int64)  # from (x, y) to (top, left)
    side = int(side or _spacing(corners, attributes))
    boxes = np.hstack([corners, corners + side]) - centred * (side // 2)
    height, width = boxes[:, 2:].max(axis=0).clip(1)
    shape = attributes.get("level0_height", height), attributes.get("level0_width", width)
    return Regions(boxes, shape)


def _read_coords(coords: Any, n_tiles: int) -> tuple[np.ndarray, dict[str, Any]]:
    coords = coords if hasattr(coords, "dtype") else np.asarray(coords)
    if tuple(coords.shape) not in ((n_tiles, 2), (1, n_tiles, 2)) or coords.dtype.kind not in "iuf":
        raise ValueError(f"its coordinates are {coords.dtype} {coords.shape}, for {n_tiles} tiles")
    if not np.isfinite(corners := np.asarray(coords[:], np.float64).reshape(-1, 2)).all():
        raise ValueError("its coordinates hold NaN or infinity")
    return corners, {**coords.file.attrs, **coords.attrs} if hasattr(coords, "attrs") else {}


def _spacing(corners: np.ndarray, attributes: dict[str, Any]) -> int:
    """Return the commonest step to the nearest tile. ``patch_size`` may be of another level."""
    if len(distinct := np.unique(corners, axis=0)) == 1:
        return attributes.get("patch_size", 256)
    steps = KDTree(distinct).query(distinct, k=2, p=np.inf)[0][:, 1]
    values, counts = np.unique(steps, return_counts=True)
    return values[counts.argmax()]
