"""SMILE (Xu, Qiao, Lv, Geng and Zhang, NeurIPS 2022)."""

from math import prod
from typing import Any, ClassVar, Self

import torch
from torch import Tensor, nn

from skmipl._utils import rules as rule
from skmipl._utils.graph import nearest_neighbors, normalized_adjacency
from skmipl.base import Batch, parameters
from skmipl.base._positive_losses import LabelObjective
from skmipl.nn._devices import send
from skmipl.nn._labelwise import binary_loss
from skmipl.nn._portable import adaptive_pool
from skmipl.nn._variational import GraphEncoder, dirichlet_divergence, draw_dirichlet
from skmipl.spmll._base import SinglePositiveBase

_WIDTH, _THUMBNAIL = 64, 16
# The number of labels, smoothing, enhancement_fraction and unobserved_weight.
_PUBLISHED = {
    "CAL500": (174, 0.01, 0.01, 0.1),
    "Image": (5, 0.1, 0.9, 0.7),
    "scene": (6, 0.075, 0.3, 0.5),
    "yeast": (14, 0.05, 0.5, 0.1),
    "Corel5k": (374, 0.025, 0.1, 0.1),
    "delicious": (983, 0.01, 0.01, 1 / 982),
    "mirflickr": (38, 0.01, 0.01, 0.1),
}


def _as_vectors(instances: Tensor) -> Tensor:
    """Shrink images, for the graph and the decoder."""
    if instances.ndim == 4:
        instances = adaptive_pool(instances, _THUMBNAIL)
    return instances.flatten(1)


def _two_layers(n_in: int, n_out: int) -> nn.Module:
    return nn.Sequential(nn.Linear(n_in, _WIDTH), nn.ReLU(), nn.Linear(_WIDTH, n_out))


class _LabelEnhancement(LabelObjective["SMILEClassifier"]):
    def build(self, network: Any) -> None:
        shape, n_labels = self.settings.shape, self.settings.n_classes
        n_features = shape[0] * _THUMBNAIL**2 if len(shape) == 3 else prod(shape)
        self.inference = nn.ModuleList(
            [GraphEncoder(n_features, _WIDTH, _WIDTH), nn.Linear(_WIDTH, n_labels)]
        )
        self.graph: Any = None
        self.latent = _two_layers(n_features + n_labels, _WIDTH)
        self.decoder = _two_layers(n_labels + _WIDTH, n_features)

    def before_training(self, network: Any) -> None:
        vectors = self.over_all(lambda batch: _as_vectors(batch.instances))
        neighbors = nearest_neighbors(vectors.cpu().numpy(), self.estimator.n_neighbors)
        self.graph = normalized_adjacency(neighbors)
        self.inference[0].attach(self.graph, vectors)  # type: ignore[operator]

    def forward(self, network: Any, batch: Batch) -> tuple[Tensor, Tensor]:
        model, observed = self.estimator, batch.candidates
        scores = self.inference[1](self.inference[0](batch.rows)) + network.offset
        logits = network(self.augmented(batch.instances)).logits
        smoothed = torch.where(observed, 1.0, model.smoothing)
        targets = smoothed.lerp(scores.detach().sigmoid(), model.enhancement_fraction)
        risk = binary_loss(logits, targets) * torch.where(observed, 1.0, model.unobserved_weight)
        risk = risk.mean(dim=1)
        if model.importance_weights:
            belief = (logits.detach().sigmoid() * self.weights(batch)).sum(dim=1)
            risk = risk / (self.settings.n_classes * belief.clamp(min=0.05))
        return self.average(risk + self._negative_bound(scores, batch), batch), logits

    def _negative_bound(self, scores: Tensor, batch: Batch) -> Tensor:
        soft, vectors = scores.sigmoid(), _as_vectors(batch.instances)
        beta = torch.stack([soft, 1 - soft], dim=2) + 1e-5
        drawn = draw_dirichlet(beta)[..., 0].clamp(1e-5, 1 - 1e-5)
        rebuilt = self.decoder(torch.cat([soft, self.latent(torch.cat([vectors, soft], 1))], 1))
        linked = send(self.graph[batch.rows][:, batch.rows].toarray() > 0, soft.device).float()
        reconstruction = (
            (rebuilt - vectors).square().mean(dim=1)
            + binary_loss(drawn.logit(), batch.candidates).mean(dim=1)
            + (drawn @ drawn.T - linked).square().mean(dim=1)
        )
        labels = binary_loss(
            scores, batch.candidates
        ) + self.estimator.kl_weight * dirichlet_divergence(beta, 1.0)
        return labels.mean(dim=1) + 0.001 * reconstruction


@parameters
class SMILEClassifier(SinglePositiveBase):
    """Learn several labels per example from soft labels inferred on a neighbour graph.

    A graph convolution gives each label of each training example a Beta posterior, trained to
    reconstruct the observed labels, the features and the graph. Its means soften the targets of
    the classifier, which predicts alone.

    This follows the authors' program, with these differences: logits start from each label's
    observed frequency; the graph is undirected with loops, as in VALEN; the extra networks are 64
    wide, not as wide as the labels; and the divergence from the uniform prior is exact, where the
    program has two wrong signs. :meth:`from_paper` has its narrow classifier and its settings.

    Parameters
    ----------
    enhancement_fraction : float, default=0.1
        The share of the inferred labels in the targets.
    smoothing : float, default=0.0
        The rest of the target of an unobserved label.
    unobserved_weight : float, default=0.5
        The weight of the loss on unobserved labels.
    kl_weight : float, default=0.0001
        The weight of the prior, which pulls inferred labels towards one half.
    importance_weights : bool, default=False
        Whether to divide each example's loss by the predicted probability of its observed label,
        at least 0.05, and by the number of labels. The paper's risk does; the program does not.
    n_neighbors : int, default=3
        The number of neighbours of each example. Images are compared at 16 by 16 pixels.
    {inherited parameters}

    Attributes
    ----------
    {inherited attributes}

    References
    ----------
    N. Xu, C. Qiao, J. Lv, X. Geng and M.-L. Zhang, "One positive label is sufficient:
    single-positive multi-label learning with label enhancement", NeurIPS 2022.

    Examples
    --------
    >>> from sklearn.datasets import make_multilabel_classification
    >>> from skmipl import SMILEClassifier
    >>> from skmipl.datasets import make_single_positive
    >>> X, Y = make_multilabel_classification(400, allow_unlabeled=False, random_state=0)
    >>> observed = make_single_positive(Y, random_state=0)
    >>> model = SMILEClassifier(expected_labels=2, max_epochs=20, random_state=0)
    >>> model.fit(X[:300], observed[:300]).score(X[300:], Y[300:]) > 0.8
    True
    """

    enhancement_fraction: float = 0.1
    smoothing: float = 0.0
    unobserved_weight: float = 0.5
    kl_weight: float = 1e-4
    importance_weights: bool = False
    n_neighbors: int = 3

    _objective: ClassVar = _LabelEnhancement
    _rules: ClassVar = {
        "enhancement_fraction": rule.PROBABILITY,
        "smoothing": rule.BELOW_ONE,
        "unobserved_weight": rule.NON_NEGATIVE,
        "kl_weight": rule.NON_NEGATIVE,
        "importance_weights": rule.BOOLEAN,
        "n_neighbors": rule.POSITIVE_INT,
    }

    @classmethod
    def from_paper(cls, dataset: str = "scene", **overrides: Any) -> Self:
        """Return the estimator with the settings of its authors' program.

        Parameters
        ----------
        dataset : str, default="scene"
            "CAL500", "Image", "scene", "yeast", "Corel5k", "delicious" or "mirflickr".
        **overrides : dict
            Parameters to set differently.

        Returns
        -------
        estimator
            An unfitted estimator.
        """
        names = "embedding_dim", "smoothing", "enhancement_fraction", "unobserved_weight"
        own = dict(zip(names, _PUBLISHED[rule.published_name(dataset, _PUBLISHED)], strict=True))
        training = {"optimizer": "adam", "lr": 1e-3, "lr_schedule": "constant", "weight_decay": 0.0}
        plain = {"encoder": "mlp", "dropout": 0.0, "standardize": False, "augmentation": None}
        steps = {"batch_size": 16, "max_epochs": 10, "kl_weight": 1.0}
        return cls().set_params(**own | training | plain | steps | overrides)
