"""MIPLMA (Tang, Yang, Wang, Zhang and Zhang, NeurIPS 2024)."""

from math import sqrt
from typing import Any, ClassVar

from torch import Tensor

from skmipl._utils.rules import NON_NEGATIVE, one_of
from skmipl.base import BaseAttentionClassifier, parameters
from skmipl.base._attention import ANNEALED, STANDARDIZED
from skmipl.mipl._published import Cell, attention_settings, from_published
from skmipl.nn._losses import cross_entropy, top_probability

# lr and margin_weight, for r = 1, 2 and 3. Birdsong's rate is our choice.
_PUBLISHED = {"MNIST": [(0.01, 0.05), (0.01, 0.1), (0.01, 0.01)], "Birdsong": [(0.05, 5.0)] * 3}
_CHOSEN = (0.05, 5.0)  # from the paper's grid, for the cells that it does not publish


def _published(cell: Cell) -> dict[str, Any]:
    lr, margin_weight = cell.look_up(_PUBLISHED, _CHOSEN)
    return attention_settings(cell) | {
        "lr": lr,
        "margin_weight": margin_weight,
        "margin_loss": "single",
        "max_epochs": 200 if cell.crc else 100,
        "temperature": 5.0,
        "min_temperature": 0.5 if cell.crc else 0.1,
        "temperature_decay": 0.95,
    }


@parameters
class MIPLMAClassifier(BaseAttentionClassifier):
    r"""Classify bags by adjusting two margins: between instances, and between labels.

    A falling temperature widens the gap between the attention on positive and on negative
    instances. With :math:`\phi = 1 - \max_{c \in S} p_c + \max_{c \notin S} p_c`, the loss

    .. math::

        -\sum_{c \in S} w_c \log p_c
        + \lambda \frac{\operatorname{mean} \phi}{1 - \operatorname{sd} \phi}

    widens and evens out the lead of the best candidate over the best non-candidate. Attention
    scores are standardised before their softmax, as in the authors' program; the paper prints
    the opposite order, whose weights sum to zero.

    The defaults are ours: 16 bags a step, AdamW, gated attention, a plain softmax head and the
    paper's margin loss. :meth:`from_paper` gives the authors' program instead: one bag a step
    for 100 epochs of SGD (CRC: 200), tied attention weights, a bounded head and the
    "single" margin loss.

    On vectors the defaults have ``standardize_bags``, which keeps a class from losing all its
    bags. So they have on images with large candidate sets, where they also train longer.

    Parameters
    ----------
    margin_weight : float, default=1.0
        The weight of the margin loss.
    margin_loss : {"distribution", "single", "mean"}, default="distribution"
        "distribution" is the paper's formula, over the bags of a batch. "single" is what the
        authors' program computes, the formula on the two values 0 and half of a bag's margin.
        "mean" leaves out the denominator, as the paper's ablation does.
    {inherited parameters}

    Attributes
    ----------
    {inherited attributes}

    References
    ----------
    W. Tang, Y.-F. Yang, Z. Wang, W. Zhang and M.-L. Zhang, "Multi-instance partial-label
    learning with margin adjustment", NeurIPS 2024.

    Examples
    --------
    >>> from skmipl import MIPLMAClassifier
    >>> from skmipl.datasets import make_mipl_bags
    >>> bags = make_mipl_bags(n_bags=300, random_state=0)
    >>> model = MIPLMAClassifier(max_epochs=12, random_state=0)
    >>> model = model.fit(bags.data[:200], bags.candidates[:200])
    >>> model.score(bags.data[200:], bags.target[200:]) > 0.9
    True
    """

    margin_weight: float = 1.0
    margin_loss: str = "distribution"
    pooling: str = "annealed"
    temperature: float = 1.0
    min_temperature: float = 0.25
    temperature_decay: float | str = "auto"

    _auto: ClassVar = STANDARDIZED
    _rules: ClassVar = ANNEALED | {
        "margin_weight": NON_NEGATIVE,
        "margin_loss": one_of("distribution", "single", "mean"),
    }

    from_paper = from_published(_published)

    def _losses(self, logits: Tensor, candidates: Tensor, label_weights: Tensor) -> Tensor:
        log_proba = logits.log_softmax(dim=1)
        proba = log_proba.exp()
        margins = 1 - top_probability(proba, candidates) + top_probability(proba, ~candidates)
        if self.margin_loss == "single":
            margins = (margins / 4) / (1 - margins / sqrt(8))
        elif self.margin_loss == "distribution":
            # The root has no gradient at 0, and margins of 0 and 2 have a spread of 1.
            spread = (margins.var(correction=0) + 1e-12).sqrt().clamp(max=0.9)
            margins = margins / (1 - spread)
        mapping = cross_entropy(log_proba, label_weights)
        return mapping.add(margins, alpha=self.margin_weight)
