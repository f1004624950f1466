"""Run a trained network over bags, in bounded memory."""

import copy
from collections.abc import Callable
from itertools import islice
from math import ceil, prod
from typing import Any

import numpy as np
import torch
from torch import Tensor

from skmipl._training.scaling import WIDE, Scaling
from skmipl._utils.messages import name_items
from skmipl.bags import Bags
from skmipl.bags._layout import batch_slices, chunk_size, owners
from skmipl.nn import Segments
from skmipl.nn._devices import finest_dtype
from skmipl.nn._encoders import is_dense
from skmipl.nn._networks import Network

_FEW_VALUES = 2**21  # on which double precision costs a twentieth of a second more

# Takes the network and encoded instances, and returns a row per bag or per instance, or a tuple
# of such results.
Readout = Callable[[Any, Tensor, Segments], Any]


def evaluate(network: Network, *arguments: Any) -> Any:
    """Run one network, with the arguments of ``evaluate_all``."""
    return evaluate_all([network], *arguments)[0]


@torch.no_grad()
def evaluate_all(
    networks: list[Network],
    bags: Bags,
    readout: Readout,
    scaling: Scaling,
    device: torch.device,
    max_instances: int,
) -> list[Any]:
    """Return each network's readout of all bags, which are read, sent and scaled only once."""
    # Single-precision rounding depends on the batch and on the order of a long sum. Double
    # precision hides that, and is used wherever it is cheap: in pooling, and on few instances.
    precise = finest_dtype(device)
    n_values = bags.n_instances * max(prod(scaling.shape), WIDE)
    is_cheap = n_values <= _FEW_VALUES and all(is_dense(n.encoder) for n in networks)
    networks = [copy.deepcopy(network).eval().to(device, precise) for network in networks]
    for network in networks:
        network.encoder.to(precise if is_cheap else torch.float32)
    results: list[list[Any]] = [[] for _ in networks]
    sizes, max_instances = bags.sizes, min(max_instances, chunk_size(bags.instance_shape))
    chunks = (
        scaling(chunk, precise, device) if is_cheap else scaling.quickly(chunk, device)
        for chunk in bags.chunks(max_instances)
    )
    for run in batch_slices(sizes, max_instances):
        of_run = islice(chunks, ceil(sizes[run].sum() / max_instances))
        encoded = [[network.encoder(chunk) for network in networks] for chunk in of_run]
        segments = Segments(sizes[run], device)
        for network, parts, own in zip(networks, zip(*encoded, strict=True), results, strict=True):
            if (result := readout(network, torch.cat(parts).to(precise), segments)) is None:
                name = type(network).__name__
                raise NotImplementedError(f"{name} does not compute this quantity.")
            several = isinstance(result, tuple)
            own.append([part.cpu().numpy() for part in (result if several else [result])])
    joined = [tuple(_checked(parts, bags) for parts in zip(*own, strict=True)) for own in results]
    return joined if several else [only for (only,) in joined]


def _checked(parts: tuple[np.ndarray, ...], bags: Bags) -> np.ndarray:
    values = np.concatenate(parts, dtype=np.float64)
    if len(rows := np.flatnonzero(~np.isfinite(values).all(axis=1))):
        if len(values) != len(bags):
            rows = owners(bags.sizes, rows)
        raise ValueError(
            f"The network overflowed on {name_items('example', rows)}, whose values lie far "
            "outside the range of the training data."
        )
    return values
