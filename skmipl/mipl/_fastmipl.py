"""FastMIPL (Yang, Tang and Zhang, AAAI 2025)."""

from typing import Any, ClassVar

import torch
from torch import Tensor

from skmipl._training import auto
from skmipl._utils import rules as rule
from skmipl.base import (
    BaseBagClassifier,
    BaseCandidateClassifier,
    Batch,
    Objective,
    Settings,
    parameters,
)
from skmipl.mipl._published import Cell, from_published, neural_settings
from skmipl.nn._bayesian import BayesianNetwork, initial_effects, unscaled_effects, variance_of
from skmipl.nn._losses import uniform

# lr and n_draws, for r = 1, 2 and 3.
_PUBLISHED = {
    "MNIST": [(5e-4, 40), (5e-4, 30), (5e-4, 50)],
    "FMNIST": [(5e-4, 30), (5e-4, 40), (5e-4, 20)],
    "Birdsong": [(0.001, 10), (0.002, 20), (0.005, 30)],
    "SIVAL": [(0.002, 30), (0.005, 20), (0.005, 30)],
    "CRC": [(0.001, 10)],
}
_WIDTHS = {
    "MNIST": (256, 128),
    "FMNIST": (256, 128),
    "SIVAL": (512, 1024, 256),
    "C-SIFT": (1024, 512, 64),
}
_DOUBLED = auto.times(2, auto.learning_rate)


class _EvidenceBound(Objective["FastMIPLClassifier"]):
    follows_predictions = False

    def build(self, network: BayesianNetwork) -> None:
        self.rate_factors["weights.factor"] = self.estimator.covariance_lr_factor
        if (factor := self.settings.parameters["mean_lr_factor"]) != 1:
            self.rate_factors["weights.mean"] = factor

    def before_training(self, network: BayesianNetwork) -> None:
        if self.settings.warm:
            return
        network.train(is_unscaled := self.estimator.start == "unscaled")
        means = self.over_all(lambda batch: batch.segments.mean(network.encoder(batch.instances)))
        network.eval()
        effects = (unscaled_effects if is_unscaled else initial_effects)(means, self.label_weights)
        network.weights.start_from(effects)

    def momentum(self) -> float:
        return self.over_training(1, 0)

    def forward(self, network: BayesianNetwork, batch: Batch) -> tuple[Tensor, Tensor]:
        draws = network.weights.draw(self.estimator.n_draws)
        features = network.encoder(self.augmented(batch.instances))
        pooled = network.pool(features, batch.segments, draws)
        moments = self._moments(network, pooled)
        logits = network.standardize(pooled, draws, moments) + network.offset
        beliefs = logits.detach().softmax(dim=2).mean(dim=1) * batch.labels
        weights = self.weights(batch)[:, None]
        if self.estimator.likelihood == "linear":
            if moments is None:  # centre the weights instead, which has the same gradient
                weights = weights - self.label_weights.mean(dim=0)
            fit = (weights * logits).sum(dim=(1, 2))
        else:
            fit = (weights * logits.log_softmax(dim=2)).sum(dim=2).mean(dim=1)
            beliefs = uniform(beliefs + 1e-30 * batch.labels)
        loss = self.average(-fit, batch)
        self.move_weights(batch, beliefs)
        divergence = network.weights.divergence() / len(self.data)
        return loss + divergence, logits.mean(dim=1)

    def _moments(self, network: BayesianNetwork, pooled: Tensor) -> Tensor | None:
        """Return the batch's mean and variance. Too few bags use the running ones instead."""
        seen = pooled.detach().flatten(end_dim=1)
        deviation = (seen - network.moments[0]).square().mean(dim=0)
        network.moments.lerp_(torch.stack([seen.mean(dim=0), deviation]), 0.1)
        if len(pooled) < 4:
            return None
        return torch.stack([pooled.mean(dim=0), pooled.var(dim=0)])

    def after_training(self, network: BayesianNetwork) -> None:
        mean = network.weights.mean[None]
        pooled = self.over_all(
            lambda b: network.pool(network.encoder(b.instances), b.segments, mean)
        )
        network.moments.copy_(torch.cat([pooled.mean(dim=0), variance_of(pooled)]))


def _published(cell: Cell) -> dict[str, Any]:
    lr, n_draws = cell.look_up(_PUBLISHED)
    *hidden, width = _WIDTHS.get(cell.dataset, (512, 256))
    return neural_settings() | {
        "encoder": "lenet" if cell.images else "linear",
        "hidden_dims": tuple(hidden),
        "embedding_dim": width,
        "likelihood": "linear",
        "start": "unscaled",
        "covariance_lr_factor": 1.0,
        "n_draws": n_draws,
        "lr": lr,
        "lr_schedule": "constant",
        "max_epochs": 200 if cell.images else 500,
        "batch_size": 2**31,
        "max_batch_instances": 2**31,
    }


@parameters
class FastMIPLClassifier(BaseBagClassifier, BaseCandidateClassifier):
    r"""Classify bags by a Bayesian linear attention and effect for each class.

    Class :math:`c` scores a bag of encoded instances :math:`H` by
    :math:`\operatorname{softmax}(H \gamma_c)^\top H \beta_c`, standardised over bags. A
    full-covariance Gaussian posterior over :math:`(\gamma_c, \beta_c)` and the variances of its
    prior are fitted by maximising the evidence lower bound. Prediction uses the posterior mean.

    The authors' program standardises over the test bags that are passed together, and keeps
    dropout on. Here the mean and spread are those of the training bags and dropout is off, so
    a prediction depends on its own bag alone. Batches should hold at least four bags. The
    encoder from which the posterior starts is also the one trained; the authors draw another.

    The defaults are ours: mini-batches, AdamW, a small encoder and few draws.
    :meth:`from_paper` takes one step of SGD on all bags per epoch, with wide encoders.

    Parameters
    ----------
    likelihood : {"linear", "softmax"}, default="linear"
        The paper names none. "softmax" is the categorical one, averaged over the draws.
        "linear" does as the authors' program: the weighted scores themselves, summed over the
        draws, with label weights that are not renormalised. That loss has no lower bound,
        so ``max_epochs`` regularises. "softmax" tends to give timid probabilities.
    start : {"scaled", "unscaled"}, default="scaled"
        The posterior starts from a softmax regression on each bag's mean. "unscaled" does as the
        authors' program, on raw embeddings with dropout on, and gives the very large effects that
        their SGD needs. "scaled" standardises first, which suits Adam, and keeps the effects of
        common classes from starting so small that the prior shrinks them to nothing.
    n_draws : int, default=4
        The number of draws from the posterior in each step.
    covariance_lr_factor : float, default=0.05
        The learning rate of the posterior's covariance, relative to ``lr``. At 1, Adam fills
        its many entries with noise.
    mean_lr_factor : float or "auto", default="auto"
        The same for the posterior's mean, whose growth sharpens the label weights. "auto" is 1,
        but 0.03 if the sets hold more than 2.5 candidates on average, unless you give ``lr``. On
        such sets the automatic ``lr`` is doubled, and training takes about twice as long.
    hidden_dims : tuple of int, default=()
        The widths of further layers in a built-in encoder, each with dropout, before the one
        of width ``embedding_dim``.
    weight_decay : float or "auto", default="auto"
        Decoupled for "adamw", where "auto" is 0.05 for images, and for vectors 50 over the
        number of bags, from 0.05 to 0.35. On large candidate sets it is 0.3 for images and 0.15
        for vectors. Other optimisers add it to the gradient, and "auto" is then 0.0001.
    {inherited parameters}

    Attributes
    ----------
    {inherited attributes}

    References
    ----------
    Y.-F. Yang, W. Tang and M.-L. Zhang, "Fast multi-instance partial-label learning",
    AAAI 2025.

    Examples
    --------
    >>> from skmipl import FastMIPLClassifier
    >>> from skmipl.datasets import make_mipl_bags
    >>> bags = make_mipl_bags(n_bags=300, random_state=0)
    >>> model = FastMIPLClassifier(max_epochs=12, random_state=0)
    >>> model = model.fit(bags.data[:200], bags.candidates[:200])
    >>> model.score(bags.data[200:], bags.target[200:]) > 0.9
    True
    """

    likelihood: str = "linear"
    start: str = "scaled"
    n_draws: int = 4
    covariance_lr_factor: float = 0.05
    mean_lr_factor: float | str = "auto"
    hidden_dims: tuple[int, ...] = ()
    embedding_dim: int = 48
    batch_size: int = 32
    weight_decay: float | str = "auto"
    init: str = "uniform"

    _takes_weights: ClassVar = True
    _objective: ClassVar = _EvidenceBound
    _auto: ClassVar = {
        "max_epochs": auto.if_ambiguous(
            auto.epochs(30, 500), images=auto.epochs(30, steps=1000), vectors=auto.epochs(70, 500)
        ),
        "instance_dropout": auto.if_ambiguous(auto.by_kind(0.0, 0.4), images=0.2),
        "lr": auto.if_ambiguous(auto.learning_rate, images=_DOUBLED, vectors=_DOUBLED),
        "mean_lr_factor": auto.with_our_rate(1.0, images=0.03, vectors=0.03),
        "weight_decay": auto.decay(auto.if_ambiguous(auto.decay_by_bags, images=0.3, vectors=0.15)),
    }
    _rules: ClassVar = {
        "likelihood": rule.one_of("softmax", "linear"),
        "start": rule.one_of("scaled", "unscaled"),
        "n_draws": rule.POSITIVE_INT,
        "covariance_lr_factor": rule.POSITIVE,
        "mean_lr_factor": rule.POSITIVE,
        "hidden_dims": rule.Rule(
            "a tuple of integers >= 1",
            lambda v: isinstance(v, tuple | list) and all(map(rule.POSITIVE_INT.allows, v)),
        ),
    }

    def _make_network(self, settings: Settings) -> BayesianNetwork:
        return BayesianNetwork(*settings.make_encoder(hidden=self.hidden_dims), settings.n_classes)

    from_paper = from_published(_published)
