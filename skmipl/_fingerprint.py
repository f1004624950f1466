"""Short hashes of parameters and data that are the same in every process."""

import hashlib
import inspect
from collections.abc import Iterator, Mapping, Set
from functools import partial
from types import CodeType, FunctionType
from typing import Any

import numpy as np
from scipy import sparse

from skmipl.bags import Bags


def fingerprint(value: Any) -> str:
    """Hash by content. A pickle would not do: it records addresses and shared strings."""
    digest = hashlib.sha256()
    for part in _parts(value, ()):
        digest.update(part.encode(errors="replace") + b"\0" if isinstance(part, str) else part)
    return digest.hexdigest()[:12]


def changed_parameters(estimator: Any) -> dict[str, Any]:
    """Return the parameters that shape a fit and are not at their defaults.

    A hash of these survives a release that adds parameters.
    """
    signature = inspect.signature(type(estimator)).parameters
    return {
        name: value
        for name, value in estimator.get_params(deep=False).items()
        if name not in ("verbose", "checkpoint")
        and (name not in signature or fingerprint(value) != fingerprint(signature[name].default))
    }


def _parts(value: Any, parents: tuple[int, ...]) -> Iterator[str | bytes]:
    value = value.item() if isinstance(value, np.generic) else value
    if isinstance(value, str | bytes | int | float | None):
        yield repr(value)
    elif isinstance(value, np.ndarray) and value.dtype != object:
        yield from (f"{value.dtype} {value.shape}", value.tobytes())
    elif isinstance(value, Bags):
        yield f"{value.dtype} {value.instance_shape} {value.sizes.tolist()}"
        yield from (chunk.tobytes() for chunk in value.chunks())
    elif id(value) not in parents:
        yield type(value).__name__
        for member in _members(value):
            yield from _parts(member, (*parents, id(value)))
        yield "end"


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
        return [changed_parameters(value)]
    if hasattr(value, "detach"):  # a torch tensor
        return [value.detach().cpu().double().numpy()]
    if hasattr(value, "to_numpy"):  # a DataFrame or a Series
        return [list(getattr(value, "columns", ())), value.to_numpy()]
    if hasattr(value, "__array__"):
        return [np.asarray(value)]
    return [getattr(value, "__dict__", None) or repr(value).partition(" at 0x")[0]]
