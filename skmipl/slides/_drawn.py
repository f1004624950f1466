"""Regions that were drawn in QuPath, in place of the search for tissue."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image, ImageDraw

from skmipl._utils.files import MAX_BYTES, read_text
from skmipl._utils.ids import match_ids

_ENDINGS = ".geojson", ".json", ".geojson.gz"


def find_regions(given: Any, ids: list[str]) -> dict[str, Path]:
    """Return the file of each slide that has one, from a folder or a single file."""
    if not (path := Path(given).expanduser().absolute()).exists():
        raise FileNotFoundError(f"There is no folder of regions {str(given)!r}.")
    if path.is_file() and len(ids) == 1:
        return {ids[0]: path}
    names = {
        file: file.name[: -len(ending)]
        for file in (sorted(path.iterdir()) if path.is_dir() else [path])
        for ending in _ENDINGS
        if file.name.lower().endswith(ending)
    }
    files: dict[str, Path] = {}
    for file, row in zip(names, match_ids(names.values(), ids), strict=True):
        if row >= 0 and files.setdefault(ids[row], file) != file:
            raise ValueError(f"{files[ids[row]]} and {file.name} are both for {ids[row]!r}.")
    if not files:
        raise FileNotFoundError(
            f"{path} has regions for none of the slides. Expected files like {ids[0]}.geojson."
        )
    return files


def drawn_masks(path: Path, size: tuple[int, int], shape: tuple[int, ...]) -> tuple[Any, Any]:
    """Paint the annotations of a slide of this width and height: those wanted, and Ignore*.

    The first is None if all annotations are of the class Ignore*.
    """
    scale, (wanted, ignored) = np.divide(shape[::-1], size), np.zeros((2, *shape), bool)
    try:
        polygons = list(_polygons(json.loads(read_text(path, MAX_BYTES, None)), False))
        for rings, is_ignored in polygons:
            points = [np.array(ring, float)[:, :2] * scale - 0.5 for ring in rings]
            left, top = np.floor(points[0].min(axis=0)).clip(0, shape[::-1]).astype(int)
            right, bottom = (points[0].max(axis=0) + 2).clip([left, top], shape[::-1]).astype(int)
            pen = ImageDraw.Draw(part := Image.new("1", (right - left, bottom - top)))
            for number, ring in enumerate(points):  # the later rings are holes
                pen.polygon(np.rint(ring - [left, top]).ravel().tolist(), fill=number == 0)
            (ignored if is_ignored else wanted)[top:bottom, left:right] |= np.array(part, bool)
    except (AttributeError, IndexError, KeyError, TypeError, ValueError) as error:
        raise ValueError(f"{path.name} is not GeoJSON as QuPath exports it ({error})") from error
    if ignored.any() and all(is_ignored for _, is_ignored in polygons):
        return None, ignored
    if not (wanted & ~ignored).any():
        raise ValueError(f"{path.name} has no annotation with an area on it")
    return wanted, ignored


def _polygons(item: Any, is_ignored: bool) -> Iterator[tuple[list[Any], bool]]:
    if isinstance(item, list):
        for member in item:
            yield from _polygons(member, is_ignored)
    elif item["type"] == "Feature":
        properties = item.get("properties") or {}
        kind = properties.get("classification") or {}
        name = kind.get("name", "") if isinstance(kind, dict) else kind
        if properties.get("objectType") not in ("cell", "detection") and item["geometry"]:
            yield from _polygons(item["geometry"], str(name).lower().rstrip("*") == "ignore")
    elif item["type"] in ("Polygon", "MultiPolygon"):
        several = item["coordinates"] if item["type"] == "MultiPolygon" else [item["coordinates"]]
        yield from ((rings, is_ignored) for rings in several if rings)
    else:  # points and lines have neither
        yield from _polygons(item.get("features") or item.get("geometries") or [], is_ignored)
