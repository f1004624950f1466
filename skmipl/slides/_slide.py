"""Read a scan or an ordinary image, in pixels of its finest level."""

from math import ceil
from pathlib import Path
from typing import Any, Self

import numpy as np

from skmipl._utils.files import refuse_pointer, reporting_damage
from skmipl._utils.images import read_image
from skmipl._utils.messages import import_extra

_MOST_AT_ONCE = 50_000_000  # pixels of an image that cannot be read in parts
_MOST_IN_OVERVIEW = 2**30  # pixels of the coarsest level, all of which are read
_BLOCK = 2048  # pixels a side
# Also those that OpenSlide may not read, which should be reported and not passed over.
_SCANS = (
    "svs",
    "ndpi",
    "mrxs",
    "scn",
    "vms",
    "vmu",
    "svslide",
    "bif",
    "czi",
    "dcm",
    "isyntax",
    "vsi",
)
_ENDINGS = *_SCANS, "tif", "tiff", "png", "jpg", "jpeg", "bmp"


def is_slide(path: Path) -> bool:
    """Go by the name, since a damaged slide is still one."""
    return path.suffix[1:].lower() in _ENDINGS and path.name[0] != "." and not path.is_dir()


class Slide:
    """An open slide. ``mpp`` is None if the file has no credible scale."""

    def __init__(self, path: Path, max_pixels: float = np.inf) -> None:
        import PIL.Image

        self._pillow = PIL.Image
        openslide = import_extra("openslide", "slides")
        if not path.is_file():
            raise ValueError("there is no such file")
        refuse_pointer(path)
        if openslide.OpenSlide.detect_format(path) is None:
            if path.suffix[1:].lower() in _SCANS:
                raise ValueError("it is damaged, or of a kind that OpenSlide does not read")
            pixels = read_image(path, "it", int(min(max_pixels, _MOST_AT_ONCE)))
            picture = self._pillow.fromarray(np.rint(255 * pixels).astype(np.uint8))
            self._file = openslide.ImageSlide(picture)
        else:
            with reporting_damage("OpenSlide cannot read it"):
                self._file = openslide.OpenSlide(path)
        self.width, self.height = self._file.dimensions
        if self.width * self.height > max_pixels:
            self._file.close()
            raise ValueError(
                f"it declares {self.width:,} x {self.height:,} pixels, over the limit of "
                f"{max_pixels:,.0f}. If that is right, raise max_pixels"
            )
        declared = float(self._file.properties.get("openslide.mpp-x", 0))
        self.mpp = declared if 0.01 < declared < 50 else None  # 72 dots an inch is no scale

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self._file.close()

    def read(self, left: float, top: float, extent: tuple[float, float], size: Any) -> Any:
        """Return a region as an RGB picture of this size, from the coarsest level that has it."""
        # Levels are rounded to whole pixels, so one of "4" may be 4.001.
        level = self._file.get_best_level_for_downsample(1.02 * extent[0] / size[0])
        width, height = (side / self._file.level_downsamples[level] for side in extent)
        with reporting_damage():
            corner = round(left), round(top)
            region = self._file.read_region(corner, level, (ceil(width), ceil(height)))
        picture = self._pillow.new("RGB", region.size, "white")
        picture.paste(region, mask=region)
        return picture.resize(size, self._pillow.Resampling.BILINEAR, (0, 0, width, height))

    def overview(self, downsample: float) -> Any:
        """Return the whole slide in small, reading a block at a time."""
        if np.prod(self._file.level_dimensions[-1], dtype=float) > _MOST_IN_OVERVIEW:
            raise ValueError(
                f"even its coarsest level is over the limit of {_MOST_IN_OVERVIEW:,} pixels. Save "
                "it as a pyramid"
            )
        size = np.ceil(np.array([self.width, self.height]) / downsample).astype(int)
        across, down = self.width / size[0], self.height / size[1]
        level = self._file.get_best_level_for_downsample(across)
        step = max(1, int(_BLOCK * self._file.level_downsamples[level] / downsample))
        picture = self._pillow.new("RGB", tuple(size))
        for top in range(0, size[1], step):
            for left in range(0, size[0], step):
                width, height = min(step, size[0] - left), min(step, size[1] - top)
                extent = width * across, height * down
                picture.paste(
                    self.read(left * across, top * down, extent, (width, height)), (left, top)
                )
        return picture
