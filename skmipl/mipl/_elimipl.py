"""ELIMIPL (Tang, Zhang and Zhang, IJCAI 2024)."""

from typing import Any, ClassVar

from torch import Tensor

from skmipl._training import auto
from skmipl._utils.rules import NON_NEGATIVE
from skmipl.base import BaseAttentionClassifier, parameters
from skmipl.base._attention import SLOW_ENCODER
from skmipl.mipl._published import Cell, attention_settings, from_published
from skmipl.nn._losses import candidate_mass, cross_entropy, non_candidate_loss

# lr, mu and gamma, for r = 1, 2 and 3.
_PUBLISHED = {
    "MNIST": [(0.05, 1.0, 0.1), (0.05, 1.0, 0.1), (0.05, 0.1, 0.1)],
    "FMNIST": [(0.01, 1.0, 0.5), (0.01, 1.0, 0.5), (0.05, 1.0, 0.5)],
    "Birdsong": [(0.01, 10.0, 10.0)] * 3,
    "SIVAL": [(0.01, 10.0, 10.0), (0.01, 10.0, 10.0), (0.05, 10.0, 10.0)],
    "CRC": [(0.01, 10.0, 10.0)],
}


def _published(cell: Cell) -> dict[str, Any]:
    lr, mu, gamma = cell.look_up(_PUBLISHED)
    return attention_settings(cell) | {"lr": lr, "mu": mu, "gamma": gamma}


@parameters
class ELIMIPLClassifier(BaseAttentionClassifier):
    r"""Classify bags by scaled attention, learning from candidates and non-candidates alike.

    Instances are encoded, pooled by scaled additive attention, and classified. With class
    probabilities :math:`p`, candidates :math:`S` and label weights :math:`w` that move from
    uniform towards the model's own belief, the loss of a bag is

    .. math::

        -\sum_{c \in S} w_c \log p_c + \mu \sum_{c \in S} p_c
        - \gamma \sum_{c \notin S} \log(1 - p_c),

    its mapping, sparsity and inhibition terms. Exactly one candidate of each bag is true.

    The defaults are ours: 16 bags a step, AdamW, the paper's gated attention and a plain
    softmax head. :meth:`from_paper` gives the authors' program instead: one bag a step for 100
    epochs of SGD, tied attention weights and a bounded head.

    On images whose sets hold more than 2.5 candidates on average, the defaults take 2.5 times
    the steps, at a learning rate of 0.001 for the encoder and an ``instance_dropout`` of 0.2.

    Parameters
    ----------
    mu : float, default=1.0
        The weight of the sparsity loss. Despite its name, that term moves probability off the
        candidates, so keep it near or below ``gamma``, which cancels that to first order.
    gamma : float, default=1.0
        The weight of the inhibition loss.
    {inherited parameters}

    Attributes
    ----------
    {inherited attributes}

    References
    ----------
    W. Tang, W. Zhang and M.-L. Zhang, "Exploiting conjugate label information for
    multi-instance partial-label learning", IJCAI 2024.

    Examples
    --------
    >>> from skmipl import ELIMIPLClassifier
    >>> from skmipl.datasets import make_mipl_bags
    >>> bags = make_mipl_bags(n_bags=300, random_state=0)
    >>> model = ELIMIPLClassifier(max_epochs=12, random_state=0)
    >>> model = model.fit(bags.data[:200], bags.candidates[:200])
    >>> model.score(bags.data[200:], bags.target[200:]) > 0.9
    True
    """

    mu: float = 1.0
    gamma: float = 1.0

    _auto: ClassVar = SLOW_ENCODER | {"attention_lr_factor": auto.with_our_rate(1.0, images=24.0)}
    _rules: ClassVar = {"mu": NON_NEGATIVE, "gamma": NON_NEGATIVE}

    from_paper = from_published(_published)

    def _losses(self, logits: Tensor, candidates: Tensor, label_weights: Tensor) -> Tensor:
        log_proba = logits.log_softmax(dim=1)
        proba = log_proba.exp()
        mapping = cross_entropy(log_proba, label_weights)
        sparsity = candidate_mass(proba, candidates)
        inhibition = non_candidate_loss(proba, candidates)
        return mapping.add(sparsity, alpha=self.mu).add(inhibition, alpha=self.gamma)
