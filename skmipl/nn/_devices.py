"""Choose the device to compute on, and send it data."""

from math import ceil, prod

import numpy as np
import psutil
import torch
from torch import Tensor

from skmipl._utils.messages import warn
from skmipl._utils.parallel import JOB
from skmipl.exceptions import SetupWarning

CPU = torch.device("cpu")
_ALIGNMENT = 64  # in bytes, as in torch; the rounding of BLAS can depend on it


def resolve_device(device: str | torch.device, *, fall_back: bool = False) -> torch.device:
    """Return the device to use. One that is absent is an error, or else replaced by the CPU.

    Parallel calls take the GPUs in turn, unless the device has a number.
    """
    if device == "auto":
        device = "cuda" if torch.cuda.is_available() else "cpu"
    number, at_once = JOB.get()
    if str(device) == "cuda" and at_once > 1 and torch.cuda.is_available():
        device = f"cuda:{number % torch.cuda.device_count()}"
    try:  # this also fixes its index, which other threads would not share
        return torch.empty(0, device=device).device
    except (AssertionError, ImportError, RuntimeError) as error:
        problem = f"device={device!r} is not available here ({str(error).splitlines()[0]})."
        if not fall_back:
            raise ValueError(f"{problem} Use 'auto', 'cpu', or a device like 'cuda:0'.") from error
        warn(f"{problem} Using the CPU; set_params(device='auto') silences this.", SetupWarning)
        return CPU


def resolve_precise_device(device: str | torch.device, *, fall_back: bool = False) -> torch.device:
    """Return a device with double precision, which is the CPU if this one has none."""
    if is_mps(resolved := resolve_device(device, fall_back=fall_back)):
        warn(
            f"device={device!r} has no double precision, which this method needs. Using the CPU; "
            "set_params(device='auto') silences this.",
            SetupWarning,
        )
        return CPU
    return resolved


def is_mps(device: torch.device) -> bool:
    """Tell whether this is Apple's GPU, which lacks double precision among other things."""
    return device.type == "mps"


def finest_dtype(device: torch.device) -> torch.dtype:
    """Return the most precise type that a device has."""
    return torch.float32 if is_mps(device) else torch.float64


def allocate(shape: tuple[int, ...], device: torch.device) -> Tensor:
    """Return an unfilled float32 tensor that is quick to write for the first time."""
    if device.type != "cpu":
        return torch.empty(shape, dtype=torch.float32, device=device)
    # Unlike torch, NumPy asks for huge pages, which spares most page faults.
    values = np.empty(prod(shape) + _ALIGNMENT, np.float32)
    start = -values.ctypes.data % _ALIGNMENT // values.itemsize
    return torch.from_numpy(values[start : start + prod(shape)].reshape(shape))


def send(values: np.ndarray | Tensor, device: torch.device | str) -> Tensor:
    """Copy to a device without waiting for its queue, as a copy from unpinned memory would."""
    tensor = torch.from_numpy(values) if isinstance(values, np.ndarray) else values
    if tensor.dtype == torch.int32:  # NumPy 1's default on Windows; torch scatters by int64 only
        tensor = tensor.long()
    if (target := torch.device(device)).type == "cpu":
        return tensor
    if target.type == "cuda":
        tensor = tensor.pin_memory()
    return tensor.to(target, non_blocking=not is_mps(target))  # MPS would not keep the source alive


def free_bytes(device: torch.device) -> int:
    """Return the memory that is left on the host, or this call's share of a CUDA device's."""
    if device.type != "cuda":
        return psutil.virtual_memory().available
    cached = torch.cuda.memory_reserved(device) - torch.cuda.memory_allocated(device)
    n_sharing = ceil(JOB.get()[1] / torch.cuda.device_count())
    return torch.cuda.mem_get_info(device)[0] // n_sharing + cached
