"""What every reader of scans offers, and the readers for OpenSlide and for ordinary pictures."""

from abc import ABC, abstractmethod
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np

from skmipl._utils.files import reporting_damage
from skmipl._utils.messages import import_extra
from skmipl.bags._images import read_image_bytes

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
    """The formats of scanners, and plain tiled TIFF.

    OpenSlide takes longer to paint pixels than to decode them. So another reader of the same file
    may serve as a ``shortcut``, for the levels at which a sample shows that it gives the same.
    """

    def __init__(self, path: Path, shortcut: Any = None) -> None:
        self._path, self._library = path, import_extra("openslide", "slides")
        self._cache = self._library.OpenSlideCache(CACHE_BYTES)
        with reporting_damage("OpenSlide cannot read it"):
            self._file = self._open()
        self.size, self.downsamples = self._file.dimensions, self._file.level_downsamples
        self._shortcut, self._sizes = shortcut, self._file.level_dimensions
        self._agrees: dict[int, bool] = {}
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
        step = self.downsamples[level]
        is_aligned = left % step == top % step == 0  # or OpenSlide would interpolate
        if self._shortcut and is_aligned and self._can_take_shortcut(level):
            # Its errors stand, since OpenSlide paints many a damaged tile without a word.
            return self._shortcut.read(left, top, level, width, height)
        return self._paint(left, top, level, width, height)

    def _can_take_shortcut(self, level: int) -> bool:
        if level not in self._agrees:
            is_alike = self._shortcut.sizes[level : level + 1] == [self._sizes[level]]
            self._agrees[level] = is_alike and self._sample_agrees(level)
        return self._agrees[level]

    def _sample_agrees(self, level: int) -> bool:
        step = int(self.downsamples[level])
        for place in 0.5, 0.25, 0.75:  # the first may be damaged, or not scanned
            sample = *(step * int(side * place) for side in self._sizes[level]), level, 64, 64
            with suppress(ValueError):
                if (own := self._paint(*sample)).any():
                    return bool(np.abs(own.astype(int) - self._shortcut.read(*sample)).mean() < 0.5)
        return False

    def _paint(self, left: int, top: int, level: int, width: int, height: int) -> np.ndarray:
        where = (left, top), level, (width, height)
        try:
            return np.array(self._file.read_region(*where))
        except self._library.OpenSlideError:  # perhaps of an earlier read, which spoils the handle
            with reporting_damage():
                region = (fresh := self._open()).read_region(*where)
            self._file = fresh
            return np.array(region)

    def close(self) -> None:
        """Let go of the file."""
        self._file.close()
        if self._shortcut:
            self._shortcut.close()


class PictureReader(Reader):
    """A picture that is held in memory."""

    def __init__(self, path: Path, mpp: tuple[float, float]) -> None:
        self.mpp = mpp
        remedy = "Save it as a TIFF file in RGB, which is read in parts"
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
