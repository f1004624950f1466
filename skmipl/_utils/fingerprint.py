"""A hash of parameters and data that is the same in every process."""

import copy
import dataclasses
import inspect
from types import CodeType, FunctionType, ModuleType
from typing import Any

import numpy as np
from joblib.hashing import NumpyHasher

CHANGE_NO_RESULT = "checkpoint", "device", "n_jobs", "verbose"


def fingerprint(value: Any) -> str:
    """Return joblib's hash of a value."""
    return _Hasher().hash(value)


def changed_parameters(estimator: Any) -> dict[str, Any]:
    """Return the parameters that shape a fit and are not at their defaults.

    A hash of these survives a release that adds parameters.
    """
    signature = inspect.signature(type(estimator)).parameters
    return {
        name: value
        for name, value in estimator.get_params(deep=False).items()
        if name not in CHANGE_NO_RESULT
        and (name not in signature or fingerprint(value) != fingerprint(signature[name].default))
    }


class _Hasher(NumpyHasher):
    """Reads by their content the objects whose pickle would fail, or record an accident."""

    def save(self, value: Any) -> None:
        if isinstance(value, np.ndarray) and value.dtype == object:
            value = [value.shape, value.tolist()]
        elif isinstance(value, frozenset):  # joblib sorts only sets
            value = set(value)
        super().save(value.item() if isinstance(value, np.generic) else value)

    def memoize(self, value: Any) -> None:
        if not isinstance(value, tuple):  # whether equal tuples are one object is an accident
            super().memoize(value)

    def reducer_override(self, value: Any) -> Any:
        if (content := _content(value)) is None:
            return NotImplemented
        return dict, (), [type(value).__name__, content]  # as a state, it may refer to itself


def _content(value: Any) -> Any:
    if isinstance(value, type):  # by its package alone, since private files move
        package = value.__module__.partition(".")[0]
        return None if package == "builtins" else [package, value.__qualname__]
    if isinstance(value, ModuleType):
        return value.__name__
    if isinstance(value, FunctionType):
        code = value.__code__
        used = {name: value.__globals__.get(name) for name in code.co_names}
        return [
            # The code of a named function changes with Python; a lambda has nothing else.
            code if value.__name__ == "<lambda>" else value.__qualname__,
            [value.__defaults__, value.__kwdefaults__],
            [cell.cell_contents for cell in value.__closure__ or ()],
            {k: v for k, v in used.items() if isinstance(v, str | int | float | np.generic)},
        ]
    if isinstance(value, CodeType):
        return [value.co_code, value.co_consts, value.co_names]
    if hasattr(value, "instance_shape"):  # bags
        each = [fingerprint(np.ascontiguousarray(bag)) for _, b in value.blocks() for bag in b]
        return [each, value.feature_names]
    if hasattr(value, "get_params") and hasattr(value, "fit"):
        # A prefitted part survives cloning, and the settings of routing and output do too.
        kept = "_metadata_request", "_sklearn_output_config", "_weights"
        state = {k: v for k, v in (value.__getstate__() or {}).items() if k[-1] == "_" or k in kept}
        return [changed_parameters(value), state]
    if dataclasses.is_dataclass(value):  # a later release may add an optional field
        return {name: member for name, member in vars(value).items() if member is not None}
    if hasattr(value, "requires_grad"):  # a torch tensor
        return [value.detach().cpu().double().numpy(), str(value.dtype), value.requires_grad]
    if hasattr(value, "_modules"):  # joblib sorts a dict, but layers run in their order
        return [list(value._modules), vars(value)]
    if hasattr(value, "to_numpy"):  # of pandas, polars or Arrow
        index = list(value.index) if hasattr(value, "iloc") else None
        return [list(getattr(value, "columns", ())), index, np.ascontiguousarray(value.to_numpy())]
    if hasattr(value, "rvs") and hasattr(value, "dist"):  # it holds NumPy's global generator
        return [value.dist.name, value.args, value.kwds]
    if hasattr(value, "on_epoch_end"):  # a callback
        return {name: unless_live(member) for name, member in vars(value).items()}
    try:
        value.__reduce_ex__(4)
    except TypeError:  # a lock or an open file; pickle knows the built-in types by itself
        return None if type(value).__module__ == "builtins" else []
    return None


def unless_live(value: Any) -> Any:
    """Stand in for what cannot be copied, such as a log writer, which no two runs share."""
    try:
        copy.deepcopy(value)
    except Exception:
        return type(value)
    return value
