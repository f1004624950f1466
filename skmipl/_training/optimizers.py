"""Optimisers and learning-rate schedules by name."""

from collections.abc import Callable
from functools import partial
from math import cos, pi
from typing import Any

import torch
from torch import optim

OptimizerFactory = Callable[..., optim.Optimizer]


def _sgd(parameters: Any, **options: Any) -> optim.SGD:
    optimizer = optim.SGD(parameters, momentum=0.9, **options)
    # Fused SGD fails on a parameter that gets its first gradient later than the others do.
    for parameter in (p for group in optimizer.param_groups for p in group["params"]):
        optimizer.state[parameter]["momentum_buffer"] = torch.zeros_like(parameter)
    return optimizer


OPTIMIZERS: dict[str, OptimizerFactory] = {
    "adamw": optim.AdamW,
    "adam": optim.Adam,
    "adamax": optim.Adamax,
    "sgd": _sgd,
    "nesterov": partial(_sgd, nesterov=True),
}


def resolve_optimizer(optimizer: str | OptimizerFactory, device: torch.device) -> OptimizerFactory:
    """Return a function that builds the optimiser, fused into one kernel where torch can."""
    if not isinstance(optimizer, str):
        return optimizer
    if optimizer == "adamax":
        return OPTIMIZERS[optimizer]
    return partial(OPTIMIZERS[optimizer], fused=device.type in ("cpu", "cuda"))


def one_cycle(epoch: float, n_epochs: float, rise: float = 0.3) -> float:
    """Rise linearly for 30 % of the steps, then fall along a cosine."""
    progress = min(epoch / n_epochs, 1)
    if progress < rise:
        return progress / rise
    return (1 + cos(pi * (progress - rise) / (1 - rise))) / 2


def two_cycles(epoch: float, n_epochs: int) -> float:
    """Rise for 20 % of each half of the steps, and fall for the rest of it."""
    return one_cycle(epoch - n_epochs / 2 * (epoch >= n_epochs / 2), n_epochs / 2, rise=0.2)


def cosine(epoch: float, n_epochs: int) -> float:
    """Fall along a cosine, once per epoch."""
    return (1 + cos(pi * int(epoch) / n_epochs)) / 2


def step(epoch: float, n_epochs: int) -> float:
    """Divide by ten after half of the epochs, and again after three quarters."""
    return 0.1 ** ((int(epoch) >= n_epochs / 2) + (int(epoch) >= 3 * n_epochs / 4))


def halving(epoch: float, n_epochs: int) -> float:
    """Decay once per epoch, to a half after every 50."""
    return 0.5 ** (int(epoch) / 50)


# Each maps the epochs done so far, as a real number, to a factor on the learning rate.
SCHEDULES: dict[str, Callable[[float, int], float]] = {
    "one_cycle": one_cycle,
    "two_cycles": two_cycles,
    "cosine": cosine,
    "step": step,
    "halving": halving,
}
