"""Choose one factor on the logits from the candidate sets of bags that were held out."""

import numpy as np

from skmipl._core.classifier import TrainingSet
from skmipl._utils.blending import Likelihood, class_shares
from skmipl.model_selection import CandidateShuffleSplit

FEWEST_HELD_OUT = 10
_LOG_SHARPNESS = np.linspace(-1.5, 1.5, 61)
_LOG_PRIOR = -((_LOG_SHARPNESS / 0.3) ** 2) / 2  # a few candidate sets say little


def calibrated_sharpness(logits: np.ndarray, labels: np.ndarray, weight: np.ndarray) -> float:
    """Return the factor on the logits that makes the labels likeliest, shrunk towards 1."""
    likelihood, factors = Likelihood(logits[None], labels, weight), np.exp(_LOG_SHARPNESS)
    return float(factors[np.argmax([likelihood(f)[0] for f in factors[:, None]] + _LOG_PRIOR)])


def calibration_rows(train: TrainingSet, fraction: float, seed: int) -> np.ndarray:
    """Return the bags to hold out, unless they are too few or cannot be spared."""
    wanted, none = fraction * len(train.bags), np.arange(0)
    if wanted < FEWEST_HELD_OUT or (train.groups is not None and not np.ptp(train.groups)):
        return none
    split = CandidateShuffleSplit(1, test_size=fraction, random_state=seed)
    kept, rows = next(split.split(train.bags, train.labels, train.groups))
    if train.groups is None:
        return rows
    whole, left = (class_shares(p.labels, p.sample_weight) for p in (train, train[kept]))
    drained = (left < whole / 2) & (whole * len(train.bags) >= 5)
    return rows if FEWEST_HELD_OUT <= len(rows) <= 2 * wanted and not drained.any() else none
