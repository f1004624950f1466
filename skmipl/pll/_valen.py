"""VALEN (Xu, Qiao, Geng and Zhang, NeurIPS 2021)."""

import copy
from math import prod
from typing import Any, ClassVar, Self

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from skmipl._utils import rules as rule
from skmipl._utils.graph import nearest_neighbors, normalized_adjacency
from skmipl.base import BaseCandidateClassifier, BaseRowClassifier, Batch, Objective, parameters
from skmipl.nn import Segments
from skmipl.nn._devices import send
from skmipl.nn._losses import cross_entropy, restrict
from skmipl.nn._variational import GraphEncoder, dirichlet_divergence, draw_dirichlet, in_row_chunks
from skmipl.pll._proden import ProgressiveObjective
from skmipl.pll._published import REAL_SETS, published, real_set

_IMAGE_SETS = ("MNIST", "FMNIST", "KMNIST")


class _Enhancement(ProgressiveObjective["VALENClassifier"]):
    """Trains as PRODEN until the graph is built, and by :meth:`enhance` from then on."""

    neighbors: Tensor | None  # (n_samples, n_neighbors)

    def build(self, network: Any) -> None:
        self.register_buffer("neighbors", None, persistent=False)

    def enhance(self, network: Any, batch: Batch) -> tuple[Tensor, Tensor]:
        """Return each example's loss and its logits, and store the recovered distributions."""
        raise NotImplementedError

    def connect(self, network: Any) -> np.ndarray:
        """Prepare for inference, and return each example's neighbours."""
        raise NotImplementedError

    def forward(self, network: Any, batch: Batch) -> tuple[Tensor, Tensor]:
        if self.neighbors is None:
            return super().forward(network, batch)
        losses, logits = self.enhance(network, batch)
        return self.average(losses, batch), logits

    def after_step(self, network: Any, batch: Batch, logits: Tensor) -> None:
        if self.neighbors is None:
            super().after_step(network, batch, logits)

    def after_epoch(self, network: Any) -> None:
        # A diverged network has no neighbours; the core reports it right after this.
        if self.epoch + 1 == self.warmup_epochs and self.label_weights.isfinite().all():
            self.neighbors = torch.tensor(self.connect(network), device=self.label_weights.device)

    def neighbors_in(self, features: Tensor) -> np.ndarray:
        return nearest_neighbors(features.nan_to_num().cpu().numpy(), self.estimator.n_neighbors)


class _PaperForm(_Enhancement):
    """A graph convolution infers the posterior, trained by the evidence lower bound."""

    def build(self, network: Any) -> None:
        """Create the inference and observation models."""
        super().build(network)
        n_classes = self.settings.n_classes
        self.inference = GraphEncoder(network.head.in_features + n_classes, 64, n_classes)
        self.observation = nn.Sequential(
            nn.Linear(n_classes, 64), nn.ReLU(), nn.Linear(64, n_classes)
        )

    def connect(self, network: Any) -> np.ndarray:
        """Link examples by their warmed-up features."""
        features = self.over_all(lambda batch: network(batch.instances).embedding)
        neighbors = self.neighbors_in(features)
        inputs = torch.cat([features, self.data.candidates], dim=1)
        self.inference.attach(normalized_adjacency(neighbors), inputs)
        return neighbors

    def enhance(self, network: Any, batch: Batch) -> tuple[Tensor, Tensor]:
        """Return the classifier's risk, plus the compatibility loss, minus the lower bound."""
        model, edges = self.estimator, self.inference.graph[batch.rows]
        # The graph has loops, so the nodes at the ends of these edges include the batch itself.
        nodes, ends = np.unique(edges.indices, return_inverse=True)
        own = send(nodes.searchsorted(batch.rows), batch.index.device)
        concentrations = functional.softplus(self.inference(nodes)) + 1e-4
        draws = draw_dirichlet(concentrations)
        alpha, drawn = concentrations[own], draws[own]

        logits = network(self.augmented(batch.instances)).logits
        risk = cross_entropy(
            logits.log_softmax(dim=1), restrict(drawn.detach().log(), batch.candidates)
        )
        expected_log = alpha.digamma() - alpha.sum(dim=1, keepdim=True).digamma()
        compatibility = cross_entropy(expected_log, restrict(logits.detach(), batch.candidates))
        observed = functional.binary_cross_entropy_with_logits(
            self.observation(drawn), batch.candidates.float(), reduction="none"
        )
        bound = (
            -observed.sum(dim=1)
            - model.graph_weight * self._graph_error(batch, edges, drawn, draws, ends)
            - dirichlet_divergence(alpha, model.prior_concentration)
        )
        self.move_weights(batch, restrict(alpha.log(), batch.candidates))
        return risk + model.compatibility_weight * compatibility - bound, logits

    def _graph_error(
        self, batch: Batch, edges: Any, drawn: Tensor, draws: Tensor, ends: np.ndarray
    ) -> Tensor:
        """Estimate each row's mean of ``(A - sigmoid(D D'))^2`` from its edges and the batch."""
        n, device, degrees = len(self.data), drawn.device, np.diff(edges.indptr)
        by_row = Segments(degrees, device)
        products = (by_row.spread(drawn) * draws[send(ends, device)]).sum(dim=1)
        within = edges[:, batch.rows]

        def mean_off_edges(rows: slice) -> Tensor:
            apart = send(within[rows].astype(bool).toarray() == 0, device)
            errors = (drawn[rows] @ drawn.T).sigmoid().square() * apart
            return errors.sum(dim=1) / apart.sum(dim=1).clamp(min=1)

        n_apart = send(n - degrees, device)
        on_edges = by_row.sum((1 - products.sigmoid()).square())
        return (on_edges + n_apart * in_row_chunks(mean_off_edges, len(batch))) / n


class _ProgramForm(_Enhancement):
    """A second classifier infers the posterior, and a decoder reconstructs the features."""

    beliefs: Tensor  # (n_samples, n_classes), the classifier's own from the last visit
    enhanced: Tensor  # (n_samples, n_classes), its targets

    def build(self, network: Any) -> None:
        """Create the inference model, a copy of the untrained classifier, and the decoder."""
        super().build(network)
        self.inference = copy.deepcopy(network)
        n_features = prod(self.settings.shape)
        width = min(n_features, 1024)
        layers = nn.Linear(self.settings.n_classes, width), nn.Linear(width, n_features)
        for layer in layers:
            nn.init.xavier_normal_(layer.weight)
            nn.init.constant_(layer.bias, 0.01)
        self.decoder = nn.Sequential(layers[0], nn.ReLU(), layers[1])
        self.register_buffer("beliefs", self.label_weights.clone())
        self.register_buffer("enhanced", self.label_weights.clone())

    def connect(self, network: Any) -> np.ndarray:
        """Link vectors as they are, and images by their warmed-up features."""
        if self.estimator.warm_inference:
            self.inference.encoder.load_state_dict(network.encoder.state_dict())
        self.beliefs.copy_(self.label_weights)
        self.enhanced.copy_(self.label_weights)
        encode = network.encoder if len(self.settings.shape) == 3 else nn.Identity()
        return self.neighbors_in(self.over_all(lambda batch: encode(batch.instances)))

    def enhance(self, network: Any, batch: Batch) -> tuple[Tensor, Tensor]:
        """Return the joint loss of the classifier, the inference model and the decoder."""
        model, candidates = self.estimator, batch.candidates
        inputs = self.augmented(batch.instances)
        logits, scores = network(inputs).logits, self.inference(inputs).logits
        log_posterior = scores.log_softmax(dim=1)
        allowed = torch.where(candidates, log_posterior, -torch.inf)
        alpha = (allowed - allowed.detach().logsumexp(dim=1, keepdim=True)).exp() + 0.01
        drawn, beliefs = draw_dirichlet(alpha), self.beliefs[batch.index]

        features = (self.decoder(drawn) - inputs.flatten(1)).square().mean(dim=1)
        labels = functional.binary_cross_entropy_with_logits(
            drawn, candidates.float(), reduction="none"
        )
        clipped = (scores / 4).clamp(max=4).exp().clamp(0.01, 30)
        losses = (
            model.reconstruction_weight * features
            + 0.01 * labels.mean(dim=1)
            + model.graph_weight * self._graph_error(batch, drawn)
            + model.kl_weight * dirichlet_divergence(clipped, 1.0)
            + model.compatibility_weight * cross_entropy(log_posterior, beliefs)
            + cross_entropy(logits.log_softmax(dim=1), self.enhanced[batch.index])
        )
        with torch.no_grad():
            share = model.enhancement_fraction
            self.enhanced[batch.index] = beliefs.lerp(restrict(drawn.log(), candidates), share)
            self.move_weights(batch, beliefs.lerp(restrict(alpha.log(), candidates), share))
            self.beliefs[batch.index] = restrict(logits, candidates)
        return losses, logits

    def _graph_error(self, batch: Batch, drawn: Tensor) -> Tensor:
        """Compare the batch's block of the graph with the similarities of its draws."""
        linked = torch.cat([self.get_buffer("neighbors")[batch.index], batch.index[:, None]], dim=1)

        def error(rows: slice) -> Tensor:
            block = (linked[rows, :, None] == batch.index).any(dim=1) / linked.shape[1]
            return ((drawn[rows] @ drawn.T).sigmoid().softmax(dim=1) - block).square().mean(dim=1)

        return in_row_chunks(error, len(batch))


def _either_form(estimator: "VALENClassifier", *parts: Any) -> Objective:
    return (_PaperForm if estimator.form == "paper" else _ProgramForm)(estimator, *parts)


@parameters
class VALENClassifier(BaseRowClassifier, BaseCandidateClassifier):
    """Recover a label distribution for each example variationally, and train on it.

    After a warm-up as in PRODEN, an inference model gives each example a Dirichlet posterior
    over label distributions. It must explain the candidates and a sparse neighbour graph, and
    agree with the classifier, which trains on draws from it. ``label_distributions_`` holds
    the posterior means, restricted to the candidates and blended by ``enhancement_fraction``.

    The defaults are ours: a hidden layer with dropout, and a short run of AdamW.
    :meth:`from_paper` gives a linear model and 500 epochs of SGD.

    Parameters
    ----------
    form : {"program", "paper"}, default="program"
        The authors' program differs from their paper. "paper" infers by graph convolution on
        the warmed-up features and the candidates. "program" infers with a second classifier,
        and also reconstructs the features.
    n_neighbors : int, default=3
        The neighbours of each example in the graph, or all other examples if there are fewer.
    warmup_fraction : float, default=0.2
        The share of the epochs, at least one, before the graph is built and inference starts.
    compatibility_weight : float, default=20.0
        The weight of the agreement between the posterior and the classifier.
    graph_weight : float, default=1.0
        The weight of the mean squared error of the reconstructed graph. The paper sums that
        error over each row, which is a weight of ``n_samples``.
    prior_concentration : float, default=0.01
        The parameter of the Dirichlet prior in the paper's form, which does not state it.
    kl_weight : float, default=0.01
        The weight of the divergence from the uniform prior in the program's form.
    reconstruction_weight : float, default=1.0
        The weight of the reconstructed features in the program's form. Its decoder is as wide
        as the features, up to 1,024.
    enhancement_fraction : float, default=1.0
        The share of the classifier's target that is the drawn distribution in the program's
        form. The rest is the classifier's own earlier belief.
    warm_inference : bool, default=False
        Whether the program's inference model takes over the warmed-up encoder, as the authors'
        does. Otherwise it starts untrained.
    {inherited parameters}

    Attributes
    ----------
    {inherited attributes}

    References
    ----------
    Xu, Qiao, Geng and Zhang, "Instance-dependent partial label learning", NeurIPS 2021.

    Examples
    --------
    >>> from sklearn.datasets import load_wine
    >>> from skmipl import VALENClassifier
    >>> from skmipl.datasets import make_candidates
    >>> X, y = load_wine(return_X_y=True)
    >>> candidates = make_candidates(y, "flip", q=0.3, random_state=0)
    >>> model = VALENClassifier(max_epochs=40, random_state=0)
    >>> model.fit(X[::2], candidates[::2]).score(X[1::2], y[1::2]) > 0.85
    True
    """

    form: str = "program"
    n_neighbors: int = 3
    warmup_fraction: float = 0.2
    compatibility_weight: float = 20.0
    graph_weight: float = 1.0
    prior_concentration: float = 0.01
    kl_weight: float = 0.01
    reconstruction_weight: float = 1.0
    enhancement_fraction: float = 1.0
    warm_inference: bool = False

    _objective: ClassVar = _either_form
    _rules: ClassVar = {
        "form": rule.one_of("program", "paper"),
        "n_neighbors": rule.POSITIVE_INT,
        "warmup_fraction": rule.PROBABILITY,
        "compatibility_weight": rule.NON_NEGATIVE,
        "graph_weight": rule.NON_NEGATIVE,
        "prior_concentration": rule.POSITIVE,
        "kl_weight": rule.NON_NEGATIVE,
        "reconstruction_weight": rule.NON_NEGATIVE,
        "enhancement_fraction": rule.PROBABILITY,
        "warm_inference": rule.BOOLEAN,
    }

    @classmethod
    def from_paper(cls, dataset: str, **overrides: Any) -> Self:
        """Return the estimator with its published settings.

        These are the settings of the authors' program. On images, its network is not included,
        and ``compatibility_weight`` is its 5 for instance-dependent candidates; pass 10 for uniform
        ones. Soccer Player and Yahoo! News change optimiser after the warm-up, which parameters
        cannot express.

        Parameters
        ----------
        dataset : str
            "Lost", "MSRCv2", "BirdSong", "MNIST", "FMNIST" or "KMNIST".
        **overrides : dict
            Parameters to set differently.

        Returns
        -------
        VALENClassifier
            An unfitted estimator.
        """
        settings = published("sgd", 0.01, 1e-4, max_epochs=510, warmup_fraction=10 / 510)
        settings |= {"form": "program", "enhancement_fraction": 1.0, "warm_inference": True}
        if real_set(dataset, (*REAL_SETS[:3], *_IMAGE_SETS)) in _IMAGE_SETS:
            settings |= {
                "reconstruction_weight": 0.01,
                "compatibility_weight": 5.0,
                "kl_weight": 0.1,
            }
        else:
            settings |= {"encoder": "linear", "batch_size": 100}
        return cls().set_params(**settings | overrides)
