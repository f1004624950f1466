"""Run a frozen network over patches, as quickly as its device allows."""

import platform
from collections import deque
from collections.abc import Iterator
from itertools import islice
from typing import Any

import numpy as np
import torch
from PIL import Image
from torch import Tensor

from skmipl.bag_generators._base import Described
from skmipl.bag_generators._geometry import resize, shares
from skmipl.bag_generators._image_model import ImageModel, Inputs
from skmipl.bags import Regions
from skmipl.nn._devices import send
from skmipl.nn._portable import make_portable

_LARGE = 1_000_000  # weights; a smaller network is quicker than reading its patches
_CACHED_PIXELS = 8 * 224**2  # at once on a processor; more would overflow its caches
_LEAST_COSINE = 0.9995  # on the probe, to leave room for patches that are harder
_MAKE_ROOM = "Free it, run fewer jobs on it, or use another."


class PatchEncoder:
    """A model on its device."""

    def __init__(self, model: ImageModel, device: torch.device, mixed_precision: Any) -> None:
        try:
            self.model, self.device = make_portable(model).eval().to(device, torch.float32), device
        except torch.OutOfMemoryError as error:
            raise MemoryError(f"The encoder does not fit on {device}. {_MAKE_ROOM}") from error
        self.mixed_precision = mixed_precision
        self._is_large = sum(weight.numel() for weight in model.parameters()) >= _LARGE
        self._most = 2**31  # patches at once, until the device is found to be full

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
            features.extend(self._features(inputs, self.half_type(side or self.model.side or 224)))
            while waiting and len(features) >= (size := len(waiting[0])):
                yield np.stack(features[:size]), waiting.popleft()
                del features[:size]

    def encode_bytes(self, tiles: np.ndarray) -> np.ndarray:
        """Describe 8-bit tiles of shape (n, 3, size, size), which are prepared on the device."""
        side = self.model.side or tiles.shape[2]
        if self._colour_map(side) is None:
            patches = resize(np.moveaxis(tiles, 1, 3) / np.float32(255), side)
            return self._features(self.model.normalize(patches), self.half_type(side))
        return self._features({"pixel_values": torch.from_numpy(tiles)}, self.half_type(side))

    def probe(self, side: int) -> np.ndarray:
        """Return the features of a fixed patch in full precision. A wrong encoder fails here."""
        if side not in self.model.probed:
            self.model.probed[side] = self._features(self.model.normalize(_probe(side)), None)
        return self.model.probed[side]

    def half_type(self, side: int) -> torch.dtype | None:
        """Return the type of half precision to compute in, or None."""
        kind = self.device.type
        half = torch.bfloat16 if kind == "cpu" else torch.float16  # the finer one, where it is fast
        if self.mixed_precision != "auto":
            return half if self.mixed_precision else None
        if (key := (side, kind, has_half(self.device))) not in self.model.probed:
            self.model.probed[key] = key[2] and self._is_large and self._is_faithful(side, half)
        return half if self.model.probed[key] else None

    def _is_faithful(self, side: int, half: torch.dtype) -> bool:
        full = self.probe(side)[0]
        try:
            rough = self._features(self.model.normalize(_probe(side)), half)[0]
        except ValueError:  # it has a step that lacks this type
            return False
        return bool(full @ rough >= _LEAST_COSINE * np.linalg.norm(full) * np.linalg.norm(rough))

    def _colour_map(self, side: int) -> tuple[list[int], Tensor, Tensor] | None:
        """Return the channels, factors and shifts that do to bytes what the processor would do."""
        if (key := (side, "colours")) not in self.model.probed:
            shift, *primaries = self.model.primaries(side)[..., None, None]
            slopes = torch.stack(primaries) - shift
            order = slopes.abs().argmax(dim=0).flatten().tolist()
            inputs = self.model.normalize(probe := _probe(side))
            pixels = torch.from_numpy(probe).permute(0, 3, 1, 2)[:, order]
            mapped, wanted = pixels * slopes.sum(dim=0) + shift, inputs["pixel_values"].float()
            alike = mapped.shape == wanted.shape and mapped.allclose(wanted, 1e-5, 1e-5)
            found = order, slopes.sum(dim=0) / 255, shift
            self.model.probed[key] = found if alike and len(inputs) == 1 else None
        return self.model.probed[key]

    def _prepared(self, pixels: Tensor) -> Tensor:
        if pixels.dtype != torch.uint8:
            return pixels.float()
        size = pixels.shape[2]
        order, factor, shift = self._colour_map(side := self.model.side or size)  # type: ignore[misc]
        pixels = (pixels if order == [0, 1, 2] else pixels[:, order]).float()
        if size != side:
            weights = send(shares(size, side), self.device)
            pixels = weights @ pixels @ weights.T
        return pixels.mul_(factor.to(self.device)).add_(shift.to(self.device))

    def _features(self, inputs: Inputs, half: torch.dtype | None) -> np.ndarray:
        """Run a batch in as large pieces as fit."""
        parts, start, total = [], 0, len(inputs["pixel_values"])
        suitable = total
        if self.device.type == "cpu" and self._is_large:
            side = self.model.side
            n_pixels = side**2 if side else inputs["pixel_values"][0, 0].numel()
            suitable = max(_CACHED_PIXELS // n_pixels, 2 * torch.get_num_threads())
        while start < total:
            count = min(self._most, suitable, total - start)
            piece = {name: values[start : start + count] for name, values in inputs.items()}
            try:
                part = self._run(piece, half)
                if half and not np.isfinite(part).all():  # float16 ends at 65,504
                    part = self._run(piece, None)
            except MemoryError:
                if count == 1:
                    raise
                self._most = count // 2
            else:
                parts.append(part)
                start += count
        return np.concatenate(parts)

    @torch.no_grad()
    def _run(self, inputs: Inputs, half: torch.dtype | None) -> np.ndarray:
        shape = tuple(inputs["pixel_values"].shape)
        expected = f"The encoder must map patches of shape {shape} to a vector each"
        try:
            inputs = {name: send(values, self.device) for name, values in inputs.items()}
            inputs["pixel_values"] = self._prepared(inputs["pixel_values"])
            with torch.autocast(self.device.type, half) if half else torch.no_grad():
                output = self.model(**inputs)
        except (AssertionError, RuntimeError, ValueError, TypeError) as error:  # timm asserts
            if isinstance(error, torch.OutOfMemoryError) or "out of memory" in str(error):
                raise MemoryError(
                    f"The device {self.device} is full, even at a batch size of {shape[0]}. "
                    f"{_MAKE_ROOM}"
                ) from error
            raise ValueError(f"{expected}, but it failed: {error!s:.1000} Check resize.") from error
        if not isinstance(output, Tensor) or output.ndim < 2 or len(output) != shape[0]:
            found = tuple(output.shape) if isinstance(output, Tensor) else type(output).__name__
            raise ValueError(f"{expected}; it gave {found}.")
        return output.flatten(1).float().cpu().numpy()


def has_half(device: torch.device) -> bool:
    """Tell whether a device computes in half precision itself. Emulation is slower than float32."""
    if device.type == "cuda":
        return torch.cuda.get_device_capability(device)[0] >= 7
    if device.type != "cpu":
        return device.type in ("mps", "xpu")
    if platform.machine() == "aarch64":  # on x86 this would also count emulation
        return bool(torch.ops.mkldnn._is_mkldnn_bf16_supported())
    return torch.cpu._is_avx512_bf16_supported()


def _probe(side: int) -> np.ndarray:
    """Return a patch of blotches in the colours of a stain, of shape (1, side, side, 3)."""
    amounts = np.random.RandomState(0).rand(28, 28, 2) ** [4, 1]
    colours = np.exp(-amounts @ [[1.2, 1.5, 0.6], [0.1, 0.8, 0.3]])
    return resize(colours.astype(np.float32), side)[None]


def _picture(patch: np.ndarray) -> Any:
    return Image.fromarray(np.rint(255 * patch).astype(np.uint8))
