"""Tiny models of the same form as the pathology encoders, through timm itself. See .ci/timm."""

import json
import pickle

import h5py
import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose
from PIL import Image
from torch import nn

from skmipl import Patches
from skmipl.slides import extract_features

timm = pytest.importorskip("timm")
hub = pytest.importorskip("huggingface_hub.constants")
safetensors = pytest.importorskip("safetensors.torch")

TILE = np.random.default_rng(0).integers(60, 200, (224, 224, 3), np.uint8)
IMAGENET, HALVES = ((0.485, 0.456, 0.406), (0.229, 0.224, 0.225)), ((0.5,) * 3,) * 2
OPTIMUS = (0.707223, 0.578729, 0.703617), (0.211883, 0.230117, 0.177517)
TINY = {"depth": 1, "embed_dim": 48, "num_heads": 2}
SWIGLU = {"mlp_layer": timm.layers.SwiGLUPacked, "act_layer": nn.SiLU}
VIRCHOW = {"init_values": 1e-5, "mlp_ratio": 5.3375, "global_pool": "", "img_size": 224}
UNI2 = {"patch_size": 14, "init_values": 1e-5, "mlp_ratio": 2.66667 * 2, "no_embed_class": True}
UNI2 |= {"reg_tokens": 8, "dynamic_img_size": True, **SWIGLU}
KAIKO = "1aurent/{}.kaiko_ai_towards_large_pathology_fms".format
VIT_S, VIT_H = "vit_small_patch16_224", "vit_huge_patch14_224"
DINO_L, DINO_G = "vit_large_patch14_reg4_dinov2", "vit_giant_patch14_dinov2"
DINO_G4 = "vit_giant_patch14_reg4_dinov2"

# Each has its repository, its architecture, the arguments in its files and on its card, its
# normalisation, and the first patch token if their mean belongs to the embedding.
MODELS = {
    "uni": ("MahmoodLab/UNI", "vit_large_patch16_224", {}, {"init_values": 1e-5}, IMAGENET, None),
    "uni2": ("MahmoodLab/UNI2-h", "vit_giant_patch14_224", {}, UNI2, IMAGENET, None),
    "virchow": ("paige-ai/Virchow", VIT_H, VIRCHOW, SWIGLU, IMAGENET, 1),
    "virchow2": ("paige-ai/Virchow2", VIT_H, VIRCHOW | {"reg_tokens": 4}, SWIGLU, IMAGENET, 5),
    "h-optimus-0": ("bioptimus/H-optimus-0", DINO_G4, {}, {}, OPTIMUS, None),
    "h-optimus-1": ("bioptimus/H-optimus-1", DINO_G4, {}, {}, OPTIMUS, None),
    "gigapath": ("prov-gigapath/prov-gigapath", DINO_G, {"patch_size": 16}, {}, IMAGENET, None),
    "kaiko-vits16": (KAIKO(VIT_S), VIT_S, {}, {}, HALVES, None),
    "kaiko-vitl14": (KAIKO(DINO_L), DINO_L, {}, {"dynamic_img_size": True}, HALVES, None),
}


@pytest.fixture(autouse=True)
def cache(tmp_path, monkeypatch):
    monkeypatch.setattr(hub, "HF_HUB_CACHE", str(tmp_path))
    monkeypatch.setattr(hub, "HF_HUB_OFFLINE", True)
    return tmp_path


def publish(cache, repository, model, config=None):
    root = cache / f"models--{repository.replace('/', '--')}"
    (folder := root / "snapshots" / ("0" * 40)).mkdir(parents=True)
    (root / "refs").mkdir()
    (root / "refs" / "main").write_text("0" * 40)
    safetensors.save_file(model.state_dict(), folder / "model.safetensors")
    (folder / "config.json").write_text(json.dumps(config))
    return folder


def normalised(moments):
    values = torch.tensor((TILE / 255 - moments[0]) / moments[1], dtype=torch.float32)
    return values.permute(2, 0, 1)[None]


def publish_tiny(cache, short, tag=None):
    """Return the folder, and the embedding that the card's own lines would give."""
    repository, architecture, stated, on_card, moments, first = MODELS[short]
    side = 518 if architecture == DINO_L else 224
    arguments = {"num_classes": 0, "img_size": side} | TINY | stated | on_card
    model = timm.create_model(architecture, **arguments).eval().requires_grad_(False)
    for name, weight in model.named_parameters():
        if "gamma" in name:  # or the image would hardly reach the class token
            weight.fill_(1)
    settings = {"input_size": [3, side, side], "fixed_input_size": True, "tag": tag}
    settings |= {"mean": [0.1] * 3, "std": [0.9] * 3}  # the card overrules these
    config = {"architecture": architecture, "num_classes": 0, "model_args": TINY | stated}
    folder = publish(cache, repository, model, config | {"pretrained_cfg": settings})
    output = model(normalised(moments))
    return folder, torch.cat([output[:, 0], output[:, first:].mean(1)], 1) if first else output


def features(encoder, **options):
    return Patches(grid=1, encoder=encoder, **options).transform([TILE])[0]


@pytest.mark.parametrize("short", MODELS)
def test_an_encoder_gives_what_its_card_prescribes(cache, short):
    folder, expected = publish_tiny(cache, short)
    for encoder in short, f"hf-hub:{MODELS[short][0]}", folder:
        assert_allclose(features(encoder), expected, atol=1e-4)
    Image.fromarray(TILE).save(cache / "a.png")
    extract_features(cache / "a.png", cache / "out", MODELS[short][0], mpp=None, min_tissue=0)
    with h5py.File(cache / "out" / "a.h5") as file:
        assert_allclose(file["features"], expected, atol=1e-4)
        assert "encoder_weights" not in file.attrs  # the first format held other features


def test_a_renamed_folder_and_a_module_from_the_hub_are_recognised(cache):
    folder, expected = publish_tiny(cache, "virchow2", tag="virchow_v2")
    module = timm.create_model("hf-hub:paige-ai/Virchow2", pretrained=True, **SWIGLU)
    assert_allclose(features(module), expected, atol=1e-4)
    assert features(module, recipe="stated").shape == (1, 48)
    assert_allclose(features(folder.rename(cache / "weights")), expected, atol=1e-4)


@pytest.mark.parametrize("architecture", ["vit_giant_patch14_224", "vit_large_patch16_224"])
def test_weights_loaded_by_hand_need_their_normalisation(architecture):
    module = timm.create_model(architecture, num_classes=0, **TINY).eval().requires_grad_(False)
    with pytest.raises(ValueError, match="normalization='imagenet'"):
        features(module)
    expected = module(normalised(IMAGENET))
    assert_allclose(features(module, normalization="imagenet"), expected, atol=1e-4)


def test_timms_own_weights_vouch_for_its_settings_also_on_the_next_machine(cache, monkeypatch):
    source = timm.create_model("test_vit")
    publish(cache, source.pretrained_cfg["hf_hub_id"], source)
    generator = Patches(grid=1, encoder=timm.create_model("test_vit", pretrained=True))
    expected, stored = generator.transform([TILE])[0], pickle.dumps(generator)
    with pytest.raises(ValueError, match="not those that timm's settings describe"):
        features(timm.create_model("test_vit"))
    monkeypatch.setattr(hub, "HF_HUB_CACHE", str(cache / "empty"))
    assert_allclose(pickle.loads(stored).transform([TILE])[0], expected, atol=1e-6)


@pytest.mark.parametrize("architecture", ["test_vit", "test_resnet"])
@pytest.mark.parametrize("arguments", [{}, {"num_classes": 0}], ids=["as saved", "without a head"])
def test_any_model_gives_its_embedding_and_lacks_no_weight(architecture, arguments, cache):
    model = timm.create_model(architecture, **arguments).eval().requires_grad_(False)
    config = {"architecture": architecture, "model_args": arguments, "num_classes": 1000}
    config["pretrained_cfg"] = model.pretrained_cfg
    (cache / "config.json").write_text(json.dumps(config))
    torch.save(weights := model.state_dict(), cache / "pytorch_model.bin")
    transform = timm.data.create_transform(**timm.data.resolve_model_data_config(model))
    model.reset_classifier(0)
    expected = model(transform(Image.fromarray(TILE))[None])
    for encoder in timm.create_model(f"local-dir:{cache}", pretrained=True), cache:
        assert_allclose(features(encoder, resize="processor"), expected, atol=1e-5)

    lost, _ = weights.popitem(last=False)
    torch.save(weights, cache / "pytorch_model.bin")
    with pytest.raises(ValueError, match=f"Missing key.*{lost}"):
        features(cache)
