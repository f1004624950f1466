"""The objective of MIPLClassifier: the likelihood of the candidates under a fading prior."""

from math import ceil
from typing import TYPE_CHECKING

import numpy as np
import torch
from torch import Tensor

from skmipl._training.batches import BagDataset
from skmipl._training.calibration import FEWEST_HELD_OUT, calibrated_sharpness, calibration_rows
from skmipl._training.selection import Selector
from skmipl._utils.blending import (
    BY_CHANCE,
    FEWEST_TO_JUDGE,
    best_offsets,
    class_shares,
    gain_over_shares,
)
from skmipl.base import Batch, Objective
from skmipl.mipl._working_set import WorkingSet
from skmipl.nn._evidence import EvidenceNetwork, at_least_one
from skmipl.nn._losses import restrict

if TYPE_CHECKING:
    from skmipl.mipl._mipl import MIPLClassifier  # noqa: F401

_MOST_COMMON = 512  # instances of a bag in a working set
_NO_ROWS = np.arange(0)


class EvidenceLoss(Objective["MIPLClassifier"]):
    """Calibrates on bags that wait until then, and renews the working set."""

    log_prior: Tensor  # (n_samples, n_classes)
    waiting: Tensor  # (n_samples,), the bags that are held out for now
    working: WorkingSet | None

    follows_predictions = False
    calibrate_at = 0.7  # of the epochs; the bags held out for it then join the others

    def build(self, network: EvidenceNetwork) -> None:
        self.working = None
        self.held_out_gain: float | None = None  # in nats, over the class shares
        self.n_judged: int | None = None
        self.register_buffer("log_prior", self.label_weights.clamp(min=1e-6).log())
        self.register_buffer("waiting", torch.zeros_like(self.data.candidates[:, 0]))
        # After a warm start the network has seen the bags, so it keeps the sharpness that it has.
        if self.held_out is None and not self.settings.warm:
            fraction = self.estimator.calibration_fraction
            self.waiting[calibration_rows(self.data.examples, fraction, self.settings.seed)] = True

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

    def before_epoch(self, network: EvidenceNetwork) -> None:
        if self.working is not None:
            self.working.load()

    def after_epoch(self, network: EvidenceNetwork) -> None:
        done, n_epochs = self.epoch + 1, self.settings.max_epochs
        if done >= self.calibrate_at * n_epochs and self.waiting.any():
            self._release_waiting(network)
        if self.working is not None and done < n_epochs and done % max(3, ceil(n_epochs / 8)) == 0:
            self.working.draw(self.data, self.choose(network))

    def choose(self, network: EvidenceNetwork) -> np.ndarray:
        """Return the instances that the next working set must have."""
        return _NO_ROWS

    def after_training(self, network: EvidenceNetwork) -> None:
        if self.waiting.any():  # a callback stopped the training
            self._release_waiting(network)
        logits = self.over_all(lambda batch: network(batch.instances, batch.segments).logits)
        self.label_weights.copy_(restrict(logits, self.data.labels))
        wanted = self.estimator.calibration_fraction and not self.settings.warm
        if wanted and self.held_out is not None and len(self.held_out) >= FEWEST_HELD_OUT:
            self._calibrate(network, self.held_out, np.arange(len(self.held_out)))

    def release(self) -> None:
        super().release()
        self.working = None

    def _release_waiting(self, network: EvidenceNetwork) -> None:
        self._calibrate(network, self.data, self.waiting.cpu().numpy().nonzero()[0])
        self.waiting.fill_(False)

    def _calibrate(self, network: EvidenceNetwork, data: BagDataset, rows: np.ndarray) -> None:
        batches = data.in_order(self.settings.max_batch_instances, rows)
        logits = torch.cat([network(batch.instances, batch.segments).logits for batch in batches])
        scores, labels = logits.cpu().numpy(), data.examples.labels[rows]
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
        if self.data.sizes.max() > _MOST_COMMON and self.settings.recipe > 1:
            self.working = WorkingSet(self.data, _MOST_COMMON, _NO_ROWS, self.settings.seed)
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
        return self.average(-joint.logsumexp(dim=1) * ~self.waiting[batch.index], batch), logits

    def choose(self, network: EvidenceNetwork) -> np.ndarray:
        self.selector.importance.fill_(1)  # that of other instances
        return _NO_ROWS

    def after_epoch(self, network: EvidenceNetwork) -> None:
        super().after_epoch(network)
        self.selector.update_chances()
