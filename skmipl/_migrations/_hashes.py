"""The hashes by which format 1 named checkpoints and results. They must never change."""

import hashlib
import inspect
from collections.abc import Iterator, Mapping, Set
from functools import partial
from types import CodeType, FunctionType, MethodType, ModuleType
from typing import Any

import numpy as np
from scipy import sparse

from skmipl._utils.fingerprint import unless_live
from skmipl.bags import Bags

_FIELDS = {  # the later ones count only if they are given
    "TrainingSet": ("bags", "candidates", "sample_weight", "groups"),
    "Task": ("data", "candidates", "target", "classes", "groups"),
}


def old_hashes(value: Any) -> tuple[str, str]:
    """Return the outline, which the first release stored, and that with the ``_details``."""
    outline, whole = hashlib.sha256(), hashlib.sha256()
    for part, is_detail in _parts(value, (), False):
        content = part.encode(errors="replace") + b"\0" if isinstance(part, str) else part
        (whole if is_detail else outline).update(content)
        whole.update(b"d" if is_detail else b"o")
    whole.update(outline.digest())
    return (short := outline.hexdigest()[:12]), f"{short}-{whole.hexdigest()[:12]}"


def old_parameters(estimator: Any) -> dict[str, Any]:
    """Return the parameters that a hash covered."""
    signature = inspect.signature(type(estimator)).parameters
    return {
        name: value
        for name, value in estimator.get_params(deep=False).items()
        if name not in ("verbose", "checkpoint")
        and (name not in signature or old_hashes(value) != old_hashes(signature[name].default))
    }


def _parts(value: Any, parents: tuple[int, ...], detail: bool) -> Iterator[tuple[Any, bool]]:
    """Yield text or bytes, each with whether it belongs to a detail."""
    value = value.item() if isinstance(value, np.generic) else value
    if isinstance(value, str | bytes | int | float | None):
        yield repr(value), detail
        return
    if id(value) in parents or isinstance(value, ModuleType):
        return
    parents = (*parents, id(value))
    if isinstance(value, np.ndarray) and value.dtype != object:
        yield from ((f"{value.dtype} {value.shape}", detail), (value.tobytes(), detail))
    elif isinstance(value, Bags):
        yield f"{value.dtype} {value.instance_shape} {value.sizes.tolist()}", detail
        yield from ((chunk.tobytes(), detail) for chunk in value.chunks())
    else:
        yield type(value).__name__, detail
        for member in _members(value):
            yield from _parts(member, parents, detail)
        yield "end", detail
    for member in _details(value):
        yield from _parts(member, parents, True)


def _details(value: Any) -> list[Any]:
    """Return the state that ``_members`` does not show."""
    if isinstance(value, FunctionType):
        used = {name: value.__globals__.get(name) for name in value.__code__.co_names}
        return [{k: v for k, v in used.items() if isinstance(v, str | int | float | np.generic)}]
    if isinstance(value, MethodType):
        return [value.__func__, value.__self__]
    if isinstance(value, type):
        return []
    if isinstance(value, Bags):
        return [value.feature_names]
    if isinstance(value, np.ndarray):
        return [value.shape, None]
    if hasattr(value, "requires_grad"):
        return [value.requires_grad, str(value.dtype)]
    if hasattr(value, "get_params") and hasattr(value, "fit"):
        state = value.__getstate__() or {}
        # A prefitted part survives cloning, and the settings of routing and output do too.
        kept = ("_metadata_request", "_sklearn_output_config", "_weights")
        return [{k: v for k, v in state.items() if k.endswith("_") or k in kept}]
    if hasattr(value, "to_numpy"):
        return [np.asarray(value.index)] if hasattr(value, "iloc") else []
    if hasattr(value, "_modules"):  # the layers of a torch module run in their order
        return [list(value._modules)]
    if hasattr(value, "manual_seed"):
        return [value.get_state()]
    slots = [name for cls in type(value).__mro__ for name in vars(cls).get("__slots__", ())]
    return [getattr(value, name, None) for name in slots if not name.startswith("__")]


def _members(value: Any) -> Any:
    """Return what makes an object what it is."""
    if isinstance(value, type):
        return [value.__module__, value.__qualname__]
    if isinstance(value, FunctionType):
        enclosed = [cell.cell_contents for cell in value.__closure__ or ()]
        # The byte code of a named function changes with Python; a lambda has nothing else.
        code = value.__code__ if value.__name__ == "<lambda>" else None
        return [
            value.__qualname__,
            code,
            value.__defaults__,
            enclosed,
            *(value.__kwdefaults__ or {}).items(),
        ]
    if isinstance(value, CodeType):
        return [value.co_code, value.co_consts, value.co_names]
    if isinstance(value, partial):
        return [value.func, value.args, value.keywords]
    if isinstance(value, Mapping):
        return sorted(value.items(), key=lambda item: repr(item[0]))
    if isinstance(value, Set):
        return sorted(map(repr, value))
    if isinstance(value, list | tuple | range | np.ndarray):
        return value
    if isinstance(value, np.random.RandomState):
        return value.get_state()
    if isinstance(value, np.random.Generator):
        return [value.bit_generator.state]
    if hasattr(value, "rvs") and hasattr(value, "dist"):  # it holds NumPy's global generator
        return [value.dist.name, value.args, value.kwds]
    if sparse.issparse(value):
        return [value.shape, *sparse.find(value)]
    if hasattr(value, "get_params") and hasattr(value, "fit"):
        return [old_parameters(value)]
    if hasattr(value, "requires_grad"):  # a torch tensor
        return [value.detach().cpu().double().numpy()]
    if hasattr(value, "to_numpy"):  # a DataFrame or a Series
        return [list(getattr(value, "columns", ())), value.to_numpy()]
    if hasattr(value, "__array__"):
        return [np.asarray(value)]
    if fields := _FIELDS.get(type(value).__name__):
        return [{k: v for k, v in vars(value).items() if k in fields or v is not None}]
    if hasattr(value, "on_epoch_end") and vars(value):  # a callback
        return [{name: unless_live(member) for name, member in vars(value).items()}]
    return [getattr(value, "__dict__", None) or repr(value).partition(" at 0x")[0]]
