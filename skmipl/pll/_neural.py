"""What the neural partial-label classifiers share."""

from typing import Any, ClassVar

import torch
from torch import Tensor, nn

from skmipl import _rules as rule
from skmipl._classifier import TrainingSet
from skmipl._declaration import parameters
from skmipl._training.batches import Batch
from skmipl._training.estimator import AUGMENTATION, NeuralClassifier
from skmipl._training.objective import Objective
from skmipl.nn._augmentation import Augmentation, augment
from skmipl.nn._networks import Network, RowNetwork
from skmipl.pll._base import PartialLabelClassifier


@parameters
class NeuralRowClassifier(PartialLabelClassifier, NeuralClassifier):
    """A linear classifier on an encoding of each example.

    Parameters
    ----------
    encoder : {"auto", "linear", "mlp", "cnn", "lenet"} or torch.nn.Module, default="auto"
        Maps each example to a vector. "linear" makes the whole model linear, and "mlp" adds
        one ReLU layer, batch-normalised if ``batch_size`` is at least 8. "cnn" is a small
        strided network for images of any size, and "lenet" a slower one; both read flat vectors
        as square grey images. "auto" is "cnn" for images and "mlp" otherwise. A module is
        copied, and trained from its present weights.
    embedding_dim : int or "auto", default="auto"
        The width of that vector. "auto" is 256 for vectors and 128 for images. A linear model
        and a module of your own ignore it.
    weight_decay : float or "auto", default="auto"
        Decoupled for "adamw", and added to the gradient otherwise. For "adamw", "auto" is 1 for
        a batch-normalised "mlp", 0.3 for "linear", and 0.05 for any other encoder. For other
        optimisers it is 1e-4.
    max_epochs : int or "auto", default="auto"
        The number of passes over the data. It also sets the pace of the schedules, so a short
        fit is not the beginning of a long one. "auto" is 20, or up to 200 on small data, to
        take at least 1,000 steps.
    {inherited parameters}
    """

    embedding_dim: int | str = "auto"
    weight_decay: float | str = "auto"
    batch_size: int = 128
    augmentation: str | Augmentation | None = None

    _least: ClassVar = (20, 1000)
    _auto: ClassVar = NeuralClassifier._auto | {"embedding_dim": (256, 128)}
    _rules: ClassVar = {
        "embedding_dim": rule.POSITIVE_INT | rule.one_of("auto"),
        "weight_decay": rule.NON_NEGATIVE | rule.one_of("auto"),
    }

    def _resolve_settings(self, train: TrainingSet) -> dict[str, Any]:
        settings = super()._resolve_settings(train)
        # The statistics of a smaller batch say more about its examples than about the data.
        settings["normalize"] = min(self.batch_size, self.max_batch_instances) >= 8
        if settings["weight_decay"] == "auto":
            by_encoder = {"mlp": 1.0 if settings["normalize"] else 0.05, "linear": 0.3}
            settings["weight_decay"] = by_encoder.get(settings["encoder"], 0.05)
        return settings

    def _encoder_options(self, settings: Any) -> dict[str, Any]:
        return {"min_layers": 0, "normalize": settings.normalize}

    def _make_network(self, settings: Any) -> Network:
        return self._make_member(settings)

    def _make_member(self, settings: Any) -> RowNetwork:
        return RowNetwork(*self._make_encoder(settings), settings.n_classes)


@parameters
class PurifiableClassifier(NeuralRowClassifier):
    """A classifier whose targets StreamPurify can hold back.

    Parameters
    ----------
    stream_purify : bool, default=False
        StreamPurify (Lv et al., NeurIPS 2024): each example trains on uniform weights until
        one candidate has been its prediction for three epochs, with a mean probability above
        0.9. ``net_.history[:, "ready_fraction"]`` shows how many have passed.
    purify_deadline : float, default=0.3
        The share of the epochs after which every example counts as ready. Uniform weights can
        keep an example from ever passing; 1 waits for it all the same.
    {inherited parameters}
    """

    stream_purify: bool = False
    purify_deadline: float = 0.3

    _rules: ClassVar = {"stream_purify": rule.BOOLEAN, "purify_deadline": rule.PROBABILITY}


@parameters
class MultiViewClassifier(PurifiableClassifier):
    """A classifier that trains on a weak and a strong view of each example.

    Parameters
    ----------
    strong_augmentation : str, callable or None, default="auto"
        Makes the strong view, as ``augmentation`` makes the weak one, and takes the same
        values. "auto" is "distort" for images and "corrupt" for tables.
    {inherited parameters}
    """

    augmentation: str | Augmentation | None = "auto"
    strong_augmentation: str | Augmentation | None = "auto"

    _auto: ClassVar = NeuralRowClassifier._auto | {"strong_augmentation": ("corrupt", "distort")}
    _rules: ClassVar = {"strong_augmentation": AUGMENTATION}


class MultiViewObjective(Objective):
    """An objective that draws a weak and a strong view."""

    def views(self, batch: Batch) -> tuple[Tensor, Tensor]:
        """Return a weak and a strong view of a batch."""
        return self.augmented(batch.instances), self.strong_view(batch)

    def strong_view(self, batch: Batch) -> Tensor:
        """Return another strong view of a batch."""
        return augment(batch.instances, self.settings.strong_augmentation)


def logits_of(network: nn.Module, *views: Tensor) -> tuple[Tensor, ...]:
    """Return the logits of each view, from a single pass."""
    return network(torch.cat(views)).logits.split([len(view) for view in views])
