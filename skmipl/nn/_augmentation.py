"""Random changes to a batch of instances, made on its device."""

import torch
from torch import Tensor
from torch.nn import functional


def shift(images: Tensor, reach: int) -> Tensor:
    """Move each image by up to ``reach`` pixels along both axes, repeating its border."""
    if reach == 0:
        return images
    n, _, height, width = images.shape
    padded = functional.pad(images, [reach] * 4, mode="replicate")
    windows = padded.unfold(2, height, 1).unfold(3, width, 1)  # (n, channels, dy, dx, h, w)
    down, right = torch.randint(2 * reach + 1, (2, n), device=images.device)
    return windows[torch.arange(n, device=images.device), :, down, right]


def light_augmentation(instances: Tensor) -> Tensor:
    """Shift images by up to 4 % of their side, and leave feature vectors alone."""
    if instances.ndim == 2:
        return instances
    return shift(instances, round(0.04 * min(instances.shape[2:])))
