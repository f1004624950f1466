"""Models of the transformers library: their weights, their processor and their embedding."""

import copy
import inspect
import re
from typing import Any

import numpy as np
import torch
from torch import Tensor

from skmipl._utils.messages import import_extra, name_items, warn
from skmipl.bag_generators._image_model import (
    ImageModel,
    Inputs,
    hash_any_order,
    standardize,
    with_mean,
)
from skmipl.exceptions import SetupWarning

# Used in pretraining only, or computed rather than learned.
_NEEDLESS = re.compile(r"mask_token|position_ids|position_index|coords_table|batches_tracked")


class GenericModel(ImageModel):
    """Any model by one recipe: the mean and spread that its files state, and its pooled output.

    Stored pipelines rely on these features, so they must never change.
    """

    def __init__(self, name: str, trust_remote_code: bool, needs_processor: bool) -> None:
        transformers = import_extra("transformers", "slides")
        config = transformers.AutoConfig.from_pretrained(name, trust_remote_code=trust_remote_code)
        if config.model_type == "vit_mae":
            config.mask_ratio = 0.0
        model, report = self._loader(transformers, config).from_pretrained(
            name, config=config, output_loading_info=True, trust_remote_code=trust_remote_code
        )
        untrained = sorted(key for key in report["missing_keys"] if not _NEEDLESS.search(key))
        if essential := [key for key in untrained if "pooler" not in key]:
            raise ValueError(f"Its files lack the {name_items('weight', essential, 3)}.")
        super().__init__(model)
        self.has_pooler, self.untrained = not untrained, frozenset(untrained)
        try:
            self.settings, _ = transformers.ImageProcessingMixin.get_image_processor_dict(name)
        except OSError:
            self.settings = {}
        is_off = not self.settings.get("do_normalize", True)
        self.states_normalisation = is_off or {"image_mean", "image_std"} <= set(self.settings)
        self.side = _side(self.settings.get("crop_size") or self.settings.get("size"))
        if left_out := _left_out(model, report["unexpected_keys"]):
            self._complain(
                f"The model that its config.json describes has no place for the stored "
                f"{name_items('weight', left_out, 3)}."
            )

    def _loader(self, transformers: Any, config: Any) -> Any:
        return transformers.AutoModel

    def _complain(self, problem: str) -> None:
        warn(f"The encoder's features are not those of the trained model. {problem}", SetupWarning)

    def _content(self) -> Any:
        weights = self.model.state_dict().items()
        used = (v for k, v in weights if not (k in self.untrained or _NEEDLESS.search(k)))
        return hash_any_order(used), type(self).__name__

    def _normalize_as_stated(self, patches: np.ndarray) -> Inputs:
        stated = self.settings if self.settings.get("do_normalize", True) else {}
        mean, spread = stated.get("image_mean", 0.0), stated.get("image_std", 1.0)
        return standardize(patches, mean, spread)

    def forward(self, pixel_values: Tensor) -> Any:
        """Return the pooled output, or else the first token or the mean of a map."""
        output = self._run(getattr(self.model, "vision_model", self.model).forward, pixel_values)
        if self.has_pooler and getattr(output, "pooler_output", None) is not None:
            return output.pooler_output
        states = output.last_hidden_state
        return states.mean(dim=(2, 3)) if states.ndim == 4 else states[:, 0]

    def _run(self, method: Any, pixel_values: Tensor, **options: Any) -> Any:
        config, (n, _, height, width) = self.model.config, pixel_values.shape
        if "interpolate_pos_encoding" in inspect.signature(method).parameters:
            side = getattr(getattr(config, "vision_config", config), "image_size", None)
            options["interpolate_pos_encoding"] = not height == width == side
        if config.model_type == "vit_mae":  # or it shuffles its tokens
            n_tokens = (height // config.patch_size) * (width // config.patch_size)
            options["noise"] = torch.arange(n_tokens).to(pixel_values).expand(n, -1)
        return method(pixel_values, **options)


class OwnModel(GenericModel):
    """A model behind its own image processor, which gives its own image embedding."""

    def __init__(self, name: str, trust_remote_code: bool, needs_processor: bool) -> None:
        super().__init__(name, trust_remote_code, needs_processor)
        if not self.settings.get("do_center_crop", True):
            self.side = _side(self.settings.get("size"))
        try:
            self.whole = _load_processor(name, trust_remote_code)
        except (ImportError, OSError, ValueError) as error:
            self.whole = self.values_only = None
            if needs_processor and self.states_normalisation:
                warn(
                    f"The image processor of {name!r} cannot be built, so only its "
                    f"image_mean and image_std are applied: {str(error).strip():.500}",
                    SetupWarning,
                )
        else:
            self.states_normalisation |= bool(self.settings)  # its class has the rest
            self.values_only = copy.copy(self.whole)
            for step in "do_resize", "do_center_crop", "do_convert_rgb":
                setattr(self.values_only, step, False)
            if ignored := _unknown_steps(self.whole, self.settings):
                warn(
                    f"The image processor of {name!r}, a {type(self.whole).__name__}, "
                    f"ignores the {name_items('option', ignored)} in its file. Check its "
                    "image_processor_type.",
                    SetupWarning,
                )

    def _loader(self, transformers: Any, config: Any) -> Any:
        # AutoModel would drop the projection of an image tower that was saved without its text.
        stored_as = (config.architectures or [""])[0]
        projects = stored_as.endswith("VisionModelWithProjection")
        return getattr(transformers, stored_as if projects else "AutoModel")

    def _complain(self, problem: str) -> None:
        raise ValueError(problem)

    def _normalize_as_stated(self, patches: np.ndarray) -> Inputs:
        """Run the processor without its resizing and cropping."""
        if self.values_only is None:
            return super()._normalize_as_stated(patches)
        options = {"input_data_format": "channels_last", "return_tensors": "pt"}
        return dict(self.values_only(list(255 * patches), **options))

    def process(self, pictures: list[Any]) -> Inputs:
        """Run all of the processor."""
        if self.whole is None:
            return super().process(pictures)
        mean, spread = self.moments or (None, None)
        given = {"do_normalize": True, "image_mean": mean, "image_std": spread} if mean else {}
        return dict(self.whole(pictures, return_tensors="pt", **given))

    def forward(self, pixel_values: Tensor, **others: Tensor) -> Any:
        """Return the projected embedding, the pooled output, the class token or the mean."""
        model = self.model
        tower = getattr(model, "vision_model", model)
        projects = hasattr(model, "visual_projection")
        method = getattr(model, "get_image_features", (model if projects else tower).forward)
        output = self._run(method, pixel_values, **others)
        if isinstance(output, Tensor):
            return output
        if self.adds_mean:
            n_registers = getattr(model.config, "num_register_tokens", 0)
            return with_mean(output.last_hidden_state, 1 + n_registers)
        if getattr(output, "image_embeds", None) is not None:
            return output.image_embeds
        # ViT's pooler is a dense layer on the class token, which pretraining seldom touches.
        pools = self.has_pooler and not hasattr(getattr(model, "pooler", None), "dense")
        if pools and getattr(output, "pooler_output", None) is not None:
            return output.pooler_output
        states = output.last_hidden_state
        if states.ndim == 4:
            return states.mean(dim=(2, 3))
        has_token = any(re.search("cl(as)?s_(token|emb)", name) for name in tower.state_dict())
        return states[:, 0] if has_token else states.mean(dim=1)


def _load_processor(name: str, trust_remote_code: bool) -> Any:
    # By default the backend, and so the result, would depend on whether torchvision is installed.
    return import_extra("transformers", "slides").AutoImageProcessor.from_pretrained(
        name, trust_remote_code=trust_remote_code, backend="pil"
    )


def _unknown_steps(processor: Any, settings: dict[str, Any]) -> list[str]:
    """Return the steps that the settings switch on and that this kind of processor lacks."""
    kind = type(processor)
    known = {*dir(kind), *inspect.signature(kind).parameters, "do_center_crop", "do_convert_rgb"}
    known |= getattr(getattr(kind, "valid_kwargs", None), "__annotations__", {}).keys()
    return [key for key, on in settings.items() if key[:3] == "do_" and on and key not in known]


def _side(size: Any) -> int:
    return int(min(filter(None, size.values())) if isinstance(size, dict) else size or 224)


def _left_out(model: Any, unexpected: Any) -> list[str]:
    """Return the stored weights that belong within the model, as those of a head do not."""
    parts = {name.split(".")[0] for name, _ in model.named_parameters()} - {"pooler"}
    inner = {key.removeprefix(f"{model.base_model_prefix}.") for key in unexpected}
    inner -= model.state_dict().keys()  # a head may use the name of an inner layer
    return sorted(k for k in inner if k.split(".")[0] in parts and not _NEEDLESS.search(k))
