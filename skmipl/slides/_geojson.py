"""Evidence as tiles for QuPath."""

import colorsys
import json
from os import PathLike
from pathlib import Path
from typing import Any

from skmipl._utils.writing import write_whole
from skmipl.slides._evidence import SlideEvidence, evidence_by_slide, output_paths


def write_geojson(
    estimator: Any, X: Any, out: str | PathLike[str], *, overwrite: bool = False
) -> list[Path]:
    """Write the tiles of each slide with their evidence, for QuPath to import.

    A tile has the measurement "evidence <class>" for each class, and is classified as the one for
    which it has the most. Its corners are in pixels of the slide's finest level.

    Parameters
    ----------
    estimator : estimator
        A fitted classifier that has ``instance_scores``, alone or inside others.
    X : Bags
        Lazy bags with tile coordinates, from :func:`~skmipl.datasets.load_bag_folder`.
    out : path
        The folder in which to write ``<slide>.geojson``.
    overwrite : bool, default=False
        Whether to replace earlier files.

    Returns
    -------
    list of Path
        The files, one for each slide.

    Examples
    --------
    >>> import pathlib, tempfile
    >>> from PIL import Image
    >>> from torch import nn
    >>> from skmipl import MIPLClassifier, datasets, slides
    >>> folder = pathlib.Path((scratch := tempfile.TemporaryDirectory()).name)
    >>> for name in "orchid", "plum":
    ...     Image.new("RGB", (448, 224), name).save(folder / f"{name}.png")
    >>> _ = slides.extract_features(folder, folder, nn.AdaptiveAvgPool2d(1), mpp=None, verbose=0)
    >>> X = datasets.load_bag_folder(folder, None).data
    >>> model = MIPLClassifier(max_epochs=1).fit(X, ["a", "b"])
    >>> [path.name for path in slides.write_geojson(model, X, folder)]
    ['orchid.geojson', 'plum.geojson']
    >>> scratch.cleanup()
    """
    paths = output_paths(X, out, ".geojson", overwrite)
    for path, slide in zip(paths, evidence_by_slide(estimator, X), strict=True):
        collection = {"type": "FeatureCollection", "features": _tiles(slide)}
        write_whole(path, json.dumps(collection, separators=(",", ":"), allow_nan=False).encode())
    return paths


def _tiles(slide: SlideEvidence) -> list[dict[str, Any]]:
    names = [f"evidence {label}" for label in slide.classes]
    hues = (colorsys.hsv_to_rgb(0.618 * n % 1, 0.8, 0.85) for n in range(len(names)))
    kinds = [
        {"name": str(label), "color": [round(255 * part) for part in colour]}
        for label, colour in zip(slide.classes, hues, strict=True)
    ]
    tiles = []
    for (top, left, bottom, right), scores in zip(
        slide.regions.boxes.tolist(), slide.scores, strict=True
    ):
        ring = [[left, top], [right, top], [right, bottom], [left, bottom], [left, top]]
        properties = {
            "objectType": "tile",
            "classification": kinds[scores.argmax()],
            "measurements": {n: float(f"{s:.6g}") for n, s in zip(names, scores, strict=True)},
        }
        geometry = {"type": "Polygon", "coordinates": [ring]}
        tiles.append({"type": "Feature", "geometry": geometry, "properties": properties})
    return tiles
