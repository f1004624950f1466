"""DEMIPL (Tang, Zhang and Zhang, NeurIPS 2023)."""

from typing import Any, ClassVar

from torch import Tensor
from torch.nn import functional

from skmipl._utils.rules import NON_NEGATIVE
from skmipl.base import AttentionObjective, BaseAttentionClassifier, Batch, parameters
from skmipl.base._attention import SLOW_ENCODER
from skmipl.mipl._published import Cell, attention_settings, from_published
from skmipl.nn._losses import cross_entropy
from skmipl.nn._networks import Output

# lr and attention_weight, for r = 1, 2 and 3.
_PUBLISHED = {"MNIST": [(0.01, 1e-3), (0.01, 1e-3), (0.05, 1e-3)]}
_CHOSEN = (0.01, 1e-4)  # from the paper's grid, for the cells that it does not publish


class _AttentionLoss(AttentionObjective["DEMIPLClassifier"]):
    def losses(self, output: Output, batch: Batch) -> Tensor:
        assert output.attention_scores is not None
        log_gates = functional.logsigmoid(output.attention_scores[:, 0])
        entropy = -batch.segments.sum(log_gates.exp() * log_gates)
        mapping = cross_entropy(output.logits.log_softmax(dim=1), self.weights(batch))
        return mapping.add(entropy, alpha=self.estimator.attention_weight)


def _published(cell: Cell) -> dict[str, Any]:
    lr, attention_weight = cell.look_up(_PUBLISHED, _CHOSEN)
    return attention_settings(cell) | {
        "lr": lr,
        "attention_weight": attention_weight,
        "embedding_dim": 500,
        "max_epochs": 200 if cell.crc or cell.dataset == "SIVAL" else 100,
    }


@parameters
class DEMIPLClassifier(BaseAttentionClassifier):
    r"""Classify bags by disambiguation attention, which switches each instance on or off.

    Each instance gets a gate :math:`\alpha_j \in (0, 1)`, and the bag is the mean of its encoded
    instances, weighted by their gates. With label weights :math:`w` that move from uniform
    towards the model's own belief, the loss of a bag is

    .. math::

        -\sum_{c \in S} w_c \log p_c - \lambda \sum_j \alpha_j \log \alpha_j,

    whose second term pushes every gate towards 0 or 1.

    The defaults are ours: 16 bags a step, AdamW, the paper's gated attention and a plain
    softmax head. :meth:`from_paper` gives the authors' program instead: one bag a step for 100
    or 200 epochs of SGD, an embedding of 500, tied attention weights and a bounded head.

    On images whose sets hold more than 2.5 candidates on average, the defaults take 2.5 times
    the steps, at a learning rate of 0.001 for the encoder and an ``instance_dropout`` of 0.2.

    Parameters
    ----------
    attention_weight : float, default=0.001
        The weight of the attention loss, which is summed over the instances of a bag.
    {inherited parameters}

    Attributes
    ----------
    {inherited attributes}

    References
    ----------
    W. Tang, W. Zhang and M.-L. Zhang, "Disambiguated attention embedding for multi-instance
    partial-label learning", NeurIPS 2023.

    Examples
    --------
    >>> from skmipl import DEMIPLClassifier
    >>> from skmipl.datasets import make_mipl_bags
    >>> bags = make_mipl_bags(n_bags=300, random_state=0)
    >>> model = DEMIPLClassifier(max_epochs=12, random_state=0)
    >>> model = model.fit(bags.data[:200], bags.candidates[:200])
    >>> model.score(bags.data[200:], bags.target[200:]) > 0.9
    True
    """

    attention_weight: float = 0.001
    pooling: str = "sigmoid"

    _takes_weights: ClassVar = True
    _objective: ClassVar = _AttentionLoss
    _auto: ClassVar = SLOW_ENCODER
    _rules: ClassVar = {"attention_weight": NON_NEGATIVE}

    from_paper = from_published(_published)
