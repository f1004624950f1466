"""Add false candidates to true labels."""

import numpy as np


def add_false_labels(
    labels: np.ndarray, n_classes: int, r: int, rng: np.random.RandomState
) -> np.ndarray:
    """Return a 0/1 matrix with each true column and ``r`` others, drawn uniformly."""
    if r >= n_classes:
        raise ValueError(f"r={r} false candidates need at least {r + 1} classes; got {n_classes}.")
    candidates = np.eye(n_classes, dtype=int)[labels]
    if r:
        for row in candidates:
            row[rng.choice(np.flatnonzero(row == 0), r, replace=False)] = 1
    return candidates
