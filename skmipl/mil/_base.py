"""What the classifiers of bags with exact labels share."""

from typing import Any, ClassVar

import numpy as np
from torch import Tensor
from torch.nn import functional

from skmipl._training import auto
from skmipl._utils.rules import BOOLEAN
from skmipl.bags import Bags
from skmipl.base import BaseBagClassifier, BaseExactClassifier, Batch, Settings, parameters
from skmipl.base._instances import InstanceEvidence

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
class MultiInstanceClassifier(BaseBagClassifier, InstanceEvidence, BaseExactClassifier):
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

    Other Parameters
    ----------------
    ordered : bool, default=False
        Whether a bag's label is the highest level among its instances, in the order of
        ``classes_``. Each class above the lowest then has a branch, and the highest positive
        branch is predicted, which need not be the likeliest class. Otherwise every class has a
        branch, and the strongest wins. Two classes always have one branch.
    cumulative : bool or "auto", default="auto"
        Whether the branch of an ordered class learns "this level or a higher one". False is
        RGMIL's published "this level", which contradicts itself if a bag of a higher level holds
        instances of this one too. "auto" is True.
    """

    instance_dropout: float | str = 0.0

    _auto: ClassVar = {
        "max_epochs": auto.epochs(20, steps=200),
        "cumulative": lambda problem: True,
    }
    _rules: ClassVar = {"ordered": BOOLEAN, "cumulative": BOOLEAN}
    _min_proba: ClassVar = 0.0

    def _instance_classes(self, bags: Bags, known: np.ndarray | None) -> list[tuple[Any, Any]]:
        log_proba = self._evaluate(bags, lambda n, *batch: n.instance_logits(*batch).log_softmax(1))
        allowed = log_proba
        if known is not None:
            if self._settings_.get("ordered") or len(self.classes_) == 2:  # or any lower level
                known = known[:, ::-1].cumsum(axis=1)[:, ::-1]
            allowed = np.where(known.repeat(bags.sizes, axis=0), log_proba, -np.inf)
        columns = self._choose(allowed)
        chances = np.exp(log_proba[np.arange(len(columns)), columns])
        return list(zip(bags.split(columns), bags.split(chances), strict=True))

    def _check_order(self, classes: np.ndarray) -> None:
        if not getattr(self, "ordered", False):
            super()._check_order(classes)
        elif self.classes is None and classes.dtype.kind == "U":
            raise ValueError(
                "ordered=True cannot tell the order of text labels. Give them from lowest to "
                "highest as classes=, or number the levels."
            )

    def _choose(self, log_proba: np.ndarray) -> np.ndarray:
        if not self._settings_.get("ordered"):
            return super()._choose(log_proba)
        # A branch is positive when its class is likelier than all lower ones together.
        positive = log_proba[:, 1:] > np.logaddexp.accumulate(log_proba, axis=1)[:, :-1]
        return (positive * np.arange(1, log_proba.shape[1])).max(axis=1)


def branch_losses(branches: Tensor, batch: Batch, settings: Settings) -> Tensor:
    """Return the cross-entropy of each branch. The branches belong to the last classes."""
    targets = batch.candidates[:, -branches.shape[1] :].float()
    if settings.parameters["ordered"] and settings.parameters["cumulative"]:
        targets = targets.flip(1).cumsum(dim=1).flip(1)
    return functional.binary_cross_entropy_with_logits(branches, targets, reduction="none")
