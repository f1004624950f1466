"""Evidence over the slide, and the tiles behind it."""

import io
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
from tqdm.auto import tqdm

from skmipl._utils import rules as rule
from skmipl._utils.messages import name_items, warn
from skmipl._utils.writing import write_whole
from skmipl.bags._origin import read_record
from skmipl.inspection import EvidenceDisplay
from skmipl.inspection._evidence import scale_of, thumbnail_of
from skmipl.slides._evidence import SlideEvidence, evidence_by_slide, output_paths, slide_ids
from skmipl.slides._slide import Slide, is_slide

_RULES = {
    "n_classes": rule.POSITIVE_INT,
    "n_tiles": rule.NON_NEGATIVE_INT,
    "alpha": rule.PROBABILITY,
}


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
    slide_ids(X)
    parts = list(evidence_by_slide(estimator, X[[index]]))
    tiles = read_best_tiles(parts, range(len(parts[0].classes)), n_tiles, slides)
    return dict(zip(parts[0].classes, tiles, strict=True))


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
    paths, without = output_paths(X, out, ".png", overwrite), []
    if limits is None:
        extremes = [scale_of(slide.scores) for slide in evidence_by_slide(estimator, X)]
        # The strongest tile of one slide should not wash out all the others.
        limits = scale_of(np.quantile(np.abs(extremes), 0.75, axis=0) * [-1, 1])
    bar = tqdm(paths, "Heatmaps", unit="slide", disable=not verbose)
    for path, slide in zip(bar, evidence_by_slide(estimator, X), strict=True):
        try:
            tiles = read_best_tiles([slide], range(len(slide.classes)), n_tiles, slides)
        except FileNotFoundError:
            tiles = [[] for _ in slide.classes]
            without.append(path.stem)
        except ValueError as error:
            tiles = [[] for _ in slide.classes]
            warn(f"The tiles of {path.stem!r} are not shown, as its scan cannot be read: {error}.")
        _write_tiles(path.with_suffix(".tiles"), slide.classes, tiles)
        picture, columns = _picture_of(slide, slides), np.argsort(-slide.proba)[:n_classes]
        displays = [
            EvidenceDisplay(slide.scores[:, c], slide.regions, picture, limits, title, cmap, alpha)
            for c in columns
            for title in [f"Evidence for {slide.classes[c]} (p = {slide.proba[c]:.2f})"]
        ]
        write_whole(path, draw_panels(displays, [tiles[c] for c in columns], "png", dpi=130))
    if without:
        warn(
            f"The scans of the {name_items('slide', without)} were not found, so their tiles are "
            "not shown. Pass their folder as slides=."
        )
    return paths


def read_best_tiles(
    parts: list[SlideEvidence], columns: Any, count: int, slides: Any
) -> list[list[Any]]:
    """Return, for each of some classes, the pictures of the best tiles on any of these slides."""
    owners = np.concatenate([np.full(len(part.scores), n) for n, part in enumerate(parts)])
    scores = np.concatenate([part.scores for part in parts])
    boxes = np.concatenate([part.regions.boxes for part in parts])
    best = [np.argsort(-scores[:, column], kind="stable")[:count].tolist() for column in columns]
    wanted, pictures = {row for rows in best for row in rows}, {}
    for owner in {owners[row] for row in wanted}:
        with Slide(_find_scan(parts[owner].path, slides)) as scan:
            for row in (row for row in wanted if owners[row] == owner):
                top, left, bottom, right = boxes[row].tolist()
                size = right - left, bottom - top
                pictures[row] = scan.read(left, top, size, size)
    return [[pictures[row] for row in rows] for rows in best]


def draw_panels(
    displays: list[EvidenceDisplay], tiles: list[list[Any]], kind: str, dpi: int
) -> bytes:
    """Return a picture file with a column for each display, and its tiles below."""
    regions, n_tiles = displays[0].regions, max(map(len, tiles))
    aspect = 0.5 if regions is None else np.clip(np.divide(*regions.image_shape), 0.35, 1.2)
    heights = [3.7 * aspect + 0.5, *[4.2 / max(n_tiles, 2)] * bool(n_tiles)]
    import matplotlib.figure

    make = matplotlib.figure.Figure
    figure = make((4.5 * len(displays), sum(heights)), layout="constrained")
    grid = figure.add_gridspec(len(heights), len(displays), height_ratios=heights, wspace=0.06)
    for column, (display, own) in enumerate(zip(displays, tiles, strict=True)):
        display.plot(figure.add_subplot(grid[0, column]))
        cells = grid[1, column].subgridspec(1, n_tiles) if own else []
        for cell, tile in zip(cells, own, strict=False):
            figure.add_subplot(cell, xticks=[], yticks=[]).imshow(tile)
    figure.savefig(content := io.BytesIO(), format=kind, dpi=dpi)
    return content.getvalue()


def _write_tiles(folder: Path, classes: list[Any], tiles: list[list[Any]]) -> None:
    for number, (label, own) in enumerate(zip(classes, tiles, strict=True), 1):
        name = "".join(c if c.isalnum() else "_" for c in str(label))[:40]
        for rank, tile in enumerate(own, 1):
            tile.save(content := io.BytesIO(), "PNG")
            write_whole(folder / f"{number}-{name}-{rank}.png", content.getvalue())


def _find_scan(features: Path, slides: Any) -> Path:
    recorded = Path(read_record(features).get("slide", ""))
    if slides is None:
        places = [recorded]
    else:
        folder = Path(slides).expanduser()
        alike = (p for p in folder.iterdir() if p.stem == features.stem and is_slide(p))
        places = [folder / recorded.name, *sorted(alike)]
    if (scan := next(filter(Path.is_file, places), None)) is None:
        raise FileNotFoundError(
            f"The scan of {features.stem!r} was not found. Pass its folder as slides=."
        )
    return scan


def _picture_of(slide: SlideEvidence, slides: Any) -> np.ndarray | None:
    """Take the thumbnail in the file, or else read the part of the scan that has tiles."""
    if (picture := thumbnail_of(slide.bag)) is not None or slides is None:
        return picture
    try:
        with Slide(_find_scan(slide.path, slides)) as scan:
            height, width = slide.regions.image_shape
            whole = scan.overview(max(1, max(height, width) / 1500))
            box = 0, 0, whole.width * width / scan.width, whole.height * height / scan.height
            return np.asarray(whole.crop(box), np.float32) / 255
    except (FileNotFoundError, ValueError):
        return None
