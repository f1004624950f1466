"""The calibratable disambiguation loss (Tang, Yang, Zhang and Zhang, TPAMI 2026)."""

from typing import Any, ClassVar, Self

from torch import Tensor

from skmipl._training import auto
from skmipl._utils.rules import NON_NEGATIVE, one_of
from skmipl.base import AttentionObjective, BaseAttentionClassifier, Batch, parameters
from skmipl.base._attention import ANNEALED, STANDARDIZED
from skmipl.mipl._published import Cell, attention_settings
from skmipl.nn._losses import cross_entropy, restrict, top_probability
from skmipl.nn._networks import Output

_CHOSEN_LR = 0.01  # from the paper's grid; it publishes no cell


class _CalibratableLoss(AttentionObjective["CDLClassifier"]):
    follows_predictions = False

    def momentum(self) -> float:
        if self.epoch and self.estimator.label_update == "momentum":
            return 1 - (self.epoch + 1) / self.settings.max_epochs
        return super().momentum() if self.epoch else 1.0

    def losses(self, output: Output, batch: Batch) -> Tensor:
        self.move_weights(batch, restrict(output.logits.detach(), batch.candidates))
        log_proba = output.logits.log_softmax(dim=1)
        proba = log_proba.exp()
        best, rival = (proba * batch.candidates).topk(2).values.unbind(dim=1)
        if self.estimator.competitor == "non_candidate":
            rival = top_probability(proba, ~batch.candidates)
        factor = (1 - best + rival).clamp(min=1e-6) ** self.estimator.gamma
        return factor * cross_entropy(log_proba, self.weights(batch))


def _published(cell: Cell) -> dict[str, Any]:
    return attention_settings(cell) | {
        "lr": _CHOSEN_LR,
        "batch_size": 13,  # ours; at one bag a step the softmax head is unstable
        "head": "softmax",
        "pooling": "annealed",
        "temperature": 5.0,
        "min_temperature": 0.5 if cell.crc else 0.1,
        "temperature_decay": 0.95,
    }


@parameters
class CDLClassifier(BaseAttentionClassifier):
    r"""Classify bags under a loss that eases off once the best candidate leads its competitor.

    The calibratable disambiguation loss of a bag is

    .. math::

        -\bigl(1 - \max_{c \in S} p_c + \Phi\bigr)^\gamma \sum_{c \in S} w_c \log p_c,

    where :math:`\Phi` is the probability of the competitor. The paper's six variants combine
    ``pooling`` (DAM is "sigmoid", SAM "scaled" and MAM "annealed") with ``competitor``.

    The defaults are ours: DAMCN for 50 epochs or more of 16 bags a step, AdamW and gated attention.
    :meth:`from_paper` takes 100 epochs of SGD (DAM on CRC: 200). The paper gives no batch size, and
    13 bags is our choice. Its program was not available to us, so this has the tied attention of
    the authors' earlier ones, and the plain softmax head that the paper's figures imply.
    On vectors, and on images with large candidate sets, the defaults have ``standardize_bags``.
    Without it, a class can lose all its bags before the attention has found what matters.

    Parameters
    ----------
    competitor : {"non_candidate", "candidate"}, default="non_candidate"
        The best non-candidate (CN, usually the more accurate) or the second-best candidate
        (CC, usually the better calibrated). Where there is none, its probability is 0.
    gamma : float, default=1.0
        The exponent of the factor. At 0 the loss is plain cross-entropy.
    {inherited parameters}

    Attributes
    ----------
    {inherited attributes}

    References
    ----------
    W. Tang, Y.-F. Yang, W. Zhang and M.-L. Zhang, "Calibratable disambiguation loss for
    multi-instance partial-label learning", IEEE TPAMI, 2026. arXiv:2512.17788.

    Examples
    --------
    >>> from skmipl import CDLClassifier
    >>> from skmipl.datasets import make_mipl_bags
    >>> bags = make_mipl_bags(n_bags=300, random_state=0)
    >>> model = CDLClassifier(max_epochs=12, random_state=0)
    >>> model = model.fit(bags.data[:200], bags.candidates[:200])
    >>> model.score(bags.data[200:], bags.target[200:]) > 0.9
    True
    """

    competitor: str = "non_candidate"
    gamma: float = 1.0
    pooling: str = "sigmoid"
    temperature: float = 1.0
    min_temperature: float = 0.1
    temperature_decay: float | str = "auto"

    _objective: ClassVar = _CalibratableLoss
    _auto: ClassVar = STANDARDIZED | {"max_epochs": auto.epochs(50, steps=650)}
    _rules: ClassVar = ANNEALED | {
        "competitor": one_of("non_candidate", "candidate"),
        "gamma": NON_NEGATIVE,
    }

    @classmethod
    def from_paper(cls, dataset: str, r: int | None = None, **overrides: Any) -> Self:
        """Return the estimator with its authors' published settings.

        Parameters
        ----------
        dataset : str
            "MNIST", "FMNIST", "Birdsong", "SIVAL", or "CRC" or one of its bag generators.
        r : {1, 2, 3}, default=None
            The number of false candidates, 1 unless given. CRC takes none.
        **overrides : dict
            Parameters to set differently. ``pooling`` and ``competitor`` pick the variant,
            which is MAMCN unless given.

        Returns
        -------
        CDLClassifier
            An unfitted estimator.
        """
        if overrides.get("pooling") == "sigmoid" and Cell.named(dataset, r).crc:
            overrides.setdefault("max_epochs", 200)
        return cls(**_published(Cell.named(dataset, r))).set_params(**overrides)
