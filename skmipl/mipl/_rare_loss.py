"""The objective of MIPLClassifier where evidence is rare, and the choice between the two."""

from typing import TYPE_CHECKING, Any

import numpy as np
from torch import Tensor

from skmipl._training.auto import WIDE
from skmipl._training.batches import BagDataset
from skmipl._training.leave_one_out import Guess
from skmipl.base import Batch, Objective, Settings
from skmipl.mipl._mipl_loss import CommonEvidence, EvidenceLoss
from skmipl.mipl._screen import find_rare_evidence, screen
from skmipl.mipl._stages import MOST_RARE, N_TELLING
from skmipl.mipl._working_set import WorkingSet
from skmipl.nn._augmentation import jitter
from skmipl.nn._devices import send
from skmipl.nn._evidence import EvidenceNetwork, at_least_one

if TYPE_CHECKING:
    from skmipl.mipl._mipl import MIPLClassifier

_BACKGROUND_WEIGHT = 20.0  # on the mean evidence of the instances that were not chosen


class RareEvidence(EvidenceLoss):
    """Where a few instances tell: a candidate is present among them, and no other class is."""

    working: WorkingSet
    calibrate_at = 0.9  # the offsets suit only a network that has settled

    def __init__(self, seeds: np.ndarray, *parts: Any) -> None:
        super().__init__(*parts)
        self.seeds = seeds
        self.working = WorkingSet(self.data, MOST_RARE, self.seeds, self.settings.seed)
        self.batches_from = self.working.data

    def build(self, network: EvidenceNetwork) -> None:
        super().build(network)
        network.count_the_highest()
        # Each step sees few instances that matter. The usual rate of a wide layer is the lowest.
        self.rate_factors["*"] = 4.0 if self.settings.shape[0] > WIDE else 1.5

    def augmented(self, instances: Tensor) -> Tensor:
        """Take the stronger noise for any vectors, as so few instances are easily memorised."""
        if self.estimator.augmentation == "auto" and instances.ndim == 2:
            return jitter(instances)
        return super().augmented(instances)

    def before_training(self, network: EvidenceNetwork) -> None:
        if self.settings.warm:
            self.working.draw(self.data, self.choose(network))

    def forward(self, network: EvidenceNetwork, batch: Batch) -> tuple[Tensor, Tensor]:
        is_chosen = self.working.is_chosen[self.batches_from.instance_ids(batch)]
        rows = send(np.flatnonzero(is_chosen), batch.index.device)
        telling = self.augmented(batch.instances.index_select(0, rows))
        instances = batch.instances.index_copy(0, rows, telling)
        chosen = send(is_chosen.astype(np.float32)[:, None], rows.device)
        evidence = network.evidence(network.encoder(instances), chosen)
        totals = batch.segments.sum(evidence * chosen) + 1e-6
        others = batch.segments.sum(evidence * (1 - chosen)).sum(dim=1)
        n_others = batch.segments.sum(1 - chosen)[:, 0]
        logits = at_least_one(totals)
        joint = logits + self.prior(batch)
        self.move_weights(batch, joint.softmax(dim=1))
        background = _BACKGROUND_WEIGHT * others / n_others.clamp(min=N_TELLING)
        losses = totals.sum(dim=1) - joint.logsumexp(dim=1) + background
        return self.average(losses, batch), logits

    def choose(self, network: EvidenceNetwork) -> np.ndarray:
        return self.with_most_telling(network, self.seeds)


def evidence_loss(
    estimator: "MIPLClassifier",
    settings: Settings,
    network: EvidenceNetwork,
    data: BagDataset,
    held_out: BagDataset | None,
    guess: Guess,
) -> Objective:
    """Find out from the candidates whether evidence is rare, and return the loss that suits."""
    parts = estimator, settings, network, data, held_out
    if settings.warm and network.offset is not None:
        return RareEvidence(screen(data, settings.seed)[1], *parts, guess)
    undecided = settings.init != "uniform" and not settings.warm
    if undecided and (found := find_rare_evidence(data, guess, settings.seed)):
        return RareEvidence(found[1], *parts, found[0])
    return CommonEvidence(*parts, guess)
