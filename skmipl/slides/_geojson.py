"""Evidence as tiles for QuPath."""

import colorsys
import json
from pathlib import Path
from typing import Any

import numpy as np
from sklearn.utils import gen_batches

from skmipl._utils.messages import option
from skmipl._utils.writing import writing_whole
from skmipl.slides._pictures import SlideFile

_RING = [1, 0, 3, 0, 3, 2, 1, 2, 1, 0]  # x and y of five corners, from top, left, bottom and right
_TILE = (
    '{"type":"Feature","geometry":{"type":"Polygon","coordinates":[[[%d,%d],[%d,%d],[%d,%d],'
    '[%d,%d],[%d,%d]]]},"properties":{"objectType":"tile",%s"measurements":{'
)


def save_geojson(path: Path, slide: Any, slides: Any) -> None:
    """Write a SlideEvidence. Filling one pattern is many times faster than dumping dicts."""
    if not np.isfinite(slide.scores).all():
        raise ValueError(f"The evidence of {slide.name!r} holds NaN or infinity.")
    rings = _as_qupath_counts(slide, slides)[:, _RING]
    names = (json.dumps(f"evidence {label}").replace("%", "%%") for label in slide.classes)
    pattern = _TILE + ",".join(f"{name}:%.6g" for name in names) + "}}}"
    kinds = [*map(_classification, range(len(slide.classes)), slide.classes), ""]
    with writing_whole(path) as partial, partial.open("w", encoding="ascii") as file:
        file.write('{"type":"FeatureCollection","features":[')
        for rows in gen_batches(len(rings), 4096):
            columns = (values[rows].tolist() for values in (rings, slide.labels, slide.scores))
            tiles = (pattern % (*r, kinds[k], *s) for r, k, s in zip(*columns, strict=True))
            file.write("," * bool(rows.start) + ",".join(tiles))
        file.write("]}")


def _classification(number: int, label: Any) -> str:
    colour = [round(255 * part) for part in colorsys.hsv_to_rgb(0.618 * number % 1, 0.8, 0.85)]
    return f'"classification":{json.dumps({"name": str(label), "color": colour})},'


def _as_qupath_counts(slide: Any, slides: Any) -> np.ndarray:
    """Return the boxes in the scan's pixels, without the margin that QuPath leaves out."""
    if (file := SlideFile(slide.path, slide.regions, slides)).offset is not None:
        return slide.regions.boxes
    try:
        with file.open_scan() as scan:
            left, top = scan.bounds[:2]
            return file.on_scan(slide.regions.boxes, scan) - [top, left] * 2
    except (FileNotFoundError, ImportError, ValueError) as error:
        if not file.unit:  # most scans have no margin
            return slide.regions.boxes
        raise ValueError(
            f"The tiles of {slide.name!r} cannot be placed: their coordinates are micrometres, and "
            f"only the scan has the scale. Pass its folder as {option('slides')} ({error})."
        ) from error
