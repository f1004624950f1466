"""PL-KNN (Hüllermeier and Beringer, 2006)."""

from typing import Any, ClassVar, Self

import numpy as np
from sklearn.metrics import pairwise_distances_chunked
from sklearn.utils.extmath import row_norms

from skmipl._core.classifier import TrainingSet
from skmipl._utils import rules as rule
from skmipl._utils.graph import adjacency
from skmipl.bags import Bags
from skmipl.base import parameters
from skmipl.pll._published import real_set
from skmipl.pll._table import TableClassifier


def _nearest(queries: Any, table: Any, k: int) -> tuple[np.ndarray, np.ndarray]:
    """Return distances and rows of the k nearest. Without queries, of each row's k others."""
    unit = 1e-10 * np.median(row_norms(table, squared=True)) or 1e-20

    def select(squares: np.ndarray, start: int) -> tuple[np.ndarray, np.ndarray]:
        # Rounding errors depend on the other queries, and must not decide between equals.
        squares = np.rint(squares / unit)
        if queries is None:
            np.fill_diagonal(squares[:, start:], np.inf)
        nearest = squares.argpartition(k - 1, axis=1)[:, :k].copy()
        return np.sqrt(unit * np.take_along_axis(squares, nearest, axis=1)), nearest

    chunks = pairwise_distances_chunked(
        table if queries is None else queries,
        table,
        reduce_func=select,
        working_memory=64,
        squared=True,
    )
    distances, rows = zip(*chunks, strict=True)
    return np.concatenate(distances), np.concatenate(rows)


@parameters
class PLKNNClassifier(TableClassifier):
    """Let the nearest training examples vote for all of their candidates.

    A neighbour at distance ``d`` has the vote ``1 - d / sum(distances)``, times its sample
    weight. The probabilities are the shares of the votes.

    By default 15 neighbours vote, which outvotes false candidates better than the customary
    ten of :meth:`from_paper`.

    Parameters
    ----------
    n_neighbors : int, default=15
        The number of voters, or all training examples if there are fewer.
    {inherited parameters}

    Attributes
    ----------
    {inherited attributes}

    References
    ----------
    Hüllermeier and Beringer, "Learning from ambiguously labeled examples", Intelligent Data
    Analysis, 2006.

    Examples
    --------
    >>> from sklearn.datasets import load_wine
    >>> from skmipl import PLKNNClassifier
    >>> from skmipl.datasets import make_candidates
    >>> X, y = load_wine(return_X_y=True)
    >>> candidates = make_candidates(y, "flip", q=0.3, random_state=0)
    >>> model = PLKNNClassifier().fit(X[::2], candidates[::2])
    >>> model.score(X[1::2], y[1::2]) > 0.85
    True
    """

    n_neighbors: int = 15

    _takes_weights: ClassVar = True
    _rules: ClassVar = {"n_neighbors": rule.POSITIVE_INT}

    def _fit(self, data: TrainingSet) -> np.ndarray:
        self._table_ = self._read_scaled(data.bags, reset=True)
        self._ballots_ = data.labels * data.sample_weight[:, None]
        # An example does not vote on itself.
        votes = self._votes(None, len(data.bags) - 1) if len(data.bags) > 1 else 1.0
        return votes * data.labels

    def _log_proba(self, bags: Bags) -> np.ndarray:
        votes = self._votes(self._read_scaled(bags), len(self._ballots_))
        with np.errstate(divide="ignore"):
            return np.log(votes / votes.sum(axis=1, keepdims=True))

    def _votes(self, table: Any, n_voters: int) -> np.ndarray:
        k = min(self.n_neighbors, n_voters)
        distances, voters = _nearest(table, self._table_, k)
        totals = distances.sum(axis=1, keepdims=True)
        shares = np.divide(
            distances, totals, out=np.zeros_like(distances), where=(totals > 0) & (k > 1)
        )
        return adjacency(voters, 1 - shares, len(self._ballots_)) @ self._ballots_

    @classmethod
    def from_paper(cls, dataset: str | None = None, **overrides: Any) -> Self:
        """Return the estimator with its published settings.

        The comparisons in the literature do not say how they scale the features. We
        standardise them, which reproduces their figures; raw features score higher on Lost.

        Parameters
        ----------
        dataset : str, default=None
            "Lost", "MSRCv2" and so on. The settings are the same for all.
        **overrides : dict
            Parameters to set differently.

        Returns
        -------
        PLKNNClassifier
            An unfitted estimator.
        """
        if dataset is not None:
            real_set(dataset)
        return cls(n_neighbors=10).set_params(**overrides)
