import json
from typing import ClassVar

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose
from torch import nn

from skmipl import Patches
from skmipl.bag_generators import _pretrained

IMAGES = [np.random.default_rng(n).random((16 * n, 32, 3)) for n in (1, 3, 2)]
PATCHES = torch.tensor(IMAGES[0], dtype=torch.float32).view(16, 2, 16, 3).permute(1, 3, 0, 2)


@pytest.mark.parametrize("batch_size", [1, 5, 100])
def test_a_module_sees_each_patch_in_evaluation_mode_and_is_left_alone(batch_size):
    module = nn.Sequential(nn.Conv2d(3, 4, 16), nn.BatchNorm2d(4), nn.Dropout())
    generator = Patches(patch_size=16, encoder=module, batch_size=batch_size)
    bags = generator.transform(IMAGES[::-1])
    assert module.training
    assert bags.sizes.tolist() == [4, 6, 2]
    assert_allclose(bags[2], module.eval()(PATCHES).flatten(1).detach(), atol=1e-5)


@pytest.mark.parametrize("family", ["ResNet", "ViT"])
def test_a_model_in_a_folder_gets_its_own_size_and_normalisation(family, tmp_path):
    transformers = pytest.importorskip("transformers")
    sizes = {
        "ResNet": {"embedding_size": 4, "hidden_sizes": [8], "depths": [1]},
        "ViT": {
            "hidden_size": 12,
            "num_hidden_layers": 1,
            "intermediate_size": 8,
            "image_size": 16,
        },
    }
    config = getattr(transformers, f"{family}Config")(**sizes[family])
    classifier = getattr(transformers, f"{family}ForImageClassification")(config).eval()
    classifier.save_pretrained(tmp_path)
    settings = {"image_mean": [0.1, 0.2, 0.3], "image_std": [0.5] * 3, "size": 16}
    (tmp_path / "preprocessor_config.json").write_text(json.dumps(settings))

    features = Patches(patch_size=16, encoder=tmp_path).transform(IMAGES)[0]
    logits = classifier((PATCHES - torch.tensor([0.1, 0.2, 0.3]).view(3, 1, 1)) / 0.5).logits
    torch.testing.assert_close(classifier.classifier(torch.tensor(features)), logits)
    assert Patches(encoder=tmp_path, resize=32).transform(IMAGES).sizes.tolist() == [9] * 3


def test_a_bad_encoder_is_explained(tmp_path):
    with pytest.raises(ValueError, match="Cannot load encoder"):
        Patches(encoder=tmp_path).transform(IMAGES)
    with pytest.raises(ValueError, match=r"patches of shape \(27, 3, 8, 8\) .* it failed"):
        Patches(encoder=nn.Linear(5, 2), resize=8).transform(IMAGES)
    with pytest.raises(ValueError, match=r"it gave \(5184,\)"):
        Patches(encoder=nn.Flatten(0), resize=8).transform(IMAGES)
    with pytest.raises(ValueError, match="lazy layers"):
        Patches(encoder=nn.LazyLinear(2)).transform(IMAGES)


@pytest.mark.parametrize("encoder", [None, nn.Flatten()])
def test_resizing_cannot_be_left_to_a_processor_that_is_not_there(encoder):
    with pytest.raises(ValueError, match="resize='processor' needs"):
        Patches(encoder=encoder, resize="processor").transform(IMAGES)


class Network(nn.Module):
    """Large enough for half precision. It notes the size and the type of each batch."""

    seen: ClassVar = []

    def __init__(self, room=np.inf, fault=None):
        super().__init__()
        self.layer, self.room, self.fault = nn.Linear(12, 4), room, fault
        self.ballast = nn.Parameter(torch.zeros(1_000_000))

    def forward(self, patches):
        if len(patches) > self.room:
            raise torch.OutOfMemoryError("CUDA out of memory.")
        output = self.layer(patches.flatten(1))
        self.seen.append((len(patches), output.dtype))
        return self.fault(output) if self.fault and output.dtype != torch.float32 else output


def encode(network, **options):
    Network.seen.clear()
    return Patches(encoder=network, resize=2, device="cpu", **options).transform(IMAGES).pack()


def lacking(output):
    raise RuntimeError("not implemented for 'BFloat16'")


@pytest.mark.parametrize(
    ("has_half", "choice", "fault", "used"),
    [
        (True, "auto", None, torch.bfloat16),
        (False, "auto", None, torch.float32),
        (False, True, None, torch.bfloat16),
        (True, False, None, torch.float32),
        (True, "auto", lambda output: output + 0.1, torch.float32),
        (True, "auto", lacking, torch.float32),
        (True, True, lambda output: output / 0, torch.float32),
    ],
)
def test_half_precision_is_used_where_it_is_quick_and_right(
    monkeypatch, has_half, choice, fault, used
):
    monkeypatch.setattr(_pretrained, "has_half", lambda device: has_half)
    expected = encode(network := Network(fault=fault), mixed_precision=False)
    found = encode(network, mixed_precision=choice)
    assert (Network.seen[-1], found.dtype) == ((27, used), np.float32)
    assert_allclose(found, expected, atol=0.01)


def test_a_small_network_stays_in_full_precision(monkeypatch):
    monkeypatch.setattr(_pretrained, "has_half", lambda device: True)
    del (network := Network()).ballast
    encode(network)
    assert Network.seen == [(27, torch.float32)]


def test_only_a_device_that_has_half_precision_itself_counts(monkeypatch):
    for capability, has in ((6, 1), False), ((7, 0), True):
        monkeypatch.setattr(torch.cuda, "get_device_capability", lambda _, c=capability: c)
        assert _pretrained.has_half(torch.device("cuda")) == has
    assert _pretrained.has_half(torch.device("mps"))
    monkeypatch.setattr(_pretrained.platform, "machine", lambda: "x86_64")
    monkeypatch.setattr(torch.cpu, "_is_avx512_bf16_supported", lambda: False)
    assert not _pretrained.has_half(torch.device("cpu"))


def test_the_batch_shrinks_until_it_fits():
    expected = encode(network := Network(), mixed_precision=False)
    network.room = 4
    assert_allclose(encode(network, mixed_precision=False, batch_size=14), expected, atol=1e-6)
    assert [size for size, _ in Network.seen] == [3, 3, 3, 3, 2, 3, 3, 3, 3, 1]
    with pytest.raises(MemoryError, match="even at a batch size of 1"):
        encode(Network(room=0))


def test_a_processor_takes_large_patches_in_pieces():
    network = nn.Sequential(nn.AdaptiveAvgPool2d(2), Network())
    Network.seen.clear()
    Patches(encoder=network, mixed_precision=False, device="cpu").transform(IMAGES[:2])
    assert [size for size, _ in Network.seen] == [8, 8, 2]
