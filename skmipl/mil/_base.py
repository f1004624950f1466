"""What the classifiers of bags with exact labels share."""

from typing import Any, ClassVar, Self

import numpy as np
from torch import Tensor
from torch.nn import functional

from skmipl._declaration import parameters
from skmipl._messages import name_items, warn
from skmipl._training.bag_estimator import BagNetworkClassifier
from skmipl._training.batches import Batch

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
class MultiInstanceClassifier(BagNetworkClassifier):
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

    _least: ClassVar = (20, 200)

    def fit(self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None) -> Self:
        """Learn from bags and their labels.

        Parameters
        ----------
        X : Bags or sequence of bags
            The training bags.
        y : array-like of shape (n_samples,)
            One label per bag. Of two classes, the second in ``classes_`` is the positive one,
            which some instance must show.
        sample_weight : array-like of shape (n_samples,), default=None
            The relative weight of each bag. Weight 0 is the same as leaving it out.
        groups : array-like of shape (n_samples,), default=None
            Groups, such as patients, that an inner validation split must not divide.

        Returns
        -------
        self
            The fitted classifier.
        """
        return super().fit(X, y, sample_weight, groups)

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

    def _read_labels(self, y: Any) -> tuple[np.ndarray, np.ndarray]:
        labels, classes = super()._read_labels(y)
        if len(ambiguous := np.flatnonzero(labels.sum(axis=1) > 1)):
            raise ValueError(
                f"{type(self).__name__} needs one label per bag, but y has several for "
                f"{name_items('bag', ambiguous)}. For candidate sets use skmipl.mipl, such as "
                "MIPLClassifier."
            )
        self._check_order(classes)
        return labels, classes

    def _check_order(self, classes: np.ndarray) -> None:
        if (np.sort(classes) != classes).any():
            warn(
                "classes is not sorted, but scikit-learn's scorers of probabilities, such as "
                "roc_auc, assume that it is. To choose the positive class, pass y == 'its name'."
            )


def branch_losses(branches: Tensor, batch: Batch) -> Tensor:
    """Return the cross-entropy of each branch. The branches belong to the last classes."""
    targets = batch.candidates[:, -branches.shape[1] :].float()
    return functional.binary_cross_entropy_with_logits(branches, targets, reduction="none")
