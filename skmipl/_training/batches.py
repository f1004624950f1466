"""Packed batches: the instances of several bags in one tensor, with no padding."""

from collections.abc import Iterator
from dataclasses import dataclass
from math import prod

import numpy as np
import torch
from torch import Tensor
from torch.utils.data import Dataset

from skmipl._training.scaling import Scaling
from skmipl.bags import Bags
from skmipl.bags._layout import batch_slices, first_rows, member_rows
from skmipl.nn import Segments

# Data up to this size is standardised once and kept on the device; more is read batch by batch.
RESIDENT_BYTES = 2**29


@dataclass
class Batch:
    """Some bags and their labels, on the device."""

    instances: Tensor  # (n_instances, ...)
    segments: Segments
    index: Tensor  # (n_bags,), the rows of these bags in the data set
    rows: np.ndarray  # the same, on the host
    candidates: Tensor  # (n_bags, n_classes), boolean
    sample_weight: Tensor | None  # (n_bags,); None when all are equal
    members: np.ndarray | None = None  # which packed rows of these bags are present, if not all
    position: float = 0.0  # the share of the epoch that is done halfway through this batch

    def __len__(self) -> int:
        return len(self.segments)


class BagDataset(Dataset):
    """Bags with their candidates and weights, from which batches are gathered."""

    def __init__(
        self,
        bags: Bags,
        candidates: np.ndarray,
        sample_weight: np.ndarray,
        scaling: Scaling,
        device: torch.device,
    ) -> None:
        self.bags, self.scaling, self.device = bags, scaling, device
        self.sizes = bags.sizes
        self.candidates = torch.tensor(candidates, device=device)
        self.sample_weight = None
        if np.ptp(sample_weight):
            relative = sample_weight / sample_weight.mean()
            self.sample_weight = torch.tensor(relative, dtype=torch.float32, device=device)
        self._starts = first_rows(self.sizes)
        fits = 4 * bags.n_instances * prod(scaling.shape) <= RESIDENT_BYTES
        self._resident = self._load() if fits else None

    def __len__(self) -> int:
        return len(self.sizes)

    def __getitem__(self, index: int) -> tuple[np.ndarray, Tensor]:
        return self.bags[index], self.candidates[index]

    def gather(
        self, bags: np.ndarray, sizes: np.ndarray | None = None, members: np.ndarray | None = None
    ) -> Batch:
        """Return the given bags as a batch, or only ``sizes`` packed ``members`` of each."""
        index = self._on_device(bags)
        return Batch(
            self._instances(bags, members),
            Segments(self.sizes[bags] if sizes is None else sizes, self.device),
            index,
            bags,
            self.candidates.index_select(0, index),
            None if self.sample_weight is None else self.sample_weight.index_select(0, index),
            members,
        )

    def instance_ids(self, batch: Batch) -> np.ndarray:
        """Return the position of each instance of a batch among all instances."""
        return self._rows(batch.rows, batch.members)

    def _rows(self, bags: np.ndarray, members: np.ndarray | None) -> np.ndarray:
        rows = member_rows(self._starts[bags], self.sizes[bags])
        return rows if members is None else rows[members]

    def _instances(self, bags: np.ndarray, members: np.ndarray | None) -> Tensor:
        if self._resident is None:
            packed = self.bags[bags].pack()
            return self.scaling(packed if members is None else packed[members]).to(self.device)
        if len(bags) == 1 and members is None:
            return self._resident.narrow(0, self._starts[bags[0]], self.sizes[bags[0]]).clone()
        return self._resident.index_select(0, self._on_device(self._rows(bags, members)))

    def _load(self) -> Tensor:
        shape = (self.bags.n_instances, *self.scaling.shape)
        resident = torch.empty(shape, dtype=torch.float32, device=self.device)
        start = 0
        for chunk in self.bags.chunks():
            resident[start : start + len(chunk)].copy_(self.scaling(chunk))
            start += len(chunk)
        return resident

    def _on_device(self, indices: np.ndarray) -> Tensor:
        return torch.from_numpy(indices).to(self.device)


@dataclass
class BatchLoader:
    """Iterates over a data set in packed batches. With a seed, each pass is drawn anew.

    skorch builds its iterators once per fit, so this has to be a class and not a generator.
    """

    dataset: BagDataset
    batch_size: int
    max_batch_instances: int
    instance_dropout: float = 0.0
    max_bag_instances: int | None = None
    seed: int | None = None

    def __post_init__(self) -> None:
        self._rng = np.random.default_rng(self.seed)
        kept = np.ceil((self.dataset.sizes * (1 - self.instance_dropout)).round(9))
        self._kept = kept.astype(np.int64).clip(1, self.max_bag_instances)
        self._samples = not np.array_equal(self._kept, self.dataset.sizes)

    def __iter__(self) -> Iterator[tuple[Batch, Tensor]]:
        n_bags = len(self.dataset)
        order = np.arange(n_bags) if self.seed is None else self._rng.permutation(n_bags)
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
        sizes = self.dataset.sizes[bags]
        keys = np.arange(len(bags)).repeat(sizes) + self._rng.random(sizes.sum()) / 2
        return np.sort(keys.argsort()[member_rows(first_rows(sizes), self._kept[bags])])
