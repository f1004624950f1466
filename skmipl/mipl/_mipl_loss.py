"""The objective of MIPLClassifier: the likelihood of the candidates under a fading prior."""

from typing import TYPE_CHECKING

import numpy as np
import torch
from torch import Tensor

from skmipl._training.batches import BagDataset
from skmipl._training.calibration import calibrated_sharpness
from skmipl._training.selection import Selector
from skmipl._utils.blending import (
    BY_CHANCE,
    FEWEST_TO_JUDGE,
    best_offsets,
    class_shares,
    gain_over_shares,
)
from skmipl.base import Batch
from skmipl.mipl._stages import NO_ROWS, Staged
from skmipl.mipl._working_set import WorkingSet
from skmipl.nn._evidence import EvidenceNetwork, at_least_one
from skmipl.nn._losses import restrict

if TYPE_CHECKING:
    from skmipl.mipl._mipl import MIPLClassifier  # noqa: F401

_MOST_COMMON = 512  # instances of a bag in a working set


class EvidenceLoss(Staged["MIPLClassifier"]):
    """What both of its losses share: the prior, and the judgement of held-out bags."""

    log_prior: Tensor  # (n_samples, n_classes)

    def build(self, network: EvidenceNetwork) -> None:
        self.held_out_gain: float | None = None  # in nats, over the class shares
        self.n_judged: int | None = None
        self.register_buffer("log_prior", self.label_weights.clamp(min=1e-6).log())
        super().build(network)

    @property
    def learnt_nothing(self) -> bool:
        """Whether held-out labels were predicted no better than by the class shares."""
        if self.held_out_gain is None or self.n_judged is None:
            return len(self.label_weights) >= FEWEST_TO_JUDGE and self.guess.gain < BY_CHANCE / 2
        # A few bags can hide what the first stage has seen on all of them.
        if self.guess.gain > BY_CHANCE:
            return self.n_judged >= 30 and self.held_out_gain < 0.1
        return self.held_out_gain + np.fmax(self.guess.gain, 0) < BY_CHANCE

    def prior(self, batch: Batch) -> Tensor:
        """Return the logarithm of the first guess, which fades to the labels over the epochs."""
        fading = 1 - (self.epoch + batch.position) / self.settings.max_epochs
        prior = fading * self.log_prior.index_select(0, batch.index)
        if batch.labels.is_floating_point():
            prior += (1 - fading) * batch.labels.log()
        return torch.where(batch.candidates, prior, -torch.inf).log_softmax(dim=1)

    def settle(self, network: EvidenceNetwork) -> None:
        logits = self.over_all(lambda batch: network(batch.instances, batch.segments).logits)
        self.label_weights.copy_(restrict(logits, self.data.labels))

    def calibrate(
        self, network: EvidenceNetwork, logits: np.ndarray, data: BagDataset, rows: np.ndarray
    ) -> None:
        scores, labels = logits, data.examples.labels[rows]
        trained = self.data.examples
        weight = data.examples.sample_weight[rows] / trained.sample_weight.mean()
        shares = class_shares(trained.labels, trained.sample_weight)
        self.n_judged = len(rows)
        self.held_out_gain = gain_over_shares(scores[None], labels, weight, shares)[0]
        if self.class_weight is not None and data is self.data:
            weight = weight * (self.label_weights[rows] @ self.class_weight).cpu().numpy()
        if network.offset is not None:
            offsets = best_offsets(scores, labels, weight, spread=3.0)
            network.offset.copy_(torch.from_numpy(offsets))
            scores = scores + offsets
        network.sharpness.fill_(calibrated_sharpness(scores, labels, weight))


class CommonEvidence(EvidenceLoss):
    """Where a sample of a bag tells its class: the classes compete, on selected instances."""

    def build(self, network: EvidenceNetwork) -> None:
        super().build(network)
        if self.data.sizes.max() > _MOST_COMMON:
            self.working = WorkingSet(self.data, _MOST_COMMON, NO_ROWS, self.settings.seed)
            self.batches_from = self.working.data
        seed = int(torch.randint(2**31, ()))
        self.selector = Selector(self.batches_from, self.estimator.instance_fraction, seed)

    def forward(self, network: EvidenceNetwork, batch: Batch) -> tuple[Tensor, Tensor]:
        some = self.selector.select(batch, self.batches_from)
        evidence = network.evidence(network.encoder(self.augmented(some.instances)), some.bag_sizes)
        self.selector.record(some, evidence.amax(dim=1))
        logits = at_least_one(some.segments.sum(evidence * some.weights))
        joint = logits.log_softmax(dim=1) + self.prior(batch)
        self.move_weights(batch, joint.softmax(dim=1))
        return self.average(-joint.logsumexp(dim=1), batch), logits

    def choose(self, network: EvidenceNetwork) -> np.ndarray:
        self.selector.importance.fill_(1)  # that of other instances
        return NO_ROWS

    def after_epoch(self, network: EvidenceNetwork) -> None:
        super().after_epoch(network)
        self.selector.update_chances()
