"""What the evidence networks share in training: bags that wait, and a working set."""

from math import ceil
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from skmipl._core.classifier import TrainingSet
from skmipl._labels.calibration import class_shares
from skmipl._training.batches import BagDataset
from skmipl._utils import rules as rule
from skmipl.bags._layout import highest_of_each
from skmipl.base import Batch, Objective
from skmipl.model_selection import CandidateShuffleSplit

NO_ROWS = np.arange(0)
FEWEST_HELD_OUT = 10
MOST_RARE = 128  # instances of a bag in a working set, where evidence is rare
N_TELLING = 12  # of a bag, which the network adds to the seeds
CALIBRATION_FRACTION = rule.Rule(
    "a number in [0, 0.5]", lambda v: rule.BELOW_ONE.allows(v) and v <= 0.5
)


class WorkingSet(nn.Module):
    """Up to ``most`` instances of each bag: the chosen ones, and random others.

    It is a module so that a checkpoint keeps it.
    """

    def __init__(self, whole: BagDataset, most: int, chosen: np.ndarray, seed: int) -> None:
        super().__init__()
        self.most, self.rng = most, np.random.default_rng(seed)
        self.draw(whole, chosen)
        self.data = whole.narrowed(np.minimum(whole.sizes, most), self.ids)

    def draw(self, whole: BagDataset, chosen: np.ndarray) -> None:
        """Take the instances at these packed positions, and fill up anew."""
        keys = self.rng.random(whole.sizes.sum(), np.float32)
        keys[chosen] = 2
        self.ids = highest_of_each(keys, whole.sizes, self.most)
        self.is_chosen = keys[self.ids] == 2

    def load(self) -> None:
        """Read what was drawn, or what a checkpoint has restored."""
        if self.data.ids is not self.ids:
            self.data.look_at(self.ids)


class Staged(Objective[Any]):
    """Calibrates on bags that wait until then, and renews the working set."""

    waiting: Tensor  # (n_samples,), the bags that are held out for now
    working: WorkingSet | None

    follows_predictions = False
    calibrate_at = 0.7  # of the epochs; the bags held out for it then join the others
    n_renewals = 8  # of the working set, at most

    @property
    def calibration_fraction(self) -> float:
        """The share of the bags that wait. After a warm start the network has seen them all."""
        return 0 if self.settings.warm else self.settings.parameters["calibration_fraction"]

    def build(self, network: Any) -> None:
        super().build(network)
        self.working = None
        self.register_buffer("waiting", torch.zeros_like(self.data.candidates[:, 0]))
        if self.held_out is None:
            rows = calibration_rows(
                self.data.examples, self.calibration_fraction, self.settings.seed
            )
            self.waiting[rows] = True

    def average(self, losses: Tensor, batch: Batch) -> Tensor:
        return super().average(losses * ~self.waiting[batch.index], batch)

    def before_epoch(self, network: Any) -> None:
        if self.working is not None:
            self.working.load()

    def after_epoch(self, network: Any) -> None:
        super().after_epoch(network)
        done, n_epochs = self.epoch + 1, self.settings.max_epochs
        if done >= self.calibrate_at * n_epochs:
            self._release_waiting(network)
        is_due = done % max(3, ceil(n_epochs / self.n_renewals)) == 0
        if self.working is not None and done < n_epochs and is_due:
            self.working.draw(self.data, self.choose(network))

    def after_training(self, network: Any) -> None:
        self._release_waiting(network)  # if a callback stopped the training
        self.settle(network)
        held_out = self.held_out
        if self.calibration_fraction and held_out is not None and len(held_out) >= FEWEST_HELD_OUT:
            self._calibrate_on(network, held_out, np.arange(len(held_out)))

    def release(self) -> None:
        super().release()
        self.working = None

    def choose(self, network: Any) -> np.ndarray:
        """Return the instances that the next working set must have."""
        return NO_ROWS

    def with_most_telling(self, network: Any, seeds: np.ndarray) -> np.ndarray:
        """Keep the seeds, without which a class that has not yet taken hold would be lost."""
        if self.epoch + 1 < 0.25 * self.settings.max_epochs and not self.settings.warm:
            return seeds
        scores = self.over_all(lambda b: network.head(network.encoder(b.instances)).amax(dim=1))
        strongest = scores.cpu().numpy()
        strongest[seeds] = -np.inf
        return np.union1d(seeds, highest_of_each(strongest, self.data.sizes, N_TELLING))

    def settle(self, network: Any) -> None:
        """Do what follows the training, before any last calibration."""

    def calibrate(
        self, network: Any, logits: np.ndarray, data: BagDataset, rows: np.ndarray
    ) -> None:
        """Adjust the network to the logits of some bags that it has not seen."""
        raise NotImplementedError

    def _release_waiting(self, network: Any) -> None:
        if self.waiting.any():
            self._calibrate_on(network, self.data, self.waiting.cpu().numpy().nonzero()[0])
            self.waiting.fill_(False)

    def _calibrate_on(self, network: Any, data: BagDataset, rows: np.ndarray) -> None:
        batches = data.in_order(self.settings.max_batch_instances, rows)
        logits = torch.cat([network.logits(batch) for batch in batches])
        self.calibrate(network, logits.cpu().numpy(), data, rows)


def calibration_rows(train: TrainingSet, fraction: float, seed: int) -> np.ndarray:
    """Return the bags to hold out, unless they are too few or cannot be spared."""
    wanted = fraction * len(train.bags)
    if wanted < FEWEST_HELD_OUT or (train.groups is not None and not np.ptp(train.groups)):
        return NO_ROWS
    split = CandidateShuffleSplit(1, test_size=fraction, random_state=seed)
    kept, rows = next(split.split(train.bags, train.labels, train.groups))
    if train.groups is None:
        return rows
    whole, left = (class_shares(p.labels, p.sample_weight) for p in (train, train[kept]))
    drained = (left < whole / 2) & (whole * len(train.bags) >= 5)
    return rows if FEWEST_HELD_OUT <= len(rows) <= 2 * wanted and not drained.any() else NO_ROWS
