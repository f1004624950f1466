"""What a method adds to the training loop: a loss, and a rule for its label weights."""

from collections.abc import Callable
from typing import Any, Generic, TypeVar

import numpy as np
import torch
from sklearn.utils import get_tags
from torch import Tensor, nn

from skmipl._training.batches import BagDataset, Batch
from skmipl._training.leave_one_out import Guess
from skmipl._training.settings import Settings
from skmipl.nn._augmentation import augment
from skmipl.nn._links import SIGMOID, SOFTMAX, Link
from skmipl.nn._losses import restrict
from skmipl.nn._networks import Network, Output

Owner = TypeVar("Owner")


class Objective(nn.Module, Generic[Owner]):
    """What a method adds to the training loop: its loss, and the state that the loss needs.

    A simple method overrides :meth:`losses`, and one that needs several passes overrides
    :meth:`forward`. Modules that :meth:`build` assigns are trained along with the network, and
    buffers that it registers follow the device. Both are kept in checkpoints, but not with the
    fitted model. A fit builds the objective that its estimator names in ``_objective``.

    Attributes
    ----------
    estimator : estimator
        The estimator that is being fitted, for the method's own parameters.
    settings : Settings
        The shared parameters.
    data : data set
        The training examples, with ``len(data)`` and the tensor ``data.candidates``.
    held_out : data set or None
        The examples that early stopping watches.
    label_weights : Tensor of shape (n_samples, n_classes)
        The weights on each example's candidates. They become ``label_distributions_``.
    follows_predictions : bool
        Whether :meth:`after_step` moves the label weights. Turn it off if the loss does.
        Several true labels have no weights to move.
    rate_factors : dict of str to float
        Factors on ``lr``, by patterns of parameter names such as ``"second.*"``.
    undecayed : list of str
        Patterns of further parameters, which have no weight decay.
    epoch : int
        The present epoch, counted from 0.

    Examples
    --------
    >>> from skmipl.base import BaseAttentionClassifier, Objective
    >>> from skmipl.datasets import make_mipl_bags
    >>> class Progressive(Objective):
    ...     def losses(self, output, batch):
    ...         return -(self.weights(batch) * output.logits.log_softmax(dim=1)).sum(dim=1)
    >>> class ProgressiveClassifier(BaseAttentionClassifier):
    ...     _objective = Progressive
    >>> bags = make_mipl_bags(n_bags=30, random_state=0)
    >>> ProgressiveClassifier(max_epochs=2).fit(bags.data, bags.candidates).n_iter_
    2
    """

    label_weights: Tensor
    class_weight: Tensor | None  # (n_classes,)
    follows_predictions = True

    def __init__(
        self,
        estimator: Owner,
        settings: Settings,
        network: Network,
        data: BagDataset,
        held_out: BagDataset | None,
        guess: Guess,
    ) -> None:
        super().__init__()
        self.estimator, self.settings = estimator, settings
        self.data, self.held_out = data, held_out
        self.batches_from, self.guess = data, guess
        self.epoch, self._link = 0, link_of(estimator)
        self.rate_factors: dict[str, float] = {}
        self.undecayed: list[str] = []
        self.register_buffer(
            "label_weights", torch.tensor(guess.weights, dtype=torch.float32, device=data.device)
        )
        self.register_buffer("class_weight", None)
        self.build(network)

    def build(self, network: Any) -> None:
        """Create any further modules and buffers."""

    def before_training(self, network: Any) -> None:
        """Initialise from the data, with the network on its device and in evaluation mode."""

    def before_epoch(self, network: Any) -> None:
        """Prepare for the epoch ``self.epoch``, which may be the first after a checkpoint."""

    def forward(self, network: Any, batch: Batch) -> tuple[Tensor, Tensor]:
        """Return the loss of a batch, and its logits."""
        output = network(self.augmented(batch.instances), batch.segments)
        return self.average(self.losses(output, batch), batch), output.logits

    def losses(self, output: Output, batch: Batch) -> Tensor:
        """Return the loss of each example, of shape (n_bags,)."""
        raise NotImplementedError(f"{type(self).__name__} must implement losses or forward.")

    def validation_losses(self, logits: Tensor, batch: Batch) -> Tensor:
        """Return the loss of each held-out example, which needs no label weights."""
        return self._link.losses(logits, batch.labels)

    def momentum(self) -> float:
        """Return the share of the old label weights that an update keeps in this epoch."""
        return 0.0

    def after_step(self, network: Any, batch: Batch, logits: Tensor) -> None:
        """Update the label weights, given the logits from before the step. No gradient flows."""
        if self.follows_predictions and self._link is SOFTMAX:
            self.move_weights(batch, restrict(logits, batch.labels))

    def after_epoch(self, network: Any) -> None:
        """Do any work that needs the whole training set, with the network in evaluation mode."""

    def after_training(self, network: Any) -> None:
        """Finish the network that will predict, which early stopping may have restored."""

    def progress(self, network: Any) -> dict[str, float]:
        """Measure further numbers for this epoch's row of ``net_.history``."""
        return {}

    def release(self) -> None:
        """Let go of the data, once the fit is over."""
        self.__dict__.update(data=None, batches_from=None, held_out=None)

    def weights(self, batch: Batch) -> Tensor:
        """Return the stored label weights of a batch."""
        return self.label_weights.index_select(0, batch.index)

    def move_weights(self, batch: Batch, target: Tensor) -> None:
        """Move the stored label weights of a batch towards ``target``."""
        if momentum := self.momentum():
            target = torch.lerp(target, self.weights(batch), momentum)
        self.label_weights.index_copy_(0, batch.index, target.detach())

    def over_all(
        self, function: Callable[[Batch], Tensor], rows: np.ndarray | None = None
    ) -> Tensor:
        """Apply a function to the whole training set, or some rows, in order and batch by batch."""
        return torch.cat(
            list(map(function, self.data.in_order(self.settings.max_batch_instances, rows)))
        )

    def weigh(self, values: Tensor, batch: Batch) -> Tensor:
        """Scale each row by its sample weight, and by the expected weight of its true class."""
        shape = (-1,) + (1,) * (values.ndim - 1)
        if batch.sample_weight is not None:
            values = values * batch.sample_weight.view(shape)
        if self.class_weight is not None:
            weights = self.weights(batch)
            factors = torch.where(weights.any(dim=1), weights @ self.class_weight, 1)  # no label
            values = values * factors.view(shape)
        return values

    def average(self, losses: Tensor, batch: Batch) -> Tensor:
        """Return the weighted mean of the losses of a batch."""
        weighed = self.weigh(losses, batch)
        return weighed.squeeze() if weighed.numel() == 1 else weighed.mean()  # shows in a step

    def augmented(self, instances: Tensor) -> Tensor:
        """Apply the estimator's ``augmentation``."""
        return augment(instances, self.settings.augmentation)

    def strong_view(self, batch: Batch) -> Tensor:
        """Draw a view of a batch by the estimator's ``strong_augmentation``."""
        if "strong_augmentation" not in self.settings.parameters:
            raise TypeError("To draw strong views, declare strong_augmentation on the estimator.")
        return augment(batch.instances, self.settings.strong_augmentation)

    def views(self, batch: Batch) -> tuple[Tensor, Tensor]:
        """Draw a weak and a strong view of a batch."""
        return self.augmented(batch.instances), self.strong_view(batch)

    def over_training(self, start: float, end: float) -> float:
        """Return a value that moves linearly from ``start`` to ``end`` over the epochs."""
        return start + (end - start) * self.epoch / self.settings.max_epochs

    @property
    def warmup_epochs(self) -> int:
        """The epochs of warm-up: at least one if the estimator has a ``warmup_fraction``."""
        if self.settings.warmup_fraction is None:
            return 0
        return max(1, round(self.settings.warmup_fraction * self.settings.max_epochs))

    @property
    def ramp(self) -> float:
        """A factor that rises linearly from 0 to 1 during the warm-up."""
        return min(self.epoch / self.warmup_epochs, 1.0) if self.warmup_epochs else 1.0


def link_of(estimator: Any) -> Link:
    """Return the link that suits an estimator's kind of label."""
    return SIGMOID if get_tags(estimator).classifier_tags.multi_label else SOFTMAX
