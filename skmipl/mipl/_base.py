"""What the neural MIPL classifiers share."""

from math import sqrt
from typing import Any, ClassVar

import torch
from torch import nn

from skmipl import _rules as rule
from skmipl._candidate_classifier import BaseCandidateClassifier
from skmipl._classifier import TrainingSet
from skmipl._declaration import parameters
from skmipl._training.bag_estimator import BagNetworkClassifier
from skmipl._training.objective import Objective
from skmipl.mipl._leave_one_out import leave_one_out_weights
from skmipl.nn._attention import (
    AttentionNetwork,
    GatedScorer,
    ScaledPooling,
    SigmoidPooling,
    TiedScorer,
)


@parameters
class NeuralMIPLClassifier(BagNetworkClassifier, BaseCandidateClassifier):
    """A neural classifier of bags with candidate sets.

    Parameters
    ----------
    init : {"uniform", "leave_one_out"}, default="uniform"
        The first label weights. "leave_one_out" predicts each bag from all the others, by a
        regression on histograms of prototypes. It takes a second or two, and helps most on
        images with large candidate sets.
    {inherited parameters}
    """

    init: str = "uniform"

    _rules: ClassVar = {"init": rule.one_of("uniform", "leave_one_out")}

    def _start_objective(self, objective: Any, train: TrainingSet, seed: int) -> None:
        if self.init == "leave_one_out":
            weights = leave_one_out_weights(train, len(self._settings_["shape"]) == 3, seed)
            objective.label_weights.copy_(torch.from_numpy(weights))


@parameters
class DecayByBags(NeuralMIPLClassifier):
    """A classifier that would memorise a small set under a fixed weight decay.

    Parameters
    ----------
    weight_decay : float or "auto", default="auto"
        Decoupled for "adamw", where "auto" is 0.05 for images, and for vectors 50 over the
        number of bags, from 0.05 to 0.35. Other optimisers add it to the gradient, and "auto"
        is then 0.0001.
    {inherited parameters}
    """

    weight_decay: float | str = "auto"

    _rules: ClassVar = {"weight_decay": rule.NON_NEGATIVE | rule.one_of("auto")}

    def _resolve_settings(self, train: TrainingSet) -> dict[str, Any]:
        settings = super()._resolve_settings(train)
        if settings["weight_decay"] == "auto":
            by_bags = min(max(50 / len(train.bags), 0.05), 0.35)
            settings["weight_decay"] = 0.05 if len(settings["shape"]) == 3 else by_bags
        return settings


@parameters
class AttentionClassifier(NeuralMIPLClassifier):
    """The skeleton of DEMIPL and its successors: one attention, and label weights with momentum.

    Parameters
    ----------
    pooling : {"scaled", "softmax", "sigmoid"}, default="scaled"
        How raw attention scores become weights: by a softmax after dividing by the square
        root of the embedding width (ELIMIPL), by a plain softmax, or by normalised sigmoids
        (DEMIPL).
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
    {inherited parameters}
    """

    pooling: str = "scaled"
    attention_network: str = "gated"
    attention_dim: int = 16
    head: str = "softmax"
    label_update: str = "momentum"

    _rules: ClassVar = {
        "pooling": rule.one_of("scaled", "softmax", "sigmoid"),
        "attention_network": rule.one_of("gated", "tied"),
        "attention_dim": rule.POSITIVE_INT,
        "head": rule.one_of("softmax", "bounded"),
        "label_update": rule.one_of("momentum", "progressive", "none"),
    }

    def _make_network(self, settings: Any) -> AttentionNetwork:
        encoder, width = self._make_encoder(settings)
        scorer = (
            GatedScorer(width, settings.attention_dim)
            if settings.attention_network == "gated"
            else TiedScorer(width, settings.n_classes, settings.attention_dim)
        )
        head = nn.Linear(width, settings.n_classes)
        pooling = self._make_pooling(settings, width)
        return AttentionNetwork(encoder, scorer, pooling, head, settings.head == "bounded")

    def _make_pooling(self, settings: Any, width: int) -> nn.Module:
        if settings.pooling == "sigmoid":
            return SigmoidPooling()
        return ScaledPooling(sqrt(width) if settings.pooling == "scaled" else 1.0)


class MomentumObjective(Objective):
    """An objective whose label weights follow the ``label_update`` parameter."""

    def momentum(self) -> float:
        """Return the share of the old label weights that an update keeps in this epoch."""
        falling = self.over_training(1, 0)
        return {"momentum": falling, "progressive": 0.0, "none": 1.0}[self.settings.label_update]
