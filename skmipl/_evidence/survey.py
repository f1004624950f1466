"""Look at the instances once, without a network, on behalf of all folds."""

from dataclasses import dataclass

import numpy as np

from skmipl._core.classifier import TrainingSet
from skmipl._evidence.screen import find_rare_evidence
from skmipl._training.leave_one_out import leave_one_out_guess
from skmipl._training.scaled_bags import ScaledBags
from skmipl._training.scaling import Scaling, measure_gently
from skmipl.bags import Bags


@dataclass(frozen=True)
class Survey:
    """What single instances say about the classes, which is what a network could learn."""

    scores: np.ndarray  # (n_experts, n_samples, n_classes), each bag judged without its labels
    rare: bool  # whether only a few instances of a bag tell, so that its summaries cannot
    bags: Bags  # the same bags, on any part of which MIPLClassifier need not prepare again


def survey(data: TrainingSet, seed: int) -> Survey:
    """Run the first stage of MIPLClassifier, and keep what of it needed no labels.

    The folds also take over its verdict on rarity, which is one bit of what all labels say.
    """
    bags, shape = data.bags[:], data.bags.instance_shape
    scaling = Scaling(shape, *measure_gently(bags, shape))
    scaled = ScaledBags.of(bags, scaling)
    guess = leave_one_out_guess(scaled, data, seed)
    found = find_rare_evidence(scaled, data, guess, seed)
    if found is None:
        scaled.prepared.pop("cell counts", None)
    bags._prepared = scaled.prepared | {"scaling": scaling, "rare": found is not None}
    bags._prepared_rows = np.arange(len(bags))
    experts = [guess] if found is None else [guess, found[0]]
    return Survey(np.array([expert.scores for expert in experts]), found is not None, bags)
