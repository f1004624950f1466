"""Choose one factor on the logits from the candidate sets of bags that were held out."""

import numpy as np

from skmipl._core.classifier import TrainingSet
from skmipl._training.class_weight import estimate_class_shares
from skmipl.bags._layout import first_rows
from skmipl.model_selection import CandidateShuffleSplit

FEWEST_HELD_OUT = 10
_LOG_SHARPNESS = np.linspace(-1.5, 1.5, 61)
_LOG_PRIOR = -((_LOG_SHARPNESS / 0.3) ** 2) / 2  # a few candidate sets say little


def calibrated_sharpness(logits: np.ndarray, candidates: np.ndarray, weight: np.ndarray) -> float:
    """Return the best factor, shrunk towards 1."""
    return best_sharpness(logits, candidates, weight, np.exp(_LOG_SHARPNESS), _LOG_PRIOR)


def calibration_rows(train: TrainingSet, fraction: float, seed: int) -> np.ndarray:
    """Return the bags to hold out, unless they are too few or cannot be spared."""
    wanted, none = fraction * len(train.bags), np.arange(0)
    if wanted < FEWEST_HELD_OUT or (train.groups is not None and not np.ptp(train.groups)):
        return none
    split = CandidateShuffleSplit(1, test_size=fraction, random_state=seed)
    kept, rows = next(split.split(train.bags, train.candidates, train.groups))
    if train.groups is None:
        return rows
    whole, left = (
        estimate_class_shares(p.candidates, p.sample_weight) for p in (train, train[kept])
    )
    drained = (left < whole / 2) & (whole * len(train.bags) >= 5)
    return rows if FEWEST_HELD_OUT <= len(rows) <= 2 * wanted and not drained.any() else none


def best_sharpness(
    logits: np.ndarray,
    candidates: np.ndarray,
    weight: np.ndarray,
    factors: np.ndarray,
    log_prior: np.ndarray | float = 0.0,
) -> float:
    """Return the factor on the logits under which the candidate sets are likeliest."""
    rows, columns = np.nonzero(candidates)
    starts = first_rows(candidates.sum(axis=1))
    # Each sum is taken relative to its largest term.
    relative = logits - logits.max(axis=1, keepdims=True)
    best = np.maximum.reduceat(relative[rows, columns], starts)
    inside, relative = relative[rows, columns] - best[rows], relative.astype(np.float32)

    def likelihood(factor: float) -> float:
        odds = np.add.reduceat(np.exp(factor * inside), starts) / np.exp(factor * relative).sum(1)
        return weight @ (factor * best + np.log(odds))

    return float(factors[np.argmax(np.array([*map(likelihood, factors.tolist())]) + log_prior)])
