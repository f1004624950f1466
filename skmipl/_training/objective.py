"""What a method adds to the training loop: a loss, and a rule for its label weights."""

from typing import Any

import torch
from torch import Tensor, nn

from skmipl._training.batches import BagDataset, Batch
from skmipl.nn._augmentation import augment
from skmipl.nn._losses import restrict
from skmipl.nn._networks import Network, Output


class Objective(nn.Module):
    """The criterion of the skorch net. It lives on the device, with the label weights.

    A simple method overrides :meth:`losses`, and perhaps :meth:`momentum`. One that needs
    several passes overrides :meth:`forward`. Submodules are trained along with the network.
    """

    label_weights: Tensor  # (n_samples, n_classes), uniform on the candidates at first
    class_weight: Tensor | None  # (n_classes,)

    def __init__(self, settings: Any, candidates: Tensor) -> None:
        super().__init__()
        self.settings = settings  # the estimator's parameters, with each "auto" decided
        self.epoch = 0
        self.register_buffer("label_weights", candidates / candidates.sum(dim=1, keepdim=True))
        self.register_buffer("class_weight", None)

    def forward(self, network: Network, batch: Batch) -> tuple[Tensor, Tensor]:
        """Return the loss of a batch, and its logits."""
        output = network(self.augmented(batch.instances), batch.segments)
        return self.average(self.losses(output, batch), batch), output.logits

    def losses(self, output: Output, batch: Batch) -> Tensor:
        """Return the loss of each example, of shape (n_bags,)."""
        raise NotImplementedError

    def momentum(self) -> float:
        """Return the share of the old label weights that an update keeps in this epoch."""
        return 0.0

    def after_step(self, network: Network, batch: Batch, logits: Tensor) -> None:
        """Update the label weights, given the logits from before the step. No gradient flows."""
        self.move_weights(batch, restrict(logits, batch.candidates))

    def after_epoch(self, network: Network, data: BagDataset) -> None:
        """Do any work that needs the whole training set. No gradient flows."""

    def weights(self, batch: Batch) -> Tensor:
        """Return the stored label weights of a batch."""
        return self.label_weights.index_select(0, batch.index)

    def move_weights(self, batch: Batch, target: Tensor) -> None:
        """Move the stored label weights of a batch towards ``target``."""
        if momentum := self.momentum():
            target = torch.lerp(target, self.weights(batch), momentum)
        self.label_weights.index_copy_(0, batch.index, target)

    def average(self, losses: Tensor, batch: Batch) -> Tensor:
        """Average over a batch, by sample weight and by the expected weight of the true class."""
        if batch.sample_weight is not None:
            losses = losses * batch.sample_weight
        if self.class_weight is not None:
            losses = losses * (self.weights(batch) @ self.class_weight)
        return losses.mean()

    def augmented(self, instances: Tensor) -> Tensor:
        """Apply the estimator's ``augmentation``."""
        return augment(instances, self.settings.augmentation)
