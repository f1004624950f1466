"""Two CUDA devices on a machine that has none: real values, under CUDA's rules.

A tensor stays on the CPU, and its storage is marked with the device that it claims. Unlike the
meta device, this can run a whole fit.
"""

from collections import Counter
from contextlib import contextmanager
from unittest import mock

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode

CPU = torch.device("cpu")
_ASKS = {
    Tensor.device.__get__: lambda device: device,
    Tensor.is_cpu.__get__: lambda device: device == CPU,
    Tensor.is_cuda.__get__: lambda device: device != CPU,
}
# These compare tensors or read no values, and may see several devices.
_FREE = {"_parse_to", "_has_compatible_shallow_copy_type", "__set__", "copy_", "untyped_storage"}


def _tensors(values):
    for value in values:
        if isinstance(value, Tensor):
            yield value
        elif isinstance(value, list | tuple):
            yield from _tensors(value)


def _place(tensor):
    return getattr(tensor.untyped_storage(), "pretends", CPU)


def _numbered(device):
    device = torch.device(device)
    return torch.device("cuda", device.index or 0) if device.type == "cuda" else device


class Rules(TorchFunctionMode):
    """Refuses what CUDA refuses. ``traffic`` counts the bytes that arrive on each device."""

    def __init__(self):
        super().__init__()
        self.traffic = Counter()

    def __torch_function__(self, function, types, args=(), kwargs=None):
        kwargs, name = dict(kwargs or {}), function.__name__
        if function in _ASKS:
            return _ASKS[function](_place(args[0]))
        if name in ("to", "cpu", "pin_memory"):
            return self._move(name, *args, **kwargs)
        if name in _FREE:
            if name == "copy_" and _place(args[0]) != _place(args[1]):
                self.traffic[str(_place(args[0]))] += args[1].nbytes
            return function(*args, **kwargs)
        device = self._check(name, args, kwargs)
        if kwargs.get("device") is not None:
            device, kwargs["device"] = _numbered(kwargs["device"]), CPU
        if device != CPU and kwargs.get("generator") is not None:
            raise RuntimeError("Expected a 'cuda' device type for generator but found 'cpu'")
        result = function(*args, **kwargs)
        if device != CPU:
            for tensor in _tensors([result]):
                tensor.untyped_storage().pretends = device
        return result

    def _check(self, name, args, kwargs):
        """Return the one device of the operands. Scalars and indices may stay on the host."""
        operands = list(_tensors([*args, *kwargs.values()]))
        places = {_place(t) for t in operands if t.ndim or _place(t) != CPU} or {CPU}
        if name in ("__getitem__", "__setitem__") and _place(args[0]) != CPU:
            places = {_place(args[0])} | {_place(t) for t in _tensors(args[1:]) if _place(t) != CPU}
        if len(places) > 1:
            raise RuntimeError(f"Expected all tensors to be on the same device, in {name}")
        if places != {CPU} and name in ("numpy", "__array__"):
            raise TypeError("can't convert a cuda tensor to numpy")
        if places != {CPU} and name in ("matmul", "mm") and not operands[0].is_floating_point():
            raise RuntimeError(f"{name} on CUDA is not implemented for {operands[0].dtype}")
        return places.pop()

    def _move(self, name, tensor, *args, copy=False, **kwargs):
        if name == "pin_memory":
            return tensor
        device, dtype, _, layout = torch._C._nn._parse_to(*args, **kwargs)
        device = _place(args[0]) if args and isinstance(args[0], Tensor) else device
        device = CPU if name == "cpu" else _numbered(device or _place(tensor))
        if moves := device != _place(tensor):
            self.traffic[str(device)] += tensor.nbytes
        layout = layout or torch.preserve_format
        moved = tensor.to(dtype or tensor.dtype, copy=copy or moves, memory_format=layout)
        moved.untyped_storage().pretends = device
        return moved


@contextmanager
def pretend_gpus(free_bytes=2**30):
    """Make ``"cuda"`` usable in this thread, and yield the traffic."""
    state = torch.Generator().get_state()
    cuda = {
        "is_available": lambda: True,
        "is_current_stream_capturing": lambda: False,
        "device_count": lambda: 2,
        "get_rng_state": lambda *_: state,
        "set_rng_state": lambda *_: None,
        "mem_get_info": lambda _: (free_bytes, free_bytes),
        "memory_reserved": lambda _: 0,
        "memory_allocated": lambda _: 0,
    }
    with (
        mock.patch.multiple(torch.cuda, **cuda),
        mock.patch("skmipl._training.runtime.Generator", return_value=torch.Generator()),
        mock.patch("skmipl._training.loader.read_ahead", iter),  # modes do not follow threads
        Rules() as rules,
    ):
        yield rules.traffic
