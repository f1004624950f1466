"""Everything between a training set and the first step."""

from collections.abc import Callable, Mapping
from numbers import Real
from typing import Any

import numpy as np
import torch
from torch import Tensor

from skmipl._core.classifier import TrainingSet
from skmipl._training.assembly import assemble_net
from skmipl._training.auto import decide
from skmipl._training.batches import BagDataset
from skmipl._training.checkpoint import CheckpointFile
from skmipl._training.class_weight import class_weights
from skmipl._training.leave_one_out import Guess, leave_one_out_guess
from skmipl._training.net import PackedNet
from skmipl._training.scaling import Scaling, measure_pixels
from skmipl._training.settings import Settings
from skmipl._training.state import is_data
from skmipl._utils.fingerprint import CHANGE_NO_RESULT
from skmipl._utils.messages import name_items, warn
from skmipl.exceptions import FitWarning
from skmipl.model_selection import CandidateShuffleSplit
from skmipl.nn._networks import Network

# Changes the decided parameters for one stage of a method that trains several times.
Stage = Callable[[dict[str, Any]], dict[str, Any]]


def hold_out(model: Any, data: TrainingSet, seed: int) -> tuple[np.ndarray, np.ndarray]:
    """Return the rows to train on, and those that early stopping watches."""
    if not model.early_stopping:
        return np.arange(len(data.bags)), np.arange(0)
    splitter = CandidateShuffleSplit(1, test_size=model.validation_fraction, random_state=seed)
    train, valid = next(splitter.split(data.bags, data.labels, data.groups))
    if (lost := data.candidates[valid].any(axis=0) & ~data.candidates[train].any(axis=0)).any():
        warn(
            f"Every example of the {name_items('class', model.classes_[lost])} was held "
            "out, so it cannot be learned. Lower validation_fraction, or do not stop early.",
            FitWarning,
        )
    return train, valid


def prepare_net(
    model: Any,
    train: TrainingSet,
    valid: TrainingSet,
    device: torch.device,
    seed: int,
    earlier: Mapping[str, Tensor] | None = None,
    stage: Stage = dict,
) -> PackedNet:
    """Record the settings and scaling on the model, and return its net, ready to train.

    A warm start gives the ``earlier`` weights, and keeps the scaling that belongs to them.
    """
    decided = decide(model, train, warm=earlier is not None)
    if earlier is not None:
        _check_continues(model)
    model._settings_ = stage(decided)
    checkpoint = None
    if model.checkpoint is not None:
        changed = sorted(k for k, v in model._settings_.items() if _differ(v, decided.get(k)))
        identity = valid, model.classes_.tolist(), seed, changed, *([earlier] if earlier else [])
        checkpoint = CheckpointFile(model, train, *identity)
    kept = checkpoint.decided if checkpoint else {}
    model._settings_ |= kept.get("settings", {})
    settings = Settings._of(model._settings_, seed=seed, warm=earlier is not None)
    if "moments" in kept:
        model._moments_ = kept["moments"]
    elif not settings.warm and settings.standardize == "pixels":
        model._moments_ = measure_pixels(train.bags, settings.shape)
    elif not settings.warm:
        model._moments_ = model._measure(train.bags, settings) if settings.standardize else ()
    kept.update(settings=_plain(model._settings_), moments=model._moments_)
    scaling = Scaling(settings.shape, *model._moments_)
    data = BagDataset(train, scaling, device)
    held_out = BagDataset(valid, scaling, device) if len(valid.bags) else None

    network = (as_decided(model) if checkpoint else model)._make_network(settings)
    if earlier is not None:
        _continue_from(earlier, network)
    guess = _first_guess(model, settings, data)
    objective = type(model)._objective(model, settings, network, data, held_out, guess)
    if model.class_weight is not None:
        weights, shares = class_weights(model.class_weight, model.classes_, train)
        objective.class_weight = torch.tensor(weights, dtype=torch.float32)
        network.expect(torch.tensor(shares, dtype=torch.float32))
    elif settings.warm:  # the earlier fit may have had class weights
        network.expect(torch.full([settings.n_classes], 1 / settings.n_classes))
    return assemble_net(model, settings, network, objective, checkpoint)


def as_decided(model: Any) -> Any:
    """Return a twin with the parameters of the fit, whatever they or their defaults are by now."""
    twin = object.__new__(type(model))
    vars(twin).update(vars(model) | model._settings_)
    return twin


def _plain(settings: dict[str, Any]) -> dict[str, Any]:
    """Leave out the objects, which only the user can have chosen."""
    simple = {k: v for k, v in settings.items() if isinstance(v, str | Real | tuple | None)}
    return {k: v for k, v in simple.items() if is_data(v) and k not in CHANGE_NO_RESULT}


def _differ(one: Any, other: Any) -> bool:
    return one is not other and not np.array_equal(one, other)


def _check_continues(model: Any) -> None:
    """Refuse the changes that a warm start would ignore."""
    renamed = model.classes is not None and not np.array_equal(model.classes, model.classes_)
    if renamed or model.standardize != model._settings_["standardize"]:
        raise ValueError(
            "warm_start=True keeps the classes and standardize of the earlier fit, but one of them "
            "has changed. Undo that, or set warm_start=False."
        )


def _continue_from(earlier: Mapping[str, Tensor], network: Network) -> None:
    try:
        network.load_state_dict(earlier)
    except RuntimeError as error:
        raise ValueError(
            "warm_start=True needs the network of the earlier fit, but the parameters now give "
            "one with other layers. Undo the change, or set warm_start=False."
        ) from error


def _first_guess(model: Any, settings: Settings, data: BagDataset) -> Guess:
    """Take the earlier fit's predictions, the leave-one-out start, or else the labels alone."""
    weights = np.nan_to_num(data.examples.labels.astype(np.float32))
    if settings.warm and settings.parameters.get("label_update") != "none":
        weights *= np.exp(model._log_proba(data.bags).clip(min=-60))
    elif settings.init == "leave_one_out":
        return leave_one_out_guess(data.on_host(), data.examples, settings.seed)
    return Guess(weights / weights.sum(axis=1, keepdims=True).clip(min=1e-35))  # a row may be empty
