"""The skorch net, adapted to packed batches at its seams."""

from collections.abc import Callable
from typing import Any

import torch
from skorch import NeuralNet
from torch import Tensor

from skmipl._training.batches import BagDataset, Batch
from skmipl._training.runtime import interruptible
from skmipl.nn._losses import candidate_log_loss


class PackedNet(NeuralNet):
    """Trains a ``Network`` under an ``Objective``, keeping skorch's loop and callbacks."""

    def partial_fit(self, X: Any, y: Any = None, classes: Any = None, **fit_params: Any) -> Any:
        """Train, and pass on a Ctrl-C that skorch would swallow."""
        with interruptible():
            if not self.history:
                self._without_training(self.criterion_.before_training)
            super().partial_fit(X, y, classes, **fit_params)
        self._without_training(self.criterion_.after_training)
        return self

    def fit_loop(self, X: Any, y: Any = None, epochs: int | None = None, **fit_params: Any) -> Any:
        """Run the epochs that remain, which are fewer after resuming."""
        remaining = self.max_epochs - len(self.history) if epochs is None else epochs
        return super().fit_loop(X, y, remaining, **fit_params)

    def get_dataset(self, X: Any, y: Any = None) -> BagDataset:
        """Refuse raw examples, which only the estimator can read and scale."""
        if not isinstance(X, BagDataset):
            raise TypeError(
                f"net_ takes only the data set that callbacks receive, not a {type(X).__name__}. "
                "Call fit, predict or predict_proba on the estimator instead."
            )
        return X

    def _without_training(self, hook: Callable[[Any], None]) -> None:
        self._set_training(False)
        with torch.no_grad():
            hook(self.module_)

    def infer(self, x: Batch, **fit_params: Any) -> Tensor:
        """Return the logits of a batch."""
        return self.module_(x.instances, x.segments).logits

    def get_loss(
        self, y_pred: Tensor, y_true: Tensor, X: Any = None, training: bool = False
    ) -> Tensor:
        """Return the validation loss, which needs no label weights and is alike for all methods."""
        losses = candidate_log_loss(y_pred, y_true)
        return (losses if X.sample_weight is None else losses * X.sample_weight).mean()

    def train_step_single(
        self, batch: tuple[Batch, Tensor], **fit_params: Any
    ) -> dict[str, Tensor]:
        """Compute the objective and its gradient."""
        # Setting the mode walks every submodule, which would show in a step on one bag.
        if not self.module_.training:
            self._set_training(True)
        loss, logits = self.criterion_(self.module_, batch[0])
        loss.backward()
        return {"loss": loss.detach(), "y_pred": logits.detach()}

    def train_step(self, batch: tuple[Batch, Tensor], **fit_params: Any) -> dict[str, Tensor]:
        """Take an optimiser step, then let the objective update its label weights."""
        step = super().train_step(batch, **fit_params)
        with torch.no_grad():
            self.criterion_.after_step(self.module_, batch[0], step["y_pred"])
        return step

    def on_epoch_begin(self, net: NeuralNet, **kwargs: Any) -> None:
        """Tell the objective which epoch it is, counted from 0."""
        super().on_epoch_begin(net, **kwargs)
        self.criterion_.epoch = len(self.history) - 1
        self._set_training(True)

    def on_epoch_end(self, net: NeuralNet, **kwargs: Any) -> None:
        """Give the objective its turn with the whole training set."""
        self._without_training(self.criterion_.after_epoch)
        with torch.no_grad():
            if (ready := self.criterion_.update_readiness(self.module_)) is not None:
                self.history.record("ready_fraction", ready)
