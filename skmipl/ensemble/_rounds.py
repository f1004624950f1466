"""Settle labels in rounds, each example by a prediction that left it out."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from skmipl._labels.calibration import normalise, probabilities
from skmipl._labels.process import FittedProcess
from skmipl._utils.ridge import LeaveOut

_N_ROUNDS, _SHARPNESS = 6, 1.6
_OVERUSE = 0.37  # how far people's habits move the logarithm of a class's share
_SLIPS = 0.03  # the share of ambiguous labels that may miss without its showing


@dataclass(frozen=True)
class Reading:
    """What training takes the labels to say."""

    likelihood: np.ndarray  # (n_samples, n_classes), without the allowance for slips
    lenient: np.ndarray  # with it
    expected: np.ndarray  # each class's chance given the label alone, at the believed shares
    firmness: int  # how often a round pulls the classes towards those shares
    has_anchors: bool  # whether exact labels stand among a few recurring vague ones

    @classmethod
    def of(
        cls,
        process: FittedProcess,
        labels: np.ndarray,
        weight: np.ndarray,
        verified: np.ndarray,
        shares: np.ndarray | None,
    ) -> Self:
        """Follow the process as far as it is known, and the labels as given elsewhere."""
        expected = normalise(process.likelihood * process.shares + 1e-30 * labels)
        is_recurring = process.kind == "recurring"
        # Where each label is a set of its own, habits are hardly told from the classes' shares.
        doubt = 0 if is_recurring else min(1, np.mean((labels > 0.1).sum(axis=1) > 1) / 0.3)
        if is_recurring or "pair" in process.account.terms:
            likelihood = process.likelihood
        else:
            likelihood = _missing(labels.astype(float), process.miss_rate, verified)
        lenient = _missing(likelihood, 0 if process.miss_rate else _SLIPS * doubt, verified)
        if shares is None:
            noise = (_OVERUSE * doubt) ** 2 + 1 / (weight @ expected**2).clip(1)
            believed, usual = process.shares.copy(), labels.any(axis=0) & ~labels.all(axis=0)
            if process.kind != "exact" and usual.sum() > 1:
                believed[usual] = _shrunk(believed[usual], noise[usual]) * believed[usual].sum()
        else:
            believed = shares
        expected *= believed / (weight @ expected / weight.sum()).clip(1e-9)
        firmness = 5 if shares is not None else 1 if is_recurring else 2
        return cls(likelihood, lenient, expected, firmness, is_recurring)

    def __getitem__(self, rows: np.ndarray | slice) -> "Reading":
        parts = {name: getattr(self, name)[rows] for name in ("likelihood", "lenient", "expected")}
        return replace(self, **parts)

    def shares(self, weight: np.ndarray) -> np.ndarray:
        """Return the believed share of each class among these examples."""
        return (totals := weight @ self.expected + 1e-9) / totals.sum()


def _missing(likelihood: np.ndarray, rate: float, verified: np.ndarray) -> np.ndarray:
    """Let the truth lie outside the labels at about this rate."""
    outside = (likelihood == 0) & ~verified[:, None]
    share = likelihood.sum(axis=1, keepdims=True) / outside.sum(axis=1, keepdims=True).clip(1)
    return likelihood + (rate * share).clip(max=0.5) * outside


def _shrunk(shares: np.ndarray, noise: np.ndarray) -> np.ndarray:
    """Even the shares out, as far as noise of this variance could have made them uneven.

    This is James and Stein's rule on their logarithms, so a long tail stays as it is.
    """
    logs = np.log(shares + 1e-4)
    real = max(0, logs.var(ddof=1) - noise.mean())
    return probabilities(((logs - logs.mean()) * real / (real + noise))[None])[0]


def settle(ridge: LeaveOut, points: np.ndarray, reading: Reading, weight: np.ndarray) -> np.ndarray:
    """Return each example's share of each class, after the rounds.

    Every round holds the classes to their believed shares. Otherwise one that gets ahead by
    chance would swallow its neighbours, or a family would be split where nothing divides it.
    """
    shares, settled = reading.shares(weight), normalise(reading.expected + 1e-30 * reading.lenient)
    n_labels = (reading.lenient > 0).sum(axis=1)
    if n_labels.max() == 1:
        return settled

    def share_out(logits: np.ndarray) -> np.ndarray:
        odds = probabilities(logits) * reading.lenient * shares
        for _ in range(reading.firmness):
            odds = normalise(odds)
            odds *= shares / (weight @ odds).clip(1e-9)
        return normalise(odds)

    grown, trust = settled, weight * np.square(settled).sum(axis=1) ** 4
    for _ in range(_N_ROUNDS):
        scores = ridge(settled).astype(float)
        scores -= weight @ scores / weight.sum()
        settled = 0.2 * settled + 0.8 * share_out(_SHARPNESS * scores / (scores.std() + 1e-6))
    if not reading.has_anchors:
        return settled
    # The regression also learns which examples are vague, so Gaussians grow from the others too.
    for _ in range(2 * _N_ROUNDS):
        caution = 1 + points.shape[1] / 100  # in many dimensions they are far too sure
        grown, trust = share_out(_gaussians(points, grown, trust) / caution), weight
    return (settled + grown) / 2


def _gaussians(points: np.ndarray, shares: np.ndarray, weight: np.ndarray) -> np.ndarray:
    """Return log-likelihoods under one Gaussian for each class, with one shrunk covariance."""
    mass = shares * weight[:, None]
    sizes = mass.sum(axis=0) + 1e-3
    means = mass.T @ points / sizes[:, None]
    within = ((points.T * weight) @ points - (means.T * sizes) @ means) / sizes.sum()
    slopes = np.linalg.solve(0.9 * within + 0.1 * np.eye(len(within)), means.T)
    return points @ slopes - (means.T * slopes).sum(axis=0) / 2
