"""Packed batches: the instances of several bags in one tensor, with no padding."""

import copy
from collections.abc import Iterator
from dataclasses import dataclass, replace
from math import prod

import numpy as np
import torch
from torch import Tensor
from torch.utils.data import Dataset

from skmipl._core.classifier import TrainingSet
from skmipl._training.runtime import release_free_memory
from skmipl._training.scaled_bags import ScaledBags
from skmipl._training.scaling import Scaling
from skmipl.bags import Bags
from skmipl.bags._layout import batch_slices, first_rows, member_rows
from skmipl.bags._rows import pick_instances
from skmipl.nn import Segments
from skmipl.nn._devices import allocate, free_bytes, send

# Data is standardised once and kept on the device if it fits: in this much of the host's memory,
# or in half of what a GPU has free. More is read batch by batch.
RESIDENT_BYTES = 2**29
_BYTES_BETWEEN_RELEASES = 2**27


@dataclass
class Batch:
    """The examples of a training step, packed on the device. A row is a bag of one instance.

    Attributes
    ----------
    instances : Tensor of shape (n_instances, ...)
        The standardised instances of all bags, one bag after another.
    segments : Segments
        Which instances belong to which bag.
    index : Tensor of shape (n_bags,)
        The position of each bag in the training set, by which to look up state per example.
    rows : ndarray of shape (n_bags,)
        The same, on the host.
    candidates : Tensor of shape (n_bags, n_classes)
        True for the labels of a bag.
    labels : Tensor of shape (n_bags, n_classes)
        Their grades if they have any, and otherwise the same.
    position : float
        The share of the epoch that is done halfway through this batch.

    Examples
    --------
    >>> from skmipl.base import Batch
    >>> def sizes_of_the_candidate_sets(batch: Batch):
    ...     return batch.candidates.sum(dim=1)
    """

    instances: Tensor
    segments: Segments
    index: Tensor
    rows: np.ndarray
    candidates: Tensor
    labels: Tensor
    sample_weight: Tensor | None  # (n_bags,); None when all are equal
    members: np.ndarray | None = None  # which packed rows of these bags are present, if not all
    position: float = 0.0

    def __len__(self) -> int:
        return len(self.segments)


class BagDataset(Dataset):
    """Bags with their candidates and weights, from which batches are gathered."""

    whole: "BagDataset | None" = None  # if this one is narrowed
    ids: np.ndarray | None = None  # then, which instances of the whole it has

    def __init__(self, examples: TrainingSet, scaling: Scaling, device: torch.device) -> None:
        self.examples, self.scaling, self.device = examples, scaling, device
        self.bags = bags = examples.bags
        self.sizes = bags.sizes
        self.candidates = self.labels = torch.tensor(examples.candidates, device=device)
        if examples.grades is not None:
            self.labels = torch.tensor(examples.grades, dtype=torch.float32, device=device)
        self.sample_weight = None
        if np.ptp(examples.sample_weight):
            relative = examples.sample_weight / examples.sample_weight.mean()
            self.sample_weight = torch.tensor(relative, dtype=torch.float32, device=device)
        self._starts, self._streamed = first_rows(self.sizes), 0
        self.resident = self._load(bags) if self._fits() else None

    def _fits(self) -> bool:
        room = free_bytes(self.device) // 2 if self.device.type == "cuda" else RESIDENT_BYTES
        return 4 * int(self.sizes.sum()) * prod(self.scaling.shape) <= room

    def narrowed(self, sizes: np.ndarray, ids: np.ndarray) -> "BagDataset":
        """Return the same bags with only ``sizes`` of their instances, at the packed ``ids``."""
        part = copy.copy(self)
        part.whole, part.sizes, part._starts = self, sizes, first_rows(sizes)
        part.look_at(ids)
        return part

    def look_at(self, ids: np.ndarray) -> None:
        """Give a narrowed data set other instances, as many of each bag."""
        assert self.whole is not None
        self.ids, self.resident = ids, None
        if self.whole.resident is not None:
            self.resident = self.whole.resident.index_select(0, send(ids, self.device))
        elif self._fits():
            self.resident = self._load(pick_instances(self.bags, ids))

    def on_host(self) -> ScaledBags:
        """Return the whole bags as NumPy reads them."""
        if (resident := self.resident) is None:
            return ScaledBags.of(self.bags, self.scaling)

        def read(rows: np.ndarray) -> np.ndarray:
            return resident.index_select(0, send(rows, self.device)).flatten(1).cpu().numpy()

        return replace(ScaledBags.of(self.bags, self.scaling), read=read)

    def _pick(self, rows: np.ndarray) -> Bags:
        return pick_instances(self.bags, rows if self.ids is None else self.ids[rows])

    def __len__(self) -> int:
        return len(self.sizes)

    def __getitem__(self, index: int) -> tuple[np.ndarray, Tensor]:
        return self.bags[index], self.candidates[index]

    def gather(
        self, bags: np.ndarray, sizes: np.ndarray | None = None, members: np.ndarray | None = None
    ) -> Batch:
        """Return the given bags as a batch, or only ``sizes`` packed ``members`` of each."""
        index = send(bags, self.device)
        candidates = self.candidates.index_select(0, index)
        return Batch(
            self._instances(bags, members),
            Segments(self.sizes[bags] if sizes is None else sizes, self.device),
            index,
            bags,
            candidates,
            candidates if self.labels is self.candidates else self.labels.index_select(0, index),
            None if self.sample_weight is None else self.sample_weight.index_select(0, index),
            members,
        )

    def in_order(self, max_instances: int, rows: np.ndarray | None = None) -> Iterator[Batch]:
        """Yield all bags, or some rows, whole and in large batches."""
        rows = np.arange(len(self)) if rows is None else rows
        return (
            self.gather(rows[run]) for run in batch_slices(self.sizes[rows], max_instances, 512)
        )

    def instance_ids(self, batch: Batch) -> np.ndarray:
        """Return the position of each instance of a batch among all instances."""
        return self._rows(batch.rows, batch.members)

    def _rows(self, bags: np.ndarray, members: np.ndarray | None) -> np.ndarray:
        rows = member_rows(self._starts[bags], self.sizes[bags])
        return rows if members is None else rows[members]

    def _instances(self, bags: np.ndarray, members: np.ndarray | None) -> Tensor:
        if self.resident is None:
            in_full = members is None and self.ids is None
            instances = self._load(
                self.bags[bags] if in_full else self._pick(self._rows(bags, members))
            )
            self._streamed += instances.nbytes
            if self._streamed > _BYTES_BETWEEN_RELEASES:
                self._streamed = 0
                release_free_memory()
            return instances
        if len(bags) == 1 and members is None:
            return self.resident.narrow_copy(0, self._starts[bags[0]], self.sizes[bags[0]])
        return self.resident.index_select(0, send(self._rows(bags, members), self.device))

    def _load(self, bags: Bags) -> Tensor:
        """Read, standardise and send the instances, a chunk at a time."""
        instances = allocate((bags.n_instances, *self.scaling.shape), self.device)
        start = 0
        for chunk in bags.chunks():
            part, start = instances[start : start + len(chunk)], start + len(chunk)
            if part.is_cpu:
                self.scaling.apply(chunk, part.numpy())
            else:
                part.copy_(self.scaling(chunk, device=self.device))
        return instances
