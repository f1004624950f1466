"""Draw the batches of an epoch."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from torch import Tensor

from skmipl._training.batches import BagDataset, Batch
from skmipl.bags._layout import batch_slices, first_rows, member_rows
from skmipl.bags._lazy import read_ahead


@dataclass
class BatchLoader:
    """Iterates over a data set in packed batches. With a generator, each pass is drawn anew.

    skorch builds its iterators once per fit, so this has to be a class and not a generator.
    """

    dataset: BagDataset
    batch_size: int
    max_batch_instances: int
    instance_dropout: float = 0.0
    max_bag_instances: int | None = None
    rng: np.random.Generator | None = None

    def __post_init__(self) -> None:
        kept = np.ceil((self.dataset.sizes * (1 - self.instance_dropout)).round(9))
        self._kept = kept.astype(np.int64).clip(1, self.max_bag_instances)
        self._samples = not np.array_equal(self._kept, self.dataset.sizes)

    def __iter__(self) -> Iterator[tuple[Batch, Tensor]]:
        batches = self._batches()
        return read_ahead(batches) if self.dataset.resident is None else batches

    def _batches(self) -> Iterator[tuple[Batch, Tensor]]:
        n_bags = len(self.dataset)
        order = np.arange(n_bags) if self.rng is None else self.rng.permutation(n_bags)
        sizes = self._kept[order]
        runs = list(batch_slices(sizes, self.max_batch_instances, self.batch_size))
        # Batch normalisation fails on a single instance, so a lone last one joins the others.
        lone = len(runs) > 1 and self.batch_size > 1 and sizes[runs[-1]].sum() == 1
        if lone and sizes[runs[-2]].sum() < self.max_batch_instances:
            runs[-2:] = [slice(runs[-2].start, n_bags)]
        for number, run in enumerate(runs):
            members = self._sample_members(order[run]) if self._samples else None
            batch = self.dataset.gather(order[run], sizes[run], members)
            batch.position = (number + 0.5) / len(runs)
            yield batch, batch.candidates

    def _sample_members(self, bags: np.ndarray) -> np.ndarray:
        """Shuffle the packed rows within each bag, and keep the first few of each."""
        assert self.rng is not None
        sizes = self.dataset.sizes[bags]
        keys = np.arange(len(bags)).repeat(sizes) + self.rng.random(sizes.sum()) / 2
        return np.sort(keys.argsort()[member_rows(first_rows(sizes), self._kept[bags])])
