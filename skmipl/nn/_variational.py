"""Parts of variational label enhancement: Dirichlet posteriors and inference on a graph."""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.distributions import Dirichlet, kl_divergence
from torch.utils.checkpoint import checkpoint

from skmipl.nn._devices import is_mps, send
from skmipl.nn._segments import Segments

_CHUNK_PAIRS = 2**22


def draw_dirichlet(concentration: Tensor) -> Tensor:
    """Draw one reparameterised sample per row. No entry is exactly 0."""
    if is_mps(concentration.device):  # it lacks this sampler; the gradient passes the copies
        return Dirichlet(concentration.cpu(), validate_args=False).rsample().to(concentration)
    return Dirichlet(concentration, validate_args=False).rsample()


def dirichlet_divergence(concentration: Tensor, prior: float) -> Tensor:
    """Return each row's KL divergence from the symmetric Dirichlet law."""
    symmetric = Dirichlet(torch.full_like(concentration[:1], prior), validate_args=False)
    return kl_divergence(Dirichlet(concentration, validate_args=False), symmetric)


def in_row_chunks(function: Callable[[slice], Tensor], n_rows: int) -> Tensor:
    """Evaluate a loss over all pairs of rows, without keeping all pairs for the gradient."""
    step = max(1, _CHUNK_PAIRS // n_rows)
    if step >= n_rows:
        return function(slice(None))
    chunks = (slice(start, start + step) for start in range(0, n_rows, step))
    return torch.cat([checkpoint(function, rows, use_reentrant=False) for rows in chunks])


class GraphEncoder(nn.Module):
    """Two graph convolutions, ``A relu(A X W0) W1``, evaluated for a few nodes at a time."""

    smoothed: Tensor  # A X, of shape (n_nodes, n_inputs)

    def __init__(self, n_inputs: int, width: int, n_outputs: int) -> None:
        super().__init__()
        self.layers = nn.Sequential(
            nn.Linear(n_inputs, width, bias=False),
            nn.ReLU(),
            nn.Linear(width, n_outputs, bias=False),
        )
        self.graph: Any = None
        self.register_buffer("smoothed", None, persistent=False)

    def attach(self, graph: Any, inputs: Tensor) -> None:
        """Take a normalised SciPy CSR adjacency with loops, and the inputs of all its nodes."""
        self.graph = graph.astype(np.float32)
        self.smoothed = torch.from_numpy(self.graph @ inputs.cpu().numpy()).to(inputs.device)

    def forward(self, nodes: np.ndarray) -> Tensor:
        """Return the outputs of these nodes, which need only their direct neighbours."""
        edges, device = self.graph[nodes], self.smoothed.device
        needed, ends = (send(a, device) for a in np.unique(edges.indices, return_inverse=True))
        messages = self.layers(self.smoothed.index_select(0, needed)).index_select(0, ends)
        strengths = send(edges.data, device)
        return Segments(np.diff(edges.indptr), device).sum(strengths[:, None] * messages)
