"""Models of the transformers library give their own embedding. All are tiny and random."""

import json
import pickle
import sys

import h5py
import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image
from sklearn.base import clone

from skmipl import Patches
from skmipl.slides import extract_features

hf = pytest.importorskip("transformers")

IMAGE = np.random.default_rng(0).integers(256, size=(8, 8, 3), dtype=np.uint8)
PIXELS = torch.tensor(IMAGE / 255, dtype=torch.float32).permute(2, 0, 1)[None]
TEXT = {"hidden_size": 4, "intermediate_size": 4, "num_attention_heads": 1, "num_hidden_layers": 2}
VISION = TEXT | {"image_size": 8, "patch_size": 4, "initializer_range": 1.0}
IMAGENET = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)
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


def extracted(folder, **options):
    """Return the features and the identity that the extraction of slides gives."""
    Image.fromarray(IMAGE.repeat(2, axis=0).repeat(2, axis=1)).save(scan := folder.parent / "a.png")
    options |= {"mpp": None, "tile_size": 16, "min_tissue": 0, "overwrite": True, "verbose": 0}
    extract_features(scan, folder.parent / "out", folder, **options)
    with h5py.File(folder.parent / "out" / "a.h5") as file:
        return file["features"][:], file.attrs["encoder_identity"]


@pytest.mark.parametrize(
    "settings",
    [
        {"do_normalize": True, "image_mean": [0.1, 0.2, 0.3], "image_std": [0.5, 0.4, 0.3]},
        {"image_processor_type": "MobileViTImageProcessor", "crop_size": 8},  # it flips them
        {"do_pad": True, "pad_size": {"height": 12, "width": 12}},  # which is no map of colours
    ],
)
def test_tiles_that_are_prepared_on_the_device_get_the_processors_values(settings, tmp_path):
    save(resnet(), tmp_path / "model", **settings)
    assert_gives(torch.tensor(extracted(tmp_path / "model")[0]), tmp_path / "model")


def test_an_identity_goes_by_weights_and_preprocessing_alone(tmp_path, monkeypatch):
    model = save(
        hf.ViTModel(hf.ViTConfig(**VISION), add_pooling_layer=False), folder := tmp_path / "a"
    )
    identity, state_dict = extracted(folder)[1], hf.ViTModel.state_dict

    def of_another_version(self, *args, **kwargs):
        weights = dict(reversed(state_dict(self, *args, **kwargs).items()))
        if self.training:  # it is being loaded
            return weights
        name = next(
            name for name, value in weights.items() if "pooler" not in name and value.ndim == 2
        )
        return weights | dict(zip([name, "other half"], weights[name].chunk(2), strict=True))

    torch.manual_seed(1)  # for the pooler, which its files lack
    with monkeypatch.context() as patch:
        patch.setattr(hf.ViTModel, "state_dict", of_another_version)
        folder = folder.rename(tmp_path / "b")
        assert extracted(folder)[1] == identity
    others = {extracted(folder, normalization="imagenet")[1]}
    for settings in {"size": 4}, {"do_normalize": True}:
        save(model, folder, **settings)
        others.add(extracted(folder)[1])
    model.layernorm.bias[0] += 1e-6
    save(model, folder)
    assert len(others | {identity, extracted(folder)[1]}) == 5


@pytest.mark.parametrize(
    ("name", "moments", "adds_mean"),
    [("midnight", [[0.5] * 3] * 2, True), ("phikon-v2", IMAGENET, False)],
)
def test_a_known_encoder_follows_its_card(name, moments, adds_mean, tmp_path):
    model = hf.Dinov2Model(hf.Dinov2Config(**VISION | {"patch_size": 56, "image_size": 224})).eval()
    model.save_pretrained(folder := tmp_path / f"models--x--{name}" / "snapshots" / "0")
    with pytest.raises(ValueError, match="normalisation is not known, since its files do not"):
        Patches(encoder=folder).transform([IMAGE])
    image = IMAGE.repeat(28, axis=0).repeat(28, axis=1)
    pixels = torch.tensor((image / 255 - moments[0]) / moments[1]).float().permute(2, 0, 1)
    tokens = model(pixels[None]).last_hidden_state.detach()
    expected = torch.cat([tokens[:, 0], *[tokens[:, 1:].mean(dim=1)] * adds_mean], dim=1)
    found = Patches(grid=1, encoder=folder.rename(tmp_path / name)).transform([image])[0]
    assert_allclose(found, expected, atol=1e-4)


def test_a_given_normalisation_overrules_the_processors(tmp_path):
    model, moments = save(resnet(), tmp_path), [[0.5] * 3, [0.25] * 3]
    for resize in "auto", "processor":
        assert_gives(
            model(4 * PIXELS - 2).pooler_output, tmp_path, normalization=moments, resize=resize
        )


def test_a_gated_model_says_how_to_get_access(monkeypatch):
    def refuse(*args, **kwargs):
        raise OSError("401 Client Error")

    monkeypatch.setattr(hf.PretrainedConfig, "get_config_dict", refuse)
    with pytest.raises(ValueError, match=r"huggingface\.co/paige-ai/Virchow2.*hf auth login"):
        Patches(encoder="Virchow2").transform([IMAGE])
