"""What is the same for every slide of a run, and the encoder that each process loads once."""

import pickle
import platform
import threading
import uuid
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import count
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from filelock import FileLock, Timeout

if TYPE_CHECKING:
    from skmipl.bag_generators._pretrained import PatchEncoder

LOCKS = ".locks"  # a folder beside the features

_LOADING = threading.Lock()
_LOADED: dict[str, Any] = {}  # the "model" and the "encoder" of the "run" that came last


@dataclass(frozen=True)
class Job:
    """One slide."""

    name: str
    scan: Path
    listed_mpp: float | None
    regions: Path | None


@dataclass(frozen=True)
class Recipe:
    """The arguments of extract_features that travel to the workers."""

    out: Path
    encoder: Any  # as it was given, or pickled into an array
    recipe: str
    normalization: Any
    trust_remote_code: bool
    mixed_precision: Any
    device: Any
    batch_size: int
    mpp: float | None
    tile_size: int
    slide_mpp: float | None
    min_tissue: float
    max_pixels: float
    overwrite: bool
    record: dict[str, Any] = field(default_factory=dict)  # of the encoder and the scale
    joins_format_1: bool = False  # whether the folder has such files
    run: str = field(default_factory=lambda: uuid.uuid4().hex)

    def model(self) -> Any:
        """Return the network, loading it unless this process has it."""
        from skmipl.bag_generators._loading import load_model  # imports torch

        if (loaded := dict(_LOADED)).get("run") != self.run:
            release_encoder()
            options = self.recipe, self.normalization, self.trust_remote_code
            is_packed = isinstance(self.encoder, np.ndarray)
            model = load_model(pickle.loads(self.encoder) if is_packed else self.encoder, *options)
            _LOADED.update(loaded := {"run": self.run, "model": model})
        return loaded["model"]

    def open_encoder(self) -> "PatchEncoder":
        """Return the encoder on its device, which is a GPU of this process's own if possible."""
        import torch

        from skmipl.bag_generators._pretrained import PatchEncoder
        from skmipl.nn._devices import resolve_device

        with _LOADING:
            model, device = self.model(), self.device
            if "encoder" not in _LOADED:
                if str(device) in ("auto", "cuda") and (n_gpus := torch.cuda.device_count()) > 1:
                    place, _LOADED["claim"] = claim_place(self.out / LOCKS)
                    device = f"cuda:{place % n_gpus}"
                device = resolve_device(device)
                _LOADED["encoder"] = PatchEncoder(model, device, self.mixed_precision)
            return _LOADED["encoder"]


def claim_place(folder: Path) -> tuple[int, Any]:
    """Return the least number that no process of this machine holds, and the lock that holds it."""
    for place in count():
        lock = FileLock(folder / f"gpu-{platform.node()}-{place}", thread_local=False)
        with suppress(Timeout):
            lock.acquire(timeout=0)
            break
    return place, lock


def release_encoder() -> None:
    """Let go of the encoder and its GPU."""
    if claim := _LOADED.get("claim"):
        claim.release()
    _LOADED.clear()
