"""Models of timm. It needs torchvision, which the tests do not, so these use a stand-in."""

import json
import pickle
from types import SimpleNamespace
from unittest.mock import Mock

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose
from torch import nn

from skmipl import Patches

IMAGE = np.random.default_rng(0).integers(256, size=(8, 8, 3), dtype=np.uint8)
PIXELS = torch.tensor(IMAGE / 255, dtype=torch.float32).permute(2, 0, 1)[None]
IMAGENET = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)
TOKENS = (4 * PIXELS - 2).flatten(2).mT


class StandIn(nn.Module):
    """The interface of a timm model. Its tokens are the pixels."""

    def __init__(self, num_classes=2, **attributes):
        super().__init__()
        self.num_classes = num_classes
        values = {"mean": [0.5] * 3, "std": [0.25] * 3}
        self.pretrained_cfg = {"input_size": (3, 8, 8), "num_classes": 2, **values}
        vars(self).update(attributes)

    def forward_features(self, pixels):
        return pixels.flatten(2).mT

    def forward_head(self, tokens, pre_logits=False):
        return tokens.amax(dim=1) if pre_logits else tokens[:, 0, : self.num_classes]

    def forward(self, pixels):
        tokens = self.forward_features(pixels)
        return self.forward_head(tokens) if self.num_classes else tokens


def features(encoder, **options):
    return Patches(grid=1, encoder=encoder, **options).transform([IMAGE])[0]


def write_config(folder, **entries):
    folder.mkdir(exist_ok=True)
    config = {"architecture": "vit", "pretrained_cfg": StandIn().pretrained_cfg} | entries
    (folder / "config.json").write_text(json.dumps(config))
    return folder


@pytest.fixture
def library(monkeypatch):
    pytest.importorskip("transformers")
    monkeypatch.setattr("skmipl.bag_generators._timm.import_extra", lambda name, extra: library)
    library = Mock(**{"create_model.return_value": StandIn()})
    return library


@pytest.mark.parametrize(
    ("model", "expected"),
    [
        (StandIn(), TOKENS.amax(dim=1)),
        (StandIn(0), TOKENS.mean(dim=1)),
        (StandIn(0, cls_token=torch.zeros(3)), TOKENS[:, 0]),
        (StandIn(patch_embed=SimpleNamespace(img_size=(1, 1))), TOKENS.mean(dim=1)),
    ],
    ids=["head", "tokens", "class token", "built for another size"],
)
def test_a_module_gets_its_size_and_values_and_gives_its_embedding(model, expected):
    assert_allclose(features(model), expected, atol=1e-5)


def test_the_generic_recipe_takes_it_as_any_other_module():
    assert_allclose(features(StandIn(), recipe="generic", resize=8), PIXELS[:, :2, 0, 0], atol=1e-6)


def test_a_folder_is_known_by_its_configuration(library, tmp_path):
    assert_allclose(features(write_config(tmp_path)), TOKENS.amax(dim=1), atol=1e-5)
    library.create_model.assert_called_once_with(f"local-dir:{tmp_path}", pretrained=True)


def test_a_head_of_another_size_does_not_switch_off_the_check_of_weights(library, tmp_path):
    library.create_model.side_effect = StandIn(0), RuntimeError("Missing key(s): norm.weight")
    with pytest.raises(ValueError, match=r"Cannot load encoder.*norm\.weight"):
        features(f"local-dir:{tmp_path}")
    assert library.create_model.call_args.kwargs["pretrained_cfg_overlay"] == {"num_classes": 0}


def test_resizing_may_be_left_to_timm(library):
    library.resolve_data_config.side_effect = lambda settings: {"mean": settings["mean"]}
    library.create_transform.side_effect = lambda mean: (
        lambda picture: torch.tensor(np.array(picture)[2:4, 2:4]).permute(2, 0, 1) - mean[0]
    )
    expected = IMAGE[2:4, 2:4].max(axis=(0, 1)) - 0.5
    assert_allclose(features(StandIn(), resize="processor"), [expected])


def test_a_card_adds_arguments_and_its_embedding(library, tmp_path):
    folder = write_config(tmp_path / "Virchow2", model_args={"act_layer": "stated"})
    library.create_model.return_value = StandIn(num_prefix_tokens=5)
    tokens = (PIXELS.flatten(2).mT - torch.tensor(IMAGENET[0])) / torch.tensor(IMAGENET[1])
    expected = torch.cat([tokens[:, 0], tokens[:, 5:].mean(dim=1)], dim=1)
    assert_allclose(features(folder), expected, atol=1e-5)
    added = {"pretrained": True, "mlp_layer": library.layers.SwiGLUPacked}
    assert library.create_model.call_args.kwargs == added
    assert_allclose(features(folder, recipe="stated"), TOKENS.amax(dim=1), atol=1e-5)


def test_a_normalisation_is_never_guessed(library, tmp_path):
    (module := StandIn()).pretrained_cfg |= {"architecture": "vit", "tag": "untrained"}
    for encoder in module, write_config(tmp_path, pretrained_cfg={}):
        with pytest.raises(ValueError, match="normalisation is not known"):
            features(encoder)
        found = features(encoder, normalization=[[0.5] * 3, [0.125] * 3])
        assert_allclose(found, 2 * TOKENS.amax(dim=1), atol=1e-5)


def test_downloaded_weights_vouch_for_a_modules_settings(tmp_path, monkeypatch):
    hub, files = map(pytest.importorskip, ["huggingface_hub", "safetensors.torch"])
    (module := StandIn()).pretrained_cfg |= {"architecture": "vit", "hf_hub_id": "timm/vit"}
    module.layer, path = nn.Linear(2, 2), str(tmp_path / "model.safetensors")
    files.save_file(module.state_dict(), path)
    monkeypatch.setattr(hub, "try_to_load_from_cache", lambda *_: path)
    stored = pickle.dumps(Patches(grid=1, encoder=module))
    assert_allclose(features(module), TOKENS.amax(dim=1), atol=1e-5)
    module.layer.reset_parameters()
    with pytest.raises(ValueError, match="not those that timm's settings describe"):
        features(module)
    path = None
    with pytest.raises(ValueError, match="not those that timm's settings describe"):
        features(module)
    assert_allclose(pickle.loads(stored).transform([IMAGE])[0], TOKENS.amax(dim=1), atol=1e-5)
