"""Run a frozen network over patches, in batches that span images."""

import copy
import os
from collections import deque
from collections.abc import Iterator
from functools import lru_cache
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from skmipl._utils.files import refuse_pointer
from skmipl._utils.messages import import_extra
from skmipl.bag_generators._base import Described
from skmipl.bag_generators._geometry import resize
from skmipl.bag_generators._image_model import ImageModel, Inputs
from skmipl.bag_generators._timm import PREFIXES, TimmModel, load_timm_model
from skmipl.bag_generators._transformers import GenericModel, OwnModel
from skmipl.bags import Regions
from skmipl.nn._devices import resolve_device, send
from skmipl.nn._portable import make_portable


class PatchEncoder:
    """A named model or a copy of the user's module, on its device."""

    def __init__(self, encoder: Any, device: Any, recipe: str, trust_remote_code: bool) -> None:
        self.device = resolve_device(device)
        if isinstance(encoder, nn.Module):
            of_timm = recipe == "own" and hasattr(encoder, "pretrained_cfg")
            model = (TimmModel if of_timm else ImageModel)(copy.deepcopy(encoder))
        else:
            name = os.fspath(encoder)
            local = os.path.isdir(name.removeprefix("local-dir:"))  # noqa: PTH112
            model = (_load if local else _load_once)(name, recipe, trust_remote_code)
        if any(map(nn.parameter.is_lazy, model.parameters())):
            raise ValueError("The encoder has lazy layers without weights. Run it once first.")
        self.model = make_portable(model).eval().to(self.device, torch.float32)

    def encode(
        self, images: Iterator[Described], side: int | None, batch_size: int
    ) -> Iterator[Described]:
        """Replace each image's patches by their features, holding one batch at a time.

        Without a side, the model's processor resizes them.
        """
        waiting: deque[Regions] = deque()
        features: list[np.ndarray] = []

        def patches() -> Iterator[Any]:
            for of_image, regions in images:
                waiting.append(regions)
                yield from (resize(patch, side) if side else _picture(patch) for patch in of_image)

        stream = patches()
        while batch := list(islice(stream, batch_size)):
            inputs = self.model.normalize(np.stack(batch)) if side else self.model.process(batch)
            features.extend(self._features(inputs))
            while waiting and len(features) >= (size := len(waiting[0])):
                yield np.stack(features[:size]), waiting.popleft()
                del features[:size]

    @torch.no_grad()
    def _features(self, inputs: Inputs) -> np.ndarray:
        pixels = inputs["pixel_values"] = inputs["pixel_values"].float()
        expected = f"The encoder must map patches of shape {tuple(pixels.shape)} to a vector each"
        try:
            output = self.model(**{name: send(v, self.device) for name, v in inputs.items()})
        except torch.OutOfMemoryError:
            raise
        except (AssertionError, RuntimeError, ValueError, TypeError) as error:  # timm asserts
            raise ValueError(f"{expected}, but it failed: {error!s:.1000} Check resize.") from error
        if not isinstance(output, Tensor) or output.ndim < 2 or len(output) != len(pixels):
            found = tuple(output.shape) if isinstance(output, Tensor) else type(output).__name__
            raise ValueError(f"{expected}; it gave {found}.")
        return output.flatten(1).float().cpu().numpy()


def _picture(patch: np.ndarray) -> Any:
    import PIL.Image

    return PIL.Image.fromarray(np.rint(255 * patch).astype(np.uint8))


def _load(name: str, recipe: str, trust_remote_code: bool) -> ImageModel:
    """Load a model by the library that wrote it."""
    configs = import_extra("transformers", "slides").PretrainedConfig
    try:
        for weights in Path(name).glob("*model*.safetensors"):
            refuse_pointer(weights)
        with torch.random.fork_rng([]):
            if name.startswith(PREFIXES) or "architecture" in configs.get_config_dict(name)[0]:
                return load_timm_model(name)
            return (OwnModel if recipe == "own" else GenericModel)(name, trust_remote_code)
    except (MemoryError, Warning):
        raise
    except Exception as error:  # each library, and each format of weights, has its own
        raise ValueError(
            f"Cannot load encoder={name!r}, which should name a transformers or timm image model, "
            f"or a folder that holds one: {error!s:.1200}"
        ) from error


_load_once = lru_cache(1)(_load)  # a search transforms many times
