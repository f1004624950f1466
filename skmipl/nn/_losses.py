"""Losses on candidate sets. Each maps tensors of shape (n, n_classes) to one value per row."""

import torch
from torch import Tensor


def restrict(logits: Tensor, candidates: Tensor) -> Tensor:
    """Return the softmax over each row's candidates, and 0 elsewhere."""
    return torch.where(candidates, logits, -torch.inf).softmax(dim=1)


def cross_entropy(log_proba: Tensor, weights: Tensor) -> Tensor:
    """Return ``-sum_c w_c log p_c``."""
    return -(weights * log_proba).sum(dim=1)


def candidate_log_loss(logits: Tensor, candidates: Tensor) -> Tensor:
    """Return ``-log`` of the probability of the candidate set."""
    return logits.logsumexp(dim=1) - torch.where(candidates, logits, -torch.inf).logsumexp(dim=1)


def candidate_mass(proba: Tensor, candidates: Tensor) -> Tensor:
    """Return the sum of ``p_c`` over the candidates."""
    return (proba * candidates).sum(dim=1)


def non_candidate_loss(proba: Tensor, candidates: Tensor) -> Tensor:
    """Return the sum of ``-log(1 - p_c)`` over the non-candidates."""
    excluded = proba.masked_fill(candidates, 0).clamp(max=1 - torch.finfo(proba.dtype).eps)
    return -torch.log1p(-excluded).sum(dim=1)
