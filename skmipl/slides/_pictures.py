"""From a file of features back to the pixels of its scan."""

import glob
import io
from collections.abc import Iterable, Iterator
from itertools import chain
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from skmipl._utils.messages import option
from skmipl.bags import Bags, Regions
from skmipl.bags._origin import read_record, read_source, side_by_side_pictures
from skmipl.bags._tiles import read_frame
from skmipl.slides._finding import slide_id
from skmipl.slides._scale import recorded_scale
from skmipl.slides._slide import PICTURES, SCANS, TIFFS, Slide, on_white, scan_digest


class SlidePictures:
    """The pictures behind one bag of tiles: its slides in small, and any of its tiles.

    Parameters
    ----------
    bag : Bags of length 1
        A bag with tile coordinates, from :func:`~skmipl.datasets.load_bag_folder`.
    slides : path, default=None
        The folder of the scans, if they have moved or another tool extracted the features.

    Examples
    --------
    >>> import pathlib, tempfile
    >>> from PIL import Image
    >>> from torch import nn
    >>> from skmipl import datasets, slides
    >>> folder = pathlib.Path((scratch := tempfile.TemporaryDirectory()).name)
    >>> Image.new("RGB", (448, 224), "orchid").save(folder / "a.png")
    >>> _ = slides.extract_features(folder, folder, nn.AdaptiveAvgPool2d(1), mpp=None, verbose=0)
    >>> pictures = slides.SlidePictures(datasets.load_bag_folder(folder, None).data)
    >>> [tile.size for tile in pictures.tiles([0, 1], side=64)]
    [(64, 64), (64, 64)]
    >>> scratch.cleanup()
    """

    def __init__(self, bag: Bags, slides: str | PathLike[str] | None = None) -> None:
        self._parts, self._slides = files_and_regions(bag), slides

    @property
    def mpp(self) -> float | None:
        """The micrometres per pixel of the bag's regions, if its slides record the same."""
        scales = [
            read_frame(path)[1] or read_record(path).get("slide_mpp", 0) for path, _ in self._parts
        ]
        return float(scales[0]) if min(scales) > 0.98 * max(scales) else None

    def overview(self, side: int = 1000) -> bytes | None:
        """Return the bag's slides side by side, as its regions lay them.

        Parameters
        ----------
        side : int, default=1000
            The longer side of the picture is at most this.

        Returns
        -------
        bytes or None
            A JPEG file, or None if a slide has neither a stored picture nor a scan at hand.
        """
        pictures = [read_overview(*part, self._slides, side) for part in self._parts]
        if any(picture is None for picture in pictures):
            return None
        shapes = [regions.image_shape for _, regions in self._parts]
        return as_jpeg(side_by_side_pictures(pictures, shapes, side))

    def tiles(self, instances: Iterable[int], side: int | None = 224) -> list[Image.Image]:
        """Read some tiles from the scans.

        Parameters
        ----------
        instances : sequence of int
            Their positions in the bag.
        side : int or None, default=224
            The side of each picture. None keeps the pixels of the finest level.

        Returns
        -------
        list of Pillow images
            The tiles, in that order. A scan that is absent gives a ``FileNotFoundError``, and one
            that is damaged or has been replaced a ``ValueError``.
        """
        wanted, pictures, start = list(instances), dict[int, Image.Image](), 0
        for path, regions in self._parts:
            if own := sorted({n for n in wanted if start <= n < start + len(regions)}):
                boxes = regions.boxes[np.subtract(own, start)]
                pictures |= zip(own, read_tiles_of(path, boxes, side, self._slides), strict=True)
            start += len(regions)
        return [pictures[n] for n in wanted]


def files_and_regions(bag: Any) -> list[tuple[Path, Regions]]:
    """Return each file of a bag with the places of its tiles."""
    if not isinstance(bag, Bags) or bag.paths is None:
        raise ValueError("X must be the lazy bags of load_bag_folder, which know their slides.")
    files = bag._files()
    if (regions := Bags._over(files, files.sizes).regions) is None:
        raise ValueError(f"There are no tile coordinates in {', '.join(files.paths)}.")
    return list(zip(map(Path, files.paths), regions, strict=True))


def open_scan(features: Path, slides: Any) -> Slide:
    """Open the scan that a file of features was made from, and no other of its name."""
    record, other = read_record(features), None
    for path in filter(Path.is_file, _places(features, slides)):
        same_size = record.get("slide_bytes", path.stat().st_size) == path.stat().st_size
        if same_size and record.get("slide_digest") in (None, scan_digest(path)):
            return Slide(path)
        other = path
    if other:
        raise ValueError(f"{other} is not the scan that {features.name} was made from")
    raise FileNotFoundError(
        f"The scan of {features.stem!r} was not found. Pass its folder as {option('slides')}."
    )


def _places(features: Path, slides: Any) -> Iterator[Path]:
    recorded = Path(read_source(features)[0] or "")
    if slides is None:
        yield recorded
        return
    folder, stem = Path(slides).expanduser(), glob.escape(features.stem)
    yield folder / recorded.name
    for search in folder.glob, folder.rglob:
        alike = [path for path in search(f"{stem}.*") if slide_id(path) == features.stem]
        for kind in SCANS, TIFFS, PICTURES:
            yield from sorted(path for path in alike if path.suffix.lower() in kind)
        series = chain(
            search(f"{stem}/*"), folder.glob("*") if folder.name == features.stem else ()
        )
        yield from sorted(path for path in series if path.suffix.lower() in (".dcm", ""))


def on_scan(features: Path, boxes: Any, scan: Slide) -> np.ndarray:
    """Return the top, left, bottom and right of regions in pixels of a scan's finest level."""
    (left, top), mpp = read_frame(features)[0] or (0, 0), read_frame(features)[1]
    if mpp:
        if (scale := recorded_scale(scan.reader)) is None:
            raise ValueError("its coordinates are micrometres, and its scan records no scale")
        boxes = np.rint(np.multiply(boxes, mpp) / ([scale.down, scale.across] * 2))
    return np.add(boxes, [top, left] * 2).astype(np.int64)


def read_tiles_of(features: Path, boxes: Any, side: int | None, slides: Any) -> list[Image.Image]:
    """Read some regions of a file's scan, at this side or else in full."""
    with open_scan(features, slides) as scan:
        pictures = []
        for top, left, bottom, right in on_scan(features, boxes, scan).tolist():
            extent = right - left, bottom - top
            pixels = scan.read((left, top, *extent), (side, side) if side else extent)
            pictures.append(Image.fromarray(pixels))
        return pictures


def read_overview(features: Path, regions: Regions, slides: Any, side: int) -> Any:
    """Take the picture beside a file, or else read the part of the scan that its regions span."""
    if (content := read_source(features)[1]) is not None:
        return Image.open(io.BytesIO(content))
    try:
        with open_scan(features, slides) as scan:
            top, left, bottom, right = on_scan(
                features, [0, 0, *regions.image_shape], scan
            ).tolist()
            box = left, top, right - left, bottom - top
            return on_white(scan.overview(max(1, max(box[2:]) / side), box)[0])
    except (FileNotFoundError, ValueError):
        return None


def as_jpeg(picture: Image.Image) -> bytes:
    """Return the content of a file."""
    picture.save(content := io.BytesIO(), "JPEG", quality=85)
    return content.getvalue()
