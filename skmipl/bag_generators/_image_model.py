"""What Patches needs of a network, whichever library it comes from."""

from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

Inputs = dict[str, Tensor]  # "pixel_values", and whatever else a processor adds


class ImageModel(nn.Module):
    """A module that takes values from 0 to 1 as they are, and gives features."""

    side: int | None = None  # of the images that it was trained on, if known

    def __init__(self, model: Any) -> None:
        super().__init__()
        self.model = model

    def normalize(self, patches: np.ndarray) -> Inputs:
        """Give resampled patches of shape (n, side, side, 3) the values that the model expects."""
        return {"pixel_values": torch.from_numpy(patches).permute(0, 3, 1, 2).contiguous()}

    def process(self, pictures: list[Any]) -> Inputs:
        """Resize, crop and normalise Pillow images exactly as the model's authors do."""
        raise ValueError(
            "resize='processor' needs a named model or a timm module, with recipe='own' and a "
            "processor that can be built. Use resize='auto', or a number."
        )

    def forward(self, pixel_values: Tensor) -> Any:
        """Return one vector per patch."""
        return self.model(pixel_values)


def standardize(inputs: Inputs, mean: Any, spread: Any) -> Inputs:
    """Shift and scale the pixels by one number, or by one for each channel."""
    mean, spread = (torch.tensor(v, dtype=torch.float32).reshape(-1, 1, 1) for v in (mean, spread))
    return {"pixel_values": (inputs["pixel_values"] - mean) / spread}
