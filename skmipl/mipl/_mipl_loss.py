"""The objective of MIPLClassifier: the likelihood of the candidates under a fading prior."""

import numpy as np
import torch
from torch import Tensor

from skmipl._training.batches import Batch
from skmipl._training.objective import Objective
from skmipl._training.selection import Selector
from skmipl.mipl._calibration import calibrated_sharpness
from skmipl.nn._evidence import EvidenceNetwork, at_least_one
from skmipl.nn._losses import restrict

_CALIBRATE_AT = 0.7  # of the epochs; the bags held out for it then join the others


class EvidenceLoss(Objective):
    """Trains on selected instances, and calibrates on bags that wait until then."""

    log_prior: Tensor  # (n_samples, n_classes)
    waiting: Tensor  # (n_samples,), the bags that are held out for now

    follows_predictions = False

    def build(self, network: EvidenceNetwork) -> None:
        seed = int(torch.randint(2**31, ()))
        self.selector = Selector(self.data, self.settings.instance_fraction, seed)
        self.register_buffer("log_prior", torch.zeros_like(self.label_weights))
        self.register_buffer("waiting", torch.zeros_like(self.data.candidates[:, 0]))

    def start(self, held_out: np.ndarray) -> None:
        """Take the first label weights as the prior, and set some bags aside."""
        self.log_prior = self.label_weights.clamp(min=1e-6).log()
        self.waiting[held_out] = True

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
            self._calibrate(network)

    def after_training(self, network: EvidenceNetwork) -> None:
        if self.waiting.any():  # a callback stopped the training
            self._calibrate(network)
        logits = self.over_all(lambda batch: network(batch.instances, batch.segments).logits)
        self.label_weights.copy_(restrict(logits, self.data.candidates))

    def _calibrate(self, network: EvidenceNetwork) -> None:
        def outputs(batch: Batch) -> Tensor:
            logits = network(batch.instances, batch.segments).logits
            return torch.column_stack([self.weigh(logits.new_ones(len(batch)), batch), logits])

        rows = self.waiting.cpu().numpy().nonzero()[0]
        held_out = self.over_all(outputs, rows).cpu().numpy().astype(np.float64)
        candidates = self.data.candidates[self.waiting].cpu().numpy()
        network.sharpness.fill_(calibrated_sharpness(held_out[:, 1:], candidates, held_out[:, 0]))
        self.waiting.fill_(False)
