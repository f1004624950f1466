"""Ridge regression that predicts each row from the others, and disambiguates by it."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import linalg, sparse
from sklearn.metrics import euclidean_distances
from sklearn.utils import gen_batches

_N_ROUNDS = 8
_LARGEST_GROUP = 1000  # a larger one is left out in pieces, as the cost is cubic in its size


@dataclass(frozen=True)
class KernelMap:
    """Nyström features of a Gaussian kernel, which are exact if every row is a landmark."""

    landmarks: np.ndarray
    gamma: float
    projection: np.ndarray

    @classmethod
    def on(cls, landmarks: np.ndarray, gamma: float) -> "KernelMap":
        """Take ``gamma`` relative to the mean squared distance between the landmarks."""
        squares = euclidean_distances(landmarks, squared=True)
        gamma /= float(squares.mean()) or 1.0
        kernel = np.exp(-gamma * squares) + 1e-6 * np.eye(len(squares))
        factor = linalg.cholesky(kernel, overwrite_a=True)
        return cls(landmarks, gamma, linalg.lapack.dtrtri(factor)[0])

    def __call__(self, table: np.ndarray) -> np.ndarray:
        """Return the features, without holding the whole kernel."""
        features = np.empty((len(table), self.projection.shape[1]))
        for rows in gen_batches(len(table), 1024):
            squares = euclidean_distances(table[rows], self.landmarks, squared=True)
            features[rows] = np.exp(-self.gamma * squares) @ self.projection
        return features


class LeaveOut:
    """A weighted ridge regression, solved once for any sparse targets."""

    def __init__(
        self, features: np.ndarray, weight: np.ndarray, penalty: float, groups: Any = None
    ) -> None:
        shares = weight / weight.sum()
        self.centre = shares @ features
        features = features - self.centre
        weighted = features * weight[:, None]
        gram = features.T @ weighted + (penalty + 1e-6) * np.eye(features.shape[1])
        # The last column carries the intercept.
        self._solved = np.column_stack([weighted @ linalg.inv(gram), shares])
        features = np.column_stack([features, np.ones(len(features))])
        self._undo = _undoing(features, self._solved, groups)
        self._features = (self._undo @ features).astype(np.float32)

    def coefficients(self, targets: Any) -> np.ndarray:
        """Return a row for each centred feature, and one for the intercept."""
        return (targets.T @ self._solved).T

    def __call__(self, targets: Any) -> np.ndarray:
        """Return each row's prediction by all other rows, or by all other groups."""
        predictions = self._features @ self.coefficients(targets).astype(np.float32)
        own = (targets - self._undo @ targets).tocoo()
        predictions[own.row, own.col] += own.data
        return predictions


def _undoing(features: np.ndarray, solved: np.ndarray, groups: Any) -> Any:
    """Return the block-diagonal matrix that turns residuals into those of leaving groups out."""
    if groups is None:
        leverage = np.einsum("ij,ij->i", features, solved)
        return sparse.csr_array(sparse.diags(1 / np.maximum(1 - leverage, 1e-6)))
    order = np.argsort(groups, kind="stable")
    whole = np.split(order, np.flatnonzero(np.diff(groups[order])) + 1)
    pieces = [rows[part] for rows in whole for part in gen_batches(len(rows), _LARGEST_GROUP)]
    blocks = [
        np.linalg.inv((1 + 1e-6) * np.eye(len(r)) - features[r] @ solved[r].T) for r in pieces
    ]
    back = order.argsort()
    return sparse.csr_array(sparse.block_diag(blocks))[back][:, back]


def even_shares(labels: np.ndarray) -> Any:
    """Spread each row's weight over its labels, as a sparse matrix."""
    return sparse.csr_array(labels / labels.sum(axis=1, keepdims=True))


def disambiguate(ridge: LeaveOut, labels: Any, class_shares: np.ndarray) -> tuple[np.ndarray, Any]:
    """Let each round's left-out predictions share out the candidates for the next.

    Returns the last predictions, standardised for each class, and the shares that follow.
    """
    shares = even_shares(labels)
    odds = shares.data * class_shares[shares.indices]
    starts, sizes = shares.indptr[:-1], np.diff(shares.indptr)
    rows = np.arange(len(sizes)).repeat(sizes)
    for _ in range(_N_ROUNDS):
        scores = ridge(shares)
        # Left as they are, a class that gets ahead by chance would swallow the others.
        mean, spread = scores.mean(axis=0), scores.std(axis=0) + 1e-6
        chosen = (
            2.0 * (scores[rows, shares.indices] - mean[shares.indices]) / spread[shares.indices]
        )
        shares.data[:] = odds * np.exp(chosen - np.maximum.reduceat(chosen, starts)[rows])
        shares.data /= np.add.reduceat(shares.data, starts)[rows]
    return (scores - mean) / spread, shares


def copies_of(labels: np.ndarray, groups: np.ndarray | None) -> np.ndarray | None:
    """Give rows one number if they form a group with one set of labels. None if no rows do.

    Such rows, like the slides of a patient, would only confirm each other. Where the labels of a
    group differ, as in a hospital, each is further evidence.
    """
    if groups is None:
        return None
    _, firsts, group = np.unique(groups, return_index=True, return_inverse=True)
    varies = np.bincount(group, (labels != labels[firsts[group]]).any(axis=1)) > 0
    units = np.where(varies[group], np.arange(len(group)), firsts[group])
    distinct, numbered = np.unique(units, return_inverse=True)
    return numbered if len(distinct) < len(units) else None
