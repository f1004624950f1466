"""Small pyramids with a known patch of tissue, and an encoder that needs no download."""

import h5py
import numpy as np
import tifffile
from sklearn.utils import Bunch
from torch import nn

from skmipl.slides import extract_features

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


def picture(stain=STAINS["pink"], glass=243):
    """128 x 192 pixels, with two tiles of tissue whose corner is (64, 32)."""
    pixels = np.full((128, 192, 3), glass, np.uint8)
    pixels[32:64, 64:128] = stain
    return pixels


def write_tiff(path, pixels=None, mpp=0.5, **options):
    path.parent.mkdir(parents=True, exist_ok=True)
    usual = {"photometric": "rgb", "tile": (32, 32), "compression": "zlib", "metadata": None}
    if mpp:
        usual |= {"resolution": tuple(1e4 / np.broadcast_to(mpp, 2)), "resolutionunit": 3}
    tifffile.imwrite(path, picture() if pixels is None else pixels, **usual | options)
    return path


def extract(slides, out, encoder=MEAN_COLOUR, **options):
    return extract_features(slides, out, encoder, **{"tile_size": 32, "verbose": 0} | options)


def stored(path):
    """Return the mean colours of a slide's tiles, their corners, and all attributes."""
    with h5py.File(path) as file:
        attributes = {**file.attrs, **file["coords"].attrs}
        return Bunch(
            colours=255 * file["features"][:], corners=file["coords"][:].tolist(), **attributes
        )


def mean_colours(pixels, boxes):
    return np.array([pixels[t:b, left:r, :3].mean(axis=(0, 1)) for t, left, b, r in boxes]) / 255
