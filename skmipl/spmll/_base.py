"""What the single-positive classifiers share: independent labels, and a rule that picks some."""

from typing import Any, ClassVar, Self

import numpy as np
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted
from torch import Tensor, nn
from torch.nn import functional

from skmipl import _rules as rule
from skmipl._classifier import TrainingSet
from skmipl._declaration import parameters
from skmipl._labels import discover_labels, for_model
from skmipl._messages import name_items
from skmipl._row_estimator import RowEstimator, kind_of
from skmipl._training.batches import BagDataset
from skmipl._training.estimator import NeuralClassifier
from skmipl._training.objective import Objective
from skmipl._validation import check_order
from skmipl.bags import Bags
from skmipl.metrics._ranking import ranking_precision
from skmipl.nn._augmentation import Augmentation
from skmipl.nn._networks import Network, RowNetwork


class LabelObjective(Objective):
    """An objective on observed positives, which ``batch.candidates`` holds."""

    follows_predictions = False

    def __init__(self, settings: Any, network: Any, data: BagDataset) -> None:
        # A fixed offset gives each label its frequency, which a decayed bias would not reach.
        counts = data.candidates.sum(dim=0)
        network.offset = ((counts + 1) / (len(data) + 2)).logit()
        super().__init__(settings, network, data)


@parameters
class MultiLabelClassifier(RowEstimator, NeuralClassifier):
    """A classifier of vectors or images that each have several true labels, one of them observed.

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
    dropout: float | str = "auto"  # type: ignore[assignment]
    weight_decay: float | str = "auto"
    batch_size: int = 64
    lr: float | str = 0.003
    augmentation: str | Augmentation | None = "auto"

    _link: ClassVar = nn.Sigmoid()
    _least: ClassVar = (10, 200)
    _auto: ClassVar = NeuralClassifier._auto | {"dropout": (0.4, 0.2), "weight_decay": (4.0, 0.05)}
    _rules: ClassVar = {
        "dropout": rule.BELOW_ONE | rule.one_of("auto"),
        "weight_decay": rule.NON_NEGATIVE | rule.one_of("auto"),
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

    def predict_proba(self, X: Any) -> np.ndarray:
        """Predict a probability for each label. They rank the labels, and are not calibrated.

        Parameters
        ----------
        X : sequence of length n_samples
            The examples.

        Returns
        -------
        ndarray of shape (n_samples, n_classes)
            Columns follow ``classes_``. Rows need not sum to 1.
        """
        return super().predict_proba(X)

    def predict(self, X: Any) -> np.ndarray:
        """Predict the labels of each example, by ``top_k`` or else ``threshold_``.

        Parameters
        ----------
        X : sequence of length n_samples
            The examples.

        Returns
        -------
        ndarray of shape (n_samples, n_classes)
            A 0/1 matrix with at least one 1 in each row.
        """
        log_proba = self.predict_log_proba(X)
        ranks = (-log_proba).argsort(axis=1, kind="stable").argsort(axis=1)
        rule.check_parameters(self)
        if self.top_k:
            return (ranks < self.top_k).astype(np.int64)
        threshold = self.threshold_ if self.threshold == "auto" else self.threshold
        return ((ranks == 0) | (np.exp(log_proba) > threshold)).astype(np.int64)

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Return the label-ranking average precision, which needs only single positives.

        Parameters
        ----------
        X : sequence of length n_samples
            The examples.
        y : array-like of shape (n_samples, n_classes), or sequence of length n_samples
            Their observed or full labels. Examples without any are left out.
        sample_weight : array-like of shape (n_samples,), default=None
            The weight of each example.

        Returns
        -------
        float
            For single positives, their mean reciprocal rank.
        """
        scores = self.predict_log_proba(X)
        check_order(X=X, y=y, sample_weight=sample_weight)
        y = for_model(y, self)
        return ranking_precision(y, scores, classes=self.classes_, sample_weight=sample_weight)

    def _read_examples(self, X: Any, reset: bool = False) -> Bags:
        if not reset:
            check_is_fitted(self)
        if (kind := kind_of(X)) == "bags":
            raise ValueError(
                f"{type(self).__name__} takes vectors or images, but X holds bags or grey images. "
                "Put BagReducer() before it, or add the channel axis with X[:, None]."
            )
        self._check_kind(kind, reset)
        return self._read_rows(X, kind, reset)

    def _read_labels(self, y: Any) -> tuple[np.ndarray, np.ndarray]:
        observed, classes = discover_labels(y, self.classes, allow_empty=True)
        if len(empty := np.flatnonzero(~observed.any(axis=1))):
            raise ValueError(
                f"y has no observed label for {name_items('example', empty)}. Every training "
                "example needs one; drop the others."
            )
        if (self.expected_labels or 1) > len(classes):
            raise ValueError(
                f"expected_labels={self.expected_labels} exceeds the {len(classes)} labels."
            )
        return observed, classes

    def _resolve_settings(self, train: TrainingSet) -> dict[str, Any]:
        settings = super()._resolve_settings(train)
        observed = float(train.candidates.sum(axis=1).mean())
        return settings | {"expected_labels": self.expected_labels or observed}

    def _finish(self, data: TrainingSet, label_weights: np.ndarray) -> None:
        if self.threshold != "auto":
            self.threshold_ = float(self.threshold)
            return
        proba = np.exp(self._log_proba(data.bags[data.sample_weight > 0]))
        others = np.sort(np.sort(proba, axis=1)[:, :-1], axis=None)[::-1]
        wanted = round((self._settings_["expected_labels"] - 1) * len(proba))
        self.threshold_ = 1.0 if wanted <= 0 else float(np.append(others, 0)[wanted])

    def _log_proba(self, bags: Bags) -> np.ndarray:
        return self._evaluate(
            bags, lambda n, *rows: functional.logsigmoid(n.classify(*rows).logits)
        )

    def _encoder_options(self, settings: Any) -> dict[str, Any]:
        return {"min_layers": 0}

    def _make_network(self, settings: Any) -> Network:
        return _IndependentLabels(*self._make_encoder(settings), settings.n_classes)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_label = tags.target_tags.multi_output = True
        tags.target_tags.single_output = False
        return tags


class _IndependentLabels(RowNetwork):
    def expect(self, shares: Tensor) -> None:
        """Keep the offset: the labels do not compete for a share."""
