"""The head of LAGC and MIME: each label asks a backbone's feature map its own question."""

import torch
from torch import Tensor, nn

_N_HEADS = 4


class _Layer(nn.Module):
    """Attention and a perceptron, each followed by its residual and a normalisation."""

    def __init__(self, width: int, dropout: float) -> None:
        super().__init__()
        self.attention = nn.MultiheadAttention(width, _N_HEADS, batch_first=True)
        self.perceptron = nn.Sequential(
            nn.Linear(width, 2 * width), nn.ReLU(True), nn.Linear(2 * width, width)
        )
        self.norms = nn.ModuleList([nn.LayerNorm(width), nn.LayerNorm(width)])
        self.dropout = nn.Dropout(dropout)

    def forward(self, state: Tensor, queries: Tensor, keys: Tensor, values: Tensor) -> Tensor:
        found = self.attention(queries, keys, values, need_weights=False)[0]
        state = self.norms[0](state + self.dropout(found))
        return self.norms[1](state + self.dropout(self.perceptron(state)))


class LabelQueries(nn.Module):
    """Maps (n, channels, height, width), or (n, n_tokens, channels), to (n, n_labels * width)."""

    def __init__(self, n_channels: int, width: int, n_labels: int, dropout: float) -> None:
        super().__init__()
        self.project = nn.Linear(n_channels, width)
        self.queries = nn.Parameter(torch.randn(n_labels, width))
        self.within_map = _Layer(width, dropout)
        self.across = nn.ModuleList([_Layer(width, dropout), _Layer(width, dropout)])
        self.norm = nn.LayerNorm(width)

    def forward(self, features: Tensor) -> Tensor:
        """Return the embeddings of all labels, one after another."""
        if features.ndim == 4:
            places = sine_positions(features.shape[2], features.shape[3], self.queries)
            features = features.flatten(2).mT
        else:  # tokens carry their own positions
            places = self.queries.new_zeros(())
        cells = self.project(features)
        cells = self.within_map(cells, placed := cells + places, placed, cells)
        state, keys = cells.new_zeros(len(cells), *self.queries.shape), cells + places
        for layer in self.across:
            state = layer(state, state + self.queries, keys, cells)
        return self.norm(state).flatten(1)


def sine_positions(height: int, width: int, like: Tensor) -> Tensor:
    """Return a row for each cell, half of it for its row and half for its column."""
    n_waves = like.shape[-1] // 4
    rates = 10_000 ** -(torch.arange(n_waves, device=like.device) / n_waves)
    axes = (torch.arange(1, n + 1, device=like.device) * 2 * torch.pi / n for n in (height, width))
    angles = torch.cartesian_prod(*axes)[..., None] * rates
    return torch.cat([angles.sin(), angles.cos()], dim=2).flatten(1).to(like.dtype)
