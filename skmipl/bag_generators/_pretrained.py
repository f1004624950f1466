"""Run a frozen network over patches, in batches that span images."""

import copy
import inspect
import os
from collections import deque
from collections.abc import Iterator
from functools import lru_cache
from itertools import islice
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from skmipl._messages import import_extra, name_items
from skmipl.bag_generators._base import Described
from skmipl.bag_generators._geometry import resize
from skmipl.bags import Regions
from skmipl.nn._devices import resolve_device


class PatchEncoder:
    """A named model or a copy of the user's module, on its device."""

    def __init__(self, encoder: Any, device: Any) -> None:
        self.device = resolve_device(device)
        self.side: int | None = None
        if isinstance(encoder, nn.Module):
            encoder = copy.deepcopy(encoder)
        else:
            load = _HubModel if os.path.isdir(encoder) else _cached_hub_model  # noqa: PTH112
            encoder = load(os.fspath(encoder))
            self.side = encoder.side
        if any(map(nn.parameter.is_lazy, encoder.parameters())):
            raise ValueError("The encoder has lazy layers without weights. Run it once first.")
        self.module = encoder.eval().to(self.device, torch.float32)

    def encode(
        self, images: Iterator[Described], side: int, batch_size: int
    ) -> Iterator[Described]:
        """Replace each image's patches by their features, holding one batch at a time."""
        waiting: deque[Regions] = deque()
        features: list[np.ndarray] = []

        def patches() -> Iterator[np.ndarray]:
            for of_image, regions in images:
                waiting.append(regions)
                yield from (resize(patch, side) for patch in of_image)

        stream = patches()
        while batch := list(islice(stream, batch_size)):
            features.extend(self._features(np.stack(batch)))
            while waiting and len(features) >= (size := len(waiting[0])):
                yield np.stack(features[:size]), waiting.popleft()
                del features[:size]

    @torch.no_grad()
    def _features(self, patches: np.ndarray) -> np.ndarray:
        inputs = torch.from_numpy(patches).to(self.device).permute(0, 3, 1, 2).contiguous()
        expected = f"The encoder must map patches of shape {tuple(inputs.shape)} to a vector each"
        try:
            output = self.module(inputs)
        except torch.cuda.OutOfMemoryError:
            raise
        except (RuntimeError, ValueError, TypeError) as error:
            raise ValueError(f"{expected}, but it failed: {error} Check resize.") from error
        if not isinstance(output, Tensor) or output.ndim < 2 or len(output) != len(inputs):
            found = tuple(output.shape) if isinstance(output, Tensor) else type(output).__name__
            raise ValueError(f"{expected}; it gave {found}.")
        return output.flatten(1).float().cpu().numpy()


class _HubModel(nn.Module):
    """A Hugging Face image model with its own normalisation.

    Its image processor is read but not built, as that would need torchvision.
    """

    mean: Tensor
    spread: Tensor

    def __init__(self, name: str) -> None:
        super().__init__()
        transformers = import_extra("transformers", "vision")
        try:
            settings, _ = transformers.ImageProcessingMixin.get_image_processor_dict(name)
            with torch.random.fork_rng([]):
                model, report = transformers.AutoModel.from_pretrained(
                    name, output_loading_info=True, trust_remote_code=False
                )
        except (OSError, ValueError, ImportError) as error:
            raise ValueError(
                f"Cannot load encoder={name!r}, which should name a Hugging Face image model or "
                f"a folder that holds one: {error}"
            ) from error
        untrained = sorted(key for key in report["missing_keys"] if "mask_token" not in key)
        if essential := [key for key in untrained if "pooler" not in key]:
            raise ValueError(f"encoder={name!r} lacks the {name_items('weight', essential, 3)}.")
        self.model, self.has_pooler = getattr(model, "vision_model", model), not untrained
        for buffer, key, neutral in ("mean", "image_mean", 0.0), ("spread", "image_std", 1.0):
            values = settings.get(key, neutral) if settings.get("do_normalize", True) else neutral
            self.register_buffer(buffer, torch.tensor(values).reshape(-1, 1, 1))
        size = settings.get("crop_size") or settings.get("size") or 224
        self.side = int(min(filter(None, size.values())) if isinstance(size, dict) else size)

    def forward(self, patches: Tensor) -> Tensor:
        takes = inspect.signature(self.model.forward).parameters
        options = {"interpolate_pos_encoding": True} if "interpolate_pos_encoding" in takes else {}
        output = self.model(pixel_values=(patches - self.mean) / self.spread, **options)
        if self.has_pooler and getattr(output, "pooler_output", None) is not None:
            return output.pooler_output
        states = output.last_hidden_state
        return states.mean(dim=(2, 3)) if states.ndim == 4 else states[:, 0]


_cached_hub_model = lru_cache(1)(_HubModel)  # a search transforms many times
