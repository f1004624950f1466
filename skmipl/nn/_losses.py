"""Targets and losses on candidate sets. Inputs are (n, n_classes); a loss has one value a row."""

import torch
from torch import Tensor


def restrict(logits: Tensor, candidates: Tensor) -> Tensor:
    """Return the softmax over each row's candidates, and 0 elsewhere.

    Parameters
    ----------
    logits : Tensor of shape (n_samples, n_classes)
        The class scores.
    candidates : Tensor of shape (n_samples, n_classes)
        True for a candidate, or the likelihood of each class as a number.

    Returns
    -------
    Tensor of shape (n_samples, n_classes)
        Rows that sum to 1.

    Examples
    --------
    >>> import torch
    >>> from skmipl.nn import restrict
    >>> restrict(torch.zeros(1, 3), torch.tensor([[True, True, False]]))
    tensor([[0.5000, 0.5000, 0.0000]])
    """
    return _given(logits, candidates).softmax(dim=1)


def _given(logits: Tensor, candidates: Tensor) -> Tensor:
    if candidates.is_floating_point():
        return logits + candidates.log()
    return torch.where(candidates, logits, -torch.inf)


def uniform(candidates: Tensor) -> Tensor:
    """Return equal weights on each row's candidates."""
    return candidates / candidates.sum(dim=1, keepdim=True)


def likeliest(scores: Tensor, candidates: Tensor) -> Tensor:
    """Return one-hot rows at the candidate with the highest score."""
    best = torch.where(candidates, scores.detach(), -torch.inf).argmax(dim=1, keepdim=True)
    return torch.zeros_like(scores).scatter_(1, best, 1.0)


def kl_divergence(log_proba: Tensor, weights: Tensor) -> Tensor:
    """Return ``KL(w || p)``."""
    return (torch.xlogy(weights, weights) - weights * log_proba).sum(dim=1)


def cross_entropy(log_proba: Tensor, weights: Tensor) -> Tensor:
    """Return ``-sum_c w_c log p_c``."""
    return -(weights * log_proba).sum(dim=1)


def candidate_log_loss(logits: Tensor, candidates: Tensor) -> Tensor:
    """Return ``-log`` of the probability of the candidate set.

    Parameters
    ----------
    logits : Tensor of shape (n_samples, n_classes)
        The class scores.
    candidates : Tensor of shape (n_samples, n_classes)
        True for a candidate, or the likelihood of each class as a number.

    Returns
    -------
    Tensor of shape (n_samples,)
        The loss of each example.

    Examples
    --------
    >>> import torch
    >>> from skmipl.nn import candidate_log_loss
    >>> candidate_log_loss(torch.zeros(1, 3), torch.tensor([[True, True, False]]))
    tensor([0.4055])
    """
    return logits.logsumexp(dim=1) - _given(logits, candidates).logsumexp(dim=1)


def candidate_mass(proba: Tensor, candidates: Tensor) -> Tensor:
    """Return the sum of ``p_c`` over the candidates."""
    return (proba * candidates).sum(dim=1)


def non_candidate_loss(proba: Tensor, candidates: Tensor, weights: Tensor | None = None) -> Tensor:
    """Return the sum, perhaps weighted, of ``-log(1 - p_c)`` over the non-candidates."""
    excluded = proba.masked_fill(candidates, 0).clamp(max=1 - torch.finfo(proba.dtype).eps)
    logs = torch.log1p(-excluded)
    return -(logs if weights is None else weights * logs).sum(dim=1)


def top_probability(proba: Tensor, among: Tensor) -> Tensor:
    """Return the largest ``p_c`` among the marked classes, or 0 if none is marked."""
    return (proba * among).amax(dim=1)
