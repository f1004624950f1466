"""Spend a training step on the instances that mattered when they were last seen."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor, nn

from skmipl._training.batches import BagDataset, Batch
from skmipl.bags._layout import first_rows
from skmipl.nn import Segments
from skmipl.nn._devices import send

_SMALL_BAG = 8  # a bag of this size is always seen whole


@dataclass
class Selection:
    """Some instances of a batch, at least one of each bag."""

    instances: Tensor
    segments: Segments
    ids: Tensor  # (n_selected,), their positions among all instances
    bag_sizes: Tensor  # (n_selected, 1), before selecting
    weights: Tensor  # (n_selected, 1), for those that were not drawn


class Selector(nn.Module):
    """Draws each instance with a chance that grows with its share of its bag's importance.

    Chances change between epochs only, so that a step never waits for the device.
    """

    importance: Tensor  # (n_instances,)

    def __init__(self, data: BagDataset, share: float, seed: int) -> None:
        super().__init__()
        self.sizes, self.share, self.rng = data.sizes, float(share), np.random.default_rng(seed)
        self.register_buffer("importance", torch.ones(int(data.sizes.sum()), device=data.device))
        self.chances = self._chances(np.ones(len(self.importance)))

    def update_chances(self) -> None:
        """Follow the importance recorded so far."""
        self.chances = self._chances(self.importance.cpu().numpy().astype(np.float64))

    def _chances(self, importance: np.ndarray) -> np.ndarray:
        """Give part of the share to all instances alike, and the rest by importance."""
        sizes = self.sizes
        alike = np.maximum(self.share**2, _SMALL_BAG / sizes)
        by_importance = np.maximum((self.share - self.share**2) * sizes, _SMALL_BAG)
        by_importance /= np.add.reduceat(importance, first_rows(sizes))
        return np.fmin(alike.repeat(sizes) + importance * by_importance.repeat(sizes), 1)

    def select(self, batch: Batch, data: BagDataset) -> Selection:
        """Draw from a batch of a data set, which may itself be a sample of larger bags."""
        ids = data.instance_ids(batch)
        sizes, device = batch.segments.sizes, batch.instances.device
        chances, starts = self.chances[ids], first_rows(sizes)
        drawn = self.rng.random(len(ids)) < chances
        drawn[starts[~np.logical_or.reduceat(drawn, starts)]] = True
        rows = np.flatnonzero(drawn)
        stands_for = data.bags.sizes[batch.rows] / data.sizes[batch.rows]
        # Dividing by the whole chance would be unbiased, but lets a surprise swamp its bag.
        weights = stands_for.repeat(sizes) / np.sqrt(chances)
        bag_sizes = (sizes * stands_for).repeat(sizes)
        numbers = np.column_stack([bag_sizes, weights])[rows].astype(np.float32)
        return Selection(
            batch.instances.index_select(0, send(rows, device)),
            Segments(np.add.reduceat(drawn, starts, dtype=np.int64), device),
            send(ids[rows], device),
            *send(numbers, device).chunk(2, dim=1),
        )

    def record(self, selection: Selection, importance: Tensor) -> None:
        """Note how much each selected instance mattered, as a positive number."""
        self.importance.index_copy_(0, selection.ids, importance.detach())
