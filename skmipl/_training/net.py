"""The skorch net, adapted to packed batches at its seams."""

from collections.abc import Callable, Iterable
from functools import partial
from typing import Any

import torch
from skorch import NeuralNet
from skorch.callbacks import Callback
from torch import Tensor

from skmipl._training.batches import BagDataset, Batch


class PackedNet(NeuralNet):
    """Trains a ``Network`` under an ``Objective``, keeping skorch's loop and callbacks."""

    def run_single_epoch(
        self, iterator: Any, training: bool, prefix: str, step_fn: Any, **fit_params: Any
    ) -> None:
        """Do as skorch does, with nothing looked up anew at each step, as steps may be tiny."""
        if iterator is None:
            return
        begin, end = self._hooks("on_batch_begin"), self._hooks("on_batch_end")
        if training:
            step_fn = partial(step_fn, hooks=self._hooks("on_grad_computed"))
        rows = self.history[-1]["batches"]
        n_earlier = len(rows)
        for batch in iterator:
            rows.append(row := {})
            for hook in begin:
                hook(self, batch=batch, training=training)
            step = step_fn(batch)
            row[f"{prefix}_loss"], row[f"{prefix}_batch_size"] = step["loss"].item(), len(batch[0])
            for hook in self.on_batch_end, *end:
                hook(self, batch=batch, training=training, **step)
        self.history.record(f"{prefix}_batch_count", len(rows) - n_earlier)

    def _hooks(self, name: str) -> list[Any]:
        """Return this method of each callback that does something in it."""
        hooks = (getattr(callback, name) for _, callback in self.callbacks_)
        return [h for h in hooks if getattr(h, "__func__", None) is not getattr(Callback, name)]

    def train_step(
        self, batch: tuple[Batch, Tensor], hooks: Iterable[Any] = (), **fit_params: Any
    ) -> dict[str, Tensor]:
        """Take a step of the optimiser, which may evaluate the batch several times."""
        steps = []

        def evaluate() -> Tensor:
            for group in self.optimizer_.param_groups:  # zero_grad spends more on its profiler
                for parameter in group["params"]:
                    parameter.grad = None
            steps.append(self.train_step_single(batch))
            for hook in hooks:
                named = list(self.get_all_learnable_params())
                hook(self, named_parameters=named, batch=batch, training=True)
            return steps[-1]["loss"]

        self.optimizer_.step(evaluate)
        return steps[0]

    def on_train_begin(self, net: NeuralNet, **kwargs: Any) -> None:
        """Let the objective look at the data. Callbacks, which may resume the fit, come after."""
        self.without_training(self.criterion_.before_training)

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

    def without_training(self, hook: Callable[[Any], Any]) -> Any:
        """Call a hook of the objective in evaluation mode, and without gradients."""
        self._set_training(False)
        with torch.no_grad():
            return hook(self.module_)

    def infer(self, x: Batch, **fit_params: Any) -> Tensor:
        """Return the logits of a batch."""
        return self.module_(x.instances, x.segments).logits

    def get_loss(
        self, y_pred: Tensor, y_true: Tensor, X: Any = None, training: bool = False
    ) -> Tensor:
        """Return the validation loss, given the batch as X."""
        losses = self.criterion_.validation_losses(y_pred, X)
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

    def on_batch_end(self, net: NeuralNet, batch: Any, training: bool, **step: Any) -> None:
        """Let the objective update its label weights after an optimiser step."""
        if training:
            with torch.no_grad():
                self.criterion_.after_step(self.module_, batch[0], step["y_pred"])

    def on_epoch_begin(self, net: NeuralNet, **kwargs: Any) -> None:
        """Tell the objective which epoch it is, counted from 0."""
        super().on_epoch_begin(net, **kwargs)
        self.criterion_.epoch = len(self.history) - 1
        self.criterion_.before_epoch(self.module_)
        self._set_training(True)

    def on_epoch_end(self, net: NeuralNet, **kwargs: Any) -> None:
        """Give the objective its turn with the whole training set."""
        self.without_training(self.criterion_.after_epoch)
        for name, value in self.without_training(self.criterion_.progress).items():
            self.history.record(name, value)
