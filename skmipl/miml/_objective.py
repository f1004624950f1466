"""Train on bags under any loss of independent labels, and calibrate."""

from typing import Any

import numpy as np
import torch
from scipy.optimize import brentq
from torch import Tensor

from skmipl._evidence.screen import screen_labels
from skmipl._evidence.stages import MOST_RARE, Staged, WorkingSet
from skmipl._labels.calibration import calibrate
from skmipl._training.batches import BagDataset
from skmipl.base import Batch, Objective
from skmipl.base._positive_losses import OBJECTIVES, LabelObjective
from skmipl.miml._network import PresenceNetwork
from skmipl.nn import Output
from skmipl.nn._links import SIGMOID


class _KnownLabels(LabelObjective[Any]):
    warmup_epochs = 0

    def losses(self, output: Output, batch: Batch) -> Tensor:
        return SIGMOID.losses(output.logits, batch.labels)

    def validation_losses(self, logits: Tensor, batch: Batch) -> Tensor:
        return SIGMOID.losses(logits, batch.labels)


class _OnBags(Staged):
    """Comes before the class of a loss, and adds what bags need."""

    calibrate_at = 0.8

    @property
    def calibration_fraction(self) -> float:
        """Single positives say nothing about how often a label is true."""
        return super().calibration_fraction if self.estimator.loss == "bce" else 0

    def build(self, network: PresenceNetwork) -> None:
        super().build(network)
        if self.data.sizes.max() > MOST_RARE:
            self.seeds = screen_labels(
                self.data.on_host(), self.data.examples.labels, self.settings.seed
            )
            self.working = WorkingSet(self.data, MOST_RARE, self.seeds, self.settings.seed)
            self.batches_from = self.working.data

    def choose(self, network: PresenceNetwork) -> np.ndarray:
        return self.with_most_telling(network, self.seeds)

    def calibrate(
        self, network: PresenceNetwork, logits: np.ndarray, data: BagDataset, rows: np.ndarray
    ) -> None:
        examples = data.examples[rows]
        weight = examples.sample_weight / self.data.examples.sample_weight.mean()
        sharpness, shift = _platt_scaling(logits, examples.labels.astype(float), weight)
        network.sharpness.fill_(sharpness)
        network.shift.fill_(shift)

    def settle(self, network: PresenceNetwork) -> None:
        expected = self.estimator.expected_labels
        if self.estimator.loss != "bce" and expected and expected < self.settings.n_classes:
            logits = self.over_all(network.logits)
            reach = float(logits.abs().max()) + 40

            def excess(shift: float) -> float:
                return float(torch.sigmoid(logits + shift).sum(dim=1).mean()) - expected

            network.shift += brentq(excess, -reach, reach)


def _platt_scaling(logits: np.ndarray, labels: np.ndarray, weight: np.ndarray) -> tuple[Any, Any]:
    """Calibrate each known label as an example of two classes, absent and present."""
    known = ~np.isnan(labels)
    scores, truth = logits[known][None, :, None] * [0, 1], labels[known]
    weight = np.broadcast_to(weight[:, None], known.shape)[known]
    found = calibrate(scores, np.c_[1 - truth, truth], weight, strength=11, spread=0.35)
    return max(found.factors[0], 0.05), found.offsets[1] - found.offsets[0]


_LOSSES: dict[str, type] = {"bce": _KnownLabels, **OBJECTIVES}
_OBJECTIVES = {
    name: type(f"{loss.__name__}OnBags", (_OnBags, loss), {"__module__": __name__})
    for name, loss in _LOSSES.items()
}


def chosen_objective(estimator: Any, *parts: Any) -> Objective:
    """Build the objective that ``loss`` names."""
    return _OBJECTIVES[estimator.loss](estimator, *parts)
