"""What every reader of scans offers, and the readers for OpenSlide and for ordinary pictures."""

from abc import ABC, abstractmethod
from pathlib import Path
from typing import Any

import numpy as np

from skmipl._utils.files import reporting_damage
from skmipl.bags._images import read_image_bytes
from skmipl._utils.messages import import_extra

CACHE_BYTES = 2**28  # of decoded pixels: a row of tiles across a large scan, for the next row
_MOST_AT_ONCE = 50_000_000  # pixels of a picture that cannot be read in parts

Box = tuple[int, int, int, int]  # left, top, width and height, in pixels of the finest level


class Reader(ABC):
    """A pyramid of pixels and what its file says of them. Threads may read at once."""

    bounds: Box  # of the part that was scanned
    size: tuple[int, int]
    downsamples: tuple[float, ...] = (1.0,)
    mpp: tuple[float, float] = 0.0, 0.0  # across and down, as recorded; 0 where it is not
    magnification = 0.0
    is_assembled = False  # whether the colours are other than those of the first page
    n_other_images = 0  # that are large, and not read

    @abstractmethod
    def read(self, left: int, top: int, level: int, width: int, height: int) -> np.ndarray:
        """Return RGBA, transparent where nothing was scanned. The corner is at the finest level."""

    def close(self) -> None:  # noqa: B027
        """Let go of the file."""


class OpenSlideReader(Reader):
    """The formats of scanners, and plain tiled TIFF."""

    def __init__(self, path: Path) -> None:
        self._path, self._library = path, import_extra("openslide", "slides")
        self._cache = self._library.OpenSlideCache(CACHE_BYTES)
        with reporting_damage("OpenSlide cannot read it"):
            self._file = self._open()
        self.size, self.downsamples = self._file.dimensions, self._file.level_downsamples
        self.properties = dict(self._file.properties)
        across = self._number("mpp-x")
        self.mpp = across, self._number("mpp-y") or across
        self.magnification = self._number("objective-power")
        left, top = (max(0, int(self._number(f"bounds-{name}"))) for name in "xy")
        width, height = (int(self._number(f"bounds-{name}")) for name in ("width", "height"))
        self.bounds = left, top, width or self.size[0], height or self.size[1]

    def _open(self) -> Any:
        (file := self._library.OpenSlide(self._path)).set_cache(self._cache)
        return file

    def _number(self, name: str) -> float:
        return float(self.properties.get(f"openslide.{name}", 0))

    def read(self, left: int, top: int, level: int, width: int, height: int) -> np.ndarray:
        """Read a region."""
        where = (left, top), level, (width, height)
        try:
            return np.asarray(self._file.read_region(*where))
        except self._library.OpenSlideError:  # perhaps of an earlier read, which spoils the handle
            with reporting_damage():
                region = (fresh := self._open()).read_region(*where)
            self._file = fresh
            return np.asarray(region)

    def close(self) -> None:
        """Let go of the file."""
        self._file.close()


class PictureReader(Reader):
    """A picture that is held in memory."""

    def __init__(self, path: Path) -> None:
        remedy = "Save it as a TIFF file, which is read in parts"
        self._pixels = read_image_bytes(path, "it", _MOST_AT_ONCE, remedy)
        self.size = self._pixels.shape[1], self._pixels.shape[0]
        self.bounds = 0, 0, *self.size

    def read(self, left: int, top: int, level: int, width: int, height: int) -> np.ndarray:
        """Read a region."""
        region = np.zeros((height, width, 4), np.uint8)
        inner, outer = overlap((top, left), (height, width), self._pixels.shape)
        region[inner][..., :3], region[inner][..., 3] = self._pixels[outer], 255
        return region


def overlap(corner: tuple[int, int], shape: tuple[int, int], whole: Any) -> tuple[Any, Any]:
    """Return the slices of a window and of the array under it that hold the same pixels."""
    spans = [
        (max(start, 0), max(min(start + length, end), start, 0))
        for start, length, end in zip(corner, shape, whole, strict=False)
    ]
    inner = tuple(slice(a - start, b - start) for (a, b), start in zip(spans, corner, strict=True))
    return inner, tuple(slice(*span) for span in spans)
