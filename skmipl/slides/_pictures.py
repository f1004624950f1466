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

from skmipl._utils.files import MAX_BYTES
from skmipl._utils.messages import option
from skmipl.bags import Bags, Regions
from skmipl.bags._array_files import open_arrays
from skmipl.bags._origin import side_by_side_pictures, source_of
from skmipl.bags._regions import side_by_side
from skmipl.bags._tiles import frame_of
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
        self._files = [SlideFile(*part, slides) for part in files_and_regions(bag)]

    @property
    def regions(self) -> Regions:
        """Where the bag's tiles lie, with its slides side by side."""
        return side_by_side([file.regions for file in self._files])

    @property
    def mpp(self) -> float | None:
        """The micrometres per pixel of the bag's regions, if its slides record the same."""
        scales = [file.unit or file.record.get("slide_mpp", 0) for file in self._files]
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
        pictures = [file.overview(side) for file in self._files]
        if any(picture is None for picture in pictures):
            return None
        if len(pictures) == 1 and max(pictures[0].size) <= side and self._files[0].picture:
            return self._files[0].picture
        shapes = [file.regions.image_shape for file in self._files]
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
        for file in self._files:
            if own := sorted({n for n in wanted if start <= n < start + len(file.regions)}):
                pictures |= zip(own, file.tiles(np.subtract(own, start), side), strict=True)
            start += len(file.regions)
        return [pictures[n] for n in wanted]


def files_and_regions(bag: Any) -> list[tuple[Path, Regions]]:
    """Return each file of a bag with the places of its tiles."""
    if not isinstance(bag, Bags) or bag.paths is None:
        raise ValueError("X must be the lazy bags of load_bag_folder, which know their slides.")
    files = bag._files()
    if (regions := Bags._over(files, files.sizes).regions) is None:
        raise ValueError(f"There are no tile coordinates in {', '.join(files.paths)}.")
    return list(zip(map(Path, files.paths), regions, strict=True))


class SlideFile:
    """A file of features, with what it knows of its scan."""

    def __init__(self, path: Path, regions: Regions, slides: Any) -> None:
        self.path, self.regions, self._slides = path, regions, slides
        with open_arrays(path, MAX_BYTES) as arrays:
            stored = arrays.record
            wanted = set(stored) & {"slide_mpp", "slide_bytes", "slide_digest"}
            self.record = {name: stored[name] for name in wanted}
            self.offset, self.unit = frame_of(arrays)
            self._recorded, self.picture = source_of(arrays, path)

    def open_scan(self) -> Slide:
        """Open the scan that the file was made from, and no other of its name."""
        other = None
        for path in filter(Path.is_file, self._places()):
            found = {"slide_bytes": path.stat().st_size, "slide_digest": scan_digest(path)}
            if all(self.record.get(name, value) == value for name, value in found.items()):
                return Slide(path)
            other = path
        if other:
            raise ValueError(f"{other} is not the scan that {self.path.name} was made from")
        raise FileNotFoundError(
            f"The scan of {self.path.stem!r} was not found. Pass its folder as {option('slides')}."
        )

    def _places(self) -> Iterator[Path]:
        recorded, name = Path(self._recorded or ""), self.path.stem
        if self._slides is None:
            yield recorded
            return
        folder, stem = Path(self._slides).expanduser(), glob.escape(name)
        yield folder / recorded.name
        for search in folder.glob, folder.rglob:
            alike = [path for path in search(f"{stem}.*") if slide_id(path) == name]
            for kind in SCANS, TIFFS, PICTURES:
                yield from sorted(path for path in alike if path.suffix.lower() in kind)
            series = chain(search(f"{stem}/*"), folder.glob("*") if folder.name == name else ())
            yield from sorted(path for path in series if path.suffix.lower() in (".dcm", ""))

    def on_scan(self, boxes: Any, scan: Slide) -> np.ndarray:
        """Return the top, left, bottom and right of regions in pixels of the finest level."""
        if self.unit:
            if (scale := recorded_scale(scan.reader)) is None:
                raise ValueError("its coordinates are micrometres, and its scan records no scale")
            boxes = np.rint(np.multiply(boxes, self.unit) / ([scale.down, scale.across] * 2))
        return np.add(boxes, (self.offset or (0, 0))[::-1] * 2).astype(np.int64)

    def tiles(self, rows: np.ndarray, side: int | None) -> list[Image.Image]:
        """Read some tiles, at this side or else in full."""
        with self.open_scan() as scan:
            pictures = []
            for top, left, bottom, right in self.on_scan(self.regions.boxes[rows], scan).tolist():
                extent = right - left, bottom - top
                pixels = scan.read((left, top, *extent), (side, side) if side else extent)
                pictures.append(Image.fromarray(pixels))
            return pictures

    def overview(self, side: int) -> Any:
        """Take the stored picture, or else read the part of the scan that the regions span."""
        if self.picture:
            return Image.open(io.BytesIO(self.picture))
        try:
            with self.open_scan() as scan:
                whole = self.on_scan([0, 0, *self.regions.image_shape], scan)
                top, left, bottom, right = whole.tolist()
                box = left, top, right - left, bottom - top
                return on_white(scan.overview(max(1, max(box[2:]) / side), box)[0])
        except (FileNotFoundError, ImportError, ValueError):
            return None


def as_jpeg(picture: Image.Image) -> bytes:
    """Return the content of a file."""
    picture.save(content := io.BytesIO(), "JPEG", quality=85)
    return content.getvalue()
