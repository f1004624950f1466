"""Find the tissue in an overview, and the tiles that hold enough of it."""

from functools import reduce
from typing import Any

import numpy as np
from scipy import ndimage

_USUAL_GLASS = np.full(3, 245, np.float32)  # for a picture that shows none
_FAINTEST, _FAINT = 0.008, 0.03  # the range of the threshold, as a share of the light


def tissue_mask(overview: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return where an RGBA overview shows tissue, and where it shows the ink of a pen.

    Colours count relative to the slide's own glass, against a threshold that follows the strength
    of its stain. What is faint, or has not the colour of a stain, must also have texture.
    """
    colours = np.moveaxis(overview[..., :3], 2, 0).astype(np.float32, order="C")
    canvas = (overview[..., 3] < 250) | (colours.max(axis=0) < 8)
    grey = colours.mean(axis=0)
    rough = _blurred(np.abs(grey - _blurred(grey)))
    step = max(1, max(grey.shape) // 300)
    scanned = ~canvas[::step, ::step]
    glass, grain = _glass(colours[:, ::step, ::step][:, scanned], rough[::step, ::step][scanned])

    red, green, blue = light = np.minimum(colours / glass[:, None, None], 1, out=colours)
    high, low = light.max(axis=0), light.min(axis=0)
    strength = np.maximum(high - low, 0.4 * (1 - high))
    ink = _ink(light, rough, canvas)
    strength[canvas | ink] = 0
    sample, floor = strength[::step, ::step], max(_FAINTEST, 2 * grain / glass.mean())
    usual = np.median(sample[sample > floor]) if (sample > floor).any() else 0
    marked = strength > max(floor, min(0.2 * usual, _FAINT))
    # Haematoxylin and eosin spare blue light, which aged glass and glue take.
    is_stain = (blue - np.minimum(red, green) > 0.4 * strength) & (
        (strength > 2 * _FAINT) | (rough > 1.5 * grain + 0.15)
    )
    has_texture = _around(np.minimum, rough, 5) > 2 * grain + 0.2  # an edge has none
    found = marked & (is_stain | has_texture | (low < 0.55))
    return _around(np.add, found.view(np.uint8), 3) > 3, ink  # without specks


def is_dark(overview: np.ndarray) -> bool:
    """Tell whether an RGBA overview is no picture of light that shone through glass."""
    sample = overview[::3, ::3]
    colours = sample[sample[..., 3] >= 250, :3]
    high = colours.max(axis=1)
    lit = high[high >= 8] if (high >= 8).any() else high  # a black canvas says nothing
    return bool(lit.any() and np.median(lit) < 70 and (colours.min(axis=1) > 190).mean() < 0.02)


def _blurred(values: np.ndarray) -> np.ndarray:
    return _around(np.add, values, 3) / np.float32(9)


def _around(combine: np.ufunc, values: np.ndarray, side: int) -> np.ndarray:
    """Combine the square around each pixel. For small ones this is much quicker than SciPy."""
    height, width = values.shape
    values = np.pad(values, side // 2, "edge")
    values = reduce(combine, (values[start : start + height] for start in range(side)))
    return reduce(combine, (values[:, start : start + width] for start in range(side)))


def _glass(colours: np.ndarray, rough: np.ndarray) -> tuple[np.ndarray, float]:
    """Return the colour and the roughness of the brightest large, smooth and pale area."""
    (red, green, blue), grey = colours, colours.mean(axis=0)
    high, low = colours.max(axis=0), colours.min(axis=0)
    is_stain = (green < np.minimum(red, blue) - 2) | (blue > np.maximum(red, green) + 4)
    pale = (low > 120) & (low > high * np.where(is_stain, 0.85, 0.55))
    pale &= rough < np.where(is_stain, 1.5, 8)
    white = pale & (low >= 254)
    for among in pale & ~white, pale:
        if not among.any():
            continue
        smooth = among & (rough <= max(0.5, 2 * np.quantile(rough[among], 0.2)))
        counts = np.bincount(grey[smooth].astype(int), minlength=256)
        common = np.flatnonzero(np.convolve(counts, np.ones(5), "same") > 0.02 * len(grey))
        if len(common):
            found = smooth & (grey > common[-1] - 6) & (grey < common[-1] + 3)
            # Pure white is the canvas, unless it is all that could be glass around pale tissue.
            is_tissue = is_stain[found].mean() > 0.5 and (
                np.median(rough[found]) > 0.5 or (grey < common[-1] - 15).mean() < 0.005
            )
            if among is pale or not (is_tissue and white.mean() > 0.02):
                return np.median(colours[:, found], axis=1), float(np.median(rough[found]))
    return _USUAL_GLASS, 0.0


def _ink(light: np.ndarray, rough: np.ndarray, canvas: np.ndarray) -> np.ndarray:
    """Mark the strokes and dots of pens.

    Trichrome, blood and a counterstain have their colours too, so each patch of such a colour is
    judged as a whole. Ink is smooth, or else it is a single dye that lies mostly on glass.
    """
    high, chroma = light.max(axis=0), np.ptp(light, axis=0)
    patches, count = np.zeros(high.shape, np.int32), 0
    for colour in _colours_of_ink(light, high, chroma):  # one by one, as strokes may cross
        if (new := colour & ~canvas & (patches == 0)).any():
            numbers, found = ndimage.label(new)
            patches[new], count = numbers[new] + count, count + found
    if not (hued := patches > 0).any():
        return hued
    owners, nearest = patches[hued], _around(np.maximum, patches, 5)
    areas = np.bincount(owners, minlength=count + 1).clip(1)

    def mean(values: np.ndarray) -> np.ndarray:
        return np.bincount(owners, values, count + 1) / areas

    colours, is_clear = light[:, hued], (chroma < _FAINT) & (high > 0.9)
    tints = colours - colours.mean(axis=0)
    alike = np.linalg.norm(list(map(mean, tints)), axis=0)
    is_black = mean(chroma[hued]) < 0.07
    is_one_dye = is_black | (alike > 0.98 * mean(np.linalg.norm(tints, axis=0)))
    strong = (chroma[hued] > 0.55 * high[hued]) | (high[hued] < 0.4)
    smooth = _around(np.minimum, rough, 3)[hued] < 1.5
    rim = (nearest > 0) & ~_around(np.maximum, hued, 3)
    on_glass, on_tissue = (
        np.bincount(nearest[rim & side], minlength=count + 1) for side in (is_clear, ~is_clear)
    )
    others = (nearest == 0) & ~is_clear & ~canvas
    eosin = np.count_nonzero(others & (light[1] < np.minimum(light[0], light[2]) - 0.02))
    is_foreign = eosin > areas / 4  # to a slide of pink and purple
    is_apart = is_one_dye & (on_glass > on_tissue) & (is_foreign | (mean(strong) > 0.4))
    is_ink = (is_apart | (mean(smooth) > 0.15)) & (areas > 12)  # a speck cannot be judged
    boxes = ndimage.find_objects(patches)
    large = np.flatnonzero(is_ink & (areas > np.count_nonzero(others)))
    for patch in large[np.argsort(-areas[large])]:
        # The largest thing on a slide is its specimen, unless it has the shape of a stroke.
        width = 2 * ndimage.distance_transform_cdt(np.pad(patches[boxes[patch - 1]] == patch, 1))
        if areas[patch] > 5 * width.max() ** 2:
            break
        is_ink[patch] = False
    # A stroke may run into tissue of its own colour.
    hued[hued] = is_ink[owners] & (strong | smooth | is_foreign[owners])
    return _around(np.maximum, _around(np.maximum, hued, 5) & is_ink[patches], 3)


def _colours_of_ink(light: np.ndarray, high: np.ndarray, chroma: np.ndarray) -> list[np.ndarray]:
    red, green, blue = light
    is_green = (green > red + 0.3 * chroma) & (green >= 0.9 * high) & (chroma > 0.08)
    is_blue = (blue == high) & (red - green < np.where(chroma > 0.8 * high, 0.2, 0.04) * chroma)
    is_red = (red == high) & (np.abs(green - blue) < 0.15 * chroma)
    is_grey_scan = np.quantile(chroma[::4, ::4], 0.999) < 0.01
    is_black = (chroma < 0.07) & (high < (0.15 if is_grey_scan else 0.7))
    return [is_black, is_green, is_blue & (chroma > 0.25), is_red & (chroma > 0.25)]


def tile_corners(
    mask: np.ndarray, size: tuple[int, int], sides: tuple[int, int], least: float
) -> np.ndarray:
    """Return the (x, y) of the tiles with this share of a mask. The last ones end at the edge."""
    starts, shares = [], mask.astype(np.float32)
    for axis, length, side in zip((1, 0), size, sides, strict=True):
        starts.append(np.arange(0, length, side).clip(0, max(length - side, 0)))
        edges = np.minimum(starts[-1] + [[0], [side]], length) * mask.shape[axis] / length
        sums = np.insert(shares.cumsum(axis, dtype=np.float64), 0, 0, axis)
        shares = np.subtract(*(_between(sums, at, axis) for at in edges[::-1]))
        shares /= np.expand_dims(edges[1] - edges[0], 1 - axis)
    rows, columns = np.nonzero(shares >= least - 1e-6)
    return np.column_stack([starts[0][columns], starts[1][rows]])


def _between(values: np.ndarray, at: np.ndarray, axis: int) -> Any:
    below = at.astype(int).clip(0, values.shape[axis] - 2)
    share = np.expand_dims(at - below, 1 - axis)
    return values.take(below, axis) * (1 - share) + values.take(below + 1, axis) * share
