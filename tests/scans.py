"""Small pyramids with a known patch of tissue, and an encoder that needs no download."""

import numpy as np
import tifffile
from torch import nn

MEAN_COLOUR = nn.AdaptiveAvgPool2d(1)
STAINS = {"pink": (230, 130, 190), "blue": (110, 100, 200)}


def write_scan(path, stain="pink", mpp=0.5, shape=(600, 900), tissue=np.s_[128:384, 256:640]):
    pixels = np.full((*shape, 3), 243, np.uint8)
    if stain:
        pixels[tissue] = STAINS[stain]
        pixels[tissue][:64, :64] //= 2  # a landmark, which would show a swap of x and y
    scale = {"resolution": (1e4 / mpp,) * 2, "resolutionunit": "CENTIMETER"} if mpp else {}
    path.parent.mkdir(parents=True, exist_ok=True)
    with tifffile.TiffWriter(path) as file:
        for step in 1, 4:
            layout = {"tile": (128, 128), "compression": "zlib", "subfiletype": int(step > 1)}
            file.write(pixels[::step, ::step], photometric="rgb", **layout, **scale)
    return pixels
