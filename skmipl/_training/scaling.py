"""From raw instances to the standardised tensors that a network takes."""

from dataclasses import dataclass
from itertools import product
from math import prod

import numpy as np
import torch
from scipy.stats import norm
from sklearn.preprocessing import StandardScaler
from sklearn.utils import gen_batches
from torch import Tensor

from skmipl.bags import Bags
from skmipl.bags._rows import instances_of, pick_instances


@dataclass(frozen=True)
class Scaling:
    """The shape in which a network sees an instance, and its offset and scale, if any."""

    shape: tuple[int, ...]
    mean: np.ndarray | None = None
    scale: np.ndarray | None = None
    knots: np.ndarray | None = None  # (n_features, 2, n_knots): values, and their normal scores

    def __call__(self, instances: np.ndarray, dtype: torch.dtype = torch.float32) -> Tensor:
        """Return a new tensor of shape ``(n_instances, *shape)`` on the CPU."""
        values = np.empty((len(instances), *self.shape), "f8" if dtype == torch.float64 else "f4")
        self.write(instances, values)
        return torch.from_numpy(values)

    def write(self, instances: np.ndarray, out: np.ndarray) -> None:
        """Put the scaled instances into ``out``, in blocks that stay in the processor's cache."""
        instances = instances.reshape(out.shape)
        # What overflows here is reported by the checks on losses and predictions.
        with np.errstate(over="ignore"):
            if self.mean is None or self.scale is None:
                out[:] = instances
                return
            by_rows = self.knots is None
            n_rows = max(1, 2**16 // prod(self.shape)) if by_rows else 4096
            n_columns = self.shape[0] if by_rows else 16
            for top, left in product(
                range(0, len(out), n_rows), range(0, self.shape[0], n_columns)
            ):
                rows, columns = slice(top, top + n_rows), slice(left, left + n_columns)
                # In double precision, so that a large offset cannot swallow a small spread.
                values = np.subtract(instances[rows, columns], self.mean[columns], dtype=np.float64)
                values /= self.scale[columns]
                if self.knots is not None:
                    values = _halfway_to_normal(values, self.knots[columns])
                out[rows, columns] = values


def _halfway_to_normal(values: np.ndarray, knots: np.ndarray) -> np.ndarray:
    """Average each value with its normal score, so that rare and extreme ones remain distinct."""
    columns = values.T.copy()
    for column, own in zip(columns, knots, strict=True):
        order = column.argsort()  # sorting and interpolating is twice as fast as interpolating
        column[order] += np.interp(column[order], *own)
    return columns.T / 2


def measure(bags: Bags, shape: tuple[int, ...]) -> tuple[np.ndarray, np.ndarray]:
    """Return the mean and spread of each feature, or of each channel of images."""
    scaler = StandardScaler()
    with np.errstate(over="ignore", invalid="ignore"):
        for chunk in bags.chunks():
            by_channel = np.moveaxis(chunk.reshape(-1, *shape), 1, -1).reshape(-1, shape[0])
            scaler.partial_fit(by_channel.astype(np.float64))
    if not np.isfinite(scaler.var_).all():
        raise ValueError("X holds values too large to standardise. Rescale its features first.")
    broadcast = (-1,) + (1,) * (len(shape) - 1)
    return scaler.mean_.reshape(broadcast), scaler.scale_.reshape(broadcast)


def measure_knots(bags: Bags, mean: np.ndarray, scale: np.ndarray) -> np.ndarray:
    """Return the knots that take standardised vectors halfway to a normal distribution."""
    instances = instances_of(bags)
    n_rows = np.clip(2**24 // len(mean), 500, 5000)
    sample = instances[np.unique(np.linspace(0, len(instances) - 1, n_rows).astype(int))].pack()
    levels = (np.arange(100) + 0.5) / 100
    knots = np.empty((len(mean), 2, len(levels)))
    for columns in gen_batches(len(knots), 128):
        values = np.subtract(sample[:, columns], mean[columns], dtype=np.float64) / scale[columns]
        quantiles = np.quantile(values, levels, axis=0).T
        tied = quantiles[:, :, None] == quantiles[:, None]
        knots[columns] = np.stack([quantiles, norm.ppf(tied @ levels / tied.sum(axis=2))], axis=1)
    return knots


def measure_gently(bags: Bags, shape: tuple[int, ...], by_rank: bool) -> tuple[np.ndarray, ...]:
    """Tame the tails of vectors by their ranks, or else keep some of their relative spread."""
    if len(shape) > 1:
        return measure(bags, shape)
    if by_rank:
        moments = measure(bags, shape)
        return (*moments, measure_knots(bags, *moments))
    n_rows = min(bags.n_instances, max(2**25 // shape[0], 4000))
    rows = np.linspace(0, bags.n_instances - 1, n_rows).astype(np.int64)
    mean, scale = measure(pick_instances(bags, rows), shape)
    # Spreads this close suggest one unit, as in an embedding, where the larger ones say more.
    if scale.max() < 50 * scale.min():
        scale = np.sqrt(scale * scale.mean())
    return mean, scale
