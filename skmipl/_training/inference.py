"""Run a trained network over bags, in bounded memory."""

import copy
from collections.abc import Callable
from itertools import islice
from math import ceil

import numpy as np
import torch
from torch import Tensor

from skmipl._training.scaling import Scaling
from skmipl._utils.messages import name_items
from skmipl.bags import Bags
from skmipl.bags._layout import batch_slices, chunk_size, owners
from skmipl.nn import Segments
from skmipl.nn._devices import finest_dtype, send
from skmipl.nn._encoders import is_dense
from skmipl.nn._networks import Network

# Takes the network and encoded instances, and returns a row per bag or per instance.
Readout = Callable[[Network, Tensor, Segments], Tensor | None]


@torch.no_grad()
def evaluate(
    network: Network,
    bags: Bags,
    readout: Readout,
    scaling: Scaling,
    device: torch.device,
    max_instances: int,
) -> np.ndarray:
    """Encode at most ``max_instances`` at a time, and concatenate the readout of all bags."""
    # Single-precision rounding depends on the batch and on the order of a long sum. Double
    # precision hides that, and is used wherever it is cheap.
    precise = finest_dtype(device)
    encoding = precise if is_dense(network.encoder) else torch.float32
    network = copy.deepcopy(network).eval().to(device, precise)
    network.encoder.to(encoding)
    results, sizes = [], bags.sizes
    max_instances = min(max_instances, chunk_size(bags.instance_shape))
    chunks = (send(scaling(chunk, encoding), device) for chunk in bags.chunks(max_instances))
    for run in batch_slices(sizes, max_instances):
        of_run = islice(chunks, ceil(sizes[run].sum() / max_instances))
        features = torch.cat([network.encoder(chunk).to(precise) for chunk in of_run])
        result = readout(network, features, Segments(sizes[run], device))
        if result is None:
            raise NotImplementedError(f"{type(network).__name__} does not compute this quantity.")
        results.append(result.cpu().numpy())
    return _checked(np.concatenate(results, dtype=np.float64), bags)


def _checked(values: np.ndarray, bags: Bags) -> np.ndarray:
    if len(rows := np.flatnonzero(~np.isfinite(values).all(axis=1))):
        if len(values) != len(bags):
            rows = owners(bags.sizes, rows)
        raise ValueError(
            f"The network overflowed on {name_items('example', rows)}, whose values lie far "
            "outside the range of the training data."
        )
    return values
