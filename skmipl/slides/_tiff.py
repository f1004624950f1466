"""TIFF files through tifffile, which knows OME-TIFF and QPTIFF, and needs no tiles."""

import logging
import re
import struct
import threading
from contextlib import nullcontext
from functools import lru_cache
from itertools import product
from math import ceil, prod
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

import numpy as np

from skmipl._utils.files import reporting_damage
from skmipl._utils.messages import import_extra
from skmipl.slides._readers import CACHE_BYTES, Reader, overlap

_MOST_IN_CELL = 2**30  # bytes that must be decoded in one piece
# JPEG's mark for colours as they are.
_IS_RGB = b"\xff\xee\x00\x0eAdobe\x00\x64\x00\x00\x00\x00\x00"
_GREY, _RGB, _YCBCR, _JPEG, _DESCRIPTION = 1, 2, 6, 7, 270  # TIFF's codes
_UNITS = {"nm": 1e-3, "µm": 1, "um": 1, "micron": 1, "mm": 1e3, "cm": 1e4, "m": 1e6}
_RESOLUTION_UNITS = {2: 25_400, 3: 1e4}
_COLOURS = {0xFF0000: "r", 0x00FF00: "g", 0x0000FF: "b"}

# Faults are reported with the slide's name, and tifffile would print them without it.
logging.getLogger("tifffile").addHandler(logging.NullHandler())


def is_tiff(path: Path) -> bool:
    """Go by the first bytes."""
    with path.open("rb") as file:
        return file.read(4) in (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")


class TiffReader(Reader):
    """The largest image of a file. Check ``is_usual`` and then call ``prepare``."""

    def __init__(self, path: Path) -> None:
        tifffile = import_extra("tifffile", "slides")
        self._path, self._jpeg = path, import_extra("simplejpeg", "slides")
        with reporting_damage():
            self._file = file = tifffile.TiffFile(path)
            try:
                self._series = max(file.series, key=lambda series: _area(series.keyframe))
                self._page = page = self._series.keyframe
                self.size = page.imagewidth, page.imagelength
                self._pixels, self._channels, self.magnification = _described(file, self.size)
                self.mpp = _scale(file, page, self._pixels)
                _refuse_truncated(file, page)
            except BaseException:
                file.close()
                raise
        self.bounds = 0, 0, *self.size
        kinds = _GREY, _RGB, *[_YCBCR] * (page.compression == _JPEG)
        upright = (orientation := page.tags.valueof("Orientation", 1)) == 1
        if orientation in (5, 6, 7, 8):  # on its side
            self.mpp = self.mpp[1], self.mpp[0]
        # Pillow knows palettes, CMYK, floats and turned pictures.
        self.is_usual = page.photometric in kinds and upright and page.dtype in ("u1", "u2")
        special = file.is_ome or file.is_qpi or file.is_imagej or page.subifds
        self.is_plain = not special and len(self._series) == 1 and page.dtype == "u1"

    def prepare(self) -> None:
        """Find the levels and the colours."""
        series, page, file = self._series, self._page, self._file
        with reporting_damage():
            self._levels = [list(level.pages) for level in series.levels]
        if any(p is None or p.parent is not file for pages in self._levels for p in pages):
            raise ValueError("its planes lie in several files. Save it as one OME-TIFF file")
        self._order = _colour_order(series, self._channels)
        self._bits = int(self._pixels.get("SignificantBits", page.bitspersample))
        self._bits = min(max(self._bits, 8), page.bitspersample)
        self.is_assembled = len(series) > 1 or self._bits not in (8, 16) or self._order[0] > 0
        self.downsamples = tuple(self.size[0] / p[0].keyframe.imagewidth for p in self._levels)
        others = [_area(other.keyframe) for other in file.series if other is not series]
        self.n_other_images = sum(area > _area(page) / 3 for area in others)
        self.sizes = [(p[0].keyframe.imagewidth, p[0].keyframe.imagelength) for p in self._levels]
        n_bytes = 4 * prod(_cell_shape(page))
        if n_bytes > _MOST_IN_CELL:
            raise ValueError(
                f"it is compressed in pieces of {n_bytes:,} bytes, over the limit of "
                f"{_MOST_IN_CELL:,}. Save it with tiles"
            )
        self._lock = threading.RLock()
        self._cell = lru_cache(max(1, CACHE_BYTES // n_bytes))(self._decode_cell)

    def read(self, left: int, top: int, level: int, width: int, height: int) -> np.ndarray:
        """Read a region."""
        top, left = round(top / self.downsamples[level]), round(left / self.downsamples[level])
        page, region = self._levels[level][0].keyframe, np.zeros((height, width, 4), np.uint8)
        (tall, wide), (end_x, end_y) = _cell_shape(page), self.sizes[level]
        for row, column in product(
            range(max(top, 0) // tall, ceil(min(top + height, end_y) / tall)),
            range(max(left, 0) // wide, ceil(min(left + width, end_x) / wide)),
        ):
            # All threads need the same strips, which only one should decode.
            with nullcontext() if page.is_tiled else self._lock:
                cell = self._cell(level, row, column)
            corner = top - row * tall, left - column * wide
            inner, outer = overlap(corner, (height, width), cell.shape)
            region[inner] = cell[outer]
        return region

    @reporting_damage()
    def _decode_cell(self, level: int, row: int, column: int) -> np.ndarray:
        """Return a tile or strip of the file as RGBA, put together from all of its planes."""
        page, planes = self._levels[level][0].keyframe, []
        (tall, wide), (n_apart, _, height, width, _) = _cell_shape(page), page.shaped
        shape = min(tall, height - row * tall), min(wide, width - column * wide)
        for frame, apart in product(self._levels[level], range(n_apart)):
            if page.is_final:  # plain bytes, perhaps all in one strip
                kind = page.dtype.newbyteorder(self._file.byteorder)
                whole = np.memmap(self._path, kind, "r", frame.dataoffsets[0], page.shaped)
                values = whole[apart, 0, row * tall :, column * wide :]
            else:
                index = (apart * ceil(height / tall) + row) * ceil(width / wide) + column
                if not frame.databytecounts[index]:  # it was not scanned
                    return np.zeros((*shape, 4), np.uint8)
                values = self._decode(frame, index)
            values = values[: shape[0], : shape[1]]
            if values.shape[2] > page.samplesperpixel:  # it was decoded to RGBA
                return values
            planes += list(np.moveaxis(values, 2, 0))
        cell = np.full((*shape, 4), 255, np.uint8)
        for colour, plane in enumerate([*self._order, *[-1] * _alpha(page)]):
            values = planes[plane]
            if values.itemsize > 1:
                values = np.rint(values * np.float32(255 / (2**self._bits - 1))).clip(0, 255)
            cell[..., colour] = values
        return cell

    def _decode(self, frame: Any, index: int) -> np.ndarray:
        page, handle = frame.keyframe, self._file.filehandle
        with self._lock:
            handle.seek(frame.dataoffsets[index])
            content = handle.read(min(frame.databytecounts[index], handle.size))
        if page.compression == _JPEG and page.shaped[4] == 3 and page.dtype == "u1":
            # Unlike tifffile's decoder, this one notices damage. It needs a whole JPEG file.
            marks = _IS_RGB * (page.photometric == _RGB) + (frame.jpegtables or b"")[2:-2]
            try:
                return self._jpeg.decode_jpeg(content[:2] + marks + content[2:], "RGBA")
            except ValueError as error:
                if re.search("Corrupt|Premature", str(error)):
                    raise
        return page.decode(content, index, jpegtables=frame.jpegtables)[0][0]

    def close(self) -> None:
        """Let go of the file, and of the decoded pixels."""
        vars(self).pop("_cell", None)
        self._file.close()


def _refuse_truncated(file: Any, page: Any) -> None:
    """Notice an unfinished copy, which tifffile would read as far as it goes."""
    form, handle = file.tiff, file.filehandle
    handle.seek(file.pages.first.offset)
    (n_tags,) = struct.unpack(form.tagnoformat, handle.read(form.tagnosize))
    tags = np.frombuffer(handle.read(n_tags * form.tagsize), f"{form.byteorder}u2")
    # OME's description comes last, and without it the colours and the scale would be guesses.
    is_lost = (
        _DESCRIPTION in tags[:: form.tagsize // 2] and _DESCRIPTION not in file.pages.first.tags
    )
    n_beyond = (np.array(page.dataoffsets) >= handle.size).sum()  # one alone is a damaged tile
    if is_lost or n_beyond > 1:
        raise ValueError("its end is missing, so copy it again")


def _area(page: Any) -> int:
    return page.imagewidth * page.imagelength


def _cell_shape(page: Any) -> tuple[int, int]:
    if page.is_tiled:
        return page.tilelength, page.tilewidth
    if page.is_final:
        return 256, 256
    return min(page.rowsperstrip, page.imagelength), page.imagewidth


def _alpha(page: Any) -> bool:
    return page.samplesperpixel in (2, 4) and page.extrasamples in ((1,), (2,))


def _described(file: Any, size: tuple[int, int]) -> tuple[dict[str, str], list[Any], float]:
    """Return what OME's XML says of the pixels of this size, their channels and magnification."""
    root = ElementTree.fromstring(file.ome_metadata or "<OME/>")
    pixels = root.find(f".//{{*}}Pixels[@SizeX='{size[0]}'][@SizeY='{size[1]}']")
    if pixels is None:
        return {}, [], 0.0
    powers = {o.get("NominalMagnification", "0") for o in root.iterfind(".//{*}Objective")}
    channels = [channel.attrib for channel in pixels.iterfind("{*}Channel")]
    return pixels.attrib, channels, float(powers.pop()) if len(powers) == 1 else 0.0


def _scale(file: Any, page: Any, described: dict[str, str]) -> tuple[float, float]:
    across, down = (
        float(described.get(f"PhysicalSize{axis}", 0))
        * _UNITS.get(described.get(f"PhysicalSize{axis}Unit", "µm").replace("μ", "µ"), 0)
        for axis in "XY"
    )
    if across:
        return across, down or across
    unit = str((file.imagej_metadata or {}).get("unit")).replace("\\u00B5", "µ")
    length = _UNITS.get(unit) or _RESOLUTION_UNITS.get(page.resolutionunit, 0)
    across, down = (length / dots if dots else 0.0 for dots in page.resolution)
    return across, down


def _colour_order(series: Any, channels: list[dict[str, str]]) -> list[int]:
    """Return the planes that hold red, green and blue, or refuse what is no such picture."""
    page, sizes = series.keyframe, dict(zip(series.axes, series.shape, strict=True))
    n_planes = len(series) * (page.samplesperpixel - _alpha(page))
    n_planes = 3 if len(series) == 1 and page.photometric != _GREY else n_planes
    if sizes.get("Z", 1) * sizes.get("T", 1) > 1 or n_planes not in (1, 3):
        raise ValueError(
            f"it has the axes {series.axes} of sizes {series.shape}, and not one picture in red, "
            "green and blue. Save one plane of it as RGB"
        )
    names = [channel.get("Name", "").lower() for channel in channels]
    dyed = any(c.get("Fluor") for c in channels) or re.search("dapi|hoechst", " ".join(names))
    if dyed and page.photometric == _GREY:
        raise ValueError(f"its channels {names} are of fluorescence. Save it as RGB to encode it")
    by_name = [(re.findall(r"\b(r|g|b)(?:ed|reen|lue)?\b", name) or [""])[0] for name in names]
    by_colour = [_COLOURS.get(int(c.get("Color", 0)) >> 8 & 0xFFFFFF, "") for c in channels]
    for found in by_name, by_colour:
        if sorted(found) == ["b", "g", "r"]:
            return [found.index(colour) for colour in "rgb"]
    return [0, 1, 2] if n_planes == 3 else [0, 0, 0]
