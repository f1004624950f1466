"""Weigh the scores of experts by how likely they make candidate sets that they never saw."""

from collections.abc import Sequence

import numpy as np
from scipy.optimize import minimize
from scipy.special import logsumexp, softmax

BY_CHANCE = 3.0  # nats; a blend of useless experts seldom gains more
FEWEST_TO_JUDGE = 50  # examples; on fewer, a useful model may gain too little to show


def safe_log(proba: np.ndarray) -> np.ndarray:
    """Return finite log-probabilities, so that no expert can veto a class."""
    with np.errstate(divide="ignore"):
        return np.log(proba).clip(min=-25.0)


class Likelihood:
    """The log-likelihood of labels under the softmax of a weighted sum of scores."""

    def __init__(self, scores: np.ndarray, labels: np.ndarray, weight: np.ndarray) -> None:
        self.scores = np.asarray(scores, dtype=np.float32)  # (n_experts, n_samples, n_classes)
        self.rows, self.columns = np.nonzero(labels)
        self.starts = np.flatnonzero(np.diff(self.rows, prepend=-1))
        self.given = self.scores[:, self.rows, self.columns].astype(np.float64)
        self.log_grades = np.log(labels[self.rows, self.columns].astype(np.float64))
        self.weight = weight

    def __call__(self, factors: np.ndarray) -> tuple[float, np.ndarray]:
        """Return it for one factor on each expert, and its gradient."""
        logits = np.tensordot(factors.astype(np.float32), self.scores, 1)
        top = logits.max(axis=1, keepdims=True)
        odds = np.exp(logits - top)
        total = odds.sum(axis=1, dtype=np.float64)
        given = factors @ self.given + self.log_grades
        best = np.maximum.reduceat(given, self.starts)
        inside = np.exp(given - best[self.rows])
        mass = np.add.reduceat(inside, self.starts)
        value = self.weight @ (best + np.log(mass) - top[:, 0] - np.log(total))
        odds *= (self.weight / total)[:, None]
        pull = self.given @ (inside * (self.weight / mass)[self.rows])
        return float(value), pull - np.tensordot(self.scores, odds, 2)

    def best_factors(self, centre: np.ndarray | float = 0.0, strength: float = 0.1) -> np.ndarray:
        """Return the likeliest factors from 0 up, under a Gaussian prior about ``centre``."""

        def loss(factors: np.ndarray) -> tuple[float, np.ndarray]:
            value, gradient = self(factors)
            offset = factors - centre
            return strength / 2 * offset @ offset - value, strength * offset - gradient

        start = np.full(len(self.scores), 1 / len(self.scores))
        bounds, options = [(0, None)] * len(start), {"ftol": 1e-5}
        return minimize(loss, start, jac=True, method="L-BFGS-B", bounds=bounds, options=options).x


def best_offsets(
    logits: np.ndarray, labels: np.ndarray, weight: np.ndarray, spread: float
) -> np.ndarray:
    """Return the likeliest addition to each class's logit, shrunk towards 0.

    A class whose instances are hard to see is then chosen when no other shows.
    """
    with np.errstate(divide="ignore"):
        log_labels = np.log(labels.astype(float))

    def loss(offsets: np.ndarray) -> tuple[float, np.ndarray]:
        free, given = logits + offsets, logits + offsets + log_labels
        value = weight @ (logsumexp(free, axis=1) - logsumexp(given, axis=1))
        gradient = weight @ (softmax(free, axis=1) - softmax(given, axis=1))
        return value + offsets @ offsets / (2 * spread**2), gradient + offsets / spread**2

    return minimize(loss, np.zeros(labels.shape[1]), jac=True, method="L-BFGS-B").x


def class_shares(labels: np.ndarray, weight: np.ndarray, doubt: float = 0.0) -> np.ndarray:
    """Estimate how common each true class is, by expectation-maximisation.

    Counting candidates would make classes look more alike than they are, since false
    candidates are spread over all of them. ``doubt`` adds so many examples of every class.
    """
    rows, columns = np.nonzero(labels)
    grades, shares = labels[rows, columns], np.ones(labels.shape[1])
    for _ in range(50):
        odds = grades * shares[columns]
        own = odds * (weight / np.bincount(rows, odds, len(labels)).clip(1e-300))[rows]
        shares = np.bincount(columns, own, len(shares)) / weight.mean() + doubt
        shares /= shares.sum()
    return shares


def gain_over_shares(
    scores: np.ndarray,
    labels: np.ndarray,
    weight: np.ndarray,
    shares: np.ndarray,
    expected: Sequence[float] | None = None,
) -> tuple[float, np.ndarray]:
    """Return how many nats the experts' best blend adds to the class shares, and that blend.

    Its last factor is that of the logarithm of the shares. Few labels leave the others near
    the ``expected`` ones, if any are given.
    """
    prior = np.broadcast_to(np.log(shares + 1e-6), labels.shape)
    blended = Likelihood(np.concatenate([scores, prior[None]], dtype=np.float32), labels, weight)
    only_shares = np.eye(len(scores) + 1)[-1]
    factors = (
        blended.best_factors(only_shares)
        if expected is None
        else blended.best_factors(np.r_[expected, 1], 5.0)
    )
    return blended(factors)[0] - blended(only_shares)[0], factors
