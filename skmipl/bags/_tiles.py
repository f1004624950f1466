"""Where the tiles of a slide lie, as CLAM, TRIDENT, STAMP and slideflow record it."""

from pathlib import Path
from typing import Any

import numpy as np

from skmipl.bags._array_files import Arrays, open_arrays
from skmipl.bags._regions import Regions

_FRAME = {"bounds_x", "bounds_y", "unit", "tile_size_um", "tile_size_px"}
_SIZES = {"patch_level", "patch_size", "patch_size_level0", "patch_height_level0"}
_SIZES |= {"bounds_width", "bounds_height", "level0_width", "level0_height"}


def read_tiles(path: Path, n_tiles: int, max_bytes: float) -> Regions | None:
    """Return the boxes of the instances in a file, or None if it has no coordinates."""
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
    (left, top), side = _offset(attributes) or (0, 0), attributes.get("patch_size_level0")
    if mpp := _unit(attributes):
        corners, side = corners / mpp, round(attributes.get("tile_size_um", 0) / mpp)
    elif attributes.get("patch_level") == 0:
        side = side or attributes.get("patch_size")
    corners = corners[:, ::-1].round().astype(np.int64) - [top, left]  # from (x, y)
    side = int(side or _spacing(corners, attributes))
    sides = int(attributes.get("patch_height_level0", side)), side
    boxes = np.hstack([corners, corners + sides]) - centred * (side // 2)
    height, width = (
        attributes.get(f"bounds_{name}", attributes.get(f"level0_{name}", end))
        for name, end in zip(("height", "width"), boxes[:, 2:].max(axis=0).clip(1), strict=True)
    )
    return Regions(boxes, (height, width))


def frame_of(arrays: Arrays) -> tuple[tuple[int, int] | None, float | None]:
    """Tell how an open file's regions lie on its scan.

    Return the x and y at which they begin, if the file records the scanned part, and their
    micrometres per pixel, if those pixels are not the scan's own.
    """
    attributes = _attributes(arrays.get("coords"), _FRAME) if "coords" in arrays.names else {}
    return _offset(attributes), _unit(attributes)


def _offset(attributes: dict[str, Any]) -> tuple[int, int] | None:
    if "bounds_x" not in attributes:
        return None
    return int(attributes["bounds_x"]), int(attributes["bounds_y"])


def _unit(attributes: dict[str, Any]) -> float | None:
    """STAMP records micrometres, and no size of the slide's own pixels. Its tiles' stand in."""
    if "um" not in str(attributes.get("unit")):
        return None
    sized = {"tile_size_px", "tile_size_um"} <= set(attributes)
    return float(attributes["tile_size_um"] / attributes["tile_size_px"]) if sized else 1.0


def _attributes(coords: Any, wanted: set[str]) -> dict[str, Any]:
    """Read no more than is wanted, since each takes as long as the coordinates themselves."""
    holders = (coords.file.attrs, coords.attrs) if hasattr(coords, "attrs") else ()
    return {name: holder[name] for holder in holders for name in wanted & set(holder)}


def _read_coords(coords: Any, n_tiles: int) -> tuple[np.ndarray, dict[str, Any]]:
    coords = coords if hasattr(coords, "dtype") else np.asarray(coords)
    if tuple(coords.shape) not in ((n_tiles, 2), (1, n_tiles, 2)) or coords.dtype.kind not in "iuf":
        raise ValueError(f"its coordinates are {coords.dtype} {coords.shape}, for {n_tiles} tiles")
    if not np.isfinite(corners := np.asarray(coords[:], np.float64).reshape(-1, 2)).all():
        raise ValueError("its coordinates hold NaN or infinity")
    return corners, _attributes(coords, _FRAME | _SIZES)


def _spacing(corners: np.ndarray, attributes: dict[str, Any]) -> int:
    """Return the commonest step to the nearest tile. ``patch_size`` may be of another level."""
    from scipy.spatial import KDTree

    if len(distinct := np.unique(corners, axis=0)) == 1:
        return attributes.get("patch_size", 256)
    steps = KDTree(distinct).query(distinct, k=2, p=np.inf)[0][:, 1]
    values, counts = np.unique(steps, return_counts=True)
    return values[counts.argmax()]
