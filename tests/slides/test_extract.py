"""A run of the extraction: its tiles, its files, and what happens when it is disturbed."""

import hashlib
import io
import shutil
import threading

import h5py
import numpy as np
import pytest
import tifffile
from filelock import FileLock
from helpers import quick
from numpy.testing import assert_allclose
from PIL import Image
from scans import STAINS, extract, mean_colours, picture, stored, write_scan, write_tiff
from torch import nn

from skmipl import Bags, MIPLClassifier
from skmipl.datasets import load_bag_folder
from skmipl.exceptions import DataWarning


@pytest.mark.parametrize(("mpp", "n_tiles"), [(0.25, 96), (0.5, 24), (1, 6), (2, 6)])
def test_tiles_cover_the_tissue_at_the_scale_asked(tmp_path, mpp, n_tiles):
    pixels = write_scan(tmp_path / "a.tiff")
    assert extract(tmp_path, tmp_path / "out", mpp=mpp, tile_size=64, min_tissue=0.2).written == [
        "a"
    ]
    bags = load_bag_folder(tmp_path / "out", None).data
    (regions,) = bags.regions
    assert regions.image_shape == (600, 900)
    assert set((regions.boxes[:, 2:] - regions.boxes[:, :2]).flat) == {128 * mpp}
    assert len(regions) <= n_tiles
    assert not np.isnan(regions.paint(np.ones(len(regions)))[128:384, 256:640]).any()
    assert_allclose(bags[0], mean_colours(pixels, regions.boxes), atol=0.01)
    assert Image.open(io.BytesIO((tmp_path / "out/thumbnails/a.jpg").read_bytes())).height > 200


def test_faulty_slides_are_named_while_the_others_finish(tmp_path):
    write_tiff(tmp_path / "good.tiff")
    write_tiff(tmp_path / "glass.tiff", picture(243))
    write_tiff(tmp_path / "unscaled.tiff", mpp=None)
    write_tiff(tmp_path / "coarse.tiff", mpp=2)
    Image.fromarray(picture()).save(tmp_path / "photo.png")
    (tmp_path / "broken.svs").write_bytes(b"II*\0 and no more")
    (tmp_path / "philips.isyntax").write_bytes(b"<xml>")
    (tmp_path / "chunks.zarr").mkdir()
    (tmp_path / "gone.svs").symlink_to("nowhere")
    for name, factor in ("absurd", 2000), ("vast", 500):
        with tifffile.TiffFile(write_tiff(tmp_path / f"{name}.tiff"), mode="r+") as file:
            for tag in "ImageWidth", "ImageLength", "TileWidth", "TileLength":  # as many tiles
                file.pages[0].tags[tag].overwrite(factor * file.pages[0].tags[tag].value)
    with pytest.warns(DataWarning, match=r"(?s)10 of the 11.*glass.tiff: no tissue"):
        result = extract(tmp_path, tmp_path / "out")
    assert result.written == ["good"] == [path.stem for path in (tmp_path / "out").glob("*.h5*")]
    causes = {"absurd": "over the limit", "vast": "5,000,000 tiles", "coarse": "too coarse"}
    causes |= {"unscaled": "no scale", "photo": "no scale", "broken": "damaged", "gone": "no such"}
    assert all(cause in result.failed[name] for name, cause in causes.items()), result.failed
    again = extract(
        [tmp_path / "good.tiff", tmp_path / "photo.png"], tmp_path / "out", slide_mpp=0.5
    )
    assert (again.written, again.skipped) == (["photo"], ["good"])
    assert_allclose(*load_bag_folder(tmp_path / "out", None).data)
    with pytest.warns(DataWarning, match="192 x 128 pixels.*raise max_pixels="):
        extract(tmp_path / "good.tiff", tmp_path / "other", max_pixels=1000)


class Interrupted(nn.AdaptiveAvgPool2d):
    calls_left = np.inf

    def forward(self, tiles):
        type(self).calls_left -= 1
        if self.calls_left < 0:
            raise KeyboardInterrupt
        return super().forward(tiles)


def test_an_interruption_loses_only_the_slide_in_progress(tmp_path, monkeypatch):
    for name in "ab":
        write_tiff(tmp_path / f"{name}.tiff")
    monkeypatch.setattr(Interrupted, "calls_left", 4)
    with pytest.raises(KeyboardInterrupt):
        extract(tmp_path, tmp_path / "out", Interrupted(1), batch_size=1)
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
        write_tiff(tmp_path / f"{name}.tiff")
    local = {"processes": False, "protocol": "inproc", "dashboard_address": None, "n_workers": 1}
    with Client(**local), joblib.parallel_config("dask"):
        assert extract(tmp_path, tmp_path / "out", n_jobs=2).written == ["a", "b"]


def test_a_slide_that_another_run_is_working_on_is_left_to_it(tmp_path, monkeypatch):
    for name in "ab":
        write_tiff(tmp_path / "slides" / f"{name}.tiff")
    extract(tmp_path / "slides" / "a.tiff", tmp_path / "elsewhere")
    name = hashlib.sha256(b"a").hexdigest()[:16]
    (lock := FileLock(tmp_path / "out" / ".locks" / name, thread_local=False)).acquire()

    class Other(nn.AdaptiveAvgPool2d):
        def forward(self, tiles):
            if len(tiles) == 2:  # b is being encoded, and now the other run finishes a
                shutil.copy(tmp_path / "elsewhere" / "a.h5", tmp_path / "out")
                lock.release()
            return super().forward(tiles)

    result = extract(tmp_path / "slides", tmp_path / "out", Other(1))
    assert (result.written, result.skipped) == (["b"], ["a"])


def test_two_runs_with_different_encoders_cannot_fill_one_folder(tmp_path):
    for name in "ab":
        write_tiff(tmp_path / f"{name}.tiff")

    class Overtaken(nn.AdaptiveMaxPool2d):
        def forward(self, tiles):
            if len(tiles) == 2:
                other = threading.Thread(
                    target=extract, args=(tmp_path / "b.tiff", tmp_path / "out")
                )
                other.start()
                other.join()
            return super().forward(tiles)

    with pytest.warns(DataWarning, match="another run has begun"):
        extract(tmp_path / "a.tiff", tmp_path / "out", Overtaken(1))
    assert load_bag_folder(tmp_path / "out", None).ids.tolist() == ["b"]


def test_features_that_are_not_finite_fail_their_slide(tmp_path):
    with pytest.warns(DataWarning, match="NaN or infinity"):
        extract(write_tiff(tmp_path / "a.tiff"), tmp_path / "out", nn.Threshold(2, np.inf))


@pytest.mark.parametrize(("mpp", "level", "side"), [(0.5, 0, 32), (1, 0, 64), (2, 1, 32)])
def test_a_file_can_be_shared_and_tells_other_tools_where_its_tiles_are(tmp_path, mpp, level, side):
    write_scan(tmp_path / "Jane_Doe" / "a.tiff")
    extract(tmp_path / "Jane_Doe", tmp_path / "out", mpp=mpp)
    content, file = (tmp_path / "out" / "a.h5").read_bytes(), stored(tmp_path / "out" / "a.h5")
    assert (b"Jane_Doe" in content, b"JFIF" in content) == (False, False)
    assert (file.patch_size, file.level0_magnification, file.target_magnification) == (
        32,
        20,
        10 / mpp,
    )
    assert file.get("patch_level") == (level if side == 32 else None)
    with h5py.File(tmp_path / "out" / "clam" / "patches" / "a.h5") as clam:
        assert clam["coords"][:].tolist() == file.corners
        assert dict(clam["coords"].attrs) == {"name": "a", "patch_level": level, "patch_size": side}


@pytest.mark.parametrize(
    "changes",
    [
        {"mpp": 1},
        {"tile_size": 16},
        {"encoder": nn.AdaptiveMaxPool2d(1)},
        {"normalization": "imagenet"},
    ],
)
def test_different_features_are_never_mixed(tmp_path, changes):
    scans = [write_tiff(tmp_path / f"{name}.tif", picture(stain)) for name, stain in STAINS.items()]
    extract(scans, tmp_path / "first")
    with pytest.raises(ValueError, match="another folder, or pass overwrite=True"):
        extract(scans, tmp_path / "first", **changes)
    extract(scans[0], tmp_path / "second", **changes)
    bags, other = (load_bag_folder(tmp_path / name, None).data for name in ("first", "second"))
    with pytest.raises(ValueError, match="was fitted on the encoder AdaptiveAvgPool2d"):
        quick(MIPLClassifier).fit(bags, ["a", "b"]).predict(other)
    with pytest.raises(ValueError, match="cannot be mixed"):
        Bags.concatenate([bags, other])
    shutil.copy(tmp_path / "first" / "blue.h5", tmp_path / "second")
    with pytest.raises(ValueError, match=r"(?s)mixes.*'blue'.*'pink'"):
        load_bag_folder(tmp_path / "second", None)
    assert extract(scans, tmp_path / "first", overwrite=True, **changes).written == ["blue", "pink"]


def test_a_finished_slide_is_not_skipped_if_it_would_differ(tmp_path):
    scan = write_tiff(tmp_path / "a.tiff", mpp=None, compression=None)
    extract(scan, tmp_path / "out", slide_mpp=0.5)
    assert extract(shutil.copy(scan, tmp_path / "a.tif"), tmp_path / "out").skipped == ["a"]
    for change, message in [
        ({"slide_mpp": 0.25}, "0.5 µm"),
        ({"scales": {"a": 0.25}}, "0.5 µm"),
        ({"min_tissue": 0.5}, "of 0.1"),
        ({"regions": __file__}, "without the regions"),
    ]:
        with pytest.raises(ValueError, match=message):
            extract(scan, tmp_path / "out", **change)
    write_tiff(scan, picture(STAINS["blue"]), mpp=None, compression=None)  # of the same size
    with pytest.raises(ValueError, match="another scan"):
        extract(scan, tmp_path / "out")
    (tmp_path / "out" / "a.h5").write_text("someone's own")
    with pytest.raises(ValueError, match="an unknown source"):
        extract(scan, tmp_path / "out")


def test_mistakes_are_named(tmp_path):
    scan = write_tiff(tmp_path / "a.tiff")
    for options, message in [
        ({"encoder": None}, "needs an encoder"),
        ({"encoder": nn.Linear(5, 5)}, "must map patches"),
        ({"device": "cuda:99"}, "not available"),
        ({"normalization": (124, 116, 104, 58, 57, 57)}, "from 0 to 1"),
        ({"normalization": "clip"}, "imagenet"),
    ]:
        with pytest.raises(ValueError, match=message):
            extract(scan, tmp_path / "out", **options)
    assert not (tmp_path / "out").exists()
