"""The one calibration: weigh scores by how likely they make labels that they never saw.

Labels enter as likelihoods, P(labels | class) up to a factor for each example. A 0/1 candidate
matrix is the simplest such likelihood, and ``process`` learns better ones.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.optimize import minimize

BY_CHANCE = 3.0  # nats; a blend of useless experts seldom gains more
FEWEST_TO_JUDGE = 50  # examples; on fewer, a useful model may gain too little to show


class Calibration(NamedTuple):
    """The logits ``factors @ scores + offsets``, and the log-likelihood that they reach."""

    factors: np.ndarray  # (n_experts,), from 0 up
    offsets: np.ndarray  # (n_classes,)
    fit: float

    def __call__(self, scores: np.ndarray) -> np.ndarray:
        """Return the logits."""
        return np.tensordot(self.factors, scores, 1) + self.offsets


def safe_log(proba: np.ndarray) -> np.ndarray:
    """Return finite log-probabilities, so that no expert can veto a class."""
    with np.errstate(divide="ignore"):
        return np.log(proba).clip(min=-25.0)


def normalise(weights: np.ndarray) -> np.ndarray:
    """Scale each row to sum to 1."""
    return weights / (weights @ np.ones(weights.shape[1], weights.dtype))[:, None]


def probabilities(logits: np.ndarray) -> np.ndarray:
    """Return the softmax of each row, in which nothing underflows to 0."""
    odds = logits - logits.max(axis=1, keepdims=True)
    return normalise(np.exp(odds.clip(min=-200 if odds.dtype == float else -40), out=odds))


def explain(
    logits: np.ndarray, likelihood: np.ndarray, weight: np.ndarray
) -> tuple[float, np.ndarray, np.ndarray]:
    """Return the log-likelihood of the labels, and each class's chance before and after them."""
    proba = probabilities(logits)
    chance = np.einsum("ij,ij->i", proba, likelihood)
    return float(weight @ np.log(chance)), proba, proba * likelihood / chance[:, None]


def calibrate(
    scores: np.ndarray,
    likelihood: np.ndarray,
    weight: np.ndarray,
    centre: np.ndarray | float = 1.0,
    strength: float = 0.1,
    spread: float = 0.0,
) -> Calibration:
    """Return the likeliest factor on each expert's scores, and offset for each class.

    ``scores`` has shape (n_experts, n_samples, n_classes). The factors have a Gaussian prior of
    this ``strength`` about ``centre``, and the offsets one of this ``spread`` about 0. With
    offsets, a class that is hard to see is chosen when no other shows.
    """
    scores, likelihood = np.asarray(scores, float), np.asarray(likelihood, float)
    n_experts, _, n_classes = scores.shape
    # Steps in units of the curvature need a third of the iterations.
    units = np.r_[
        (weight.sum() * scores.var(axis=2).mean(axis=1) / 10 + strength + 1e-3) ** -0.5,
        np.full(n_classes, min(spread, (weight.sum() / n_classes / 4) ** -0.5)),
    ]
    prior = np.r_[np.full(n_experts, strength), np.full(n_classes, max(spread, 1e-9) ** -2)]
    middle = np.r_[np.broadcast_to(centre, n_experts), np.zeros(n_classes)]

    def at(point: np.ndarray) -> Calibration:
        factors, offsets = np.split(point * units, [n_experts])
        return Calibration(factors, offsets, np.nan)

    def loss(point: np.ndarray) -> tuple[float, np.ndarray]:
        value, proba, posterior = explain(at(point)(scores), likelihood, weight)
        surprise, away = (posterior - proba) * weight[:, None], point * units - middle
        slope = np.r_[np.tensordot(scores, surprise, 2), surprise.sum(axis=0)]
        return prior @ away**2 / 2 - value, (prior * away - slope) * units

    start = np.r_[(middle[:n_experts] + 1 / n_experts) / 2 / units[:n_experts], np.zeros(n_classes)]
    bounds = [(0, None)] * n_experts + [(None, None)] * n_classes
    best = at(minimize(loss, start, jac=True, bounds=bounds, options={"ftol": 1e-7}).x)
    return best._replace(fit=explain(best(scores), likelihood, weight)[0])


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
    centre = np.r_[np.zeros(len(scores)) if expected is None else expected, 1]
    strength = 0.1 if expected is None else 5.0
    best = calibrate(np.concatenate([scores, prior[None]]), labels, weight, centre, strength)
    by_shares = float(weight @ np.log(labels @ np.exp(prior[0]) / (shares + 1e-6).sum()))
    return best.fit - by_shares, best.factors
