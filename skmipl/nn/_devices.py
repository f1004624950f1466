"""Choose the device to compute on."""

import torch

from skmipl._validation import warn

CPU = torch.device("cpu")


def resolve_device(device: str | torch.device, *, fall_back: bool = False) -> torch.device:
    """Return the device to use. One that is absent is an error, or else replaced by the CPU."""
    if device == "auto":
        return torch.device("cuda") if torch.cuda.is_available() else CPU
    try:
        return torch.empty(0, device=device).device
    except (AssertionError, ImportError, RuntimeError) as error:
        problem = f"device={device!r} is not available here ({str(error).splitlines()[0]})."
        if not fall_back:
            raise ValueError(f"{problem} Use 'auto', 'cpu', or a device like 'cuda:0'.") from error
        warn(f"{problem} Using the CPU; set_params(device='auto') silences this.")
        return CPU
