"""Random changes to a batch of standardised instances, each drawn separately on its device."""

from collections.abc import Callable

import torch
from torch import Tensor
from torch.nn import functional

Augmentation = Callable[[Tensor], Tensor]


def translate(images: Tensor, reach: int) -> Tensor:
    """Move each image by up to ``reach`` pixels along both axes, repeating its border."""
    if reach == 0:
        return images
    n, _, height, width = images.shape
    padded = functional.pad(images, [reach] * 4, mode="replicate")
    windows = padded.unfold(2, height, 1).unfold(3, width, 1)  # (n, channels, dy, dx, h, w)
    down, right = torch.randint(2 * reach + 1, (2, n), device=images.device)
    return windows[torch.arange(n, device=images.device), :, down, right]


def shift(images: Tensor) -> Tensor:
    """Move images by up to 4 % of their side."""
    return translate(images, round(0.04 * min(images.shape[2:])))


def distort(images: Tensor) -> Tensor:
    """Shift images, vary their contrast and brightness, and blank a quarter of each side."""
    n, _, height, width = images.shape
    contrast, brightness = 0.4 * torch.rand(2, n, 1, 1, 1, device=images.device) - 0.2
    blank = _band(n, height, images)[:, None, :, None] & _band(n, width, images)[:, None, None, :]
    return (shift(images) * (1 + contrast) + brightness).masked_fill(blank, 0)


def _band(n: int, side: int, like: Tensor) -> Tensor:
    length = side // 4
    start = torch.randint(side - length + 1, (n, 1), device=like.device)
    offset = torch.arange(side, device=like.device) - start
    return (offset >= 0) & (offset < length)


def noise(instances: Tensor) -> Tensor:
    """Add Gaussian noise of deviation 0.1."""
    return instances.add(torch.randn_like(instances), alpha=0.1)


def jitter(instances: Tensor) -> Tensor:
    """Add Gaussian noise of deviation 0.5, which many redundant features can bear."""
    return instances.add(torch.randn_like(instances), alpha=0.5)


def corrupt(instances: Tensor) -> Tensor:
    """Add noise of deviation 0.2, and set a tenth of the features to 0, their standardised mean."""
    noisy = instances.add(torch.randn_like(instances), alpha=0.2)
    return noisy.masked_fill(torch.rand_like(instances) < 0.1, 0)


def mask(instances: Tensor) -> Tensor:
    """Set 30 % of the features to 0, and enlarge the others to make up for them."""
    return functional.dropout(instances, 0.3)


AUGMENTATIONS: dict[str, Augmentation] = {
    "shift": shift,
    "distort": distort,
    "noise": noise,
    "jitter": jitter,
    "corrupt": corrupt,
    "mask": mask,
}
IMAGE_AUGMENTATIONS = ("shift", "distort")


def augment(instances: Tensor, choice: str | Augmentation | None) -> Tensor:
    """Apply an augmentation given by name or as a function."""
    if choice is None:
        return instances
    if isinstance(choice, str):
        return AUGMENTATIONS[choice](instances)
    # The batch is used again for other views, so the function may not change it in place.
    changed = choice(instances.clone())
    if not isinstance(changed, Tensor) or changed.shape != instances.shape:
        found = f"shape {tuple(changed.shape)}" if isinstance(changed, Tensor) else type(changed)
        raise ValueError(
            f"An augmentation must return a tensor of the shape it was given, "
            f"{tuple(instances.shape)}; got {found}."
        )
    return changed.to(instances)


def draw_mixing_share(concentration: float, *, larger: bool) -> float:
    """Draw mixup's share from a symmetric Beta law; with ``larger``, at least a half."""
    share = float(torch.distributions.Beta(concentration, concentration).sample())
    return max(share, 1 - share) if larger else share


def mix(values: Tensor, partner: Tensor, share: float) -> Tensor:
    """Return ``share`` of each row plus the rest of its partner."""
    return torch.lerp(values.index_select(0, partner), values, share)
