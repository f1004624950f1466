"""The skeleton of DEMIPL and its successors: one attention, and label weights with momentum."""

from abc import abstractmethod
from dataclasses import replace
from math import sqrt
from types import SimpleNamespace
from typing import Any, ClassVar, TypeVar

import torch
from torch import Tensor, nn

from skmipl._training import auto
from skmipl._training.batches import Batch
from skmipl._training.class_weight import class_weights
from skmipl._training.objective import Objective
from skmipl._training.settings import Settings
from skmipl._utils import rules as rule
from skmipl._utils.declaration import parameters
from skmipl._utils.messages import name_items, warn
from skmipl.base._bags import BaseBagClassifier
from skmipl.base._candidates import BaseCandidateClassifier
from skmipl.exceptions import SetupWarning
from skmipl.nn._attention import (
    AnnealedPooling,
    AttentionNetwork,
    GatedScorer,
    ScaledPooling,
    SigmoidPooling,
    TiedScorer,
)
from skmipl.nn._losses import restrict
from skmipl.nn._networks import Network, Output, log_ratio_to_uniform
from skmipl.nn._standardized import StandardizedHead

Owner = TypeVar("Owner", bound="BaseAttentionClassifier")


class AttentionObjective(Objective[Owner]):
    """The objective of :class:`BaseAttentionClassifier`, which follows its ``label_update``.

    It takes the loss and targets from the estimator's ``_losses`` and ``_targets``, and lowers
    the temperature of annealed pooling. Subclass it for a loss that needs more than the logits.

    Examples
    --------
    >>> from skmipl.base import AttentionObjective
    >>> class SmallEmbeddings(AttentionObjective):
    ...     def losses(self, output, batch):
    ...         fit = -(self.weights(batch) * output.logits.log_softmax(dim=1)).sum(dim=1)
    ...         return fit + 0.01 * output.embedding.square().sum(dim=1)
    """

    standardized_head: StandardizedHead

    def __init__(self, estimator: Owner, settings: Settings, network: Any, *others: Any) -> None:
        super().__init__(estimator, settings, network, *others)
        given = settings.parameters
        is_standardized = given.get("standardize_bags") and not settings.warm
        head = "standardized_head.*" if is_standardized else "head.*"
        for part, name in ("scorer.*", "attention_lr_factor"), (head, "head_lr_factor"):
            if given.get(name, 1) != 1:
                self.rate_factors[part] = given[name]
        if is_standardized:
            weighting = estimator.class_weight or {}
            shares = class_weights(weighting, estimator.classes_, self.data.examples)[1]
            floored = torch.tensor(shares, dtype=torch.float32).clamp(min=0.1 / len(shares))
            self.standardized_head = StandardizedHead(network.head, log_ratio_to_uniform(floored))

    def forward(self, network: Any, batch: Batch) -> tuple[Tensor, Tensor]:
        """Return the loss of a batch, and its logits."""
        output = network(self.augmented(batch.instances), batch.segments)
        if hasattr(self, "standardized_head"):
            output = replace(output, logits=network.bound(self.standardized_head(output.embedding)))
        return self.average(self.losses(output, batch), batch), output.logits

    def losses(self, output: Output, batch: Batch) -> Tensor:
        """Return the loss of each bag."""
        losses = self.estimator._losses(output.logits, batch.candidates, self.weights(batch))
        return self._checked("_losses", losses, (len(batch),))

    def momentum(self) -> float:
        """Return the share of the old label weights that an update keeps in this epoch."""
        falling = self.over_training(1, 0)
        return {"momentum": falling, "progressive": 0.0, "none": 1.0}[self.estimator.label_update]

    def after_step(self, network: Any, batch: Batch, logits: Tensor) -> None:
        """Move the label weights towards the estimator's targets."""
        if hasattr(self, "standardized_head"):
            self.standardized_head.fold_into(network.head)
        if self.follows_predictions:
            targets = self.estimator._targets(logits, batch.labels)
            self.move_weights(batch, self._checked("_targets", targets, tuple(logits.shape)))

    def after_epoch(self, network: Any) -> None:
        """Take the temperature one step down."""
        for pooling in (m for m in network.modules() if isinstance(m, AnnealedPooling)):
            given = self.settings.parameters
            start, decay = given["temperature"], given["temperature_decay"]
            floor = min(given["min_temperature"], start)
            if decay == "auto":
                decay = (floor / start) ** (1 / (0.75 * self.settings.max_epochs))
            pooling.temperature.mul_(decay).clamp_(min=floor)

    def after_training(self, network: Any) -> None:
        """Warn of modules that ``_losses`` used, but that no optimiser knew."""
        trained = {*network.parameters(), *self.parameters()}
        forgotten = [
            name
            for name, module in vars(self.estimator).items()
            if isinstance(module, nn.Module) and name != "encoder"
            if any(p.grad is not None and p not in trained for p in module.parameters())
        ]
        if forgotten:
            warn(
                f"The {name_items('module', forgotten)} of {type(self.estimator).__name__} took "
                "part in the loss, but was not trained. Create it in the build of an Objective.",
                SetupWarning,
            )

    def _checked(self, method: str, result: Any, shape: tuple[int, ...]) -> Tensor:
        found = tuple(result.shape) if isinstance(result, Tensor) else type(result).__name__
        if found != shape:
            raise ValueError(
                f"{type(self.estimator).__name__}.{method} must return a tensor with a row for "
                f"each bag, here of shape {shape}; got {found}."
            )
        return result


def _no_losses(self: Any, logits: Tensor, candidates: Tensor, label_weights: Tensor) -> Tensor:
    raise NotImplementedError(f"{type(self).__name__} needs _losses, or losses in its objective.")


@parameters
class BaseAttentionClassifier(BaseBagClassifier, BaseCandidateClassifier):
    """Base class of MIPL methods that pool by attention, and differ in their loss.

    A subclass gets the encoders, batches, label weights, checkpoints and storage of
    :class:`~skmipl.mipl.ELIMIPLClassifier`. It implements the first of these methods, and may
    replace the others. Their tensors have the shape ``(n_bags, n_classes)``.

    ``_losses(logits, candidates, label_weights)``
        Returns the loss of each bag. ``candidates`` is boolean.
    ``_targets(logits, candidates)``
        Returns what the label weights move towards after a step. By default, the probabilities
        restricted to the candidates.
    ``_make_pooling(settings, width)``
        Returns a torch module that maps scores of shape ``(n_instances, 1)`` and their
        :class:`~skmipl.nn.Segments` to weights that sum to 1 in each bag. ``settings`` has the
        parameters as attributes, and ``width`` is that of the encoder.

    A method that needs more, such as further modules or state for each bag, names its own
    :class:`Objective` in ``_objective`` instead of implementing ``_losses``.

    Parameters
    ----------
    pooling : {"annealed", "scaled", "softmax", "sigmoid"}, default="scaled"
        How raw attention scores become weights. "scaled" is a softmax after dividing by the
        square root of the embedding width (ELIMIPL). "annealed", in the
        methods that have a ``temperature``, first standardises the scores within the bag and
        divides them by it (MIPLMA). "softmax" is a plain softmax, and
        "sigmoid" normalises sigmoids (DEMIPL).
    attention_network : {"gated", "tied"}, default="gated"
        "gated" scores an instance by the formula of the papers. "tied" does as the authors'
        programs: the gate shares its weights with the tanh branch, and two layers follow.
    attention_dim : int, default=16
        The inner width of the attention network.
    head : {"softmax", "bounded"}, default="softmax"
        "bounded" passes the logits through a sigmoid before the softmax, as the authors'
        programs do. Its probabilities stay close to uniform and mean little.
    label_update : {"momentum", "progressive", "none"}, default="momentum"
        How label weights follow the predictions: with a momentum that falls linearly from 1
        over the epochs, at once, or never.
    standardize_bags : bool or "auto", default="auto"
        Whether training standardises the pooled vectors over the bags of a batch, and holds each
        class's mean score at its estimated frequency. This scaling is ours, and keeps a few classes
        from taking over all candidate sets. "auto" does so in MIPLMA and CDL, on vectors, and on
        images whose sets hold more than 2.5 candidates on average, unless you give ``lr``. In the
        other methods it helps on some data and harms on others. A warm start never does it.
    attention_lr_factor : float or "auto", default="auto"
        The learning rate of the attention network, relative to ``lr``. "auto" is 1, but 24 in
        ELIMIPL on images with large candidate sets, unless you give ``lr``.
    head_lr_factor : float or "auto", default="auto"
        The same for the last layer. There "auto" is 10 in ELIMIPL and DEMIPL.
    {inherited parameters}

    Other Parameters
    ----------------
    temperature : float, default=1.0
        The temperature of annealed pooling in the first epoch.
    min_temperature : float, default=0.1
        The temperature at which annealing stops. Prediction uses the last temperature.
    temperature_decay : float or "auto", default="auto"
        The factor on the temperature after each epoch. "auto" reaches ``min_temperature``
        after three quarters of the epochs, as the published settings do.

    Attributes
    ----------
    {inherited attributes}

    Examples
    --------
    >>> from skmipl.base import BaseAttentionClassifier
    >>> from skmipl.datasets import make_mipl_bags
    >>> from skmipl.nn import candidate_log_loss
    >>> class SetLikelihood(BaseAttentionClassifier):
    ...     def _losses(self, logits, candidates, label_weights):
    ...         return candidate_log_loss(logits, candidates)
    >>> bags = make_mipl_bags(random_state=0)
    >>> model = SetLikelihood(max_epochs=20, random_state=0).fit(bags.data, bags.candidates)
    >>> model.score(bags.data, bags.target) > 0.9
    True
    """

    pooling: str = "scaled"
    attention_network: str = "gated"
    attention_dim: int = 16
    head: str = "softmax"
    label_update: str = "momentum"
    standardize_bags: bool | str = "auto"
    attention_lr_factor: float | str = "auto"
    head_lr_factor: float | str = "auto"
    init: str = "uniform"

    _objective: ClassVar[Any] = AttentionObjective
    _auto: ClassVar = {
        "standardize_bags": lambda _: False,
        "attention_lr_factor": lambda _: 1.0,
        "head_lr_factor": lambda _: 1.0,
    }
    _rules: ClassVar = {
        "pooling": rule.one_of("scaled", "softmax", "sigmoid"),
        "attention_network": rule.one_of("gated", "tied"),
        "attention_dim": rule.POSITIVE_INT,
        "head": rule.one_of("softmax", "bounded"),
        "label_update": rule.one_of("momentum", "progressive", "none"),
        "standardize_bags": rule.BOOLEAN,
        "attention_lr_factor": rule.POSITIVE,
        "head_lr_factor": rule.POSITIVE,
    }

    def __init_subclass__(cls, **options: Any) -> None:
        super().__init_subclass__(**options)
        if "_objective" in vars(cls) and cls._losses is BaseAttentionClassifier._losses:
            cls._losses = _no_losses  # type: ignore[method-assign]

    @abstractmethod
    def _losses(self, logits: Tensor, candidates: Tensor, label_weights: Tensor) -> Tensor: ...

    def _targets(self, logits: Tensor, candidates: Tensor) -> Tensor:
        return restrict(logits, candidates)

    def _make_network(self, settings: Settings) -> Network:
        encoder, width = settings.make_encoder()
        scorer = (
            GatedScorer(width, self.attention_dim)
            if self.attention_network == "gated"
            else TiedScorer(width, settings.n_classes, self.attention_dim)
        )
        head = nn.Linear(width, settings.n_classes)
        pooling = self._make_pooling(SimpleNamespace(**settings.parameters), width)
        return AttentionNetwork(encoder, scorer, pooling, head, self.head == "bounded")

    def _make_pooling(self, settings: Any, width: int) -> nn.Module:
        if self.pooling == "annealed":
            return AnnealedPooling(sqrt(width), settings.temperature)
        if self.pooling == "sigmoid":
            return SigmoidPooling()
        return ScaledPooling(sqrt(width) if self.pooling == "scaled" else 1.0)


# The rules of a method that declares the temperature and its schedule.
ANNEALED = {
    "pooling": rule.one_of("annealed", "scaled", "softmax", "sigmoid"),
    "temperature": rule.POSITIVE,
    "min_temperature": rule.POSITIVE,
    "temperature_decay": rule.PROBABILITY | rule.one_of("auto"),
}


# Two recipes for images with large candidate sets. A fast encoder would memorise those before
# attention has found what matters.
SLOW_ENCODER = {
    "lr": auto.if_ambiguous(auto.learning_rate, images=0.001),
    "head_lr_factor": auto.with_our_rate(1.0, images=10.0),
    "instance_dropout": auto.if_ambiguous(auto.by_kind(0.0, 0.4), images=0.2),
    "max_epochs": auto.if_ambiguous(auto.epochs(30, 650), images=auto.epochs(30, steps=1650)),
}
STANDARDIZED = {
    "standardize_bags": lambda p: (p.is_ambiguous or not p.images) and not p.is_rate_given,
    "max_epochs": auto.if_ambiguous(auto.epochs(30, 650), images=auto.epochs(30, steps=1100)),
}
