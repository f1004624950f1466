"""The process around a fit: its random generators, its memory and Ctrl-C."""

import ctypes
import signal
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from types import FrameType

import torch
from torch import Generator


@contextmanager
def seeded(seed: int, device: torch.device) -> Iterator[None]:
    """Seed torch's generators for the block, and restore them afterwards."""
    # torch.manual_seed would also reseed every other GPU, for good.
    accelerator = device.type if device.type in ("cuda", "mps", "xpu") else None
    with torch.random.fork_rng([device] if accelerator else [], device_type=accelerator or "cuda"):
        torch.default_generator.manual_seed(seed)
        if accelerator:
            state = Generator(device).manual_seed(seed).get_state()
            getattr(torch, accelerator).set_rng_state(state, device)
        yield


@contextmanager
def trainable() -> Iterator[None]:
    """Record gradients and make float32 tensors in the block, whatever the caller has set."""
    previous = torch.get_default_dtype()
    torch.set_default_dtype(torch.float32)
    try:
        with torch.inference_mode(False), torch.enable_grad():
            yield
    finally:
        torch.set_default_dtype(previous)


@contextmanager
def interruptible() -> Iterator[None]:
    """Raise after the block if Ctrl-C arrived during it, even if the block caught it.

    skorch catches KeyboardInterrupt because callbacks raise it to stop training. Only the
    signal tells the two apart.
    """
    previous = signal.getsignal(signal.SIGINT)
    if threading.current_thread() is not threading.main_thread() or not callable(previous):
        yield
        return
    interrupted = False

    def handle(number: int, frame: FrameType | None) -> None:
        nonlocal interrupted
        try:
            previous(number, frame)
        except KeyboardInterrupt:
            interrupted = True
            raise

    signal.signal(signal.SIGINT, handle)
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, previous)
        if interrupted:
            raise KeyboardInterrupt


def release_free_memory() -> None:
    """Have glibc return freed memory. Batches of ever new sizes leave it a gigabyte of holes."""
    if sys.platform == "linux" and hasattr(library := ctypes.CDLL(None), "malloc_trim"):
        library.malloc_trim(0)
