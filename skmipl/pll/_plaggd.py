"""PL-AGGD (Wang, Li and Zhang, KDD 2019)."""

from typing import Any, ClassVar, Self

import numpy as np
from scipy.special import softmax
from sklearn.preprocessing import normalize

from skmipl._core.classifier import TrainingSet
from skmipl._labels.parsing import uniform_weights
from skmipl._utils import rules as rule
from skmipl._utils.graph import adjacency, nearest_neighbors
from skmipl._utils.validation import make_rng
from skmipl.bags import Bags
from skmipl.base import parameters
from skmipl.pll._plaggd_ridge import KernelRidge, kernel_scores
from skmipl.pll._published import real_set
from skmipl.pll._simplex import confidence_step, graph_step, neighbor_grams, project
from skmipl.pll._table import TableClassifier


@parameters
class PLAGGDClassifier(TableClassifier):
    r"""Disambiguate along a neighbour graph that adapts, together with a kernel model.

    Label confidences :math:`F`, graph weights :math:`G` and a Gaussian kernel regressor with
    training outputs :math:`H` take turns to minimise

    .. math::

        \|H - F\|^2 + \mu \|F - GF\|^2 + \gamma \|X - GX\|^2 + \alpha \|W\|^2,

    where the rows of :math:`X` have unit length. The regressor's scores are not probabilities:
    ``predict_proba`` projects them onto the simplex, which keeps their order. Sample weights
    act on the regressor. Sparse X is made dense.

    The defaults are those of the authors' program, but standardise the features.

    Parameters
    ----------
    n_neighbors : int, default=10
        The neighbours of each example in the graph, or all other examples if there are fewer.
    mu : float, default=1.0
        The weight of the smoothness of the confidences along the graph.
    gamma : float, default=1.0
        The weight of the graph's reconstruction of the features.
    alpha : float, default=0.05
        The ridge penalty of the regressor.
    max_iter : int, default=10
        The number of rounds.
    max_exact_samples : int, default=5000
        Above this many examples the kernel has low rank, so that memory grows linearly.
    n_components : int, default=2000
        That rank: the number of examples sampled for the Nyström approximation.
    random_state : int, NumPy generator or None, default=None
        Seeds that sample.
    {inherited parameters}

    Attributes
    ----------
    {inherited attributes}
    n_iter_ : int
        The number of rounds run.

    References
    ----------
    Wang, Li and Zhang, "Adaptive graph guided disambiguation for partial label learning",
    KDD 2019.

    Examples
    --------
    >>> from sklearn.datasets import load_wine
    >>> from skmipl import PLAGGDClassifier
    >>> from skmipl.datasets import make_candidates
    >>> X, y = load_wine(return_X_y=True)
    >>> candidates = make_candidates(y, "flip", q=0.3, random_state=0)
    >>> model = PLAGGDClassifier().fit(X[::2], candidates[::2])
    >>> model.score(X[1::2], y[1::2]) > 0.85
    True
    """

    n_neighbors: int = 10
    mu: float = 1.0
    gamma: float = 1.0
    alpha: float = 0.05
    max_iter: int = 10
    max_exact_samples: int = 5000
    n_components: int = 2000
    random_state: rule.Seed = None

    _keeps_sparse: ClassVar = False
    _rules: ClassVar = {
        "n_neighbors": rule.POSITIVE_INT,
        "mu": rule.NON_NEGATIVE,
        "gamma": rule.NON_NEGATIVE,
        "alpha": rule.POSITIVE,
        "max_iter": rule.POSITIVE_INT,
        "max_exact_samples": rule.NON_NEGATIVE_INT,
        "n_components": rule.POSITIVE_INT,
        "random_state": rule.SEED,
    }

    def _fit(self, data: TrainingSet) -> np.ndarray:
        table, candidates = self._read_scaled(data.bags, reset=True), data.candidates
        sample = None
        if len(table) > self.max_exact_samples:
            sample = make_rng(self.random_state).permutation(len(table))[: self.n_components]
        ridge = KernelRidge(
            table, data.sample_weight / data.sample_weight.mean(), self.alpha, sample
        )
        directions = normalize(table if self.standardize else table + self._moments_[0])
        neighbors = nearest_neighbors(directions, self.n_neighbors)
        geometry = neighbor_grams(directions, neighbors)

        weights = graph_step(geometry, np.full(neighbors.shape, 1 / neighbors.shape[1]))
        graph = adjacency(neighbors, weights)
        confidences = confidence_step(graph, candidates, uniform_weights(candidates))
        for _ in range(self.max_iter):
            outputs = ridge.fit(confidences)
            grams = self.gamma * geometry + self.mu * neighbor_grams(confidences, neighbors)
            weights = graph_step(grams, weights)
            graph = adjacency(neighbors, weights)
            confidences = confidence_step(graph, candidates, confidences, outputs, self.mu)
        ridge.fit(confidences)
        self._regressor_, self.n_iter_ = ridge.state(), self.max_iter
        return confidences

    def _log_proba(self, bags: Bags) -> np.ndarray:
        scores = kernel_scores(self._read_scaled(bags), *self._regressor_)
        # A trace of softmax keeps the order of the classes that the projection sets to zero.
        return np.log(0.999 * project(scores) + 0.001 * softmax(scores, axis=1))

    @classmethod
    def from_paper(cls, dataset: str, **overrides: Any) -> Self:
        """Return the estimator with its published settings.

        The authors' program takes Lost unscaled. We do so for all sets but BirdSong, whose raw
        scales differ by orders of magnitude. The kernel is exact at any size.

        Parameters
        ----------
        dataset : str
            "Lost", "MSRCv2", "BirdSong", "Soccer Player" or "Yahoo! News".
        **overrides : dict
            Parameters to set differently.

        Returns
        -------
        PLAGGDClassifier
            An unfitted estimator.
        """
        standardize = real_set(dataset) == "BirdSong"
        return cls(standardize=standardize, max_exact_samples=10**9).set_params(**overrides)
