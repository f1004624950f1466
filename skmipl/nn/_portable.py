"""Let any module take a step of one instance, and pool adaptively on Apple's MPS."""

from math import prod
from typing import Any, TypeVar

import torch
from torch import Tensor, nn
from torch.nn import functional
from torch.nn.modules.batchnorm import _BatchNorm

from skmipl.nn._devices import is_mps

_Module = TypeVar("_Module", bound=nn.Module)


def make_portable(module: _Module) -> _Module:
    """Adapt the layers of a module in place. Its weights and their names stay as they are."""
    for layer in module.modules():
        if type(layer) is nn.AdaptiveAvgPool2d:
            layer.__class__ = AdaptivePool
        if isinstance(layer, _BatchNorm) and _before not in layer._forward_pre_hooks.values():
            layer.register_forward_pre_hook(_before)
            layer.register_forward_hook(_after, always_call=True)
    return module


def _before(layer: nn.Module, inputs: tuple[Tensor, ...]) -> None:
    """Use the running statistics where a channel has a single value, and so no spread."""
    if layer.training and inputs and len(inputs[0]) * prod(inputs[0].shape[2:]) == 1:
        layer.training, vars(layer)["_paused"] = False, True


def _after(layer: nn.Module, inputs: Any, output: Any) -> None:
    if vars(layer).pop("_paused", False):
        layer.training = True


class AdaptivePool(nn.AdaptiveAvgPool2d):
    """Adaptive average pooling for any sizes on any device."""

    def forward(self, images: Tensor) -> Tensor:
        """Pool (n, channels, height, width)."""
        return adaptive_pool(images, self.output_size)


def adaptive_pool(images: Tensor, size: Any) -> Tensor:
    """Pool as torch does. MPS does so only where the sizes divide, so there it takes products."""
    if not is_mps(images.device):
        return functional.adaptive_avg_pool2d(images, size)
    height, width = (size, size) if isinstance(size, int) else size
    down, across = _windows(images, -2, height), _windows(images, -1, width)
    return down @ images @ across.T


def _windows(images: Tensor, axis: int, n_out: int | None) -> Tensor:
    """Return the share of each pixel in each window, of shape (n_out, n_in)."""
    n_in = images.shape[axis]
    n_out = n_out or n_in
    pixels, windows = (torch.arange(n, device=images.device) for n in (n_in, n_out))
    starts = windows[:, None] * n_in  # in 1 / n_out of a pixel
    inside = ((pixels + 1) * n_out > starts) & (pixels * n_out < starts + n_in)
    return (inside / inside.sum(dim=1, keepdim=True)).to(images.dtype)
