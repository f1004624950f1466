"""Read a scan or an ordinary picture, in pixels of its finest level."""

import hashlib
from contextlib import ExitStack, suppress
from itertools import product
from math import ceil
from pathlib import Path
from typing import Any, Self

import numpy as np
from PIL import Image

from skmipl._utils.files import refuse_pointer
from skmipl._utils.messages import import_extra, option
from skmipl.slides._readers import Box, OpenSlideReader, PictureReader, Reader
from skmipl.slides._tiff import TiffReader, is_tiff

PICTURES = {".png", ".jpg", ".jpeg", ".bmp", ".webp"}
TIFFS = {".tif", ".tiff", ".btf", ".tf2", ".tf8", ".qptiff"}
# Also those that nothing here reads, which should be reported and not passed over.
SCANS = {".svs", ".ndpi", ".mrxs", ".scn", ".vms", ".vmu", ".svslide", ".bif", ".czi", ".dcm"}
SCANS |= {".avs", ".isyntax", ".vsi", ".kfb", ".sdpc", ".mds", ".mdsx", ".nd2", ".lif", ".zarr"}

_BLOCK = 1024  # pixels a side, of what is read at once for an overview
_LEAST_BLOCK, _MOST_FAULTS = 64, 2000  # in the search for what is damaged
_N_SAMPLES, _SAMPLE_BYTES = 256, 4096


def scan_digest(path: Path) -> str:
    """Tell scans apart by their size and by bytes from all over them, since they are too large."""
    size = path.stat().st_size
    digest = hashlib.sha256(b"%d" % size)
    with path.open("rb") as file:
        for start in range(0, size, max(size // _N_SAMPLES | 1, _SAMPLE_BYTES)):
            file.seek(start)
            digest.update(file.read(_SAMPLE_BYTES))
    return digest.hexdigest()[:16]


def open_reader(path: Path) -> Reader:
    """Give a file to the library that reads it rightly."""
    if path.is_dir():
        raise ValueError("it is a folder of a kind that cannot be read. Save it as OME-TIFF")
    if not path.is_file():
        raise ValueError("there is no such file")
    refuse_pointer(path)
    vendor = import_extra("openslide", "slides").OpenSlide.detect_format(path)
    mpp = Reader.mpp
    if vendor in (None, "generic-tiff", "aperio") and is_tiff(path):
        with ExitStack() as unused, suppress(*[ValueError] * (vendor == "aperio")):
            unused.callback((tiff := TiffReader(path)).close)
            if tiff.is_usual:
                tiff.prepare()
                is_plain = vendor == "aperio" or (vendor and tiff.is_plain)
                reader = OpenSlideReader(path, tiff) if is_plain else tiff
                unused.pop_all()
                return reader
            mpp = tiff.mpp
    if vendor:
        return OpenSlideReader(path)
    if path.suffix.lower() in SCANS:
        raise ValueError("it is damaged, or of a kind that OpenSlide does not read")
    return PictureReader(path, mpp)


class Slide:
    """An open slide."""

    def __init__(self, path: Path, max_pixels: float = np.inf) -> None:
        self.reader = open_reader(path)
        self.bounds = _, _, width, height = self.reader.bounds
        self._n_faults = 0
        if width * height > max_pixels:
            self.reader.close()
            raise ValueError(
                f"it declares {width:,} x {height:,} pixels, over the limit of "
                f"{max_pixels:,.0f}. If that is right, raise {option('max_pixels')}"
            )

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.reader.close()

    def read(self, box: Any, size: tuple[int, int], resize: Any = None) -> np.ndarray:
        """Return a box as RGB of this width and height, on white. Damage is a ValueError.

        ``resize(rgba, size)`` may do for whole pixels what Pillow's bilinear filter does.
        """
        region, extent = self._region(box, self._level(box, size))
        if region.view("<u4").min() < 0xFF000000:  # some of it is transparent
            canvas = Image.new("RGBA", region.shape[1::-1], "white")
            region = np.array(Image.alpha_composite(canvas, Image.fromarray(region)))
        if extent != size and resize and extent == region.shape[1::-1]:
            region = resize(region, size)
        elif extent != size:
            opaque = Image.frombuffer("RGBX", region.shape[1::-1], region, "raw", "RGBX", 0, 1)
            region = np.asarray(opaque.resize(size, Image.Resampling.BILINEAR, (0, 0, *extent)))
        return region[..., :3]

    def overview(
        self, downsample: float, box: Box | None = None, spread: Any = map
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return a box, or all that was scanned, as small RGBA, and where it is damaged.

        ``spread`` may be the ``map`` of a pool of threads.
        """
        left, top, width, height = box = box or self.bounds
        size = n_across, n_down = ceil(width / downsample), ceil(height / downsample)
        across, down = width / n_across, height / n_down
        pixels, damaged = np.zeros((n_down, n_across, 4), np.uint8), np.zeros(size[::-1], bool)

        def paint(x: int, y: int, wide: int, tall: int, level: int) -> None:
            part = left + x * across, top + y * down, wide * across, tall * down
            try:
                region, extent = self._region(part, level)
            except ValueError:
                self._n_faults += 1
                if self._n_faults > _MOST_FAULTS:
                    raise
                side = max(part[2:]) / self.reader.downsamples[level]
                if side > _LEAST_BLOCK and wide * tall > 1:
                    for (a, w), (b, t) in product(_halves(x, wide), _halves(y, tall)):
                        paint(a, b, w, t, level)
                elif level:
                    paint(x, y, wide, tall, level - 1)
                else:
                    damaged[y : y + tall, x : x + wide] = True
            else:
                small = _shrunk(region, extent, (wide, tall))
                pixels[y : y + tall, x : x + wide] = small

        level = self._level(box, size)
        step = max(1, int(_BLOCK * self.reader.downsamples[level] / downsample))
        blocks = [
            (x, y, min(step, n_across - x), min(step, n_down - y), level)
            for y, x in product(range(0, n_down, step), range(0, n_across, step))
        ]
        list(spread(lambda block: paint(*block), blocks))
        return pixels, damaged

    def _level(self, box: Any, size: tuple[int, int]) -> int:
        """Return the coarsest level that has the detail. Its "4" may be 4.001, after rounding."""
        wanted = 1.02 * min(box[2] / size[0], box[3] / size[1])
        return max(0, int(np.searchsorted(self.reader.downsamples, wanted, "right")) - 1)

    def _region(self, box: Any, level: int) -> tuple[np.ndarray, tuple[float, float]]:
        """Return the whole pixels of a level that hold a box, and its extent among them."""
        exact = (side / self.reader.downsamples[level] for side in box[2:])
        width, height = (max(1, round(v)) if abs(v - round(v)) < 0.1 else v for v in exact)
        region = self.reader.read(round(box[0]), round(box[1]), level, ceil(width), ceil(height))
        return region, (width, height)


def _shrunk(region: np.ndarray, extent: tuple[float, float], size: tuple[int, int]) -> np.ndarray:
    # Weighting the colours by their opacity takes longer than all the rest.
    mode = "RGBA" if region.view("<u4").min() < 0xFF000000 else "RGBX"
    picture = Image.frombuffer(mode, region.shape[1::-1], region, "raw", mode, 0, 1)
    return np.asarray(picture.resize(size, Image.Resampling.BOX, (0, 0, *extent)))


def _halves(start: int, length: int) -> list[tuple[int, int]]:
    half = length // 2
    return [(start, half)] * bool(half) + [(start + half, length - half)]


def on_white(overview: np.ndarray) -> Image.Image:
    """Return RGBA values as a picture without transparency."""
    picture = Image.fromarray(overview)
    return Image.alpha_composite(Image.new("RGBA", picture.size, "white"), picture).convert("RGB")
