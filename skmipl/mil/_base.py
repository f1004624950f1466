"""What the classifiers of bags with exact labels share."""

from typing import Any, ClassVar

import numpy as np
from torch import Tensor
from torch.nn import functional

from skmipl._training import auto
from skmipl.base import BaseBagClassifier, BaseExactClassifier, Batch, parameters

CLASSIC_SETS = ("MUSK1", "MUSK2", "Fox", "Tiger", "Elephant", "Newsgroups", "Web", "UCSB")
AS_PUBLISHED = {
    "batch_size": 1,
    "dropout": 0.0,
    "standardize": False,
    "augmentation": None,
    "optimizer": "adam",
    "lr_schedule": "constant",
}


@parameters
class MultiInstanceClassifier(BaseBagClassifier, BaseExactClassifier):
    """A neural classifier of bags that each have one known label.

    Parameters
    ----------
    instance_dropout : float, default=0.0
        The share of each bag that is left out of a training step. Keep it at 0 if a bag may
        have only one positive instance.
    max_epochs : int or "auto", default="auto"
        The number of passes over the data. "auto" is 20, or more on small data, to take 200
        steps.
    {inherited parameters}
    """

    instance_dropout: float | str = 0.0

    _auto: ClassVar = {"max_epochs": auto.epochs(20, steps=200)}

    def predict_instances(self, X: Any) -> list[np.ndarray]:
        """Label each instance by itself, whatever else its bag holds.

        Parameters
        ----------
        X : Bags or sequence of bags
            The bags.

        Returns
        -------
        list of ndarray of shape (n_instances,)
            One array per bag, of values of ``classes_``.
        """
        bags = self._read_examples(X)
        log_proba = self._evaluate(bags, lambda n, *batch: n.instance_logits(*batch).log_softmax(1))
        return bags.split(self.classes_[self._choose(log_proba)])


def branch_losses(branches: Tensor, batch: Batch) -> Tensor:
    """Return the cross-entropy of each branch. The branches belong to the last classes."""
    targets = batch.candidates[:, -branches.shape[1] :].float()
    return functional.binary_cross_entropy_with_logits(branches, targets, reduction="none")
