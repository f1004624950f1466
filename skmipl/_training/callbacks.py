"""The skorch callbacks that the core installs itself, and copies of the user's."""

import copy
from collections import deque
from collections.abc import Callable, Iterator, Mapping
from math import isfinite
from typing import Any

import numpy as np
from skorch import NeuralNet
from skorch.callbacks import Callback, EarlyStopping
from torch import Tensor, nn
from tqdm.auto import tqdm

_DATA = np.ndarray | np.random.Generator | np.random.RandomState | Tensor | nn.Module


def copy_callbacks(callbacks: Any) -> Any:
    """Copy callbacks with their data, but share other objects, such as a trial or a writer."""
    return copy.deepcopy(callbacks, {id(live): live for live in _live_objects(callbacks, set())})


def _live_objects(value: Any, seen: set[int]) -> Iterator[Any]:
    if id(value) in seen or isinstance(value, _DATA):
        return
    seen.add(id(value))
    if isinstance(value, Callback | Mapping | list | tuple | set | deque):
        members = vars(value) if isinstance(value, Callback) else value
        for member in members.values() if isinstance(members, Mapping) else members:
            yield from _live_objects(member, seen)
    elif not isinstance(getattr(value, "__self__", None), Callback):  # a method of its own
        yield value


class Schedule(Callback):
    """Scale the learning rate before every step.

    torch's schedulers need the number of steps, which varies when batches are capped.
    """

    def __init__(self, factor: Callable[[float, int], float]) -> None:
        self.factor = factor

    def on_batch_begin(self, net: NeuralNet, batch: Any, training: bool, **kwargs: Any) -> None:
        """Set the rate for this batch."""
        if training:
            factor = self.factor(net.criterion_.epoch + batch[0].position, net.max_epochs)
            for group in net.optimizer_.param_groups:
                group["lr"] = factor * group.setdefault("initial_lr", group["lr"])


class DivergenceCheck(Callback):
    """Stop with advice once the loss or a parameter has blown up."""

    def __init__(self) -> None:
        self.limit_: float | None = None

    def on_epoch_end(self, net: NeuralNet, **kwargs: Any) -> None:
        """Compare the epoch's loss with the first one, or the first after a warm-up."""
        if net.criterion_.epoch in (0, net.criterion_.warmup_epochs):
            self.limit_ = 1e4 * max(abs(net.history[-1, "batches", 0, "train_loss"]), 1)
        loss = net.history[-1, "train_loss"]
        exploded = not isfinite(loss) or loss > (self.limit_ or loss)
        if exploded or not all(p.isfinite().all() for p in net.module_.parameters()):
            settings = net.criterion_.settings
            own = callable(settings.augmentation) or callable(settings.strong_augmentation)
            raise ValueError(
                f"Training diverged in epoch {len(net.history)}: the loss is {loss:.3g}. "
                f"Lower lr (now {net.lr:g}), and keep standardize=True or scale the features."
                + (" Check too that your augmentation gives finite values." if own else "")
            )


class RestoringEarlyStopping(EarlyStopping):
    """Early stopping that restores the best epoch's label weights along with its network."""

    def on_epoch_end(self, net: NeuralNet, **kwargs: Any) -> None:
        """Remember the label weights of a new best epoch."""
        if net.criterion_.epoch < net.criterion_.warmup_epochs:
            return  # the method proper has not begun
        super().on_epoch_end(net, **kwargs)
        if self.best_epoch_ == len(net.history):
            self.label_weights_ = net.criterion_.label_weights.clone()

    def on_train_end(self, net: NeuralNet, **kwargs: Any) -> None:
        """Go back to the best epoch."""
        if self.best_epoch_:
            super().on_train_end(net, **kwargs)
            net.criterion_.label_weights.copy_(self.label_weights_)


class EpochBar(Callback):
    """One progress bar over all epochs."""

    def __init__(self, title: str) -> None:
        self.title = title

    def on_train_begin(self, net: NeuralNet, **kwargs: Any) -> None:
        """Open the bar."""
        self.bar_ = tqdm(desc=self.title, total=net.max_epochs, unit="epoch")

    def on_epoch_end(self, net: NeuralNet, **kwargs: Any) -> None:
        """Show the latest losses."""
        row = net.history[-1]
        losses = {name: f"{row[name]:.4f}" for name in ("train_loss", "valid_loss") if name in row}
        self.bar_.set_postfix(losses, refresh=False)
        self.bar_.update(len(net.history) - self.bar_.n)

    def on_train_end(self, net: NeuralNet, **kwargs: Any) -> None:
        """Close the bar, and let go of it so that the net can be pickled."""
        self.bar_.close()
        del self.bar_


class LabelWeightRecorder(Callback):
    """Keep the label weights from before training, and from after each epoch."""

    def on_train_begin(self, net: NeuralNet, **kwargs: Any) -> None:
        """Start the record."""
        self.weights_: list[Any] = []
        self.on_epoch_end(net)

    def on_epoch_end(self, net: NeuralNet, **kwargs: Any) -> None:
        """Add a copy."""
        self.weights_.append(net.criterion_.label_weights.cpu().numpy().copy())


class TrimHistory(Callback):
    """Keep one batch row per epoch, so that memory does not grow with the number of steps."""

    def on_epoch_end(self, net: NeuralNet, **kwargs: Any) -> None:
        """Drop all rows but the last, which skorch's Checkpoint needs."""
        del net.history[-1]["batches"][:-1]
