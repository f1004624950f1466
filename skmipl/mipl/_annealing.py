"""The annealed attention of MIPLMA, which ProMIPL and CDL use too."""

from math import sqrt
from typing import Any, ClassVar

from torch import nn

from skmipl import _rules as rule
from skmipl._declaration import parameters
from skmipl.mipl._base import AttentionClassifier, MomentumObjective
from skmipl.nn._attention import AnnealedPooling, AttentionNetwork


@parameters
class AnnealedAttentionClassifier(AttentionClassifier):
    """An attention classifier whose attention can sharpen over the epochs.

    Parameters
    ----------
    pooling : {"annealed", "scaled", "softmax", "sigmoid"}, default="annealed"
        How raw attention scores become weights. "scaled" is a softmax after dividing by the
        square root of the embedding width (ELIMIPL). "annealed" first standardises the scores
        within the bag and divides them by a falling temperature (MIPLMA). "softmax" is a plain
        softmax, and "sigmoid" normalises sigmoids (DEMIPL).
    temperature : float, default=1.0
        The temperature of annealed pooling in the first epoch.
    min_temperature : float, default=0.1
        The temperature at which annealing stops. Prediction uses the last temperature.
    temperature_decay : float or "auto", default="auto"
        The factor on the temperature after each epoch. "auto" reaches ``min_temperature``
        after three quarters of the epochs, as the published settings do.
    {inherited parameters}
    """

    pooling: str = "annealed"
    temperature: float = 1.0
    min_temperature: float = 0.1
    temperature_decay: float | str = "auto"

    _rules: ClassVar = {
        "pooling": rule.one_of("annealed", "scaled", "softmax", "sigmoid"),
        "temperature": rule.POSITIVE,
        "min_temperature": rule.POSITIVE,
        "temperature_decay": rule.PROBABILITY | rule.one_of("auto"),
    }

    def _make_pooling(self, settings: Any, width: int) -> nn.Module:
        if settings.pooling == "annealed":
            return AnnealedPooling(sqrt(width), settings.temperature)
        return super()._make_pooling(settings, width)


class AnnealingObjective(MomentumObjective):
    """An objective that lowers the temperature of annealed pooling."""

    def after_epoch(self, network: AttentionNetwork) -> None:
        """Take one step down."""
        if isinstance(network.pooling, AnnealedPooling):
            start, decay = self.settings.temperature, self.settings.temperature_decay
            floor = min(self.settings.min_temperature, start)
            if decay == "auto":
                decay = (floor / start) ** (1 / (0.75 * self.settings.max_epochs))
            network.pooling.temperature.mul_(decay).clamp_(min=floor)
