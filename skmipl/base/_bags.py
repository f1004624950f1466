"""What the neural classifiers of bags share, whatever their labels."""

from typing import Any, ClassVar

import numpy as np
from torch import Tensor

from skmipl._training import auto
from skmipl._training.objective import link_of
from skmipl._utils import rules as rule
from skmipl._utils.declaration import parameters
from skmipl.bags import Bags
from skmipl.base._instances import InstanceScores
from skmipl.base._network import BaseNetworkClassifier
from skmipl.nn import Network


@parameters
class BaseBagClassifier(BaseNetworkClassifier, InstanceScores):
    """Base class of networks over bags, which can say what each instance contributes.

    Join it with the base for a kind of label. A subclass implements ``_make_network(settings)``
    and names its ``_objective``, as :class:`BaseNetworkClassifier` says.

    Parameters
    ----------
    instance_dropout : float or "auto", default="auto"
        The share of each bag that is left out of a training step, drawn anew every epoch. It
        keeps the network from memorising bags, but set it to 0 if a bag has only one positive
        instance. "auto" is 0 for vectors, and 0.4 for images unless the method says otherwise.
        Prediction uses all instances.
    max_bag_instances : int, default=None
        The most instances of one bag in a training step; a larger bag is sampled down. A small
        sample can miss a rare positive instance.
    {inherited parameters}

    Other Parameters
    ----------------
    init : {"uniform", "leave_one_out"}, default="uniform"
        The first label weights. "leave_one_out" predicts each bag from all the others, by
        regressions on histograms of prototypes and on summaries of the bags. It takes about a
        second, and helps most with large candidate sets.

    Examples
    --------
    >>> from torch import nn
    >>> from skmipl.base import BaseBagClassifier, BaseCandidateClassifier, Objective
    >>> from skmipl.datasets import make_mipl_bags
    >>> from skmipl.nn import Network, Output, candidate_log_loss
    >>> class MeanPooling(Network):
    ...     def __init__(self, encoder, width, n_classes):
    ...         super().__init__(encoder)
    ...         self.head = nn.Linear(width, n_classes)
    ...     def classify(self, features, segments):
    ...         pooled = segments.mean(features)
    ...         return Output(self.head(pooled), pooled)
    >>> class SetLikelihood(Objective):
    ...     def losses(self, output, batch):
    ...         return candidate_log_loss(output.logits, batch.candidates)
    >>> class MeanClassifier(BaseBagClassifier, BaseCandidateClassifier):
    ...     _objective = SetLikelihood
    ...     def _make_network(self, settings):
    ...         return MeanPooling(*settings.make_encoder(), settings.n_classes)
    >>> bags = make_mipl_bags(n_bags=30, random_state=0)
    >>> MeanClassifier(max_epochs=2).fit(bags.data, bags.candidates).predict(bags.data).shape
    (30,)
    """

    instance_dropout: float | str = "auto"
    max_bag_instances: int | None = None

    _auto: ClassVar = {"instance_dropout": auto.by_kind(0.0, 0.4)}
    _rules: ClassVar = {
        "instance_dropout": rule.BELOW_ONE,
        "max_bag_instances": rule.POSITIVE_INT | rule.NONE,
        "init": rule.one_of("uniform", "leave_one_out"),
    }

    def _explain(self, bags: Bags) -> tuple[np.ndarray, np.ndarray]:
        def both(network: Network, *batch: Any) -> tuple[Tensor, Tensor]:
            return link.log_proba(network.classify(*batch).logits), network.instance_scores(*batch)

        link = link_of(self)
        return self._evaluate(bags, both)  # type: ignore[return-value]

    def attention(self, X: Any) -> list[np.ndarray]:
        """Return the weight with which each instance is pooled.

        Parameters
        ----------
        X : Bags or sequence of bags
            The bags.

        Returns
        -------
        list of ndarray of shape (n_instances, n_heads)
            One array per bag, with rows in the order of the input. Each column sums to 1.
        """
        bags = self._read_examples(X)
        return bags.split(self._evaluate(bags, lambda n, *batch: n.classify(*batch).attention))
