"""Class weights when the class of an example is uncertain."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from skmipl._core.classifier import TrainingSet
from skmipl._labels.calibration import class_shares
from skmipl._utils.messages import name_items
from skmipl._utils.rules import NON_NEGATIVE


def class_weights(
    class_weight: str | Mapping[Any, float], classes: np.ndarray, data: TrainingSet
) -> tuple[np.ndarray, np.ndarray]:
    """Return each class's weight, 1 for the average example, and its share of all weight."""
    shares = class_shares(np.nan_to_num(data.labels), data.sample_weight)
    if isinstance(class_weight, str):
        weights = 1 / np.maximum(shares, 1 / len(data.candidates))
    else:
        labels = classes.tolist()
        unknown = [label for label in class_weight if label not in labels]
        # A fold may lack a class, so spare keys are fine once every class has its weight.
        if unknown and any(label not in class_weight for label in labels):
            raise ValueError(
                f"class_weight has the {name_items('key', unknown)}, outside the "
                f"{name_items('class', classes)}."
            )
        for label, weight in class_weight.items():
            NON_NEGATIVE.check(f"class_weight[{label!r}]", weight, "the estimator")
        weights = np.array([class_weight.get(label, 1) for label in labels], dtype=float)
    if not weights @ shares > 0:
        raise ValueError("class_weight is zero for every class in the training data.")
    weights = weights / (weights @ shares)
    return weights, weights * shares
