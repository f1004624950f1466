"""The objective of MIPLClassifier: the likelihood of the candidates under a fading prior."""

from math import ceil
from typing import TYPE_CHECKING, Any

import numpy as np
import torch
from torch import Tensor

from skmipl._training.batches import BagDataset
from skmipl._training.calibration import FEWEST_HELD_OUT, calibrated_sharpness, calibration_rows
from skmipl._training.leave_one_out import Guess
from skmipl._training.selection import Selector
from skmipl._utils.blending import (
    BY_CHANCE,
    FEWEST_TO_JUDGE,
    best_offsets,
    class_shares,
    gain_over_shares,
)
from skmipl.bags._layout import highest_of_each
from skmipl.base import Batch, Objective, Settings
from skmipl.mipl._screen import find_rare_evidence, screen
from skmipl.mipl._working_set import WorkingSet
from skmipl.nn._augmentation import jitter
from skmipl.nn._devices import send
from skmipl.nn._evidence import EvidenceNetwork, at_least_one
from skmipl.nn._losses import restrict

if TYPE_CHECKING:
    from skmipl.mipl._mipl import MIPLClassifier

_MOST_COMMON, _MOST_RARE = 512, 128  # instances of a bag in a working set
_N_TELLING = 12  # of a bag, which the network adds to the seeds
_BACKGROUND_WEIGHT = 20.0  # on the mean evidence of the instances that were not chosen
WIDE = 64  # features; beyond this, two layers memorise the bags
_NO_ROWS = np.arange(0)


class _EvidenceLoss(Objective["MIPLClassifier"]):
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
        return self.held_out_gain < BY_CHANCE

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
        scores, labels, trained = (
            logits.cpu().numpy(),
            data.examples.labels[rows],
            self.data.examples,
        )
        weight = data.examples.sample_weight[rows] / trained.sample_weight.mean()
        shares = class_shares(trained.labels, trained.sample_weight)
        self.n_judged = len(rows)
        self.held_out_gain = gain_over_shares(scores[None], labels, weight, shares)[0]
        if self.class_weight is not None and data is self.data:
            weight = weight * (self.label_weights[rows] @ self.class_weight).cpu().numpy()
        if network.offset is not None:
            offsets = best_offsets(scores, labels, weight, 3.0)
            network.offset.copy_(torch.from_numpy(offsets))
            scores = scores + offsets
        network.sharpness.fill_(calibrated_sharpness(scores, labels, weight))


class CommonEvidence(_EvidenceLoss):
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


class RareEvidence(_EvidenceLoss):
    """Where a few instances tell: a candidate is present among them, and no other class is."""

    working: WorkingSet
    calibrate_at = 0.9  # the offsets suit only a network that has settled

    def __init__(self, seeds: np.ndarray, *parts: Any) -> None:
        super().__init__(*parts)
        self.seeds = seeds
        self.working = WorkingSet(self.data, _MOST_RARE, self.seeds, self.settings.seed)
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
        background = _BACKGROUND_WEIGHT * others / n_others.clamp(min=_N_TELLING)
        losses = totals.sum(dim=1) - joint.logsumexp(dim=1) + background
        return self.average(losses * ~self.waiting[batch.index], batch), logits

    def choose(self, network: EvidenceNetwork) -> np.ndarray:
        """Keep the seeds, without which a class that has not yet taken hold would be lost."""
        if self.epoch + 1 < 0.25 * self.settings.max_epochs and not self.settings.warm:
            return self.seeds
        scores = self.over_all(lambda b: network.head(network.encoder(b.instances)).amax(dim=1))
        strongest = scores.cpu().numpy()
        strongest[self.seeds] = -np.inf
        return np.union1d(self.seeds, highest_of_each(strongest, self.data.sizes, _N_TELLING))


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
    undecided = settings.init != "uniform" and not settings.warm and settings.recipe > 1
    if undecided and (found := find_rare_evidence(data, guess, settings.seed)):
        return RareEvidence(found[1], *parts, found[0])
    return CommonEvidence(*parts, guess)
