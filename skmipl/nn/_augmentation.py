"""Random changes to a batch of instances, made on its device."""

from collections.abc import Callable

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


def augment(instances: Tensor, choice: str | Callable[[Tensor], Tensor] | None) -> Tensor:
    """Apply an augmentation given by name or as a function."""
    if choice is None:
        return instances
    if isinstance(choice, str):
        return light_augmentation(instances)
    # The batch may be used again, so the function may not change it in place.
    changed = choice(instances.clone())
    if not isinstance(changed, Tensor) or changed.shape != instances.shape:
        found = f"shape {tuple(changed.shape)}" if isinstance(changed, Tensor) else type(changed)
        raise ValueError(
            f"An augmentation must return a tensor of the shape it was given, "
            f"{tuple(instances.shape)}; got {found}."
        )
    return changed
