"""Where the tiles of a slide lie, as CLAM, TRIDENT and slideflow record it."""

from pathlib import Path
from typing import Any

import numpy as np
from scipy.spatial import KDTree

from skmipl.bags._array_files import open_arrays
from skmipl.bags._regions import Regions

INDEX_SUFFIX = ".index.npz"


def read_tiles(path: Path, n_tiles: int, max_bytes: float) -> Regions | None:
    """Return the squares of the instances in a file, or None if it has no coordinates."""
    # slideflow keeps centres in a file of their own; the others keep top left corners.
    centred = (index := path.with_suffix(INDEX_SUFFIX)).is_file()
    with open_arrays(index if centred else path, max_bytes) as arrays:
        if not centred and "coords" not in arrays.names:
            return None
        coords = arrays.get("coords" if "coords" in arrays.names else "arr_0")
        coords = coords if hasattr(coords, "dtype") else np.asarray(coords)
        if tuple(coords.shape) != (n_tiles, 2) or coords.dtype.kind not in "iuf":
            raise ValueError(
                f"its coordinates are {coords.dtype} of shape {coords.shape}, for {n_tiles} tiles"
            )
        corners, attributes = np.asarray(coords[:]), dict(getattr(coords, "attrs", {}))
    if not np.isfinite(corners).all():
        raise ValueError("its coordinates hold NaN or infinity")
    corners = corners[:, ::-1].round().astype(np.int64)  # from (x, y) to (top, left)
    side = int(attributes.get("patch_size_level0") or _spacing(corners, attributes))
    boxes = np.hstack([corners, corners + side]) - centred * (side // 2)
    height, width = boxes[:, 2:].max(axis=0).clip(1)
    shape = attributes.get("level0_height", height), attributes.get("level0_width", width)
    return Regions(boxes, shape)


def _spacing(corners: np.ndarray, attributes: dict[str, Any]) -> int:
    """Return the commonest step to the nearest tile. ``patch_size`` may be of another level."""
    distinct = np.unique(corners, axis=0)
    if len(distinct) == 1:
        return attributes.get("patch_size", 256)
    steps = KDTree(distinct).query(distinct, k=2, p=np.inf)[0][:, 1]
    values, counts = np.unique(steps, return_counts=True)
    return values[counts.argmax()]
