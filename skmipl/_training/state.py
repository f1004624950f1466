"""Take the state of a fit out of its objects as plain data, and put it back."""

from collections.abc import Mapping
from typing import Any, Generic

import numpy as np
import torch
from scipy import sparse
from skorch.callbacks import Callback
from torch import Tensor, nn

from skmipl._migrations import AS_BUILT
from skmipl._utils.messages import name_items

_OF_ANY_MODULE = vars(nn.Module()).keys()
_GENERATOR = np.random.Generator | np.random.RandomState
_STATEFUL = torch.optim.Optimizer | torch.optim.lr_scheduler.LRScheduler


class MismatchError(Exception):
    """A stored state does not suit the object that should take it."""


def capture(owner: Any) -> dict[str, Any]:
    """Return the attributes that hold data, so that a new method needs no code to be resumed.

    ``state_dict`` would miss arrays, generators, and buffers that grow or appear later.
    """
    state: dict[str, Any] = {}
    for name, value in _attributes(owner).items():
        if isinstance(value, nn.Module):
            state[name] = capture(value)
        elif isinstance(value, nn.Parameter):
            state[name] = value.detach(), value.requires_grad
        elif isinstance(value, np.random.Generator):
            state[name] = value.bit_generator.state
        elif isinstance(value, np.random.RandomState):
            state[name] = value.get_state()
        elif isinstance(value, _STATEFUL):
            state[name] = {key: v for key, v in value.state_dict().items() if is_data(v)}
        elif is_data(value):
            state[name] = value
    return state


def restore(owner: Any, state: dict[str, Any], device: torch.device) -> None:
    """Put what ``capture`` returned into an object that was built in the same way."""
    _check_names(owner, state)
    for name, value in state.items():
        present = getattr(owner, name, None)
        if value is AS_BUILT:
            continue
        if isinstance(present, nn.Module):
            restore(present, value, device)
        elif isinstance(present, nn.Parameter):
            if present.shape != value[0].shape:
                raise MismatchError(f"{type(owner).__name__}.{name} has another shape in it")
            present.requires_grad_(value[1]).data.copy_(value[0])
        elif isinstance(present, np.random.Generator):
            present.bit_generator.state = value
        elif isinstance(present, np.random.RandomState):
            present.set_state(value)
        elif isinstance(present, _STATEFUL):
            present.load_state_dict(value)
        else:
            setattr(owner, name, value.to(device) if isinstance(value, Tensor) else value)


def _attributes(owner: Any) -> dict[str, Any]:
    if not isinstance(owner, nn.Module):
        return vars(owner)
    own = {name: value for name, value in vars(owner).items() if name not in _OF_ANY_MODULE}
    return own | owner._parameters | owner._buffers | owner._modules


def _check_names(owner: Any, state: dict[str, Any]) -> None:
    """Refuse a state that leaves some of an object as it was built, or that has no place in it.

    Our classes declare all their state. Others may add attributes as they run, or from one
    version to the next, so only their layers and tensors must be there.
    """
    present, name = _attributes(owner), type(owner).__name__
    ours = all(
        cls in (nn.Module, Callback, Generic, object) or cls.__module__.startswith("skmipl.")
        for cls in type(owner).__mro__
    )
    needed = {
        key
        for key, value in present.items()
        if isinstance(value, nn.Module | Tensor | _GENERATOR | _STATEFUL)
        or (ours and value is not None and is_data(value))
    }
    if missing := needed - state.keys():
        raise MismatchError(f"it lacks the {name_items('attribute', sorted(missing))} of {name}")
    if ours and (unknown := {key for key, v in state.items() if v is not None} - present.keys()):
        raise MismatchError(f"{name} has no {name_items('attribute', sorted(unknown))}")


def is_data(value: Any) -> bool:
    """Tell whether a checkpoint can hold a value."""
    if isinstance(value, Mapping):
        return all(map(is_data, value.items()))
    if isinstance(value, list | tuple):
        return all(map(is_data, value))
    if isinstance(value, np.ndarray | np.generic):
        return value.dtype.kind in "biuf"
    return type(value) in (bool, int, float, str, type(None), Tensor, sparse.csr_array)


def encode(value: Any) -> Any:
    """Express arrays as tensors, whose format depends on no version of NumPy or SciPy."""
    if isinstance(value, Mapping):
        return {key: encode(member) for key, member in value.items()}
    if isinstance(value, list | tuple):
        return (list if isinstance(value, list) else tuple)(map(encode, value))
    if isinstance(value, np.ndarray):
        return {"__array__": torch.from_numpy(value.copy())}
    if sparse.issparse(value):
        return {"__sparse__": encode((value.data, value.indices, value.indptr, value.shape))}
    return value.item() if isinstance(value, np.generic) else value


def decode(value: Any) -> Any:
    """Undo ``encode``."""
    if isinstance(value, list | tuple):
        return type(value)(map(decode, value))
    if not isinstance(value, dict):
        return value
    if "__array__" in value:
        return value["__array__"].numpy()
    if "__sparse__" in value:
        *parts, shape = decode(value["__sparse__"])
        return sparse.csr_array(tuple(parts), shape)
    return {key: decode(member) for key, member in value.items()}


def plain_history(history: list[dict[str, Any]]) -> list[dict[str, Any]]:
    """Return the numbers and text in skorch's record of each epoch, as built-in types."""

    def plain(row: dict[str, Any]) -> dict[str, Any]:
        items = ((k, v.item() if isinstance(v, np.generic) else v) for k, v in row.items())
        return {key: value for key, value in items if isinstance(value, int | float | str)}

    return [plain(row) | {"batches": list(map(plain, row["batches"]))} for row in history]
