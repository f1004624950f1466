"""Models of the timm library, which carry their settings in ``pretrained_cfg``."""

from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from skmipl._utils.messages import import_extra
from skmipl.bag_generators._image_model import ImageModel, Inputs, standardize

PREFIXES = ("hf-hub:", "hf_hub:", "local-dir:")


def load_timm_model(name: str) -> "TimmModel":
    """Load a model from the hub or a folder."""
    if not name.startswith(PREFIXES):
        name = f"local-dir:{name}" if Path(name).is_dir() else f"hf-hub:{name}"
    create = import_extra("timm", "timm").create_model
    # timm checks no weight at all unless the head has the size that the files state.
    model = create(name, pretrained=True)
    if (built := getattr(model, "num_classes", 0)) != model.pretrained_cfg.get("num_classes"):
        model = create(name, pretrained=True, pretrained_cfg_overlay={"num_classes": built})
    return TimmModel(model)


class TimmModel(ImageModel):
    """Gives what the model's classifier would see."""

    def __init__(self, model: Any) -> None:
        super().__init__(model)
        self.settings = dict(model.pretrained_cfg)
        # A transformer that was built for another size still states the pretrained one.
        if built_for := getattr(getattr(model, "patch_embed", None), "img_size", None):
            self.settings["input_size"] = (3, *np.broadcast_to(built_for, 2).tolist())
        self.side = min(self.settings.get("input_size", (3, 224, 224))[1:])

    def normalize(self, patches: np.ndarray) -> Inputs:
        """Apply the model's mean and spread, which in timm default to those of ImageNet."""
        mean = self.settings.get("mean", (0.485, 0.456, 0.406))
        spread = self.settings.get("std", (0.229, 0.224, 0.225))
        return standardize(super().normalize(patches), mean, spread)

    def process(self, pictures: list[Any]) -> Inputs:
        """Apply timm's transform for evaluation."""
        data = import_extra("timm.data", "timm")
        transform = data.create_transform(**data.resolve_data_config(self.settings))
        return {"pixel_values": torch.stack(list(map(transform, pictures)))}

    def forward(self, pixel_values: Tensor) -> Any:
        """Return the embedding, or the class token of a model that pools nothing."""
        model = self.model
        if getattr(model, "num_classes", 0):
            output = model.forward_head(model.forward_features(pixel_values), pre_logits=True)
        else:
            output = model(pixel_values)
        if isinstance(output, Tensor) and output.ndim == 3:
            has_token = getattr(model, "cls_token", None) is not None
            return output[:, 0] if has_token else output.mean(dim=1)
        return output
