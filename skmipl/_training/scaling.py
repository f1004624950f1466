"""From raw instances to the standardised ones that a network takes. It imports torch late."""

from dataclasses import dataclass
from itertools import product
from math import prod
from typing import TYPE_CHECKING, Any

import numpy as np
from scipy.special import ndtri
from sklearn.utils import gen_batches

from skmipl.bags import Bags
from skmipl.bags._rows import pick_instances
from skmipl.bags._summaries import statistics

if TYPE_CHECKING:
    from torch import Tensor

WIDE = 64  # features; beyond this, two layers memorise the bags, and ranks cost too much
_MOST_OFFSET = 100  # spreads; beyond this, single precision would swallow some of the spread


@dataclass(frozen=True)
class Scaling:
    """The shape in which a network sees an instance, and its offset and scale, if any."""

    shape: tuple[int, ...]
    mean: np.ndarray | None = None
    scale: np.ndarray | None = None
    knots: np.ndarray | None = None  # (n_features, 2, n_knots): values, and their normal scores

    def __call__(self, instances: np.ndarray, dtype: Any = None, device: Any = "cpu") -> "Tensor":
        """Return a new tensor of shape ``(n_instances, *shape)``, by default of float32.

        An accelerator gets the instances as they are stored, and scales them itself.
        """
        import torch

        from skmipl.nn._devices import finest_dtype, send

        device, dtype = torch.device(device), dtype or torch.float32
        if device.type == "cpu" or finest_dtype(device) != torch.float64:
            return send(self.apply(instances, "f8" if dtype == torch.float64 else "f4"), device)
        sent = send(self._sendable(instances), device)
        if self.mean is not None and self.scale is not None:
            sent = (sent.double() - send(self.mean, device)).div_(send(self.scale, device))
        if self.knots is not None:
            values, scores = send(self.knots, device).unbind(1)
            inside = sent.T.clamp(values[:, :1], values[:, -1:]).contiguous()
            high = torch.searchsorted(values.contiguous(), inside).clamp_(1, values.shape[1] - 1)
            low, gap = values.gather(1, high - 1), values.diff().gather(1, high - 1)
            share = ((inside - low) / gap).nan_to_num_(0)  # knots may be tied
            sent = (sent + scores.gather(1, high - 1).lerp(scores.gather(1, high), share).T) / 2
        return sent.to(dtype)

    def quickly(self, instances: np.ndarray, device: Any) -> "Tensor":
        """Do the same in single precision throughout, if that costs no more than rounding."""
        import torch

        from skmipl.nn._devices import send

        if self.mean is None or self.scale is None or self.knots is not None:
            return self(instances, None, device)
        is_tame = (abs(self.mean) <= _MOST_OFFSET * self.scale) & (abs(np.log10(self.scale)) < 20)
        if not is_tame.all():
            return self(instances, None, device)
        numbers = np.array([-self.mean / self.scale, 1 / self.scale], np.float32)
        values = torch.from_numpy(self._sendable(instances))
        values = send(values.float() if values.dtype == torch.float64 else values, device).float()
        shift, factor = send(numbers, device)
        return torch.addcmul(shift, values, factor, out=values)

    def _sendable(self, instances: np.ndarray) -> np.ndarray:
        """Return a copy in a type that torch knows."""
        known = instances.dtype in (np.float16, np.float32, np.uint8)
        return instances.reshape(-1, *self.shape).astype(instances.dtype if known else "f8", "C")

    def apply(self, instances: np.ndarray, out: np.ndarray | str = "f4") -> np.ndarray:
        """Scale on the host, into an array or a type, in blocks that stay in the cache."""
        out = np.empty((len(instances), *self.shape), out) if isinstance(out, str) else out
        instances = instances.reshape(out.shape)
        # What overflows here is reported by the checks on losses and predictions.
        with np.errstate(over="ignore"):
            if self.mean is None or self.scale is None:
                out[:] = instances
                return out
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
        return out


def _halfway_to_normal(values: np.ndarray, knots: np.ndarray) -> np.ndarray:
    """Average each value with its normal score, so that rare and extreme ones remain distinct."""
    columns = values.T.copy()
    for column, own in zip(columns, knots, strict=True):
        order = column.argsort()  # sorting and interpolating is twice as fast as interpolating
        column[order] += np.interp(column[order], *own)
    return columns.T / 2


def measure(bags: Bags, shape: tuple[int, ...]) -> tuple[np.ndarray, np.ndarray]:
    """Return the mean and spread of each feature, or of each channel of images."""
    sizes, parts = [], []
    for chunk in bags.chunks():
        found = statistics(Bags._over(chunk, np.array([len(chunk)])), ["mean", "std"])
        sizes.append(len(chunk))
        parts.append(np.reshape(list(found.values()), (2, shape[0], -1)))
    means, spreads = np.stack(parts, axis=1)  # (n_chunks, n_channels, n_pixels)
    with np.errstate(over="ignore", invalid="ignore"):
        mean = np.average(means.mean(axis=2), axis=0, weights=sizes)
        squares = np.square(spreads) + np.square(means - mean[:, None])
        scale = np.sqrt(np.average(squares.mean(axis=2), axis=0, weights=sizes))
    if not np.isfinite(scale).all():
        raise ValueError("X holds values too large to standardise. Rescale its features first.")
    rounding = sum(sizes) * means.shape[2] * np.finfo(float).eps * abs(mean)
    broadcast = (-1,) + (1,) * (len(shape) - 1)
    return mean.reshape(broadcast), np.where(scale <= rounding, 1, scale).reshape(broadcast)


def measure_pixels(bags: Bags, shape: tuple[int, ...]) -> tuple[np.ndarray, ...]:
    """Return the mean and spread of every single value of an instance."""
    return tuple(moment.reshape(shape) for moment in measure(bags, (prod(shape),)))


def measure_gently(bags: Bags, shape: tuple[int, ...], by_rank: bool = False) -> tuple[Any, ...]:
    """Tame the tails of narrow vectors by their ranks, or keep some of the spread of wide ones."""
    if len(shape) > 1:
        return measure(bags, shape)
    if by_rank or shape[0] <= WIDE:
        moments = measure(bags, shape)
        return (*moments, _knots(bags, *moments))
    mean, scale = measure(evenly_spaced(bags, max(2**25 // shape[0], 4000)), shape)
    # Spreads this close suggest one unit, as in an embedding, where the larger ones say more.
    if scale.max() < 50 * scale.min():
        scale = np.sqrt(scale * scale.mean())
    return mean, scale


def evenly_spaced(bags: Bags, most: int) -> Bags:
    """Return at most so many instances from all over the bags."""
    if bags.n_instances <= most:
        return bags
    return pick_instances(bags, np.linspace(0, bags.n_instances - 1, most).astype(np.int64))


def _knots(bags: Bags, mean: np.ndarray, scale: np.ndarray) -> np.ndarray:
    """Return the knots that take standardised vectors halfway to a normal distribution."""
    sample = evenly_spaced(bags, np.clip(2**24 // len(mean), 500, 5000)).pack()
    levels = (np.arange(100) + 0.5) / 100
    knots = np.empty((len(mean), 2, len(levels)))
    for columns in gen_batches(len(knots), 128):
        values = np.subtract(sample[:, columns], mean[columns], dtype=np.float64) / scale[columns]
        quantiles = np.quantile(values, levels, axis=0).T
        tied = quantiles[:, :, None] == quantiles[:, None]
        knots[columns] = np.stack([quantiles, ndtri(tied @ levels / tied.sum(axis=2))], axis=1)
    return knots
