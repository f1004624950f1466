"""Patches on a grid, as pixels or as the features of a pretrained network."""

import os
from collections.abc import Iterator
from typing import Any, ClassVar

import numpy as np

from skmipl._utils import rules as rule
from skmipl._utils.declaration import parameters
from skmipl.bag_generators._base import BagGenerator, Described
from skmipl.bag_generators._geometry import grid_boxes, resize_to_bytes
from skmipl.bags import Regions


def _are_moments(value: Any) -> bool:
    try:
        means, spreads = np.asarray(value, float).reshape(2, 3)
    except (TypeError, ValueError):
        return False
    return bool(((means >= 0) & (means <= 1) & (spreads > 0) & (spreads <= 1)).all())


@parameters
class Patches(BagGenerator):
    """Cut an image into a grid of patches, and perhaps describe each by a pretrained network.

    Without an encoder an instance is an 8-bit image of shape ``(3, side, side)``, for a
    classifier's own CNN. With one it is a feature vector. The grid is centred, and pixels left
    over at the edges are dropped.

    Parameters
    ----------
    grid : int, default=3
        The number of patches along each side.
    patch_size : int, default=None
        The side of a patch in pixels. If given it replaces ``grid``, and a larger image gives
        a larger bag.
    min_contrast : float, default=0.0
        A patch is dropped as blank if none of its channels has this standard deviation, on a
        scale of 0 to 1. Try 0.02 for the glass of a slide. The patch of the most contrast is
        always kept.
    encoder : str, path or torch.nn.Module, default=None
        The name of a transformers or timm model on the Hugging Face hub, such as
        "facebook/dinov2-small", "MahmoodLab/UNI" or "timm/resnet18.a1_in1k", or a folder that holds
        one; these need the ``slides`` or the ``timm`` extra. Or a timm module. Or any other module
        that maps ``(n, 3, side, side)``, with values from 0 to 1, to ``(n, n_features)``. It is not
        trained.
    resize : int, "auto" or "processor", default="auto"
        The side to which whole patches are resampled. "auto" is a named or timm model's own size.
        Otherwise it is ``patch_size``, or without that 224 for a module and 32 for raw patches.
        "processor" leaves resizing to the model's processor, which may crop off a patch's border.
    recipe : {"own", "stated", "generic"}, default="own"
        "own" gives a model's own image embedding, after its own processor, and follows the card of
        a known pathology encoder. "stated" goes by the model's files alone. "generic" gives a named
        model's pooled output, after its mean and spread only, and a timm module's plain output.
        A stored generator opens with the one that gives the features that it gave.
    normalization : "imagenet" or array-like of shape (2, 3), default=None
        The means and the spreads of red, green and blue, on a scale of 0 to 1, in place of the
        model's own. It is needed where nothing states them, as for weights loaded by hand.
    mixed_precision : bool or "auto", default="auto"
        Whether the encoder computes in half precision. "auto" does so if the device has it, the
        network has a million weights, and a trial patch keeps its features.
    trust_remote_code : bool, default=False
        Whether a transformers model may run the Python code that comes with it. Read it first.
    batch_size : int, default=32
        The most patches that the encoder sees at once.
    device : str or torch.device, default="auto"
        Where the encoder runs. "auto" takes a CUDA GPU if there is one.
    {inherited parameters}

    References
    ----------
    W. Tang, Y.-F. Yang, Z. Wang, W. Zhang and M.-L. Zhang, "Multi-instance partial-label
    learning with margin adjustment", NeurIPS 2024, which describes patches by a ResNet.

    Examples
    --------
    >>> import numpy as np
    >>> from torch import nn
    >>> from skmipl import Patches
    >>> images = np.zeros((2, 96, 64, 3))
    >>> Patches(patch_size=32).fit_transform(images)
    Bags(2 bags, 12 instances of shape (3, 32, 32), 6 per bag, uint8)
    >>> Patches(encoder=nn.AdaptiveAvgPool2d(2)).fit_transform(images)
    Bags(2 bags, 18 instances of shape (12,), 9 per bag, float32)
    """

    grid: int = 3
    patch_size: int | None = None
    min_contrast: float = 0.0
    encoder: Any = None
    resize: int | str = "auto"
    recipe: str = "own"
    normalization: Any = None
    mixed_precision: bool | str = "auto"
    trust_remote_code: bool = False
    batch_size: int = 32
    device: Any = "auto"

    _rules: ClassVar = {
        "grid": rule.POSITIVE_INT,
        "patch_size": rule.POSITIVE_INT | rule.NONE,
        "min_contrast": rule.PROBABILITY,
        "encoder": rule.instance_of(str | os.PathLike, "a model's name or folder")
        | rule.Rule("a torch module", lambda v: hasattr(v, "forward") and not isinstance(v, type))
        | rule.NONE,
        "resize": rule.POSITIVE_INT | rule.one_of("auto", "processor"),
        "recipe": rule.one_of("own", "stated", "generic"),
        "normalization": rule.one_of("imagenet")
        | rule.Rule("three means from 0 to 1, and three spreads above 0", _are_moments)
        | rule.NONE,
        "mixed_precision": rule.one_of("auto") | rule.BOOLEAN,
        "trust_remote_code": rule.BOOLEAN,
        "batch_size": rule.POSITIVE_INT,
        "device": rule.Rule(
            "'auto' or a torch device", lambda v: isinstance(v, str) or hasattr(v, "type")
        ),
    }

    def _least_shape(self) -> tuple[int, int]:
        return self.patch_size or self.grid, self.patch_size or self.grid

    def _describe(self, image: np.ndarray) -> Described:
        shape = np.array(image.shape[:2])
        height, width = sides = (
            np.full(2, self.patch_size) if self.patch_size else shape // self.grid
        )
        n_rows, n_columns = counts = shape // sides if self.patch_size else np.full(2, self.grid)
        top, left = (shape - counts * sides) // 2
        covered = image[top : top + n_rows * height, left : left + n_columns * width]
        patches = covered.reshape(n_rows, height, n_columns, width, 3).swapaxes(1, 2)
        patches = patches.reshape(-1, height, width, 3)
        tops, lefts = top + height * np.arange(n_rows), left + width * np.arange(n_columns)
        boxes = grid_boxes(tops, lefts, height, width)
        if self.min_contrast:
            contrast = np.array([patch.std(axis=(0, 1), dtype=float).max() for patch in patches])
            kept = contrast >= self.min_contrast
            kept[contrast.argmax()] = True
            patches, boxes = patches[kept], boxes[kept]
        if self.encoder is None:
            pixels = resize_to_bytes(patches, self._side(self.patch_size or 32))
            patches = np.ascontiguousarray(pixels.transpose(0, 3, 1, 2))
        return patches, Regions(boxes, image.shape[:2])

    def _generate(self, sources: list[Any]) -> Iterator[Described]:
        if self.encoder is None:
            if self.resize == "processor":
                raise ValueError("resize='processor' needs an encoder. Use 'auto', or a number.")
            return super()._generate(sources)
        from skmipl.bag_generators._loading import load_model  # these import torch
        from skmipl.bag_generators._pretrained import PatchEncoder
        from skmipl.nn._devices import resolve_device

        device = resolve_device(self.device)
        model = load_model(self.encoder, self.recipe, self.normalization, self.trust_remote_code)
        encoder = PatchEncoder(model, device, self.mixed_precision)
        automatic = encoder.model.side or self.patch_size or 224
        side = None if self.resize == "processor" else self._side(automatic)
        return encoder.encode(super()._generate(sources), side, self.batch_size)

    def _side(self, automatic: int) -> int:
        return automatic if self.resize == "auto" else int(self.resize)

    def __getstate__(self) -> dict[str, Any]:
        state = super().__getstate__()
        is_open = self.recipe == "own" and self.normalization is None
        if is_open and hasattr(self.encoder, "pretrained_cfg"):
            from skmipl.bag_generators._timm import vouched_moments

            # The download that vouches for the module will not be on the next machine.
            state["normalization"] = vouched_moments(self.encoder)
        return state
