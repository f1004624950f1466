"""Features of format 1, and the models and pipelines that were stored with them.

The release of that format wrote the archive, from the scans and the tiny encoders in it.
"""

import json
import pickle
import shutil
import zipfile
from pathlib import Path

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose
from scans import STAINS, extract, picture, write_tiff
from torch import nn

from skmipl import Bags
from skmipl.datasets import load_bag_folder
from skmipl.exceptions import DataWarning
from skmipl.slides import SlidePictures


@pytest.fixture(autouse=True)
def expected(tmp_path, monkeypatch):
    with zipfile.ZipFile(Path(__file__).with_name("first_features.zip")) as archive:
        archive.extractall(tmp_path)
    monkeypatch.chdir(tmp_path)
    with np.load("expected.npz") as arrays:
        return dict(arrays)


def encoder_of(name):
    if name == "colour":
        return nn.AdaptiveAvgPool2d(1)
    if name == "conv":
        layer = nn.Conv2d(3, 2, 32)
        layer.weight.data = torch.arange(6144.0).reshape(2, 3, 32, 32) % 7 / 4096
        layer.bias.data.zero_()
        return layer
    written_by = json.loads(Path(name, "config.json").read_text())["transformers_version"]
    if pytest.importorskip("transformers").__version__ != written_by:
        pytest.skip("format 1 hashed the weights in the order of one version of transformers")
    return name


def load(name):
    return pickle.loads(Path(f"{name}.pickle").read_bytes())


def bags_in(folder):
    return load_bag_folder(folder, None).data


@pytest.mark.parametrize("name", ["colour", "conv", "vit", "midnight"])
def test_files_and_their_model_open_as_they_were(name, expected):
    old = bags_in(f"features/{name}")
    assert_allclose(load(name).predict_proba(old), expected[name], atol=1e-5)
    pictures = SlidePictures(old[:1], "slides")
    assert pictures.overview()[:2] == b"\xff\xd8"
    assert_allclose(np.mean(pictures.tiles([0])[0], axis=(0, 1)), (220, 130, 190), atol=5)


@pytest.mark.parametrize(
    ("name", "recipe"), [("colour", "own"), ("conv", "own"), ("vit", "own"), ("midnight", "stated")]
)
def test_the_same_encoder_goes_on_with_the_folder_and_serves_the_model(name, recipe, expected):
    encoder, model = encoder_of(name), load(name)
    extract("slides", "new", encoder, recipe=recipe)
    assert_allclose(bags_in("new").pack(), bags_in(f"features/{name}").pack(), atol=0.02)
    assert_allclose(model.predict_proba(bags_in("new")), expected[name], atol=0.02)
    shutil.copy("slides/a.tif", "slides/c.tif")
    result = extract("slides", f"features/{name}", encoder, recipe=recipe)
    assert (result.skipped, result.written) == (["a", "b"], ["c"])
    mixed = model.predict_proba(bags_in(f"features/{name}"))
    assert_allclose(mixed, expected[name][[0, 1, 0]], atol=1e-4)


def test_the_features_of_a_card_never_mix_with_those_from_before_it():
    pytest.importorskip("transformers")
    with pytest.raises(ValueError, match="another folder"):
        extract("slides", "features/midnight", "midnight")
    extract("slides", "new", "midnight")
    with pytest.raises(ValueError, match="was fitted on"):
        load("midnight").predict(bags_in("new"))


@pytest.mark.parametrize(
    ("scan", "cause"),
    [("grey.ome.tif", "misread"), ("oblong.tif", "misread"), ("x40.svs", "0.5 µm.*it has 0.25")],
)
def test_a_scan_that_was_misread_is_neither_skipped_nor_mixed(scan, cause):
    with pytest.raises(ValueError, match=f"{cause}.*overwrite=True"):
        extract(f"misread/{scan}", "features/misread")
    with pytest.warns(DataWarning, match="would have misread"):
        assert extract(f"misread/{scan}", "features/colour", slide_mpp=0.5).failed
    with pytest.warns(DataWarning, match="gave no features|need a look"):
        extract([f"misread/{scan}", "slides/a.tif", "expected.npz"], "new", slide_mpp=0.5)
    with pytest.raises(ValueError, match="was fitted on"):
        load("colour").predict(bags_in("new"))
    with pytest.raises(ValueError, match="cannot be mixed"):
        Bags.concatenate([bags_in("new"), bags_in("features/misread")])


def test_another_scan_is_noticed_by_its_size_or_its_picture():
    size = Path("slides/a.tif").stat().st_size
    scan = write_tiff(Path("other/a.tif"), picture(STAINS["blue"]), tile=(128, 128))
    for content in scan.read_bytes(), scan.read_bytes().ljust(size, b"\0"), b"II*\0":
        scan.write_bytes(content)
        with pytest.raises(ValueError, match=r"another scan|now refused"):
            extract(scan, "features/colour")


@pytest.mark.parametrize("name", ["vit", "midnight"])
def test_a_stored_pipeline_keeps_its_features(name, expected):
    pytest.importorskip("transformers")
    pipeline = pickle.loads(pickle.dumps(load(f"{name}_pipeline")))
    assert (pipeline[0].recipe, pipeline[0].mixed_precision) == ("stated", False)
    assert_allclose(
        pipeline[0].transform(expected["images"])[0], expected[f"{name}_patches"], atol=1e-4
    )
    assert_allclose(
        pipeline.predict_proba(expected["images"]), expected[f"{name}_pipeline"], atol=1e-4
    )
