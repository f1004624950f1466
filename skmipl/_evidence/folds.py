"""MIPLClassifier as one of several whose predictions are averaged."""

from typing import Any

import numpy as np
from scipy.special import log_softmax

from skmipl._evidence.classifier import MIPLClassifier
from skmipl._evidence.network import EvidenceNetwork
from skmipl._training.inference import evaluate_all
from skmipl._training.scaling import Scaling
from skmipl.bags import Bags
from skmipl.nn._devices import resolve_device


def fold_network(max_epochs: int | str, device: Any, random_state: int) -> MIPLClassifier:
    """Return the network for the folds of a stack, which calibrates their mean itself."""
    options = {"max_epochs": max_epochs, "device": device, "random_state": random_state}
    return MIPLClassifier(in_ensemble=True, calibration_fraction=0, **options)


def explain_together(models: list[Any], bags: Bags, device: Any) -> list[tuple[np.ndarray, ...]]:
    """Return each network's ``_explain``. Those of one survey read and scale the bags only once."""
    first, device = models[0], resolve_device(device, fall_back=True)
    if not all(all(map(np.array_equal, m._moments_, first._moments_)) for m in models):
        return [explain_together([model], bags, device)[0] for model in models]
    networks = [model.net_.module_ for model in models]
    how = Scaling(first._settings_["shape"], *first._moments_), device, first.max_batch_instances
    found = evaluate_all(networks, bags, EvidenceNetwork.explain, *how)
    return [(log_softmax(logits, axis=1), evidence) for logits, evidence in found]
