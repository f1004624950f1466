"""PiCO (Wang et al., ICLR 2022)."""

import copy
from typing import Any, ClassVar, Self

import torch
from torch import Tensor, nn

from skmipl._training import auto
from skmipl._utils import rules as rule
from skmipl.base import BaseCandidateClassifier, BaseRowClassifier, Batch, parameters
from skmipl.nn._augmentation import Augmentation
from skmipl.nn._encoders import Projection
from skmipl.nn._losses import cross_entropy, likeliest
from skmipl.nn._memory import Prototypes, Queue, follow
from skmipl.pll._published import published
from skmipl.pll._stream_purify import PurifiedObjective

_TEMPERATURE = 0.07


class _Contrastive(PurifiedObjective["PiCOClassifier"]):
    follows_predictions = False

    def build(self, network: Any) -> None:
        n_samples, n_classes = self.label_weights.shape
        self.projection = Projection(network.head.in_features)
        self.key_network = copy.deepcopy(self._query_network(network)).requires_grad_(False)
        self.prototypes = Prototypes(n_classes, Projection.WIDTH)
        capacity = min(self.estimator.queue_size, n_samples)
        self.keys, self.key_labels = Queue(capacity, Projection.WIDTH), Queue(capacity, n_classes)

    def _query_network(self, network: Any) -> nn.Module:
        return nn.Sequential(network.encoder, self.projection)

    def momentum(self) -> float:
        return self.over_training(0.95, 0.8)

    def forward(self, network: Any, batch: Batch) -> tuple[Tensor, Tensor]:
        weak, strong = self.views(batch)
        output = network(weak)
        queries = self.projection(output.embedding)
        with torch.no_grad():
            follow(self.key_network, self._query_network(network), self.estimator.key_momentum)
            keys, labels = self.key_network(strong), likeliest(output.logits, batch.candidates)
            if self.epoch >= self.warmup_epochs:
                self.move_weights(batch, likeliest(self.prototypes(queries), batch.candidates))
            self.prototypes.update(queries, labels, 0.99)
        contrast = self._contrast(queries, keys, labels)
        self.keys.push(keys)
        self.key_labels.push(labels)
        supervised = cross_entropy(output.logits.log_softmax(dim=1), self.targets(batch))
        losses = supervised + self.estimator.contrastive_weight * contrast
        return self.average(losses, batch), output.logits

    def _contrast(self, queries: Tensor, keys: Tensor, labels: Tensor) -> Tensor:
        scaled = queries / _TEMPERATURE
        if self.epoch < self.warmup_epochs:
            own = (scaled * keys).sum(dim=1)
            return torch.cat([own[:, None], scaled @ self.keys.rows.T], 1).logsumexp(dim=1) - own
        pool = torch.cat([queries, keys, self.keys.rows])
        pool_labels = torch.cat([labels, labels, self.key_labels.rows])
        # Summing the pool by class gives the mean positive without a mask of its full size.
        positives = labels @ (pool_labels.T @ pool) - queries
        n_positives = labels @ pool_labels.sum(dim=0) - 1
        similarities = (scaled @ pool.T).fill_diagonal_(-torch.inf)
        return similarities.logsumexp(dim=1) - (scaled * positives).sum(dim=1) / n_positives


@parameters
class PiCOClassifier(BaseRowClassifier, BaseCandidateClassifier):
    """Disambiguate by class prototypes in a contrastively learned space.

    Embeddings of a weak view are drawn towards those with the same predicted class, among the
    batch and a queue of strong views that a momentum copy has embedded. Each example's label
    weights move towards its nearest candidate prototype.

    The defaults are ours: a shorter queue and a faster copy, for a short run of AdamW.
    :meth:`from_paper` gives 800 epochs of SGD.

    Parameters
    ----------
    augmentation : str, callable or None, default="auto"
        Makes the weak view, and takes the values of ``strong_augmentation``. "auto" is "shift"
        for images, and "corrupt" for tables, where unchanged rows would confirm their own first
        prototype.
    contrastive_weight : float, default=0.5
        The weight of the contrastive loss.
    queue_size : int, default=1024
        The number of past embeddings kept, at most the number of examples.
    key_momentum : float, default=0.99
        How slowly the copy follows the network.
    warmup_fraction : float, default=0.05
        The share of the epochs, at least one, in which the label weights stay uniform and an
        example's only positive is its own other view.
    {inherited parameters}

    Attributes
    ----------
    {inherited attributes}

    References
    ----------
    Wang et al., "PiCO: Contrastive label disambiguation for partial label learning", ICLR 2022.

    Examples
    --------
    >>> from sklearn.datasets import load_wine
    >>> from skmipl import PiCOClassifier
    >>> from skmipl.datasets import make_candidates
    >>> X, y = load_wine(return_X_y=True)
    >>> candidates = make_candidates(y, "flip", q=0.3, random_state=0)
    >>> model = PiCOClassifier(max_epochs=40, random_state=0)
    >>> model.fit(X[::2], candidates[::2]).score(X[1::2], y[1::2]) > 0.85
    True
    """

    contrastive_weight: float = 0.5
    queue_size: int = 1024
    key_momentum: float = 0.99
    warmup_fraction: float = 0.05
    augmentation: str | Augmentation | None = "auto"
    strong_augmentation: str | Augmentation | None = "auto"
    stream_purify: bool = False
    purify_deadline: float = 0.3

    _objective: ClassVar = _Contrastive
    _auto: ClassVar = {"augmentation": auto.by_kind("corrupt", "shift")}
    _rules: ClassVar = {
        "contrastive_weight": rule.NON_NEGATIVE,
        "queue_size": rule.POSITIVE_INT,
        "key_momentum": rule.BELOW_ONE,
        "warmup_fraction": rule.PROBABILITY,
    }

    @classmethod
    def from_paper(cls, dataset: str | None = None, **overrides: Any) -> Self:
        """Return the estimator with its published settings.

        They were chosen for CIFAR with a deep network and its augmentations, which are not
        included: pass your own as ``encoder`` and ``strong_augmentation``.

        Parameters
        ----------
        dataset : str, default=None
            Ignored: these settings do not depend on the data set.
        **overrides : dict
            Parameters to set differently.

        Returns
        -------
        PiCOClassifier
            An unfitted estimator.
        """
        settings = published("sgd", 0.01, 1e-3, lr_schedule="cosine", max_epochs=800)
        settings |= {"queue_size": 8192, "key_momentum": 0.999, "warmup_fraction": 1 / 800}
        return cls().set_params(**settings | overrides)
