"""Networks that map each instance to a vector."""

import copy
from collections.abc import Sequence
from math import prod

import torch
from torch import Tensor, nn

from skmipl.nn._portable import make_portable

DENSE_ENCODERS = ("linear", "mlp")
IMAGE_ENCODERS = ("cnn", "lenet")
ENCODERS = DENSE_ENCODERS + IMAGE_ENCODERS


class Dense(nn.Sequential):
    """Fully connected layers on flattened instances, then dropout."""

    def __init__(
        self,
        n_features: int,
        widths: list[int],
        dropout: float,
        normalize: bool = False,
        hidden: Sequence[int] = (),
        smooth: bool = False,
    ) -> None:
        super().__init__(nn.Flatten())
        for width in hidden:  # these come first, and each has its own dropout
            self.extend([nn.Linear(n_features, width), nn.ReLU(inplace=True), nn.Dropout(dropout)])
            n_features = width
        for n_in, n_out in zip([n_features, *widths], widths, strict=False):
            self.extend([nn.Linear(n_in, n_out), nn.GELU() if smooth else nn.ReLU(inplace=True)])
        if widths and normalize:
            self.append(_Normalization(widths[-1], eps=1e-4, affine=False))
        if widths and dropout:
            self.append(_QuickDropout(dropout) if smooth else nn.Dropout(dropout))


class _QuickDropout(nn.Dropout):
    """Draws four masks from each random number, since drawing is most of the cost on a CPU."""

    def forward(self, features: Tensor) -> Tensor:
        if not (self.training and features.is_cpu):
            return super().forward(features)
        bits = torch.empty(-(-features.numel() // 4), dtype=torch.int64).random_(-(2**63), None)
        draws = bits.view(torch.int16)[: features.numel()].view(features.shape)
        kept = draws >= min(round(2**16 * self.p) - 2**15, 2**15 - 1)
        return features * kept.view(torch.uint8).to(features.dtype).div_(1 - self.p)


class _Normalization(nn.BatchNorm1d):
    """Batch normalisation that treats a single example as it would in prediction.

    Uncentred ReLU features let the head learn the class frequencies first, and common classes
    then capture the candidate sets that they share with rare ones.
    """

    def forward(self, features: Tensor) -> Tensor:
        if len(features) > 1:
            return super().forward(features)
        return nn.functional.batch_norm(features, self.running_mean, self.running_var, eps=self.eps)


class SideBySide(nn.ModuleList):
    """Several encoders whose outputs are concatenated."""

    def forward(self, instances: Tensor) -> Tensor:
        """Encode with each."""
        return torch.cat([encoder(instances) for encoder in self], dim=1)


class MixedPrecision(nn.Sequential):
    """Trains an encoder in bfloat16, which needs no loss scaling, and hands on float32."""

    def forward(self, instances: Tensor) -> Tensor:
        """Encode."""
        if not self.training:
            return super().forward(instances)
        with torch.autocast(instances.device.type, torch.bfloat16):
            return super().forward(instances).float()


class Projection(nn.Sequential):
    """Two layers that map an encoding onto a unit sphere, where prototypes live."""

    WIDTH = 128

    def __init__(self, width: int) -> None:
        super().__init__(nn.Linear(width, self.WIDTH), nn.ReLU(), nn.Linear(self.WIDTH, self.WIDTH))

    def forward(self, features: Tensor) -> Tensor:
        """Map (n, width) to (n, WIDTH)."""
        return nn.functional.normalize(super().forward(features))


class _ChannelsLast(nn.Module):
    """Switch to the memory layout in which convolution and pooling are fastest."""

    def forward(self, images: Tensor) -> Tensor:
        return images.to(memory_format=torch.channels_last)


class _ChannelsFirstReLU(nn.ReLU):
    """Leave that layout before the last ReLU, whose gradient is slow between two layouts."""

    def forward(self, features: Tensor) -> Tensor:
        return features.contiguous().relu_()


class _InChannelsLast(nn.Sequential):
    """Layers that run in that layout."""

    def forward(self, images: Tensor) -> Tensor:
        return super().forward(images.to(memory_format=torch.channels_last))


def make_encoder(
    encoder: str | nn.Module,
    shape: tuple[int, ...],
    width: int,
    dropout: float,
    min_layers: int = 1,
    normalize: bool = False,
    hidden: Sequence[int] = (),
    smooth: bool = False,
) -> tuple[nn.Module, int]:
    """Return a fresh encoder for instances of a given shape, and the width of its output.

    "linear" has ``min_layers`` ReLU layers and "mlp" one more; ``normalize`` applies to both,
    and so does ``smooth``, which takes GELU and a quicker dropout instead.
    """
    if isinstance(encoder, nn.Module):
        module = make_portable(copy.deepcopy(encoder)).to("cpu", torch.float32)
        return module, _output_width(module, shape)
    if encoder in IMAGE_ENCODERS:
        blocks = _strided_blocks(shape) if encoder == "cnn" else _lenet_blocks(shape)
        n_features = _output_width(nn.Sequential(blocks, nn.Flatten()), shape)
        return nn.Sequential(blocks, Dense(n_features, [width], dropout, hidden=hidden)), width
    widths = [width] * (min_layers + (encoder == "mlp"))
    dense = Dense(prod(shape), widths, dropout, normalize, hidden, smooth)
    return dense, width if widths else prod(shape)


def make_backbone(encoder: str | nn.Module, shape: tuple[int, ...]) -> tuple[nn.Module, int] | None:
    """Return a fresh encoder that gives a feature map or tokens, and its channels, if it can."""
    if isinstance(encoder, nn.Module):
        backbone = make_portable(copy.deepcopy(encoder)).to("cpu", torch.float32)
    elif encoder in IMAGE_ENCODERS:
        backbone = _strided_blocks(shape) if encoder == "cnn" else _lenet_blocks(shape)
    else:
        return None
    try:
        with torch.no_grad():
            found = getattr(backbone.eval()(torch.zeros(2, *shape)), "shape", ())
    except RuntimeError:
        return None  # make_encoder says why
    return (backbone.train(), found[1 if len(found) == 4 else 2]) if len(found) in (3, 4) else None


def is_dense(encoder: nn.Module) -> bool:
    """Tell whether an encoder consists of our own fully connected layers alone."""
    if isinstance(encoder, SideBySide | MixedPrecision):
        return all(map(is_dense, encoder))
    return isinstance(encoder, Dense)


def _strided_blocks(shape: tuple[int, ...]) -> nn.Module:
    """Halve an image of any size until at most 8 pixels a side are left.

    On bags of images, batch normalisation cost accuracy, and max-pooling made fits collapse.
    """
    channels, side = shape[0], max(shape[1:])
    blocks = nn.Sequential(_ChannelsLast())
    depth = 0
    while depth < 2 or side > 8:
        width = min(16 * 2**depth, 128)
        stride = 2 if side > 8 else 1
        kernel = 5 if depth == 0 and stride == 2 else 3
        blocks.extend([nn.Conv2d(channels, width, kernel, stride, kernel // 2), nn.ReLU(True)])
        channels, side, depth = width, -(-side // stride), depth + 1
    blocks[-1] = _ChannelsFirstReLU(inplace=True)
    return blocks


def _lenet_blocks(shape: tuple[int, ...]) -> nn.Module:
    """Build the two convolution blocks of the MIPL papers."""
    if min(shape[1:]) < 16:
        raise ValueError(
            f"encoder='lenet' needs images of at least 16 x 16 pixels; got the shape {shape}. "
            "Use encoder='cnn'."
        )
    blocks = _InChannelsLast()
    for n_in, n_out in [(shape[0], 20), (20, 50)]:
        # The papers pool after the ReLU. The two commute, and this way it sees a quarter as much.
        blocks.extend([nn.Conv2d(n_in, n_out, 5), nn.MaxPool2d(2), nn.ReLU(inplace=True)])
    return blocks


def _output_width(module: nn.Module, shape: tuple[int, ...]) -> int:
    expected = f"The encoder must map a tensor of shape {(2, *shape)} to one of shape (2, width)"
    try:
        with torch.no_grad():
            output = module.eval()(torch.zeros(2, *shape))
    except RuntimeError as error:
        raise ValueError(f"{expected}, but it failed: {error}") from error
    if not isinstance(output, Tensor) or output.ndim != 2 or len(output) != 2:
        found = tuple(output.shape) if isinstance(output, Tensor) else type(output).__name__
        raise ValueError(f"{expected}; it gave {found}.")
    module.train()
    return output.shape[1]
