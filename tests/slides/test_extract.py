import json
import shutil

import h5py
import numpy as np
import pytest
import tifffile
from helpers import quick
from matplotlib.image import imread
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image
from scans import MEAN_COLOUR, write_scan
from torch import nn

from skmipl import Bags, MIPLClassifier, PLKNNClassifier
from skmipl.datasets import load_bag_folder
from skmipl.inspection import EvidenceDisplay
from skmipl.slides import extract_features, most_telling_tiles, write_geojson, write_heatmaps
from skmipl.slides._slide import Slide


def extract(slides, out, encoder=MEAN_COLOUR, **options):
    return extract_features(slides, out, encoder, **{"tile_size": 64, "verbose": 0} | options)


def mean_colours(pixels, boxes):
    return np.array([pixels[t:b, left:r, :3].mean(axis=(0, 1)) for t, left, b, r in boxes]) / 255


@pytest.mark.parametrize(("mpp", "n_tiles"), [(0.25, 96), (0.5, 24), (1, 6), (2, 6)])
def test_tiles_cover_the_tissue_at_the_scale_asked(tmp_path, mpp, n_tiles):
    pixels = write_scan(tmp_path / "a.tiff")
    assert extract(tmp_path, tmp_path / "out", mpp=mpp, min_tissue=0.2).written == ["a"]
    bags = load_bag_folder(tmp_path / "out", None).data
    (regions,) = bags.regions
    assert regions.image_shape == (600, 900)
    assert set((regions.boxes[:, 2:] - regions.boxes[:, :2]).flat) == {128 * mpp}
    assert len(regions) <= n_tiles
    assert not np.isnan(regions.paint(np.ones(len(regions)))[128:384, 256:640]).any()
    assert_allclose(bags[0], mean_colours(pixels, regions.boxes), atol=0.01)
    assert len(imread(tmp_path / "out" / "thumbnails" / "a.jpg")) > 200


def test_glass_is_not_read_at_full_resolution(tmp_path, monkeypatch):
    import openslide

    write_scan(tmp_path / "a.tiff", shape=(2000, 2000))
    read, areas = openslide.OpenSlide.read_region, []

    def spy(self, corner, level, size):
        areas.append(size[0] * size[1] * (level == 0))
        return read(self, corner, level, size)

    monkeypatch.setattr(openslide.OpenSlide, "read_region", spy)
    extract(tmp_path, tmp_path / "out")
    assert sum(areas) == 256 * 384


def test_the_tiles_of_a_real_scan_cover_its_tissue(real_data, tmp_path):
    scan = real_data / "slides" / "cmu_small_region.svs"
    extract(scan, tmp_path, tile_size=224)
    bags = load_bag_folder(tmp_path, None).data
    with Slide(scan) as slide:
        picture = slide.read(0, 0, size := (slide.width, slide.height), size)
    stained = np.asarray(picture.convert("HSV"))[..., 1] > 30
    covered = ~np.isnan(bags.regions[0].paint(np.ones(bags.n_instances)))
    assert covered[stained].mean() > 0.97
    assert covered.mean() < 0.7
    assert_allclose(bags[0], mean_colours(np.asarray(picture), bags.regions[0].boxes), atol=0.002)


def test_faulty_slides_are_named_while_the_others_finish(tmp_path):
    write_scan(tmp_path / "good.tiff")
    write_scan(tmp_path / "glass.tiff", stain=None)
    Image.fromarray(write_scan(tmp_path / "unscaled.tiff", mpp=None)).save(tmp_path / "photo.png")
    (tmp_path / "broken.svs").write_bytes(b"II*\0 and no more")
    write_scan(tmp_path / "absurd.tiff")
    with tifffile.TiffFile(tmp_path / "absurd.tiff", mode="r+") as file:
        for tag in "ImageWidth", "ImageLength", "TileWidth", "TileLength":  # as many tiles
            file.pages[0].tags[tag].overwrite(400 * file.pages[0].tags[tag].value)
    with pytest.warns(UserWarning, match=r"(?s)5 of the 6.*glass.tiff: no tissue"):
        result = extract(tmp_path, tmp_path / "out")
    assert result.written == ["good"] == [path.stem for path in (tmp_path / "out").glob("*.h5*")]
    assert "over the limit" in result.failed["absurd"]
    assert "no scale" in result.failed["unscaled"] == result.failed["photo"]
    again = extract(
        [tmp_path / n for n in ("good.tiff", "photo.png")], tmp_path / "out", slide_mpp=0.5
    )
    assert (again.written, again.skipped) == (["photo"], ["good"])
    assert_allclose(*load_bag_folder(tmp_path / "out", None).data)


class Interrupted(nn.AdaptiveAvgPool2d):
    calls_left = np.inf

    def forward(self, tiles):
        type(self).calls_left -= 1
        if self.calls_left < 0:
            raise KeyboardInterrupt
        return super().forward(tiles)


def test_an_interruption_loses_only_the_slide_in_progress(tmp_path, monkeypatch):
    for name in "ab":
        write_scan(tmp_path / f"{name}.tiff")
    monkeypatch.setattr(Interrupted, "calls_left", 4)
    with pytest.raises(KeyboardInterrupt):
        extract(tmp_path, tmp_path / "out", Interrupted(1), batch_size=12)
    (tmp_path / "out" / "b.h5.0123abcd.partial").write_text("as a kill would leave it")
    assert load_bag_folder(tmp_path / "out", None).ids.tolist() == ["a"]
    Interrupted.calls_left = np.inf
    result = extract(tmp_path, tmp_path / "out", Interrupted(1))
    assert (result.skipped, result.written) == (["a"], ["b"])
    assert not list(tmp_path.rglob("*.partial"))


@pytest.mark.untraced
def test_slides_can_be_spread_over_a_cluster(tmp_path):
    import joblib
    from distributed import Client

    for name in "ab":
        write_scan(tmp_path / f"{name}.tiff")
    local = {"processes": False, "protocol": "inproc", "dashboard_address": None, "n_workers": 1}
    with Client(**local), joblib.parallel_config("dask"):
        assert extract(tmp_path, tmp_path / "out", n_jobs=2).written == ["a", "b"]


@pytest.fixture(scope="module")
def cohort(tmp_path_factory):
    folder = tmp_path_factory.mktemp("cohort")
    pixels = [write_scan(folder / f"s{n}.tiff", ["pink", "blue"][n // 2]) for n in range(4)]
    extract(folder, folder / "features")
    bags = load_bag_folder(folder / "features", None).data
    return folder, bags, quick(MIPLClassifier).fit(bags, ["a/b", "a/b", "$c$", "$c$"]), pixels


@pytest.mark.parametrize(
    "changes", [{"mpp": 1}, {"tile_size": 32}, {"encoder": nn.AdaptiveMaxPool2d(1)}]
)
def test_different_features_are_never_mixed(cohort, tmp_path, changes):
    folder, bags, model, _ = cohort
    with pytest.raises(ValueError, match="another folder"):
        extract(folder, folder / "features", **changes)
    extract(folder / "s0.tiff", tmp_path, **changes)
    other = load_bag_folder(tmp_path, None).data
    with pytest.raises(ValueError, match="was fitted on the encoder AdaptiveAvgPool2d"):
        model.predict(other)
    with pytest.raises(ValueError, match="cannot be mixed"):
        Bags.concatenate([bags, other])
    shutil.copy(folder / "features" / "s1.h5", tmp_path)
    with pytest.raises(ValueError, match=r"(?s)mixes.*'s0'.*'s1'"):
        load_bag_folder(tmp_path, None)


def test_each_polygon_lies_on_the_pixels_that_were_encoded(cohort, tmp_path):
    _, bags, model, pixels = cohort
    patients = bags.merge([0, 1, 0, 1])
    paths = write_geojson(model, patients, tmp_path)
    assert [path.stem for path in paths] == ["s0", "s2", "s1", "s3"]
    tiles = json.loads(paths[1].read_text())["features"]
    rings = np.array([tile["geometry"]["coordinates"][0] for tile in tiles])
    assert_array_equal(rings[:, 0], rings[:, 4])
    assert_allclose(
        mean_colours(pixels[2], rings[:, [0, 2], ::-1].reshape(-1, 4)), bags[2], atol=1e-4
    )
    evidence = [tile["properties"]["measurements"]["evidence a/b"] for tile in tiles]
    assert_allclose(evidence, model.instance_scores(patients)[0][24:, 1], rtol=1e-5)
    assert tiles[0]["properties"]["classification"].keys() == {"name", "color"}
    with pytest.raises(FileExistsError, match="overwrite"):
        write_geojson(model, bags, tmp_path)


def test_heatmaps_keep_the_stain_and_show_the_best_tiles(cohort, tmp_path):
    _, bags, model, pixels = cohort
    display = EvidenceDisplay.from_estimator(
        model, bags, 2, cmap="Greens", alpha=0.3, limits=(0, 1e-9)
    )
    under, over = (image.get_array() for image in display.ax_.images)
    assert_allclose(under[500, 800], pixels[2][300, 480] / 255, atol=0.03)
    assert over[..., 3].max() == pytest.approx(0.3)
    top, left, bottom, right = bags.regions[2].boxes[model.instance_scores(bags)[2][:, 0].argmax()]
    best = most_telling_tiles(model, bags, 2)["$c$"][0]
    assert_array_equal(best, pixels[2][top:bottom, left:right])
    write_heatmaps(model, bags[:1], tmp_path, n_tiles=1)
    assert {p.name for p in tmp_path.rglob("*.png")} == {"s0.png", "1-_c_-1.png", "2-a_b-1.png"}


def test_heatmaps_of_other_tools_features_and_of_moved_scans(cohort, tmp_path):
    folder, bags, model, _ = cohort
    with h5py.File(tmp_path / "s0.h5", "w") as file:
        file["features"], file["coords"] = bags[0], bags.regions[0].boxes[:, 1::-1]
    foreign = load_bag_folder(tmp_path, None).data
    with pytest.warns(UserWarning, match="slides="):
        (bare,) = write_heatmaps(model, foreign, tmp_path / "bare", n_classes=1)
    (full,) = write_heatmaps(model, foreign, tmp_path / "full", n_classes=1, slides=folder)
    assert len(imread(full)) > len(imread(bare))
    assert len(list(full.with_suffix(".tiles").iterdir())) == 8


def test_mistakes_are_named(cohort, tmp_path):
    folder, bags, model, _ = cohort
    for call, message in [
        (lambda: extract(tmp_path / "nowhere", tmp_path), "no slide or folder"),
        (lambda: extract(tmp_path, tmp_path), "no slides in"),
        (lambda: extract([folder, folder / "s0.tiff"], tmp_path), "share a file"),
        (lambda: extract(folder, tmp_path, None), "needs an encoder"),
        (lambda: extract(folder, tmp_path, nn.Linear(5, 5)), "must map patches"),
        (lambda: write_geojson(model, list(bags), tmp_path), "lazy bags"),
        (lambda: write_geojson(model, bags[[0, 0]], tmp_path), "Several slides"),
        (lambda: write_geojson(PLKNNClassifier().fit(bags, [*"aabb"]), bags, tmp_path), "evidence"),
    ]:
        with pytest.raises((ValueError, FileNotFoundError), match=message):
            call()


def test_a_finished_slide_is_not_skipped_if_it_would_differ(tmp_path):
    write_scan(scan := tmp_path / "a.tiff", mpp=None)
    extract(scan, tmp_path / "out", slide_mpp=0.5)
    assert extract(scan, tmp_path / "out", slide_mpp=0.5).skipped == ["a"]
    for change, message in ({"slide_mpp": 0.25}, "0.5 µm"), ({"min_tissue": 0.5}, "of 0.1"):
        with pytest.raises(ValueError, match=message):
            extract(scan, tmp_path / "out", **change)
    write_scan(scan, shape=(700, 1000))
    with pytest.raises(ValueError, match="another scan"):
        extract(scan, tmp_path / "out")


def test_doubtful_scales_are_named(tmp_path):
    write_scan(tmp_path / "a.tiff", mpp=0.25)
    write_scan(tmp_path / "b.tiff", mpp=0.5)
    with pytest.warns(UserWarning, match=r"0\.25 to 0\.5"):
        extract(tmp_path, tmp_path / "own", mpp=None)
    with pytest.warns(UserWarning, match="very coarse"):
        extract(tmp_path / "b.tiff", tmp_path / "coarse", mpp=5, tile_size=16)
