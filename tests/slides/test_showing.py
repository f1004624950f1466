"""A model's evidence, back on the slides."""

import io
import json
import shutil

import h5py
import numpy as np
import openslide
import pytest
from helpers import quick
from matplotlib.image import imread
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image
from scans import extract, mean_colours, picture, stored, write_scan, write_tiff
from sklearn.pipeline import make_pipeline

from skmipl import ELIMIPLClassifier, MIPLClassifier, PLKNNClassifier
from skmipl.datasets import load_bag_folder
from skmipl.inspection import EvidenceDisplay
from skmipl.slides import (
    SlideEvidence,
    SlidePictures,
    most_telling_tiles,
    write_geojson,
    write_heatmaps,
)

LABELS = ["a/b", "a/b", '$"5%d"$', '$"5%d"$']


@pytest.fixture(scope="module")
def cohort(tmp_path_factory):
    folder = tmp_path_factory.mktemp("cohort")
    pixels = [write_scan(folder / f"s{n}.tiff", ["pink", "blue"][n // 2]) for n in range(4)]
    extract(folder, folder / "features", tile_size=64)
    bags = load_bag_folder(folder / "features", None).data
    return folder, bags, quick(MIPLClassifier).fit(bags, LABELS), pixels


def read_geojson(path):
    tiles = json.loads(path.read_text())["features"]
    rings = np.array([tile["geometry"]["coordinates"][0] for tile in tiles])
    assert_array_equal(rings[:, 0], rings[:, 4])
    return rings[:, [0, 2], ::-1].reshape(-1, 4), [tile["properties"] for tile in tiles]


def foreign(folder, features, corners, **attributes):
    """Return a bag as another tool writes it, and a model for it."""
    folder.mkdir(exist_ok=True)
    with h5py.File(folder / "s0.h5", "w") as file:
        file["features"], file["coords"] = features, corners
        file.attrs.update(attributes)
    model = quick(MIPLClassifier).fit([features, 1 - features], ["a", "b"])
    return model, load_bag_folder(folder, None).data


def test_each_polygon_lies_on_the_pixels_that_were_encoded(cohort, tmp_path):
    _, bags, model, pixels = cohort
    patients = bags.merge([0, 1, 0, 1])
    paths = write_geojson(model, patients, tmp_path)
    assert [path.stem for path in paths] == ["s0", "s2", "s1", "s3"]
    boxes, tiles = read_geojson(paths[1])
    assert_allclose(mean_colours(pixels[2], boxes), bags[2], atol=1e-4)
    evidence = [[tile["measurements"][f"evidence {c}"] for c in model.classes_] for tile in tiles]
    assert_allclose(evidence, model.instance_scores(patients)[0][24:], rtol=1e-5)
    with pytest.raises(FileExistsError, match="overwrite"):
        write_geojson(model, bags, tmp_path)


def test_only_the_telling_tiles_of_the_predicted_class_are_classified(cohort, tmp_path):
    _, bags, model, _ = cohort
    scores = np.full((24, 2), 1e-3)
    scores[3, 1], scores[5, 0] = 9, 9
    scores[8:12] = 2  # as much for the class that the bag lacks, so it is noise
    (slide,) = SlideEvidence.of_bag(model, bags[:1], scores, np.array([0.4, 0.6]))
    _, tiles = read_geojson(slide.write_geojson(tmp_path / "a.geojson"))
    assert [n for n, tile in enumerate(tiles) if "classification" in tile] == [3]
    assert tiles[3]["classification"] == {"name": "a/b", "color": [43, 94, 217]}

    ranking = make_pipeline(quick(ELIMIPLClassifier)).fit(bags, LABELS)  # it knows no background
    _, tiles = read_geojson(write_geojson(ranking, bags[:1], tmp_path)[0])
    assert all(tile.keys() == {"objectType", "measurements"} for tile in tiles)
    scores[0] = np.nan
    with pytest.raises(ValueError, match="NaN"):
        slide.write_geojson(tmp_path / "a.geojson")


def test_polygons_count_from_the_scanned_part_and_coords_from_the_canvas(tmp_path, monkeypatch):
    bounds = {"x": "50", "y": "20", "width": "192", "height": "128"}  # as of MRXS and SCN
    usual = openslide.OpenSlide.properties.fget
    added = {f"openslide.bounds-{name}": value for name, value in bounds.items()}
    monkeypatch.setattr(
        openslide.OpenSlide, "properties", property(lambda s: {**usual(s), **added})
    )
    write_tiff(
        tmp_path / "s0.tif", np.pad(picture(), [(20, 9), (50, 9), (0, 0)], constant_values=99)
    )
    extract(tmp_path, tmp_path / "own")
    corners = stored(tmp_path / "own" / "s0.h5").corners
    assert corners == [[114, 52], [146, 52]]
    own = load_bag_folder(tmp_path / "own", None).data
    model, others = foreign(tmp_path / "others", own[0], corners)
    for bags in own, others:
        (path,) = write_geojson(model, bags, tmp_path, slides=tmp_path, overwrite=True)
        assert read_geojson(path)[0].tolist() == [[32, 64, 64, 96], [32, 96, 64, 128]]
        assert_array_equal(
            SlidePictures(bags, tmp_path).tiles([1], None)[0], picture()[32:64, 96:128]
        )


def test_micrometres_are_placed_by_the_scans_scale_or_refused(cohort, tmp_path):
    folder, bags, _, _ = cohort
    boxes, units = bags.regions[0].boxes, {"unit": "um", "tile_size_um": 32.0, "tile_size_px": 224}
    model, stamp = foreign(tmp_path, bags[0], boxes[:, 1::-1] * 0.5, **units)
    with pytest.raises(ValueError, match=r"micrometres.*slides="):
        write_geojson(model, stamp, tmp_path)
    write_tiff(tmp_path / "unscaled" / "s0.tif", mpp=None)
    with pytest.raises(ValueError, match="records no scale"):
        write_geojson(model, stamp, tmp_path, slides=tmp_path / "unscaled")
    assert_array_equal(
        read_geojson(*write_geojson(model, stamp, tmp_path, slides=folder))[0], boxes
    )
    assert SlidePictures(stamp).mpp == pytest.approx(32 / 224)


def test_heatmaps_keep_the_stain_and_show_the_best_tiles(cohort, tmp_path):
    _, bags, model, pixels = cohort
    style = {"cmap": "Greens", "alpha": 0.3, "limits": (0, 1e-9)}
    display = EvidenceDisplay.from_estimator(model, bags, 2, **style)
    under, over = (image.get_array() for image in display.ax_.images)
    assert_allclose(
        under[len(under) // 2, under.shape[1] // 2], pixels[2][300, 450] / 255, atol=0.03
    )
    assert over[..., 3].max() == pytest.approx(0.3)
    top, left, bottom, right = bags.regions[2].boxes[model.instance_scores(bags)[2][:, 0].argmax()]
    best = most_telling_tiles(model, bags, 2)[LABELS[2]][0]
    assert_array_equal(best, pixels[2][top:bottom, left:right])
    write_heatmaps(model, bags[2:3], tmp_path, n_tiles=1, n_classes=1)
    assert {p.name for p in tmp_path.rglob("*.png")} == {"s2.png", "1-__5_d__-1.png", "2-a_b-1.png"}
    assert_array_equal(Image.open(tmp_path / "s2.tiles" / "1-__5_d__-1.png"), best)


def test_heatmaps_of_other_tools_features(cohort, tmp_path):
    folder, bags, _, _ = cohort
    model, others = foreign(tmp_path, bags[0], bags.regions[0].boxes[:, 1::-1])
    with pytest.warns(UserWarning, match="slides="):
        (bare,) = write_heatmaps(model, others, tmp_path / "bare", n_classes=1)
    (full,) = write_heatmaps(model, others, tmp_path / "full", n_classes=1, slides=folder)
    assert len(imread(full)) > len(imread(bare))
    assert len(list(full.with_suffix(".tiles").iterdir())) == 8
    assert write_geojson(model, others, tmp_path)  # which needs no scan


def test_the_pictures_of_a_patient_come_from_each_slide(cohort):
    _, bags, _, pixels = cohort
    pictures = SlidePictures(bags.merge([0, 1, 0, 1])[:1])
    overview = np.asarray(Image.open(io.BytesIO(pictures.overview(180))))
    assert (overview.shape, pictures.mpp) == ((60, 180, 3), 0.5)
    assert_allclose(overview[30, [50, 140]], [pixels[0][300, 500], pixels[2][300, 500]], atol=12)
    colours = [np.mean(tile, axis=(0, 1)) / 255 for tile in pictures.tiles([25, 0], 8)]
    assert_allclose(colours, [bags[2][1], bags[0][0]], atol=0.01)


def test_features_that_travel_alone_find_their_scan_and_no_other(cohort, tmp_path):
    folder, _, model, _ = cohort
    shutil.copy(folder / "features" / "s0.h5", tmp_path)
    alone = load_bag_folder(tmp_path, None).data
    assert SlidePictures(alone).overview() is None
    write_scan(tmp_path / "archive" / "s0.tiff", "blue")
    with pytest.warns(UserWarning, match="is not the scan that s0.h5 was made from"):
        write_heatmaps(model, alone, tmp_path / "maps", n_classes=1, slides=tmp_path / "archive")
    (inner := tmp_path / "archive" / "2020").mkdir()
    shutil.copy(folder / "s0.tiff", inner)
    assert SlidePictures(alone, tmp_path / "archive").overview()


def test_mistakes_are_named(cohort, tmp_path):
    _, bags, model, _ = cohort
    np.save(tmp_path / "s0.npy", bags[0])
    for arguments, message in [
        ((model, list(bags)), "lazy bags"),
        ((model, bags[[0, 0]]), "Several slides"),
        ((PLKNNClassifier().fit(bags, [*"aabb"]), bags), "evidence"),
    ]:
        with pytest.raises(ValueError, match=message):
            write_geojson(*arguments, tmp_path)
    for bag, message in (
        (list(bags), "lazy"),
        (load_bag_folder(tmp_path, None).data, "no tile coord"),
    ):
        with pytest.raises(ValueError, match=message):
            SlidePictures(bag)
