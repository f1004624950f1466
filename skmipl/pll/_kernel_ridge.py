"""Kernel ridge regression with leave-one-out disambiguation, our own method."""

from typing import ClassVar

import numpy as np
from scipy.special import log_softmax, softmax

from skmipl._core.classifier import TrainingSet
from skmipl._labels.calibration import BY_CHANCE, class_shares, gain_over_shares
from skmipl._utils import rules as rule
from skmipl._utils.ridge import (
    KernelMap,
    LeaveOut,
    copies_of,
    disambiguate,
    even_shares,
    landmarks_among,
)
from skmipl._utils.validation import make_rng
from skmipl.bags import Bags
from skmipl.base import parameters
from skmipl.pll._table import TableClassifier


@parameters
class KernelRidgeClassifier(TableClassifier):
    """Regress on the candidates with a Gaussian kernel, and settle each from the other examples.

    In each of eight rounds, every example's candidates are shared out by a prediction that left
    that example out, so that it cannot confirm its own guess. The same predictions set the
    sharpness of the probabilities. It is our own method, takes about a second, and on a summary of
    each bag often rivals a network. Sparse X is made dense.

    Parameters
    ----------
    alpha : float, default=0.05
        The ridge penalty.
    gamma : float, default=1.0
        The factor on squared distances in the kernel, relative to their mean.
    n_components : int, default=1000
        Beyond this many examples the kernel is approximated on so many random ones (Nyström),
        and time and memory grow linearly.
    random_state : int, NumPy generator or None, default=None
        Seeds that sample.
    {inherited parameters}

    Attributes
    ----------
    {inherited attributes}

    Examples
    --------
    >>> from skmipl import KernelRidgeClassifier
    >>> from skmipl.datasets import make_mipl_bags
    >>> bags = make_mipl_bags(n_bags=300, positive_fraction=0.5, random_state=0)
    >>> model = KernelRidgeClassifier(reduction="meanstd")
    >>> model = model.fit(bags.data[:200], bags.candidates[:200])
    >>> model.score(bags.data[200:], bags.target[200:]) > 0.9
    True
    """

    alpha: float = 0.05
    gamma: float = 1.0
    n_components: int = 1000
    random_state: rule.Seed = None

    _keeps_sparse: ClassVar = False
    _takes_weights: ClassVar = True
    _rules: ClassVar = {
        "alpha": rule.POSITIVE,
        "gamma": rule.POSITIVE,
        "n_components": rule.POSITIVE_INT,
        "random_state": rule.SEED,
    }

    def _fit(self, data: TrainingSet) -> np.ndarray:
        table, labels = self._read_scaled(data.bags, reset=True), data.labels
        bags = vars(data.bags).get("_summarized")
        sizes = None if bags is None else bags.sizes[data.bags._starts]
        rng = make_rng(self.random_state)
        kernel = KernelMap.on(landmarks_among(table, self.n_components, rng, sizes), self.gamma)
        weight = data.sample_weight / data.sample_weight.mean()
        ridge = LeaveOut(kernel(table), weight, self.alpha, copies_of(labels, data.groups))
        frequency, shares = class_shares(labels, weight, doubt=10), even_shares(labels)

        def judge(shares: np.ndarray) -> tuple[float, np.ndarray, np.ndarray]:
            scores = ridge(shares) - (mean := shares.T @ weight / len(weight))
            gain, (sharpness, trust) = gain_over_shares(
                10 * scores[None], labels, weight, frequency
            )
            return gain, 10 * sharpness, trust * np.log(frequency) - 10 * sharpness * mean

        # Rounds would make even random labels seem predictable, so first ask whether any are.
        if judge(shares)[0] > BY_CHANCE:
            _, shares = disambiguate(ridge, labels, frequency)
        _, sharpness, offset = judge(shares)
        settled = softmax(sharpness * ridge(shares) + offset, axis=1) * labels
        solution = sharpness * ridge.solve(shares)
        offset += solution[-1]
        self._regressor_ = kernel.landmarks, kernel.gamma, kernel.projection @ solution[:-1], offset
        return settled

    def _log_proba(self, bags: Bags) -> np.ndarray:
        landmarks, gamma, dual, offset = self._regressor_
        return log_softmax(
            KernelMap(landmarks, gamma, dual)(self._read_scaled(bags)) + offset, axis=1
        )
