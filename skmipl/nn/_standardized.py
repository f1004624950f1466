"""Standardising over a batch, and a linear layer that trains so and folds into a plain one."""

import torch
from torch import Tensor, nn

_FEWEST = 4  # rows of a batch, below which its own moments say too little
_EPSILON = 1e-3


class Standardizer(nn.Module):
    """Batch normalisation that takes the running moments for a batch of very few rows."""

    moments: Tensor  # (2, width): the running mean and variance

    def __init__(self, width: int) -> None:
        super().__init__()
        self.register_buffer("moments", torch.arange(2.0)[:, None].repeat(1, width))

    def forward(self, inputs: Tensor) -> Tensor:
        """Standardise the columns of (n, width), and update the running moments."""
        if len(inputs) >= _FEWEST:
            variance, mean = torch.var_mean(inputs, dim=0, correction=0)
            seen = torch.stack([mean, variance * len(inputs) / (len(inputs) - 1)])
        else:
            mean, variance = self.moments.clone()
            seen = torch.stack([inputs.mean(dim=0), (inputs - mean).square().mean(dim=0)])
        self.moments.lerp_(seen.detach(), min(len(inputs) / 160, 0.5))
        return (inputs - mean) * (variance + _EPSILON).rsqrt()


class StandardizedHead(Standardizer):
    """A linear map of standardised inputs, whose mean output is held at ``offset``."""

    offset: Tensor  # (n_classes,)

    def __init__(self, start: nn.Linear, offset: Tensor) -> None:
        super().__init__(start.in_features)
        self.weight = nn.Parameter(start.weight.detach().clone())
        self.register_buffer("offset", offset)

    def forward(self, inputs: Tensor) -> Tensor:
        """Map (n, width) to (n, n_classes)."""
        return super().forward(inputs) @ self.weight.T + self.offset

    @torch.no_grad()
    def fold_into(self, head: nn.Linear) -> None:
        """Make a plain layer compute what this one does under its running moments."""
        head.weight.copy_(self.weight * (self.moments[1] + _EPSILON).rsqrt())
        head.bias.copy_(self.offset - head.weight @ self.moments[0])
