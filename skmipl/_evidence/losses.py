"""The two objectives of MIPLClassifier: the likelihood of the labels under a fading prior."""

from math import ceil
from typing import Any

import numpy as np
import torch
from torch import Tensor

from skmipl._evidence.network import EvidenceNetwork, at_least_one
from skmipl._evidence.screen import find_rare_evidence, screen
from skmipl._evidence.selection import Selector
from skmipl._evidence.stages import MOST_RARE, N_TELLING, NO_ROWS, Staged, WorkingSet
from skmipl._labels.calibration import (
    BY_CHANCE,
    FEWEST_TO_JUDGE,
    calibrate,
    class_shares,
    gain_over_shares,
)
from skmipl._training.batches import BagDataset
from skmipl._training.leave_one_out import Guess
from skmipl._training.scaling import WIDE
from skmipl.base import Batch, Objective, Settings
from skmipl.nn._augmentation import jitter
from skmipl.nn._devices import send
from skmipl.nn._losses import restrict

_MOST_COMMON = 512  # instances of a bag in a working set
_MOST_RARE_IN_ENSEMBLE = 48
_BACKGROUND_WEIGHT = 20.0  # on the mean evidence of the instances that were not chosen
_SETTLED = 0.15  # of the loss in the first epoch
_LEAST_SHARPNESS = 0.01  # at 0 all classes would tie


class EvidenceLoss(Staged):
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
        if not self.estimator.in_ensemble:  # whose mean settles the labels
            self.label_weights.copy_(restrict(self.over_all(network.logits), self.data.labels))

    def calibrate(
        self, network: EvidenceNetwork, logits: np.ndarray, data: BagDataset, rows: np.ndarray
    ) -> None:
        scores, labels = logits[None], data.examples.labels[rows]
        trained = self.data.examples
        weight = data.examples.sample_weight[rows] / trained.sample_weight.mean()
        shares = class_shares(trained.labels, trained.sample_weight)
        self.n_judged = len(rows)
        self.held_out_gain = gain_over_shares(scores, labels, weight, shares)[0]
        if self.class_weight is not None and data is self.data:
            weight = weight * (self.label_weights[rows] @ self.class_weight).cpu().numpy()
        if network.offset is not None:  # a class that is hard to see wins when no other shows
            offsets = calibrate(scores, labels, weight, strength=1e6, spread=3.0).offsets
            network.offset.copy_(torch.from_numpy(offsets))
            scores = scores + offsets
        # A few candidate sets say little, so the factor stays near 1.
        sharpness = calibrate(scores, labels, weight, strength=11).factors[0]
        network.sharpness.fill_(max(sharpness, _LEAST_SHARPNESS))


class CommonEvidence(EvidenceLoss):
    """Where a sample of a bag tells its class: the classes compete, on selected instances."""

    losses_by_epoch: Tensor  # of the labels alone; only in an ensemble

    def build(self, network: EvidenceNetwork) -> None:
        super().build(network)
        if self.data.sizes.max() > _MOST_COMMON:
            self.working = WorkingSet(self.data, _MOST_COMMON, NO_ROWS, self.settings.seed)
            self.batches_from = self.working.data
        seed = int(torch.randint(2**31, ()))
        self.selector = Selector(self.batches_from, self.estimator.instance_fraction, seed)
        if self.estimator.in_ensemble:
            self.n_skipped = 0  # epochs of the schedules
            self.register_buffer("losses_by_epoch", torch.zeros(self.settings.max_epochs))

    def forward(self, network: EvidenceNetwork, batch: Batch) -> tuple[Tensor, Tensor]:
        some = self.selector.select(batch, self.batches_from)
        evidence = network.evidence(network.encoder(self.augmented(some.instances)), some.bag_sizes)
        self.selector.record(some, evidence.amax(dim=1))
        logits = at_least_one(some.segments.sum(evidence * some.weights))
        joint = logits.log_softmax(dim=1) + self.prior(batch)
        self.move_weights(batch, joint.softmax(dim=1))
        return self.average(-joint.logsumexp(dim=1), batch), logits

    def after_step(self, network: EvidenceNetwork, batch: Batch, logits: Tensor) -> None:
        if self.estimator.in_ensemble:  # the loss itself rises as the prior fades
            self.losses_by_epoch[self.epoch] += self.validation_losses(logits, batch).sum()

    def before_epoch(self, network: EvidenceNetwork) -> None:
        if self.estimator.in_ensemble:
            self._hurry_if_settled()
        super().before_epoch(network)

    def _hurry_if_settled(self) -> None:
        """Skip to the last tenth of the schedules, in which the learning rate dies down."""
        n_epochs = self.settings.max_epochs
        tenth = ceil(n_epochs / 10)
        if not self.n_skipped and 3 * tenth <= self.epoch < n_epochs - tenth:
            losses = self.losses_by_epoch[: self.epoch].cpu().numpy()
            before, now = losses[-2 * tenth :].reshape(2, -1).mean(axis=1)
            if max(now, 4 * (before - now)) < _SETTLED * losses[0]:
                self.n_skipped = n_epochs - tenth - self.epoch
        self.epoch += self.n_skipped
        if self.epoch >= n_epochs:
            raise KeyboardInterrupt  # which is how skorch is told to stop

    def choose(self, network: EvidenceNetwork) -> np.ndarray:
        self.selector.importance.fill_(1)  # that of other instances
        return NO_ROWS

    def after_epoch(self, network: EvidenceNetwork) -> None:
        super().after_epoch(network)
        self.selector.update_chances()


class RareEvidence(EvidenceLoss):
    """Where a few instances tell: a candidate is present among them, and no other class is."""

    working: WorkingSet
    calibrate_at = 0.9  # the offsets suit only a network that has settled

    def __init__(self, seeds: np.ndarray, *parts: Any) -> None:
        super().__init__(*parts)
        self.seeds = seeds
        most = _MOST_RARE_IN_ENSEMBLE if self.estimator.in_ensemble else MOST_RARE
        self.working = WorkingSet(self.data, most, self.seeds, self.settings.seed)
        self.batches_from = self.working.data

    def build(self, network: EvidenceNetwork) -> None:
        super().build(network)
        network.count_the_highest()
        # Each step sees few instances that matter. The usual rate of a wide layer is the lowest.
        self.rate_factors["*"] = 4.0 if self.settings.shape[0] > WIDE else 1.5

    @property
    def n_renewals(self) -> int:  # type: ignore[override]
        """Each costs a pass over all instances."""
        return 4 if self.estimator.in_ensemble else 8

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
    estimator: Any,
    settings: Settings,
    network: EvidenceNetwork,
    data: BagDataset,
    held_out: BagDataset | None,
    guess: Guess,
) -> Objective:
    """Find out from the candidates whether evidence is rare, and return the loss that suits."""
    parts = estimator, settings, network, data, held_out
    if settings.warm and network.offset is not None:
        return RareEvidence(screen(data.on_host(), data.examples, settings.seed)[1], *parts, guess)
    if settings.init != "uniform" and not settings.warm:
        found = find_rare_evidence(data.on_host(), data.examples, guess, settings.seed)
        if found is not None:
            return RareEvidence(found[1], *parts, found[0])
    return CommonEvidence(*parts, guess)
