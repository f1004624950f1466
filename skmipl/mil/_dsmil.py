"""DSMIL (Li, Li and Eliceiri, CVPR 2021)."""

from functools import partial
from typing import Any, ClassVar, Self

import torch
from torch import Tensor

from skmipl._utils.rules import POSITIVE_INT, one_of, published_name
from skmipl.base import Batch, Objective, Settings, parameters
from skmipl.mil._base import AS_PUBLISHED, CLASSIC_SETS, MultiInstanceClassifier, branch_losses
from skmipl.nn._mil import DualStreamNetwork


class _BothStreams(Objective):
    def forward(self, network: DualStreamNetwork, batch: Batch) -> tuple[Tensor, Tensor]:
        features = network.encoder(self.augmented(batch.instances))
        instance, bag = network.streams(features, batch.segments)
        first, second = (branch_losses(s, batch, self.settings) for s in (instance, bag.logits))
        losses = (first + second).mean(dim=1) / 2
        return self.average(losses, batch), network.logits(instance, bag.logits)


@parameters
class DSMILClassifier(MultiInstanceClassifier):
    """Classify bags by their most telling instance, and by the instances that resemble it.

    The instance stream scores every instance and keeps the highest, the critical one. The bag
    stream pools the instances by the likeness of their queries to its query. Each has half of
    the loss. The defaults are ours: an encoder, 16 bags a step and AdamW. :meth:`from_paper`
    takes the raw features, one bag a step. The paper's self-supervised image features are not
    part of this class.

    Parameters
    ----------
    streams : {"both", "bag"}, default="both"
        Whether to predict by the mean of both streams, or by the bag stream as the authors'
        program does.
    attention_dim : int, default=32
        The width of the queries.
    {inherited parameters}

    Attributes
    ----------
    {inherited attributes}

    References
    ----------
    B. Li, Y. Li and K. W. Eliceiri, "Dual-stream multiple instance learning network for whole
    slide image classification with self-supervised contrastive learning", CVPR 2021.

    Examples
    --------
    >>> from skmipl import DSMILClassifier
    >>> from skmipl.datasets import make_mipl_bags
    >>> bags = make_mipl_bags(n_bags=300, n_classes=3, random_state=0)
    >>> model = DSMILClassifier(random_state=0).fit(bags.data[:200], bags.target[:200])
    >>> model.score(bags.data[200:], bags.target[200:]) > 0.9
    True
    """

    streams: str = "both"
    attention_dim: int = 32
    ordered: bool = False
    cumulative: bool | str = "auto"

    _objective: ClassVar = _BothStreams
    _rules: ClassVar = {"streams": one_of("both", "bag"), "attention_dim": POSITIVE_INT}

    @classmethod
    def from_paper(cls, dataset: str = "MUSK1", **overrides: Any) -> Self:
        """Return the estimator with the settings of its authors' program.

        Parameters
        ----------
        dataset : str, default="MUSK1"
            "MUSK1", "MUSK2", "Fox", "Tiger" or "Elephant". All have the same settings.
        **overrides : dict
            Parameters to set differently.

        Returns
        -------
        estimator
            An unfitted estimator.
        """
        published_name(dataset, CLASSIC_SETS[:5])
        own = {
            "encoder": torch.nn.Identity(),
            "streams": "bag",
            "attention_dim": 128,
            "optimizer": partial(torch.optim.Adam, betas=(0.5, 0.9)),
            "lr": 2e-4,
            "lr_schedule": "cosine",
            "weight_decay": 5e-3,
            "max_epochs": 40,
        }
        return cls().set_params(**AS_PUBLISHED | own | overrides)

    def _make_network(self, settings: Settings) -> DualStreamNetwork:
        sizes = settings.n_classes, self.attention_dim
        form = self.streams == "both", bool(self.ordered)
        return DualStreamNetwork(*settings.make_encoder(), *sizes, *form)
