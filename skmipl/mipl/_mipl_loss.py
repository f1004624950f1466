"""The objective of MIPLClassifier: the likelihood of the candidates under a fading prior."""

from typing import TYPE_CHECKING

import numpy as np
import torch
from torch import Tensor

from skmipl._training.batches import BagDataset
from skmipl._training.calibration import FEWEST_HELD_OUT, calibrated_sharpness, calibration_rows
from skmipl._training.selection import Selector
from skmipl.base import Batch, Objective
from skmipl.nn._evidence import EvidenceNetwork, at_least_one
from skmipl.nn._losses import restrict

if TYPE_CHECKING:
    from skmipl.mipl._mipl import MIPLClassifier  # noqa: F401

_CALIBRATE_AT = 0.7  # of the epochs; the bags held out for it then join the others


class EvidenceLoss(Objective["MIPLClassifier"]):
    """Trains on selected instances, and calibrates on bags that wait until then."""

    log_prior: Tensor  # (n_samples, n_classes)
    waiting: Tensor  # (n_samples,), the bags that are held out for now

    follows_predictions = False

    def build(self, network: EvidenceNetwork) -> None:
        seed = int(torch.randint(2**31, ()))
        self.selector = Selector(self.data, self.estimator.instance_fraction, seed)
        self.register_buffer("log_prior", self.label_weights.clamp(min=1e-6).log())
        self.register_buffer("waiting", torch.zeros_like(self.data.candidates[:, 0]))
        # After a warm start the network has seen the bags, so it keeps the sharpness that it has.
        if self.held_out is None and not self.settings.warm:
            fraction = self.estimator.calibration_fraction
            self.waiting[calibration_rows(self.data.examples, fraction, self.settings.seed)] = True

    def forward(self, network: EvidenceNetwork, batch: Batch) -> tuple[Tensor, Tensor]:
        some = self.selector.select(batch, self.data.instance_ids(batch))
        evidence = network.evidence(network.encoder(self.augmented(some.instances)), some.bag_sizes)
        self.selector.record(some, evidence.amax(dim=1))
        # Dividing by the whole chance would be unbiased, but lets a surprise swamp its bag.
        logits = at_least_one(some.segments.sum(evidence * some.chances.rsqrt()))
        fading = 1 - (self.epoch + batch.position) / self.settings.max_epochs
        prior = torch.where(batch.candidates, fading * self.log_prior[batch.index], -torch.inf)
        joint = logits.log_softmax(dim=1) + prior.log_softmax(dim=1)
        self.move_weights(batch, joint.softmax(dim=1))
        return self.average(-joint.logsumexp(dim=1) * ~self.waiting[batch.index], batch), logits

    def after_epoch(self, network: EvidenceNetwork) -> None:
        self.selector.update_chances()
        if self.epoch + 1 >= _CALIBRATE_AT * self.settings.max_epochs and self.waiting.any():
            self._release_waiting(network)

    def after_training(self, network: EvidenceNetwork) -> None:
        if self.waiting.any():  # a callback stopped the training
            self._release_waiting(network)
        logits = self.over_all(lambda batch: network(batch.instances, batch.segments).logits)
        self.label_weights.copy_(restrict(logits, self.data.candidates))
        wanted = self.estimator.calibration_fraction and not self.settings.warm
        if wanted and self.held_out is not None and len(self.held_out) >= FEWEST_HELD_OUT:
            self._calibrate(network, self.held_out, np.arange(len(self.held_out)))

    def _release_waiting(self, network: EvidenceNetwork) -> None:
        self._calibrate(network, self.data, self.waiting.cpu().numpy().nonzero()[0])
        self.waiting.fill_(False)

    def _calibrate(self, network: EvidenceNetwork, data: BagDataset, rows: np.ndarray) -> None:
        batches = data.in_order(self.settings.max_batch_instances, rows)
        logits = torch.cat([network(batch.instances, batch.segments).logits for batch in batches])
        weight = data.examples.sample_weight[rows] / self.data.examples.sample_weight.mean()
        if self.class_weight is not None and data is self.data:
            weight = weight * (self.label_weights[rows] @ self.class_weight).cpu().numpy()
        candidates = data.examples.candidates[rows]
        network.sharpness.fill_(
            calibrated_sharpness(logits.cpu().numpy().astype(float), candidates, weight)
        )
