"""What only a look inside can show: limits, shortcuts, GPUs and full disks."""

import errno
import io
from pathlib import Path

import numpy as np
import openslide
import pytest
import torch
from numpy.testing import assert_allclose
from PIL import Image
from scans import STAINS, extract, picture, stored, write_scan, write_tiff
from torch import nn

from skmipl._command import main
from skmipl.bag_generators import _loading
from skmipl.bags._origin import comparable, describe_origin
from skmipl.exceptions import DataWarning
from skmipl.nn import _devices
from skmipl.slides import _feature_files, _readers, _slide, _tiff
from skmipl.slides._recipe import claim_place, release_encoder


def test_only_what_cannot_be_read_in_parts_has_a_limit(tmp_path, monkeypatch):
    monkeypatch.setattr(_readers, "_MOST_AT_ONCE", 1000)
    monkeypatch.setattr(_tiff, "_MOST_IN_CELL", 10_000)
    Image.fromarray(picture()).save(tmp_path / "photo.png")
    write_tiff(tmp_path / "strips.tif", tile=None, rowsperstrip=8)
    write_tiff(tmp_path / "whole.tif", tile=None, rowsperstrip=128)
    with pytest.warns(DataWarning, match="(?s)photo.*Save it as a TIFF.*whole.*Save it with tiles"):
        assert extract(tmp_path, tmp_path / "out").written == ["strips"]


def test_tiles_are_those_that_openslide_gives(real_data):
    scan, box = real_data / "slides" / "cmu_small_region.svs", (2000, 2700, 400, 400)
    with _slide.Slide(scan) as slide, openslide.OpenSlide(scan) as other:
        expected = _slide.on_white(np.asarray(other.read_region(box[:2], 0, box[2:])))
        assert_allclose(slide.read(box, box[2:]), expected, atol=2)


def test_the_quicker_reader_is_dropped_where_it_differs(tmp_path, monkeypatch):
    read = _tiff.TiffReader.read
    monkeypatch.setattr(_tiff.TiffReader, "read", lambda *where: read(*where) // 2)
    extract(write_tiff(tmp_path / "a.tif"), tmp_path)
    assert_allclose(stored(tmp_path / "a.h5").colours, [STAINS["pink"]] * 2, atol=0.01)


def test_glass_is_not_read_at_full_resolution(tmp_path, monkeypatch):
    write_scan(tmp_path / "a.tiff", shape=(1600, 1600))
    read, areas = _slide.Slide._region, []

    def spy(self, box, level):
        areas.append(box[2] * box[3] * (level == 0))
        return read(self, box, level)

    monkeypatch.setattr(_slide.Slide, "_region", spy)
    extract(tmp_path, tmp_path / "out", tile_size=64)
    assert sum(areas) == 256 * 384


def test_each_process_takes_another_gpu_and_loads_the_encoder_once(tmp_path, monkeypatch):
    for name in "abc":
        write_tiff(tmp_path / f"{name}.tiff")
    devices, loads, load = [], [], _loading.load_model
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 4)
    monkeypatch.setattr(_devices, "resolve_device", lambda d: devices.append(d) or _devices.CPU)
    monkeypatch.setattr(_loading, "load_model", lambda *given: loads.append(1) or load(*given))
    _, of_another_process = claim_place(tmp_path / "out" / ".locks")
    extract(tmp_path, tmp_path / "out")
    assert (devices, loads) == (["cuda:1"], [1])
    assert claim_place(tmp_path / "out" / ".locks")[0] == 1  # it is free again
    of_another_process.release()


def test_a_full_disk_stops_the_run_with_a_message(tmp_path, monkeypatch):
    class Full(io.FileIO):
        def write(self, content):
            if self.tell() + len(content) > 3000:
                raise OSError(errno.ENOSPC, "full")
            return super().write(content)

    monkeypatch.setattr(
        _feature_files, "_Forgiving", type("Disk", (_feature_files._Forgiving, Full), {})
    )
    with pytest.raises(OSError, match=r"Cannot write .*a\.h5: No space left.*once there is room"):
        extract(write_tiff(tmp_path / "a.tiff"), tmp_path / "out")
    assert not list((tmp_path / "out").glob("a.*"))


def test_the_command_passes_on_its_options_and_names_what_it_leaves(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    write_tiff(Path("slides/a.tif"), mpp=None)
    Path("slides/scales.csv").write_text("slide_id,magnification\na.tif,20x\n")
    load, encoder = _loading.load_model, nn.AdaptiveAvgPool2d(1)
    monkeypatch.setattr(_loading, "load_model", lambda name, *others: load(encoder, *others))
    line = "extract slides --encoder mean --tile-size 32 --scales slides/scales.csv --out"
    more = "--mixed-precision off --normalization 0,0,0,0.5,0.5,0.5"
    assert main(f"{line} out {more}".split()) == 0
    assert_allclose(stored("out/a.h5").colours / 2, [STAINS["pink"]] * 2, atol=0.01)
    assert "scales.csv: not an image" in capsys.readouterr().out

    def full(tiles):
        raise torch.OutOfMemoryError

    encoder.forward = full
    assert main(f"{line} other --normalization imagenet".split()) == 2
    assert "is full, even at a batch size of 1" in capsys.readouterr().err


def test_an_encoder_from_the_hub_whose_mark_was_random_goes_by_its_name():
    common = {"encoder": "google/vit", "mpp": 0.5, "tile_size": 224}
    new = describe_origin(common | {"encoder_identity": "1", "encoder_weights": "any"})
    assert comparable(new, describe_origin(common | {"encoder_weights": "2"}))
    assert not comparable(new, describe_origin(common | {"encoder_weights": "2", "encoder": "b"}))


def test_a_module_reaches_a_worker_as_one_array(tmp_path, monkeypatch):
    def elsewhere(function, common, calls, *others):
        release_encoder()
        assert isinstance(common[0].encoder, np.ndarray)  # which joblib sends only once
        yield 0, function(common[0], *calls[0])
        yield 1, RuntimeError("killed")

    monkeypatch.setattr("skmipl.slides._extract.run_each", elsewhere)
    scans = [write_tiff(tmp_path / f"{name}.tif") for name in "ab"]
    with pytest.warns(DataWarning, match="b.tif: it crashed its worker"):
        assert extract(scans, tmp_path / "out", n_jobs=2).written == ["a"]
