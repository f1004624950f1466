"""RGMIL (Du et al., NeurIPS 2023)."""

from typing import Any, ClassVar, Self

from torch import Tensor, nn

from skmipl._training.runtime import seeded
from skmipl._utils.rules import BOOLEAN, published_name
from skmipl.base import Batch, Objective, Settings, parameters
from skmipl.mil._base import AS_PUBLISHED, CLASSIC_SETS, MultiInstanceClassifier, branch_losses
from skmipl.nn._devices import CPU
from skmipl.nn._mil import RegressorGuidedNetwork


class _BranchLoss(Objective):
    def forward(self, network: RegressorGuidedNetwork, batch: Batch) -> tuple[Tensor, Tensor]:
        features = network.encoder(self.augmented(batch.instances))
        branches, _ = network.branches(features, batch.segments)
        losses = branch_losses(branches, batch, self.settings).sum(dim=1)
        return self.average(losses, batch), network.logits(branches)


def _digit_encoder() -> nn.Module:
    layers = nn.Sequential()
    with seeded(0, CPU):
        for n_in, n_out in (1, 20), (20, 32):
            layers.extend([nn.Conv2d(n_in, n_out, 3), nn.ReLU(), nn.MaxPool2d(2)])
    return layers.extend([nn.AdaptiveAvgPool2d(4), nn.Flatten()])


@parameters
class RGMILClassifier(MultiInstanceClassifier):
    r"""Classify bags and their instances by regressor-guided pooling.

    A regressor scores each instance as :math:`d_j`. The scores, standardised within the bag,
    give the softmax weights :math:`a_j`, and the bag's logit is :math:`\sum_j a_j d_j`. So the
    pooling has no parameters of its own, and the same regressor labels single instances.

    The defaults are ours: a trained regressor, 16 bags a step and AdamW. :meth:`from_paper`
    leaves the regressor at its random start, and takes one bag a step.

    Parameters
    ----------
    train_regressor : bool, default=True
        Whether the regressors learn along with the encoder.
    {inherited parameters}

    Attributes
    ----------
    {inherited attributes}

    References
    ----------
    Z. Du et al., "RGMIL: guide your multiple-instance learning model with regressor",
    NeurIPS 2023.

    Examples
    --------
    >>> from skmipl import RGMILClassifier
    >>> from skmipl.datasets import make_mipl_bags
    >>> bags = make_mipl_bags(n_bags=300, n_classes=3, random_state=0)
    >>> model = RGMILClassifier(random_state=0).fit(bags.data[:200], bags.target[:200])
    >>> model.score(bags.data[200:], bags.target[200:]) > 0.9
    True
    """

    ordered: bool = False
    cumulative: bool | str = "auto"
    train_regressor: bool = True

    _objective: ClassVar = _BranchLoss
    _rules: ClassVar = {"train_regressor": BOOLEAN}

    @classmethod
    def from_paper(cls, dataset: str = "MUSK1", **overrides: Any) -> Self:
        """Return the estimator with the settings of its authors' program.

        Parameters
        ----------
        dataset : str, default="MUSK1"
            "MUSK1", "MUSK2", "Fox", "Tiger", "Elephant", "Newsgroups", "Web", "UCSB", "Messidor"
            or "MMNIST", the ordered bags of digits.
        **overrides : dict
            Parameters to set differently.

        Returns
        -------
        estimator
            An unfitted estimator.
        """
        name = published_name(dataset, [*CLASSIC_SETS, "Messidor", "MMNIST"])
        own: dict[str, Any] = {"encoder": "mlp", "embedding_dim": 512, "train_regressor": False}
        own |= {"lr": 5e-5, "weight_decay": 0.0, "max_epochs": 40}
        if name == "Messidor":
            own |= {"encoder": "linear", "embedding_dim": 2048}
        if name == "MMNIST":
            own |= {"encoder": _digit_encoder(), "ordered": True, "cumulative": False}
            own |= {"lr": 5e-4, "weight_decay": 1e-4, "max_epochs": 30}
        return cls().set_params(**AS_PUBLISHED | own | overrides)

    def _make_network(self, settings: Settings) -> RegressorGuidedNetwork:
        encoder, width = settings.make_encoder()
        form = settings.n_classes, bool(self.ordered), self.train_regressor
        return RegressorGuidedNetwork(encoder, width, *form)
