"""Optimal transport between examples and classes."""

import torch
from torch import Tensor

from skmipl.nn._devices import finest_dtype


def sinkhorn(proba: Tensor, prior: Tensor, candidates: Tensor) -> Tensor:
    """Rescale ``proba ** 3`` so that rows sum to 1 and column means approach ``prior``.

    The last rows of ``proba`` are the batch, whose ``candidates`` are given. Only those rows
    are returned.
    """
    proba = proba.to(finest_dtype(proba.device))
    # A class or a row without any mass would divide by zero.
    starved = (proba.sum(dim=0) == 0).any() | (proba.sum(dim=1) == 0).any()
    kernel = torch.where(starved & (proba == 0), 1e-5, proba) ** 3
    tiny, wanted = torch.finfo(kernel.dtype).tiny, prior.to(kernel.dtype)
    by_row = kernel.new_ones(len(kernel))
    for _ in range(50):
        by_class = wanted / (by_row @ kernel).clamp(min=tiny)
        # The scale is free. Fixing it keeps a prior that cannot be met from overflowing.
        by_class = (by_class / by_class.max()).clamp(min=tiny ** (1 / 3))
        by_row = (kernel @ by_class).clamp(min=tiny).reciprocal()
    plan = (kernel[-len(candidates) :] * by_class).clamp(min=tiny) * candidates
    return (plan / plan.sum(dim=1, keepdim=True)).to(prior.dtype)
