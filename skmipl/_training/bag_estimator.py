"""What the neural classifiers of bags share, whatever their labels."""

from typing import Any, ClassVar

import numpy as np

from skmipl import _rules as rule
from skmipl._declaration import parameters
from skmipl._training.estimator import NeuralClassifier


@parameters
class BagNetworkClassifier(NeuralClassifier):
    """A neural classifier that can say what each instance of a bag contributes.

    Parameters
    ----------
    instance_dropout : float or "auto", default="auto"
        The share of each bag that is left out of a training step, drawn anew every epoch. It
        keeps the network from memorising bags, but set it to 0 if a bag has only one positive
        instance. "auto" is 0.4 for images and 0 otherwise. Prediction uses all instances.
    max_bag_instances : int, default=None
        The most instances of one bag in a training step; a larger bag is sampled down. A small
        sample can miss a rare positive instance.
    {inherited parameters}
    """

    instance_dropout: float | str = "auto"
    max_bag_instances: int | None = None

    _auto: ClassVar = NeuralClassifier._auto | {"instance_dropout": (0.0, 0.4)}
    _rules: ClassVar = {
        "instance_dropout": rule.BELOW_ONE | rule.one_of("auto"),
        "max_bag_instances": rule.POSITIVE_INT | rule.NONE,
    }

    def instance_scores(self, X: Any) -> list[np.ndarray]:
        """Return each instance's evidence for each class.

        Unlike :meth:`attention`, this tells which class an instance speaks for.

        Parameters
        ----------
        X : Bags or sequence of bags
            The bags.

        Returns
        -------
        list of ndarray of shape (n_instances, n_classes)
            One array per bag, with rows in the order of the input. Higher means more evidence.
        """
        bags = self._read_examples(X)
        return bags.split(self._evaluate(bags, lambda n, *batch: n.instance_scores(*batch)))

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
