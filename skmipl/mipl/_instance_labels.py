"""From the evidence of instances to their labels."""

from typing import Any

import numpy as np


def label_instances(
    evidence: list[np.ndarray], chosen: np.ndarray, classes: np.ndarray, background: Any
) -> list[np.ndarray]:
    """Give an instance its bag's chosen class if it more likely than not shows that class."""
    names = with_background(classes, background)
    return [
        names[np.where(np.expm1(-bag[:, best]) / np.expm1(-bag[:, best].sum()) > 0.5, best, -1)]
        for bag, best in zip(evidence, chosen, strict=True)
    ]


def with_background(classes: np.ndarray, background: Any) -> np.ndarray:
    """Return the classes, followed by the label of background instances."""
    known = classes.tolist()
    if background in known:
        raise ValueError(f"background={background!r} is one of the classes. Choose another.")
    alike = background is not None and isinstance(background, str) == isinstance(known[0], str)
    return np.array([*known, background], dtype=None if alike else object)
