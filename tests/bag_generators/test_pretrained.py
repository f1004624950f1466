import json

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose
from torch import nn

from skmipl import Patches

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
