"""Attention MIL (Ilse, Tomczak and Welling, ICML 2018), and the plain poolings."""

from typing import Any, ClassVar, Self

from torch import Tensor, nn

from skmipl._utils.rules import POSITIVE_INT, one_of, published_name
from skmipl.base import Batch, Objective, Settings, parameters
from skmipl.mil._base import AS_PUBLISHED, MultiInstanceClassifier
from skmipl.nn._attention import AttentionNetwork, GatedScorer, ScaledPooling, tanh_scorer
from skmipl.nn._losses import candidate_log_loss
from skmipl.nn._mil import FixedPoolingNetwork
from skmipl.nn._networks import Network, Output


class _CrossEntropy(Objective):
    def losses(self, output: Output, batch: Batch) -> Tensor:
        return candidate_log_loss(output.logits, batch.candidates)


@parameters
class AttentionMILClassifier(MultiInstanceClassifier):
    r"""Classify bags from a pooled embedding of their instances.

    Attention weighs instance :math:`j` by the softmax of :math:`w^\top \tanh(V h_j)` over its
    bag, and the gate multiplies that tanh by :math:`\sigma(U h_j)`. The defaults are ours: 16
    bags a step and AdamW. :meth:`from_paper` takes one bag a step.

    Parameters
    ----------
    pooling : {"gated", "attention", "max", "mean"}, default="gated"
        Gated or plain attention, the element-wise maximum, or the mean.
    attention_dim : int, default=32
        The inner width of the attention network.
    {inherited parameters}

    Attributes
    ----------
    {inherited attributes}

    References
    ----------
    M. Ilse, J. M. Tomczak and M. Welling, "Attention-based deep multiple instance learning",
    ICML 2018.

    Examples
    --------
    >>> from skmipl import AttentionMILClassifier
    >>> from skmipl.datasets import make_mipl_bags
    >>> bags = make_mipl_bags(n_bags=300, n_classes=3, random_state=0)
    >>> model = AttentionMILClassifier(random_state=0).fit(bags.data[:200], bags.target[:200])
    >>> model.score(bags.data[200:], bags.target[200:]) > 0.9
    True
    """

    pooling: str = "gated"
    attention_dim: int = 32

    _objective: ClassVar = _CrossEntropy
    _rules: ClassVar = {
        "pooling": one_of("gated", "attention", "max", "mean"),
        "attention_dim": POSITIVE_INT,
    }

    @classmethod
    def from_paper(cls, dataset: str = "MNIST", **overrides: Any) -> Self:
        """Return the estimator with the settings of its authors' program.

        Parameters
        ----------
        dataset : str, default="MNIST"
            "MNIST", the only set of that program.
        **overrides : dict
            Parameters to set differently.

        Returns
        -------
        estimator
            An unfitted estimator.
        """
        published_name(dataset, ["MNIST"])
        network = {
            "encoder": "lenet",
            "embedding_dim": 500,
            "attention_dim": 128,
            "pooling": "attention",
        }
        training = {"lr": 5e-4, "weight_decay": 1e-4, "max_epochs": 20}
        return cls().set_params(**AS_PUBLISHED | network | training | overrides)

    def _make_network(self, settings: Settings) -> Network:
        encoder, width = settings.make_encoder()
        if self.pooling in ("max", "mean"):
            return FixedPoolingNetwork(encoder, width, settings.n_classes, self.pooling)
        scorer = GatedScorer if self.pooling == "gated" else tanh_scorer
        head = nn.Linear(width, settings.n_classes)
        return AttentionNetwork(
            encoder, scorer(width, self.attention_dim), ScaledPooling(1), head, False
        )
