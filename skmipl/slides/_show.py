"""Show a model's evidence on the slides of a cohort."""

import pickle
from os import PathLike
from pathlib import Path
from tempfile import TemporaryFile
from typing import Any

from skmipl._utils import rules as rule
from skmipl._utils.parallel import progress, showing_progress
from skmipl._utils.unwrap import unwrap
from skmipl.bags import Bags
from skmipl.slides._evidence import (
    SlideEvidence,
    best_rows,
    evidence_by_slide,
    explain,
    output_paths,
)
from skmipl.slides._pictures import SlidePictures

_RULES = {
    "n_classes": rule.POSITIVE_INT,
    "n_tiles": rule.NON_NEGATIVE_INT,
    "alpha": rule.PROBABILITY,
}


def write_geojson(
    estimator: Any, X: Any, out: str | PathLike[str], *, slides: Any = None, overwrite: bool = False
) -> list[Path]:
    """Write the tiles of each slide with their evidence, for QuPath to import.

    A tile has the measurement "evidence <class>" for each class. It is classified only where the
    model's ``predict_instances`` would give it a class, which is one predicted for its bag. Its
    corners are in pixels of the finest level, counted from the scanned part as QuPath counts them.

    Parameters
    ----------
    estimator : estimator
        A fitted classifier that has ``instance_scores``, alone or inside others.
    X : Bags
        Lazy bags with tile coordinates, from :func:`~skmipl.datasets.load_bag_folder`.
    out : path
        The folder in which to write ``<slide>.geojson``.
    slides : path, default=None
        The folder of the scans, if another tool extracted the features. STAMP's coordinates need
        their scale, and those of MRXS and SCN files their margins.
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
        slide.write_geojson(path, slides=slides)
    return paths


def write_heatmaps(
    estimator: Any,
    X: Any,
    out: str | PathLike[str],
    *,
    n_classes: int = 3,
    n_tiles: int = 4,
    cmap: Any = None,
    alpha: float = 0.7,
    limits: tuple[float, float] | None = None,
    slides: Any = None,
    overwrite: bool = False,
    verbose: int = 0,
) -> list[Path]:
    """Draw the evidence over each slide, above the tiles that hold the most of it.

    Parameters
    ----------
    estimator : estimator
        A fitted classifier that has ``instance_scores``, alone or inside others.
    X : Bags
        Lazy bags with tile coordinates, from :func:`~skmipl.datasets.load_bag_folder`.
    out : path
        The folder in which to write ``<slide>.png``, and each class's tiles at full resolution, as
        ``<slide>.tiles/<number of the class>-<class>-<rank>.png``.
    n_classes : int, default=3
        The number of classes in a picture, the likeliest first.
    n_tiles : int, default=4
        The number of tiles for each class. They need the scans, and the ``slides`` extra.
    cmap : str or Colormap, default=None
        The colours of the evidence. By default "viridis" over a stained slide.
    alpha : float, default=0.7
        The opacity of the strongest evidence.
    limits : (float, float), default=None
        The ends of the colour scale. By default all slides of this call share one that suits them.
    slides : path, default=None
        The folder of the scans, if they have moved or another tool extracted the features.
    overwrite : bool, default=False
        Whether to replace earlier files.
    verbose : int, default=0
        1 shows a progress bar.

    Returns
    -------
    list of Path
        The pictures, one for each slide.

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
    >>> [path.name for path in slides.write_heatmaps(model, X[:1], folder / "maps", n_tiles=1)]
    ['orchid.png']
    >>> scratch.cleanup()
    """
    rule.check_arguments("write_heatmaps", _RULES, locals())
    paths = output_paths(X, out, ".png", overwrite)
    style = {"n_classes": n_classes, "n_tiles": n_tiles, "cmap": cmap, "alpha": alpha}
    # The common scale is known only at the end, and a cohort's evidence may not fit in memory.
    with showing_progress(bool(verbose)), TemporaryFile() as waiting:
        peaks = []
        for slide in progress(evidence_by_slide(estimator, X), "Evidence", total=len(paths)):
            pickle.dump(slide, waiting)
            peaks.append(slide.peak)
        waiting.seek(0)
        limits = limits or SlideEvidence.limits_for(peaks)
        for path in progress(paths, "Heatmaps", unit="slide"):
            pickle.load(waiting).write_heatmap(path, limits=limits, slides=slides, **style)
    return paths


def most_telling_tiles(
    estimator: Any, X: Any, index: int = 0, *, n_tiles: int = 4, slides: Any = None
) -> dict[Any, list[Any]]:
    """Read the tiles of one bag that speak most for each class, at the slide's full resolution.

    Parameters
    ----------
    estimator : estimator
        A fitted classifier that has ``instance_scores``, alone or inside others.
    X : Bags
        Lazy bags with tile coordinates, from :func:`~skmipl.datasets.load_bag_folder`.
    index : int, default=0
        The position of the bag.
    n_tiles : int, default=4
        The number of tiles for each class.
    slides : path, default=None
        The folder of the scans, if they have moved or another tool extracted the features.

    Returns
    -------
    dict
        For each class, a list of Pillow images, the most telling first.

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
    >>> [tile.size for tile in slides.most_telling_tiles(model, X)["a"]]
    [(224, 224), (224, 224)]
    >>> scratch.cleanup()
    """
    rule.POSITIVE_INT.check("n_tiles", n_tiles, "most_telling_tiles")
    pictures = SlidePictures(bag := X[[index]] if isinstance(X, Bags) else X, slides)
    best = best_rows(explain(estimator, bag)[0], n_tiles)
    tiles = iter(pictures.tiles(best.ravel().tolist(), None))
    classes = unwrap(estimator)[0].classes_.tolist()
    return {label: [next(tiles) for _ in rows] for label, rows in zip(classes, best, strict=True)}
