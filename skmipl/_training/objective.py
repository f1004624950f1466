"""What a method adds to the training loop: a loss, and a rule for its label weights."""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from skmipl._training.batches import BagDataset, Batch
from skmipl.bags._layout import batch_slices
from skmipl.nn._augmentation import augment
from skmipl.nn._losses import restrict, uniform
from skmipl.nn._memory import Readiness
from skmipl.nn._networks import Network, Output


class Objective(nn.Module):
    """The criterion of the skorch net. It lives on the device, with the label weights.

    A simple method overrides :meth:`losses`, and perhaps :meth:`momentum`. One that needs
    several passes overrides :meth:`forward`. Submodules are trained along with the network,
    and are not stored with it.
    """

    label_weights: Tensor  # (n_samples, n_classes), uniform on the candidates at first
    class_weight: Tensor | None  # (n_classes,)
    follows_predictions = True  # False if the loss moves the label weights itself, or has none

    def __init__(self, settings: Any, network: Network, data: BagDataset) -> None:
        super().__init__()
        self.settings = settings  # the estimator's parameters, with each "auto" decided
        self.data = data  # until training ends
        self.epoch = 0
        self.rate_factors: dict[str, float] = {}  # on lr, by a pattern of parameter names
        self.undecayed: list[str] = []  # patterns of other parameters, which have no weight decay
        self.register_buffer("label_weights", uniform(data.candidates))
        self.register_buffer("class_weight", None)
        self.readiness = Readiness(len(data)) if getattr(settings, "stream_purify", False) else None
        self.build(network)

    def build(self, network: Any) -> None:
        """Create any further modules and buffers."""

    def before_training(self, network: Any) -> None:
        """Initialise from the data, with the network on its device and in evaluation mode."""

    def forward(self, network: Any, batch: Batch) -> tuple[Tensor, Tensor]:
        """Return the loss of a batch, and its logits."""
        output = network(self.augmented(batch.instances), batch.segments)
        return self.average(self.losses(output, batch), batch), output.logits

    def losses(self, output: Output, batch: Batch) -> Tensor:
        """Return the loss of each example, of shape (n_bags,)."""
        raise NotImplementedError

    def momentum(self) -> float:
        """Return the share of the old label weights that an update keeps in this epoch."""
        return 0.0

    def after_step(self, network: Any, batch: Batch, logits: Tensor) -> None:
        """Update the label weights, given the logits from before the step. No gradient flows."""
        if self.follows_predictions:
            self.move_weights(batch, restrict(logits, batch.candidates))

    def after_epoch(self, network: Any) -> None:
        """Do any work that needs the whole training set, with the network in evaluation mode."""

    def after_training(self, network: Any) -> None:
        """Finish the network that will predict, which early stopping may have restored."""

    def weights(self, batch: Batch) -> Tensor:
        """Return the stored label weights of a batch."""
        return self.label_weights.index_select(0, batch.index)

    def move_weights(self, batch: Batch, target: Tensor) -> None:
        """Move the stored label weights of a batch towards ``target``."""
        if momentum := self.momentum():
            target = torch.lerp(target, self.weights(batch), momentum)
        self.label_weights.index_copy_(0, batch.index, target.detach())

    def targets(self, batch: Batch, proposed: Tensor | None = None) -> Tensor:
        """Return the stored or proposed targets, uniform where StreamPurify holds them back."""
        targets = self.weights(batch) if proposed is None else proposed.detach()
        if self.readiness is None:
            return targets
        return torch.where(self.readiness(batch.index)[:, None], targets, uniform(batch.candidates))

    def update_readiness(self, network: Network) -> float | None:
        """Run StreamPurify's test after an epoch, and return the share that has passed."""
        if self.readiness is None:
            return None
        logits = self.over_all(lambda batch: network(batch.instances, batch.segments).logits)
        overdue = self.epoch + 1 >= self.settings.purify_deadline * self.settings.max_epochs
        return self.readiness.update(logits, self.data.candidates, overdue)

    def over_all(
        self, function: Callable[[Batch], Tensor], rows: np.ndarray | None = None
    ) -> Tensor:
        """Apply a function to the whole training set, or some rows, in order and batch by batch."""
        rows = np.arange(len(self.data)) if rows is None else rows
        runs = batch_slices(self.data.sizes[rows], self.settings.max_batch_instances, 512)
        return torch.cat([function(self.data.gather(rows[run])) for run in runs])

    def weigh(self, values: Tensor, batch: Batch) -> Tensor:
        """Scale each row by its sample weight, and by the expected weight of its true class."""
        shape = (-1,) + (1,) * (values.ndim - 1)
        if batch.sample_weight is not None:
            values = values * batch.sample_weight.view(shape)
        if self.class_weight is not None:
            values = values * (self.weights(batch) @ self.class_weight).view(shape)
        return values

    def average(self, losses: Tensor, batch: Batch) -> Tensor:
        """Return the weighted mean of the losses of a batch."""
        return self.weigh(losses, batch).mean()

    def augmented(self, instances: Tensor) -> Tensor:
        """Apply the estimator's ``augmentation``."""
        return augment(instances, self.settings.augmentation)

    def over_training(self, start: float, end: float) -> float:
        """Return a value that moves linearly from ``start`` to ``end`` over the epochs."""
        return start + (end - start) * self.epoch / self.settings.max_epochs

    @property
    def warmup_epochs(self) -> int:
        """The epochs of warm-up: at least one if the estimator has a ``warmup_fraction``."""
        if not hasattr(self.settings, "warmup_fraction"):
            return 0
        return max(1, round(self.settings.warmup_fraction * self.settings.max_epochs))

    @property
    def ramp(self) -> float:
        """A factor that rises linearly from 0 to 1 during the warm-up."""
        return min(self.epoch / self.warmup_epochs, 1.0)
