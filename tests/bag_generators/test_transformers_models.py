"""Models of the transformers library give their own embedding. All are tiny and random."""

import json
import pickle
import sys

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image
from sklearn.base import clone

from skmipl import Patches

hf = pytest.importorskip("transformers")

IMAGE = np.random.default_rng(0).integers(256, size=(8, 8, 3), dtype=np.uint8)
PIXELS = torch.tensor(IMAGE / 255, dtype=torch.float32).permute(2, 0, 1)[None]
TEXT = {"hidden_size": 4, "intermediate_size": 4, "num_attention_heads": 1, "num_hidden_layers": 2}
VISION = TEXT | {"image_size": 8, "patch_size": 4, "initializer_range": 1.0}
PLAIN = {"image_processor_type": "ViTImageProcessor", "size": 8, "do_normalize": False}


def save(model, folder, **settings):
    model.save_pretrained(folder)
    (folder / "preprocessor_config.json").write_text(json.dumps(PLAIN | settings))
    return model.eval().requires_grad_(False)


def edit_config(folder, **changes):
    path = folder / "config.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | changes))


def vit():
    return hf.ViTModel(hf.ViTConfig(**VISION))


def resnet():
    return hf.ResNetModel(hf.ResNetConfig(embedding_size=4, hidden_sizes=[8], depths=[1]))


def clip():
    config = hf.CLIPConfig(text_config=TEXT, vision_config=VISION, projection_dim=3)
    return hf.CLIPModel(config)


def clip_tower():
    return hf.CLIPVisionModelWithProjection(hf.CLIPVisionConfig(**VISION, projection_dim=3))


def poolformer():
    sizes = {"depths": [1] * 4, "hidden_sizes": [4] * 4, "strides": [1] * 4}
    return hf.PoolFormerModel(hf.PoolFormerConfig(**sizes))


def siglip_without_a_head():
    return hf.SiglipVisionModel(hf.SiglipVisionConfig(**VISION, vision_use_head=False))


def projected(model):
    return model.visual_projection(model.vision_model(PIXELS).pooler_output)


def assert_gives(expected, folder, **options):
    found = Patches(grid=1, encoder=folder, **options).transform([IMAGE])[0]
    assert_allclose(found, expected.flatten(1), rtol=1e-4, atol=1e-4)


@pytest.mark.parametrize(
    ("build", "embed"),
    [
        (vit, lambda model: model(PIXELS).last_hidden_state[:, 0]),
        (resnet, lambda model: model(PIXELS).pooler_output),
        (clip, projected),
        (clip_tower, projected),
        (poolformer, lambda model: model(PIXELS).last_hidden_state.mean(dim=(2, 3))),
        (siglip_without_a_head, lambda model: model(PIXELS).last_hidden_state.mean(dim=1)),
    ],
)
def test_each_kind_of_model_gives_its_own_embedding(build, embed, tmp_path):
    assert_gives(embed(save(build(), tmp_path)), tmp_path)


@pytest.mark.parametrize(
    ("build", "embed"),
    [
        (vit, lambda model: model(PIXELS).pooler_output),
        (clip, lambda model: model.vision_model(PIXELS).pooler_output),
        (poolformer, lambda model: model(PIXELS).last_hidden_state.mean(dim=(2, 3))),
    ],
)
def test_a_generator_from_the_first_release_keeps_its_features(build, embed, tmp_path):
    model = save(build(), tmp_path, rescale_factor=1)  # which that release ignored
    state = Patches(grid=1, encoder=tmp_path).__getstate__() | {"_format_version": 1}
    del state["recipe"], state["trust_remote_code"]
    (old := Patches.__new__(Patches)).__setstate__(state)
    stored_again = clone(pickle.loads(pickle.dumps(old)))
    assert_allclose(stored_again.transform([IMAGE])[0], embed(model), rtol=1e-4, atol=1e-4)
    assert pickle.loads(pickle.dumps(Patches(encoder=tmp_path))).recipe == "own"


def test_a_masked_autoencoder_hides_nothing_and_repeats_itself(tmp_path):
    model = save(hf.ViTMAEModel(hf.ViTMAEConfig(**VISION, mask_ratio=0.0)), tmp_path)
    edit_config(tmp_path, mask_ratio=0.75)
    assert_gives(model(PIXELS).last_hidden_state[:, 0], tmp_path)
    generator, before = Patches(encoder=tmp_path), torch.get_rng_state()
    assert_array_equal(generator.transform([IMAGE])[0], generator.transform([IMAGE])[0])
    assert torch.equal(torch.get_rng_state(), before)


@pytest.mark.parametrize(
    ("settings", "inputs"),
    [
        ({"do_rescale": False}, 255 * PIXELS),
        ({"rescale_factor": 1 / 51}, 5 * PIXELS),
        ({"do_normalize": True}, 2 * PIXELS - 1),  # by the defaults of its class
        ({"image_processor_type": "MobileViTImageProcessor", "crop_size": 8}, PIXELS.flip(1)),
    ],
)
def test_the_processor_decides_the_values(settings, inputs, tmp_path):
    assert_gives(save(resnet(), tmp_path, **settings)(inputs).pooler_output, tmp_path)


def test_a_patch_stays_whole_unless_the_processor_is_asked_to_resize(tmp_path):
    settings = {"image_processor_type": "BitImageProcessor", "size": 12, "crop_size": 8}
    model = save(resnet(), tmp_path, **settings)
    assert_gives(model(PIXELS).pooler_output, tmp_path)
    cropped = np.array(Image.fromarray(IMAGE).resize((12, 12), Image.BICUBIC))[2:10, 2:10]
    inputs = torch.tensor(cropped).permute(2, 0, 1)[None] / 255
    assert_gives(model(inputs).pooler_output, tmp_path, resize="processor")
    save(model, tmp_path, **settings | {"size": 8, "crop_size": 4, "do_center_crop": False})
    assert_gives(model(PIXELS).pooler_output, tmp_path)


def test_a_step_that_the_processor_lacks_is_named(tmp_path):
    model = save(resnet(), tmp_path, do_flip_channel_order=True)
    with pytest.warns(UserWarning, match="ignores the option 'do_flip_channel_order'"):
        assert_gives(model(PIXELS).pooler_output, tmp_path)


def test_a_processor_that_cannot_be_built_leaves_its_mean_and_spread(tmp_path, monkeypatch):
    def needs_more(*args, **kwargs):
        raise ImportError("It needs torchvision.")

    monkeypatch.setattr(hf.AutoImageProcessor, "from_pretrained", needs_more)
    model = save(resnet(), tmp_path, do_normalize=True, image_mean=[0.5] * 3, image_std=[0.25] * 3)
    expected, warning = model(4 * PIXELS - 2).pooler_output, "cannot be built.*needs torchvision"
    with pytest.warns(UserWarning, match=warning):
        assert_gives(expected, tmp_path)
    with pytest.warns(UserWarning, match=warning), pytest.raises(ValueError, match="resize='auto'"):
        assert_gives(expected, tmp_path, resize="processor")


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"num_hidden_layers": 3}, r"lack the weights '.*\.2\."),
        ({"num_hidden_layers": 1}, r"no place for the stored weights '.*\.1\."),
        ({"intermediate_size": 5}, "mismatch"),
    ],
)
def test_weights_that_do_not_load_are_an_error(changes, cause, tmp_path):
    save(vit(), tmp_path)
    edit_config(tmp_path, **changes)
    with pytest.raises(ValueError, match=f"(?s)Cannot load encoder.*{cause}") as caught:
        Patches(encoder=tmp_path).transform([IMAGE])
    assert len(str(caught.value)) < 2000


def test_a_stored_pipeline_whose_weights_never_fitted_goes_on_with_a_warning(tmp_path):
    save(vit(), tmp_path)
    edit_config(tmp_path, num_hidden_layers=1)
    with pytest.warns(UserWarning, match="not those of the trained model.*no place"):
        Patches(encoder=tmp_path, recipe="generic").transform([IMAGE])


@pytest.mark.parametrize(
    ("content", "cause"),
    [(b"version https://git-lfs.github.com/spec/v1\n", "LFS"), (b"\0" * 4, "header")],
)
def test_a_file_without_its_weights_is_explained(content, cause, tmp_path):
    save(vit(), tmp_path)
    (tmp_path / "model.safetensors").write_bytes(content)
    with pytest.raises(ValueError, match=f"Cannot load encoder.*{cause}"):
        Patches(encoder=tmp_path).transform([IMAGE])


CODE = """
from pathlib import Path
from transformers import ResNetConfig, ResNetModel

Path({witness!r}).touch()

class Config(ResNetConfig):
    model_type = "of_its_own"

class Model(ResNetModel):
    config_class = Config

    def get_image_features(self, pixel_values):
        return pixel_values.mean(dim=(2, 3))
"""


def test_a_model_runs_its_own_code_only_if_it_is_trusted(tmp_path, monkeypatch):
    monkeypatch.setattr("transformers.dynamic_module_utils.HF_MODULES_CACHE", str(tmp_path / "c"))
    monkeypatch.setattr(sys, "path", sys.path.copy())
    folder, witness = tmp_path / "model", tmp_path / "ran"
    save(resnet(), folder)
    (folder / "own.py").write_text(CODE.format(witness=str(witness)))
    classes = {"AutoConfig": "own.Config", "AutoModel": "own.Model"}
    edit_config(folder, model_type="of_its_own", auto_map=classes)
    with pytest.raises(ValueError, match="trust_remote_code=True"):
        Patches(encoder=folder).transform([IMAGE])
    assert not witness.exists()
    assert_gives(PIXELS.mean(dim=(2, 3)), folder, trust_remote_code=True)
    assert witness.exists()
