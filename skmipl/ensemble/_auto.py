"""The stack with members of our choosing."""

from math import ceil
from typing import Any, ClassVar

import numpy as np
import torch

from skmipl._core.classifier import TrainingSet
from skmipl._training.auto import decide
from skmipl._utils import rules as rule
from skmipl._utils.blending import class_shares, gain_over_shares
from skmipl._utils.validation import make_rng
from skmipl.bags import Bags
from skmipl.base import parameters
from skmipl.base._instances import InstanceEvidence
from skmipl.base._network import DEVICE
from skmipl.ensemble._members import Member, fit_members
from skmipl.ensemble._stack import Stack, all_jobs, make_folds
from skmipl.mipl import MIPLClassifier
from skmipl.nn._devices import resolve_device
from skmipl.pll import KernelRidgeClassifier


@parameters
class AutoMIPLClassifier(Stack, InstanceEvidence):
    """Classify bags by the best blend of a network and two kernel machines, with nothing to tune.

    This is the estimator to try first. It is a :class:`CandidateStackingClassifier` over five
    folds. Its member "network" is :class:`~skmipl.mipl.MIPLClassifier`, which finds telling
    instances. "meanstd" and "maxmin" are :class:`~skmipl.pll.KernelRidgeClassifier` on those
    summaries of a bag, which often do better where most instances speak. If the first network
    clearly adds nothing to them, the other four are not trained, and it serves only to explain.

    Pass ``groups`` to ``fit`` if bags share a patient or a hospital. The blend is then chosen for
    what carries over to a new one.

    Parameters
    ----------
    max_epochs : int or "auto", default="auto"
        The length of each network's training. Lower it only for a quick look.
    device : str or torch.device, default="auto"
        Where the networks run. "auto" takes a CUDA GPU if there is one.
    random_state : int, NumPy generator or None, default=None
        Seeds the folds and the members.
    {inherited parameters}

    Attributes
    ----------
    {inherited attributes}

    Examples
    --------
    >>> from skmipl import AutoMIPLClassifier
    >>> from skmipl.datasets import make_mipl_bags
    >>> bags = make_mipl_bags(n_bags=300, random_state=0)
    >>> model = AutoMIPLClassifier(max_epochs=10, random_state=0)
    >>> model = model.fit(bags.data[:200], bags.candidates[:200])
    >>> model.score(bags.data[200:], bags.target[200:]) > 0.9
    True
    >>> list(model.estimators_)
    ['network', 'meanstd', 'maxmin']
    """

    max_epochs: int | str = "auto"
    device: str | torch.device = "auto"
    random_state: rule.Seed = None

    _rules: ClassVar = {
        "max_epochs": rule.POSITIVE_INT | rule.one_of("auto"),
        "device": DEVICE,
        "random_state": rule.SEED,
    }

    def _explain(self, bags: Bags) -> tuple[np.ndarray, np.ndarray]:
        return self._log_proba(bags), np.concatenate(self._mean_of("instance_scores", bags))

    def attention(self, X: Any) -> list[np.ndarray]:
        """Return each instance's share of the evidence in its bag, as the mean of the networks.

        Parameters
        ----------
        X : Bags or sequence of bags
            The bags.

        Returns
        -------
        list of ndarray of shape (n_instances, 1)
            One array per bag, which sums to 1.
        """
        return self._mean_of("attention", X)

    def embed(self, X: Any) -> np.ndarray:
        """Return the first network's vector for each bag.

        Parameters
        ----------
        X : Bags or sequence of bags
            The bags.

        Returns
        -------
        ndarray of shape (n_samples, 160)
            One vector per bag.
        """
        bags = self._read_examples(X)
        return self.estimators_["network"][0].embed(bags)

    def _fit_members(self, data: TrainingSet) -> list[Member]:
        resolve_device(self.device)  # a missing GPU should fail before any fit
        seed = int(make_rng(self.random_state).randint(2**31))
        folds = make_folds(5, data, seed)
        model = MIPLClassifier(calibration_fraction=0, device=self.device, random_state=seed)
        model.max_epochs = self.max_epochs
        if self.max_epochs == "auto":  # an average of five needs less training than one alone
            model.max_epochs = ceil(0.9 * decide(model, data, warm=False)["max_epochs"])
        estimators = {"network": model} | {
            name: KernelRidgeClassifier(reduction=name, random_state=seed)
            for name in ("meanstd", "maxmin")
        }
        network, *kernels = (self._member(name, own, data) for name, own in estimators.items())
        fit_members([(network, 0), *all_jobs(kernels, folds)], data, folds, self.n_jobs)
        if _adds_nothing(network, kernels, data, folds[0][1]):
            network.scores[:] = 0
        else:
            fit_members([(network, n) for n in range(1, len(folds))], data, folds, self.n_jobs)
        return [network, *kernels]


def _adds_nothing(
    network: Member, kernels: list[Member], data: TrainingSet, rows: np.ndarray
) -> bool:
    """Tell whether, on one fold, the network is far behind the kernels and does not help them."""
    shares = class_shares(data.labels, data.sample_weight)
    labels, weight = data.labels[rows], data.sample_weight[rows] / data.sample_weight.mean()
    alone, without, together = (
        gain_over_shares(np.array([m.scores[rows] for m in some]), labels, weight, shares)[0]
        for some in ([network], kernels, [network, *kernels])
    )
    return together < without + 0.1 and alone < without - 5
