"""What the single-positive classifiers share: independent labels, and a rule that picks some."""

from typing import Any, ClassVar, Self

import numpy as np
from torch import Tensor

from skmipl._core.classifier import TrainingSet
from skmipl._core.examples import ROWS
from skmipl._training import auto
from skmipl._training.start import Stage
from skmipl._utils import rules as rule
from skmipl._utils.messages import name_items
from skmipl.base import (
    BaseMultiLabelClassifier,
    BaseNetworkClassifier,
    Settings,
    parameters,
)
from skmipl.nn._augmentation import Augmentation
from skmipl.nn._networks import Network, RowNetwork


@parameters
class SinglePositiveBase(BaseNetworkClassifier, BaseMultiLabelClassifier):
    """A classifier of vectors or images that each have several true labels, one of them observed.

    Its probabilities rank the labels, and are not calibrated.

    Parameters
    ----------
    expected_labels : float, default=None
        The mean number of true labels of an example. Single positives cannot reveal it, so give
        your best guess. By default it is the mean number observed, usually 1.
    threshold : float or "auto", default="auto"
        ``predict`` gives the top label, and all others above this probability. "auto" gives the
        training examples ``expected_labels`` on average. 0.5 means nothing for most losses.
        A number, like ``top_k``, can be set after fitting.
    top_k : int, default=None
        If given, ``predict`` gives this many labels to every example instead.
    encoder : {"auto", "linear", "mlp", "cnn", "lenet"} or torch.nn.Module, default="auto"
        Maps each example to a vector. "linear" leaves it as it is, and "mlp" is one ReLU layer.
        "auto" is the small "cnn" for images and "mlp" otherwise. A module is copied, and trained
        from its present weights.
    max_epochs : int or "auto", default="auto"
        The number of passes over the data. "auto" is 10, or more on small data, to take 200
        steps. Long training memorises which label happened to be observed.
    dropout : float or "auto", default="auto"
        The dropout rate after a built-in encoder. "auto" is 0.4 for vectors and 0.2 for images.
    weight_decay : float or "auto", default="auto"
        Decoupled for "adamw", where "auto" is 4 for vectors and 0.05 for images. Other optimisers
        add it to the gradient, and "auto" is then 0.0001.
    lr : float, default=0.003
        The peak learning rate.
    early_stopping : bool, default=False
        Whether to hold out some examples, stop when their observed labels no longer gain on
        the others, and return to the best epoch.
    {inherited parameters}

    Attributes
    ----------
    {inherited attributes}
    threshold_ : float
        The probability that a label other than the top one must exceed.
    """

    expected_labels: float | None = None
    threshold: float | str = "auto"
    top_k: int | None = None
    embedding_dim: int = 256
    dropout: float | str = "auto"
    weight_decay: float | str = "auto"
    batch_size: int = 64
    lr: float | str = 0.003
    augmentation: str | Augmentation | None = "auto"

    _examples: ClassVar = ROWS
    _auto: ClassVar = {
        "max_epochs": auto.epochs(10, steps=200),
        "dropout": auto.by_kind(0.4, 0.2),
        "weight_decay": auto.decay(auto.by_kind(4.0, 0.05)),
    }
    _rules: ClassVar = {
        "expected_labels": rule.POSITIVE | rule.NONE,
        "threshold": rule.PROBABILITY | rule.one_of("auto"),
        "top_k": rule.POSITIVE_INT | rule.NONE,
    }

    def fit(self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None) -> Self:
        """Learn from examples and their observed labels.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features) or (n_samples, channels, height, width)
            The training examples.
        y : array-like of shape (n_samples, n_classes), or sequence of length n_samples
            A 0/1 matrix in which 0 means unknown, label sets, or one label each. Every example
            needs an observed label, and may have several.
        sample_weight : array-like of shape (n_samples,), default=None
            The relative weight of each example. Weight 0 is the same as leaving it out.
        groups : array-like of shape (n_samples,), default=None
            Groups, such as patients, that an inner validation split must not divide.

        Returns
        -------
        self
            The fitted classifier.
        """
        return super().fit(X, y, sample_weight, groups)

    def _choose(self, log_proba: np.ndarray) -> np.ndarray:
        ranks = (-log_proba).argsort(axis=1, kind="stable").argsort(axis=1)
        rule.check_parameters(self)
        if self.top_k:
            return (ranks < self.top_k).astype(np.int64)
        threshold = self.threshold_ if self.threshold == "auto" else self.threshold
        return ((ranks == 0) | (np.exp(log_proba) > threshold)).astype(np.int64)

    def _read_labels(self, y: Any, classes: Any) -> tuple[np.ndarray, np.ndarray]:
        observed, classes = super()._read_labels(y, classes)
        if len(empty := np.flatnonzero(~observed.any(axis=1))):
            raise ValueError(
                f"y has no observed label for {name_items('example', empty)}. Every training "
                "example needs one; drop the others."
            )
        self._check_expected(len(classes))
        return observed, classes

    def _fit(self, data: TrainingSet, stage: Stage = dict) -> np.ndarray:
        self._expected_ = self.expected_labels or float(data.candidates.sum(axis=1).mean())
        return super()._fit(data, stage)

    def _finish(self, data: TrainingSet, label_weights: np.ndarray) -> None:
        if self.threshold != "auto":
            self.threshold_ = float(self.threshold)
            return
        proba = np.exp(self._log_proba(data.bags[data.sample_weight > 0]))
        others = np.sort(np.sort(proba, axis=1)[:, :-1], axis=None)[::-1]
        wanted = round((self._expected_ - 1) * len(proba))
        self.threshold_ = 1.0 if wanted <= 0 else float(np.append(others, 0)[wanted])

    def _make_network(self, settings: Settings) -> Network:
        return _IndependentLabels(*settings.make_encoder(min_layers=0), settings.n_classes)


class _IndependentLabels(RowNetwork):
    def expect(self, shares: Tensor) -> None:
        """Keep the offset: the labels do not compete for a share."""
