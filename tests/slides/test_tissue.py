"""Which tiles are kept."""

import json

import numpy as np
import openslide
import pytest
from numpy.testing import assert_allclose
from PIL import Image, ImageDraw
from scans import STAINS, extract, mean_colours, picture, stored, write_tiff
from scipy import ndimage

from skmipl.datasets import load_bag_folder
from skmipl.exceptions import DataWarning

GLASS, YELLOWED = 244, np.array([1, 0.94, 0.75])
NOISE = np.random.default_rng(0).standard_normal((2, 192, 256, 1))
INSIDE = np.pad(np.ones((96, 128, 1)), [(32, 64), (64, 64), (0, 0)])
TILES = [[x, y] for y in (32, 64, 96) for x in (64, 96, 128, 160)]


def stained(first=(0.65, 0.7, 0.3), second=(0.1, 0.9, 0.3)):
    """Twelve tiles with two dyes, by default haematoxylin and eosin."""
    amounts = (0.5 + ndimage.gaussian_filter(NOISE, (0, 1, 1, 0))).clip(0)
    return GLASS * np.exp(-INSIDE * (amounts[0] * first + amounts[1] * second))


def marked(pixels, colour, width=9, streaks=0.0):
    pen = ImageDraw.Draw(ink := Image.new("L", (256, 192)))
    pen.line([(10, 20), (30, 170), (240, 160), (150, 80)], 1, width)
    pen.ellipse((215, 20, 240, 45), 1)
    opacity = np.asarray(ink)[..., None] * (0.8 + streaks * NOISE[0]).clip(0, 1)
    return pixels * (1 - opacity) + opacity * colour


def on_canvas(pixels, colour):
    return np.where((np.arange(256) < 40)[:, None], colour, pixels)


CLEAN = stained()
PALE = GLASS + (CLEAN - GLASS) / 8
PENS = {"green": (20, 140, 60), "blue": (30, 60, 170), "black": (25, 25, 30), "red": (200, 30, 40)}
SLIDES = {
    "clean": CLEAN,
    "pale": PALE,
    "pale on white": PALE * 255 / GLASS,
    "pale beside a strong stain": np.where((np.arange(256) < 128)[:, None], PALE, CLEAN),
    "yellowed": CLEAN * YELLOWED,
    "yellowed in part": on_canvas(CLEAN, GLASS * YELLOWED),
    "dim": CLEAN * 0.75,
    "noisy": CLEAN + 2 * NOISE[1],
    "grey": CLEAN.mean(axis=2, keepdims=True).repeat(3, axis=2),
    "trichrome": stained((1.3, 0.8, 0.25), (0.2, 1.2, 0.8)),
    "counterstain alone": stained((0.7, 0.55, 0.2), (0.7, 0.55, 0.2)),
    "brown": stained((0.3, 0.6, 0.8), (0.3, 0.6, 0.8)),
    "one flat colour of a pen": np.where(INSIDE, PENS["green"], GLASS),
    "white canvas, yellowed glass": on_canvas(CLEAN * YELLOWED, 255),
    "white canvas, bluish glass": on_canvas(CLEAN * [0.9, 0.94, 1], 255),
    "black canvas": on_canvas(PALE, 0),
    "grey canvas": on_canvas(CLEAN, 128),
    **{f"{name} pen": marked(CLEAN, colour) for name, colour in PENS.items()},
    **{f"streaky {name} pen": marked(CLEAN, colour, 5, 0.06) for name, colour in PENS.items()},
    "all at once": marked(PALE, PENS["green"]) * YELLOWED,
}


def as_bytes(pixels):
    return np.rint(pixels).clip(0, 255).astype(np.uint8)


@pytest.mark.parametrize("name", SLIDES)
def test_the_tissue_is_kept_and_nothing_else(tmp_path, name):
    extract(write_tiff(tmp_path / "a.tif", as_bytes(SLIDES[name]), compression=None), tmp_path)
    assert stored(tmp_path / "a.h5").corners == TILES


def test_a_slide_may_be_all_tissue_or_none(tmp_path):
    blank = GLASS + NOISE[0].repeat(3, axis=2)
    slides = {"full": CLEAN[32:128, 64:192], "blank": blank, "yellow": blank * YELLOWED}
    slides |= {"marked": marked(blank, PENS["blue"]), "crumb": marked(blank, PENS["green"])}
    slides["crumb"][64:96, 64:80] = STAINS["pink"]
    for name, pixels in slides.items():
        write_tiff(tmp_path / f"{name}.tif", as_bytes(pixels))
    with pytest.warns(DataWarning, match="no tissue"), pytest.warns(match="crumb.*for pen marks"):
        assert extract(tmp_path, tmp_path / "out").written == ["crumb", "full"]
    assert len(stored(tmp_path / "out" / "full.h5").corners) == 12


def test_the_tiles_of_a_real_scan_cover_its_tissue(real_data, tmp_path):
    scan = real_data / "slides" / "cmu_small_region.svs"
    extract(scan, tmp_path, tile_size=224)
    bags = load_bag_folder(tmp_path, None).data
    with openslide.OpenSlide(scan) as slide:
        pixels = np.asarray(slide.read_region((0, 0), 0, slide.dimensions))[..., :3]
    sample = pixels[::4, ::4]
    covered = ~np.isnan(bags.regions[0].paint(np.ones(bags.n_instances), 4))
    assert covered[np.ptp(sample, axis=2) > 0.12 * sample.max(axis=2)].mean() > 0.97
    assert covered.mean() < 0.7
    assert_allclose(bags[0][::9], mean_colours(pixels, bags.regions[0].boxes[::9]), atol=0.002)


def square(left, top, side):
    return [[left, top], [left + side, top], [left + side, top + side], [left, top + side]]


def feature(kind, coordinates, **properties):
    geometry = {"type": kind, "coordinates": coordinates}
    return {"type": "Feature", "geometry": geometry, "properties": properties}


def test_what_is_marked_to_be_ignored_is_cut_from_the_tissue(tmp_path):
    fold = feature("Polygon", [square(96, 32, 32)], classification={"name": "Ignore*"})
    (drawn := tmp_path / "a.geojson").write_text(json.dumps(fold))
    extract(write_tiff(tmp_path / "a.tif", picture()), tmp_path / "out", regions=drawn)
    assert stored(tmp_path / "out" / "a.h5").corners == [[64, 32]]


def test_drawn_regions_take_the_place_of_the_search(tmp_path):
    scans = [write_tiff(tmp_path / f"{name}.tif", picture()) for name in "abcd"]
    features = [
        feature("Polygon", [square(0, 0, 96), square(32, 32, 32)]),  # with a hole
        feature("MultiPolygon", [[square(160, 96, 64)], [square(500, 500, 9)]]),
        feature("Polygon", [square(0, 64, 96)], classification={"name": "Ignore*"}),
        feature("Polygon", [square(128, 0, 32)], objectType="detection"),
        feature("Point", [140, 40]),
    ]
    (drawn := tmp_path / "drawn").mkdir()
    collection = {"type": "FeatureCollection", "features": features}
    (drawn / "a.tif.geojson").write_text(json.dumps(collection))
    (drawn / "b.geojson").write_text(json.dumps(features[-1:]))
    (drawn / "c.json").write_text("<xml>")
    with (
        pytest.warns(DataWarning, match=r"(?s)b.geojson has no annotation.*c.json is not GeoJSON"),
        pytest.warns(DataWarning, match="d.tif: it has no file of regions"),
    ):
        assert extract(scans, tmp_path / "out", regions=drawn).written == ["a", "d"]
    expected = [[0, 0], [32, 0], [64, 0], [0, 32], [64, 32], [160, 96]]
    assert stored(tmp_path / "out" / "a.h5").corners == expected
    assert extract(scans[0], tmp_path / "out", regions=drawn).skipped == ["a"]

    (drawn / "a.geojson").touch()
    for regions, cause in (drawn, "both for 'a'"), (tmp_path, "none of the"), ("?", "no folder"):
        with pytest.raises((ValueError, FileNotFoundError), match=cause):
            extract(scans, tmp_path / "out", regions=regions)
