"""Evidence over the slide, and the tiles behind it."""

from pathlib import Path
from typing import Any

import numpy as np

from skmipl._utils.writing import writing_whole
from skmipl.bags._origin import side_by_side_pictures

_DPI, _WIDTH, _MAP, _TITLE, _GAP = 130, 4.5, 3.7, 0.4, 0.08  # in inches, but for the first
_QUICKLY = {"compress_level": 1}  # tissue hardly compresses


def save_heatmap(
    path: Path, slide: Any, picture: Any, tiles: list[list[Any]], n_classes: int, *style: Any
) -> None:
    """Draw a SlideEvidence with a column for each of the likeliest classes, and its tiles below.

    The style is the limits, the colour map and the opacity.
    """
    from matplotlib.figure import Figure

    from skmipl.inspection import EvidenceDisplay

    (limits, cmap, alpha), shape = style, slide.regions.image_shape
    if picture is not None:
        picture = side_by_side_pictures([picture], [shape], round(1.2 * _MAP * _DPI))
        picture = np.asarray(picture, np.float32) / 255
    columns, n_tiles = np.argsort(-slide.proba)[:n_classes], max(map(len, tiles))
    tall, cell = _MAP * np.clip(np.divide(*shape), 0.35, 1.2), (_WIDTH - _GAP) / max(n_tiles, 2)
    below = _GAP + cell * bool(n_tiles) + _GAP
    # Placed by hand, since a layout engine takes longer than the drawing.
    size = _WIDTH * len(columns), below + tall + _TITLE
    figure, unit = Figure(size, _DPI), np.tile(size, 2)
    for number, column in enumerate(columns):
        left, values = number * _WIDTH + _GAP, slide.scores[:, column]
        title = f"Evidence for {slide.classes[column]} (p = {slide.proba[column]:.2f})"
        display = EvidenceDisplay(values, slide.regions, picture, limits, title, cmap, alpha)
        display.plot(figure.add_axes(tuple([left, below, _MAP - 0.1, tall] / unit)))
        for rank, tile in enumerate(tiles[column]):
            small = tile.resize((round((cell - _GAP) * _DPI),) * 2)
            x, y = round((left + rank * cell) * _DPI), round(_GAP * _DPI)
            figure.figimage(np.asarray(small), x, y)
    with writing_whole(path) as partial:
        figure.savefig(partial, format="png", dpi=_DPI, pil_kwargs=_QUICKLY)


def save_tiles(folder: Path, classes: list[Any], tiles: list[list[Any]]) -> list[Path]:
    """Write the tiles of each class under names that any system allows."""
    paths = []
    for number, (label, own) in enumerate(zip(classes, tiles, strict=True), 1):
        name = "".join(c if c.isalnum() else "_" for c in str(label))[:40]
        for rank, tile in enumerate(own, 1):
            paths.append(folder / f"{number}-{name}-{rank}.png")
            with writing_whole(paths[-1]) as partial:
                tile.save(partial, "PNG", **_QUICKLY)
    return paths
