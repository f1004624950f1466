"""Translate an estimator's settings into a skorch net."""

from typing import Any

import numpy as np
import torch
from skorch.callbacks import Callback, Checkpoint, EarlyStopping, LRScheduler
from skorch.helper import predefined_split

from skmipl._training import callbacks as own
from skmipl._training.checkpoint import CheckpointFile, Resume
from skmipl._training.loader import BatchLoader
from skmipl._training.net import PackedNet
from skmipl._training.objective import Objective, link_of
from skmipl._training.optimizers import SCHEDULES, resolve_optimizer
from skmipl._training.settings import Settings
from skmipl.nn._devices import CPU
from skmipl.nn._networks import Network


def assemble_net(
    estimator: Any,
    settings: Settings,
    network: Network,
    objective: Objective | None = None,
    checkpoint: CheckpointFile | None = None,
) -> PackedNet:
    """Return an uninitialised net. Without an objective it only predicts, on the CPU."""
    device, held_out = CPU, None
    optimizing: dict[str, Any] = {"optimizer": _no_optimizer}
    if objective is not None:
        device, held_out = objective.data.device, objective.held_out
        groups = [(name, {"lr": f * settings.lr}) for name, f in objective.rate_factors.items()]
        groups += [(name, {"weight_decay": 0.0}) for name in objective.undecayed]
        optimizing = {
            "optimizer": resolve_optimizer(settings.optimizer, device),
            "optimizer__weight_decay": float(settings.weight_decay),
            "optimizer__param_groups": groups,
        }
    callbacks = _callbacks(type(estimator).__name__, settings)
    return PackedNet(
        network,
        criterion=torch.nn.Identity() if objective is None else objective,
        **optimizing,
        lr=float(settings.lr),
        max_epochs=int(settings.max_epochs),
        batch_size=int(settings.batch_size),
        iterator_train=BatchLoader,
        iterator_train__max_batch_instances=settings.max_batch_instances,
        iterator_train__instance_dropout=settings.instance_dropout,
        iterator_train__max_bag_instances=settings.max_bag_instances,
        iterator_train__rng=np.random.default_rng(settings.seed),
        iterator_valid=BatchLoader,
        iterator_valid__max_batch_instances=settings.max_batch_instances,
        train_split=None if held_out is None else predefined_split(held_out),
        callbacks=callbacks + ([Resume(checkpoint)] if checkpoint else []),
        predict_nonlinearity=link_of(estimator),
        verbose=int(settings.verbose > 1),
        device=device,
    )


def _no_optimizer(*arguments: Any, **options: Any) -> None:
    """Spare a net that only predicts the second in which an optimiser imports torch's compiler."""


def _callbacks(name: str, settings: Settings) -> list[Any]:
    given = own.copy_callbacks(list(settings.callbacks or []))  # training changes callbacks
    unnamed = [_check_callback(entry, settings) for entry in given]
    callbacks: list[Any] = [own.DivergenceCheck()]
    if settings.lr_schedule in SCHEDULES and not any(isinstance(c, LRScheduler) for c in unnamed):
        callbacks.append(own.Schedule(SCHEDULES[settings.lr_schedule]))
    if settings.verbose == 1:
        callbacks.append(own.EpochBar(name))
    callbacks += given
    if settings.early_stopping:
        patience = settings.n_iter_no_change
        callbacks.append(own.RestoringEarlyStopping(patience=patience, load_best=True))
    return [*callbacks, own.TrimHistory()]


def _check_callback(entry: Any, settings: Settings) -> Callback:
    callback = entry[1] if isinstance(entry, tuple) and len(entry) == 2 else entry
    if not isinstance(callback, Callback):
        raise ValueError(
            f"callbacks must hold skorch callback objects or (name, callback) pairs; got {entry!r}."
        )
    monitor = getattr(callback, "monitor", "")
    watches = isinstance(callback, Checkpoint | EarlyStopping)
    if watches and monitor in ("valid_loss", "valid_loss_best") and not settings.early_stopping:
        raise ValueError(
            f"The callback {type(callback).__name__} watches {monitor!r}, but no examples are "
            f"held out. Set early_stopping=True, or monitor={monitor.replace('valid', 'train')!r}."
        )
    return callback
