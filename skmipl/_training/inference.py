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

# Takes the network and encoded instances, and returns a row per bag or per instance, or a tuple
# of such results.
Readout = Callable[[Any, Tensor, Segments], Any]


@torch.no_grad()
def evaluate(
    network: Network,
    bags: Bags,
    readout: Readout,
    scaling: Scaling,
    device: torch.device,
    max_instances: int,
) -> Any:
    """Encode at most ``max_instances`` at a time, and concatenate the readout of all bags."""
    # Single-precision rounding depends on the batch and on the order of a long sum. Double
    # precision hides that, and is used wherever it is cheap: in pooling, and on few features.
    precise = finest_dtype(device)
    is_cheap = is_dense(network.encoder) and prod(scaling.shape) <= WIDE
    network = copy.deepcopy(network).eval().to(device, precise)
    network.encoder.to(precise if is_cheap else torch.float32)
    results, sizes = [], bags.sizes
    max_instances = min(max_instances, chunk_size(bags.instance_shape))
    chunks = (
        scaling(chunk, precise, device) if is_cheap else scaling.quickly(chunk, device)
        for chunk in bags.chunks(max_instances)
    )
    for run in batch_slices(sizes, max_instances):
        of_run = islice(chunks, ceil(sizes[run].sum() / max_instances))
        features = torch.cat([network.encoder(chunk) for chunk in of_run]).to(precise)
        result = readout(network, features, Segments(sizes[run], device))
        if result is None:
            raise NotImplementedError(f"{type(network).__name__} does not compute this quantity.")
        several = isinstance(result, tuple)
        results.append([part.cpu().numpy() for part in (result if several else [result])])
    joined = [np.concatenate(parts, dtype=np.float64) for parts in zip(*results, strict=True)]
    checked = tuple(_checked(values, bags) for values in joined)
    return checked if several else checked[0]


def _checked(values: np.ndarray, bags: Bags) -> np.ndarray:
    if len(rows := np.flatnonzero(~np.isfinite(values).all(axis=1))):
        if len(values) != len(bags):
            rows = owners(bags.sizes, rows)
        raise ValueError(
            f"The network overflowed on {name_items('example', rows)}, whose values lie far "
            "outside the range of the training data."
        )
    return values
