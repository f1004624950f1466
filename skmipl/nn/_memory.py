"""State that methods carry from step to step. None of it takes a gradient."""

import torch
from torch import Tensor, nn
from torch.nn import functional


class Queue(nn.Module):
    """The latest rows pushed, up to a capacity."""

    rows: Tensor

    def __init__(self, capacity: int, width: int) -> None:
        super().__init__()
        self.capacity = capacity
        self.register_buffer("rows", torch.zeros(0, width), persistent=False)

    def push(self, rows: Tensor) -> None:
        """Add rows, dropping the oldest."""
        self.rows = torch.cat([self.rows, rows.detach()])[-self.capacity :]


class Prototypes(nn.Module):
    """One moving average of unit length per class, zero until the class is first seen."""

    vectors: Tensor  # (n_classes, width)

    def __init__(self, n_classes: int, width: int) -> None:
        super().__init__()
        self.register_buffer("vectors", torch.zeros(n_classes, width))

    def forward(self, embeddings: Tensor) -> Tensor:
        """Return the similarity of each embedding to each prototype."""
        return embeddings @ self.vectors.T

    def update(self, embeddings: Tensor, members: Tensor, momentum: float) -> None:
        """Move towards each embedding in turn, given one-hot ``members``, without a loop."""
        counts = members.sum(dim=0)
        later = counts - members.cumsum(dim=0)  # the updates that will still decay this one
        added = (members * (1 - momentum) * momentum**later).T @ embeddings.detach()
        self.vectors = functional.normalize(momentum ** counts[:, None] * self.vectors + added)


class ConfidenceWindow(nn.Module):
    """Picks the examples whose prediction has been a steady, confident candidate."""

    EPOCHS, THRESHOLD = 3, 0.9

    labels: Tensor  # (EPOCHS, n_samples)
    confidences: Tensor  # (EPOCHS, n_samples)

    def __init__(self, n_samples: int) -> None:
        super().__init__()
        self.register_buffer("labels", torch.full((self.EPOCHS, n_samples), -1))
        self.register_buffer("confidences", torch.zeros(self.EPOCHS, n_samples))

    def record(self, logits: Tensor, candidates: Tensor) -> Tensor:
        """Add an epoch's predictions, and return the mask of the examples that pass."""
        confidence, label = logits.softmax(dim=1).max(dim=1)
        self.labels = torch.cat([self.labels[1:], label[None]])
        self.confidences = torch.cat([self.confidences[1:], confidence[None]])
        steady = (self.labels == label).all(dim=0)
        allowed = candidates.gather(1, label[:, None])[:, 0]
        return steady & allowed & (self.confidences.mean(dim=0) > self.THRESHOLD)


class Readiness(nn.Module):
    """StreamPurify's record of the examples that have once passed the confidence window."""

    ready: Tensor  # (n_samples,)

    def __init__(self, n_samples: int) -> None:
        super().__init__()
        self.window = ConfidenceWindow(n_samples)
        self.register_buffer("ready", torch.zeros(n_samples, dtype=torch.bool))

    def forward(self, index: Tensor) -> Tensor:
        """Tell which of these examples are ready."""
        return self.ready.index_select(0, index)

    def update(self, logits: Tensor, candidates: Tensor, overdue: bool) -> float:
        """Admit the examples that pass, or all if overdue, and return the share that is ready."""
        self.ready |= self.window.record(logits, candidates) | overdue
        return self.ready.float().mean().item()


@torch.no_grad()
def follow(average: nn.Module, module: nn.Module, momentum: float) -> None:
    """Move the parameters of a momentum copy towards those of its original."""
    for slow, fast in zip(average.parameters(), module.parameters(), strict=True):
        slow.lerp_(fast, 1 - momentum)
