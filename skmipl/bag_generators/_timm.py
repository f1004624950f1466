"""Models of the timm library, which carry their settings in ``pretrained_cfg``."""

from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from skmipl._utils.messages import import_extra
from skmipl.bag_generators._cards import IMAGENET, Card, Moments
from skmipl.bag_generators._image_model import (
    ImageModel,
    Inputs,
    hash_any_order,
    standardize,
    with_mean,
)

_WEIGHTS = "model.safetensors"


def load_timm_model(name: str, config: dict[str, Any], card: Card | None) -> "TimmModel":
    """Load a model from the hub or a folder, with what its card adds to its configuration."""
    source = f"local-dir:{name}" if Path(name).is_dir() else f"hf-hub:{name}"
    timm, stated = import_extra("timm", "timm"), config.get("model_args") or {}
    layers = {"SwiGLUPacked": timm.layers.SwiGLUPacked, "SiLU": nn.SiLU}
    added = {
        k: layers.get(v, v) for k, v in ((card and card.timm) or {}).items() if k not in stated
    }
    # timm checks no weight at all unless the head has the size that the files state.
    model = timm.create_model(source, pretrained=True, **added)
    if (built := getattr(model, "num_classes", 0)) != model.pretrained_cfg.get("num_classes"):
        added["pretrained_cfg_overlay"] = {"num_classes": built}
        model = timm.create_model(source, pretrained=True, **added)
    return TimmModel(model)


def is_bare(module: Any) -> bool:
    """Tell whether a module was built from the name of an architecture, not from a model's files.

    It then has the settings of timm's own weights, or placeholders, whichever weights it holds.
    """
    settings = module.pretrained_cfg
    is_foreign = settings.get("source") or (settings.get("hf_hub_id") or "timm/")[:5] != "timm/"
    return "architecture" in settings and not is_foreign


def vouched_moments(module: Any) -> Moments | None:
    """Return a bare module's normalisation, if it has any matrix of the weights that it is for."""
    settings = module.pretrained_cfg
    if not is_bare(module) or not settings.get("hf_hub_id"):
        return None
    hub, files = import_extra("huggingface_hub", "timm"), import_extra("safetensors", "timm")
    if not isinstance(path := hub.try_to_load_from_cache(settings["hf_hub_id"], _WEIGHTS), str):
        return None
    with files.safe_open(path, "pt") as file:
        names = set(file.keys())
        own = ((n, v) for n, v in module.named_parameters() if v.ndim > 1 and n in names)
        is_held = any(v.cpu().equal(file.get_tensor(name).to(v.dtype)) for name, v in own)
    return (tuple(settings["mean"]), tuple(settings["std"])) if is_held else None


class TimmModel(ImageModel):
    """Gives what the model's classifier would see."""

    def __init__(self, model: Any) -> None:
        super().__init__(model)
        self.settings = dict(model.pretrained_cfg)
        # A transformer that was built for another size still states the pretrained one.
        if built_for := getattr(getattr(model, "patch_embed", None), "img_size", None):
            self.settings["input_size"] = (3, *np.broadcast_to(built_for, 2).tolist())
        self.side = min(self.settings.get("input_size", (3, 224, 224))[1:])

    def prescribe(self, card: Card | None, moments: Moments | None) -> None:
        """Keep timm's own transform in step."""
        super().prescribe(card, moments)
        if self.moments:
            self.settings["mean"], self.settings["std"] = self.moments
        if card and card.side:
            self.settings["input_size"] = 3, card.side, card.side

    def _normalize_as_stated(self, patches: np.ndarray) -> Inputs:
        mean, spread = self.settings.get("mean", IMAGENET[0]), self.settings.get("std", IMAGENET[1])
        return standardize(patches, mean, spread)

    def process(self, pictures: list[Any]) -> Inputs:
        """Apply timm's transform for evaluation."""
        data = import_extra("timm.data", "timm")
        transform = data.create_transform(**data.resolve_data_config(self.settings))
        return {"pixel_values": torch.stack(list(map(transform, pictures)))}

    def forward(self, pixel_values: Tensor) -> Any:
        """Return the embedding, or the class token of a model that pools nothing."""
        model = self.model
        if self.adds_mean:
            return with_mean(model.forward_features(pixel_values), model.num_prefix_tokens)
        if getattr(model, "num_classes", 0):
            output = model.forward_head(model.forward_features(pixel_values), pre_logits=True)
        else:
            output = model(pixel_values)
        if isinstance(output, Tensor) and output.ndim == 3:
            has_token = getattr(model, "cls_token", None) is not None
            return output[:, 0] if has_token else output.mean(dim=1)
        return output

    def _content(self) -> Any:
        pooling = getattr(self.model, "global_pool", None)
        weights = hash_any_order(self.model.state_dict().values())
        return weights, getattr(pooling, "pool_type", pooling if isinstance(pooling, str) else None)
