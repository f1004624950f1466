"""What Patches needs of a network, whichever library it comes from."""

import hashlib
from functools import cached_property
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from skmipl._utils.messages import option
from skmipl.bag_generators._cards import Card, Moments

Inputs = dict[str, Tensor]  # "pixel_values", and whatever else a processor adds


class ImageModel(nn.Module):
    """A module that takes values from 0 to 1 as they are, and gives features."""

    side: int | None = None  # of the images that it was trained on, if known
    moments: Moments | None = None  # in place of the normalisation that its files state
    adds_mean = False  # whether the mean of the patch tokens follows the class token
    is_as_stated = True  # whether its features are those of recipe="stated"
    untrained: frozenset[str] = frozenset()  # weights that its files lack, and that are not used

    def __init__(self, model: Any) -> None:
        super().__init__()
        self.model = model
        self.probed: dict[Any, Any] = {}  # what PatchEncoder has found out, to spare a second time

    def prescribe(self, card: Card | None, moments: Moments | None) -> None:
        """Let a card, and above it the user, overrule the model's files."""
        before = self.preprocessing()
        self.moments = moments or (card.moments if card else None)
        if card:
            self.adds_mean, self.side = card.adds_mean, card.side or self.side
        self.is_as_stated = self.preprocessing() == before

    def normalize(self, patches: np.ndarray) -> Inputs:
        """Give resampled patches of shape (n, side, side, 3) the values that the model expects."""
        if self.moments:
            return standardize(patches, *self.moments)
        return self._normalize_as_stated(patches)

    def _normalize_as_stated(self, patches: np.ndarray) -> Inputs:
        return standardize(patches, 0.0, 1.0)

    def process(self, pictures: list[Any]) -> Inputs:
        """Resize, crop and normalise Pillow images exactly as the model's authors do."""
        raise ValueError(
            "resize='processor' needs a named model or a timm module, with recipe='own' and a "
            "processor that can be built. Use resize='auto', or a number."
        )

    def forward(self, pixel_values: Tensor) -> Any:
        """Return one vector per patch."""
        return self.model(pixel_values)

    def primaries(self, side: int) -> Tensor:
        """Return what becomes of the first pixel of black, red, green and blue patches."""
        colours = np.eye(4, 3, -1, np.float32)[:, None, None]
        inputs = self.normalize(np.tile(colours, (1, side, side, 1)))["pixel_values"].float()
        return inputs[..., 0, 0] if inputs.ndim == 4 else inputs.flatten(1)[:, :3]

    def preprocessing(self) -> tuple[Any, ...]:
        """Describe the steps around the network by their effect, however they are spelt."""
        values = np.rint(1000 * self.primaries(self.side or 224).cpu().numpy().astype(float))
        return self.side, values.astype(int).tolist(), self.adds_mean

    @cached_property
    def identity(self) -> str:
        """A hash of the weights and the preprocessing that no version of a library changes."""
        content = repr([self.preprocessing(), self._content()]).encode()
        return hashlib.sha256(content).hexdigest()[:12]

    def _content(self) -> Any:
        """Identify a module of the user's own, whose layers lie in the same order everywhere."""
        weights = [hash_rows(value) for value in self.model.state_dict().values()]
        ordered = [hashlib.sha256(rows.data).hexdigest() for rows in weights]
        leaves = [layer for layer in self.model.modules() if not list(layer.children())]
        sizes = "output_size", "kernel_size", "stride", "p"
        return ordered, [
            [type(layer).__name__, *(repr(vars(layer).get(size)) for size in sizes)]
            for layer in leaves
        ]


def hash_rows(weight: Any) -> np.ndarray:
    """Return a number for each row of a weight, or for each value of a vector."""
    if not isinstance(weight, Tensor) or not weight.is_floating_point() or not weight.numel():
        return np.empty(0, np.uint64)  # counters and indices
    values = weight.detach().float().cpu().contiguous().squeeze().numpy().view(np.uint32)
    values = values.reshape(len(values) if values.ndim else 1, -1)
    places = _scrambled(np.arange(1, values.shape[1] + 1, dtype=np.uint64)) | np.uint64(1)
    return _scrambled(np.einsum("ij,j->i", values, places, dtype=np.uint64))


def hash_any_order(weights: Any) -> int:
    """Hash weights so that it does not matter how a library names, orders, splits or fuses them."""
    return sum(int(hash_rows(weight).sum()) for weight in weights) % 2**64


def _scrambled(numbers: np.ndarray) -> np.ndarray:
    for _ in range(2):
        numbers = numbers * np.uint64(0x9E3779B97F4A7C15)
        numbers ^= numbers >> np.uint64(29)
    return numbers


def standardize(patches: np.ndarray, mean: Any, spread: Any) -> Inputs:
    """Shift and scale the pixels by one number, or by one for each channel."""
    mean, spread = (torch.tensor(v, dtype=torch.float32).reshape(-1, 1, 1) for v in (mean, spread))
    pixels = torch.from_numpy(patches).permute(0, 3, 1, 2).contiguous()
    return {"pixel_values": (pixels - mean) / spread}


def with_mean(tokens: Tensor, n_leading: int) -> Tensor:
    """Return the class token and the mean of the patch tokens, which follow any registers."""
    return torch.cat([tokens[:, 0], tokens[:, n_leading:].mean(dim=1)], dim=1)


def unknown_normalisation(cause: str) -> ValueError:
    """Refuse to guess."""
    return ValueError(
        f"The encoder's normalisation is not known, since {cause}. Look it up on the model's card, "
        f"and pass {option('normalization', 'imagenet')} or the means and spreads as "
        f"{option('normalization')}."
    )
