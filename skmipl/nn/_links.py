"""From logits to probabilities, for classes that compete and for labels that do not."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import torch
from torch import Tensor
from torch.nn import functional

from skmipl.nn._labelwise import binary_loss
from skmipl.nn._losses import candidate_log_loss


@dataclass(frozen=True)
class Link:
    """How logits become log-probabilities, and the loss of each example's labels under them."""

    log_proba: Callable[[Tensor], Tensor]
    losses: Callable[[Tensor, Tensor], Tensor]

    def __call__(self, logits: Tensor) -> Tensor:
        """Return the probabilities."""
        return self.log_proba(logits).exp()


def _known_label_losses(logits: Tensor, labels: Tensor) -> Tensor:
    return (binary_loss(logits, labels.nan_to_num()) * ~labels.isnan()).mean(dim=1)


SOFTMAX = Link(partial(torch.log_softmax, dim=1), candidate_log_loss)
SIGMOID = Link(functional.logsigmoid, _known_label_losses)
