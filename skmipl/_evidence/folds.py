"""MIPLClassifier as one of several whose predictions are averaged."""

from typing import Any

from skmipl._evidence.classifier import MIPLClassifier


def fold_network(max_epochs: int | str, device: Any, random_state: int) -> MIPLClassifier:
    """Return the network for the folds of a stack, which calibrates their mean itself."""
    return MIPLClassifier(
        max_epochs=max_epochs, calibration_fraction=0, device=device, random_state=random_state
    )
