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


def landmarks_among(table: np.ndarray, most: int, rng: Any, sizes: Any = None) -> np.ndarray:
    """Return random rows. A stored model keeps these, so none may give an instance away.

    The summary of a bag of one or two instances would, so it is mixed with the nearest other row.
    """
    some = rng.permutation(len(table))[:most]
    landmarks = table[some]
    if sizes is not None and len(raw := np.flatnonzero(sizes[some] <= 2)):
        squares = euclidean_distances(landmarks[raw], landmarks, squared=True)
        squares[squares <= 1e-9 * squares.max()] = np.inf
        own = rng.uniform(0.55, 0.75, (len(raw), 1))
        landmarks[raw] = own * landmarks[raw] + (1 - own) * landmarks[squares.argmin(axis=1)]
    return landmarks


class LeaveOut:
    """A weighted ridge regression in the precision of its features, solved once for any targets."""

    def __init__(
        self, features: np.ndarray, weight: np.ndarray, penalty: float, groups: Any = None
    ) -> None:
        self._weight, self._shares = (
            w.astype(features.dtype) for w in (weight, weight / weight.sum())
        )
        self._centre, self._penalty = self._shares @ features, penalty
        self._centred, root = features - self._centre, np.sqrt(self._weight)[:, None]
        self._gram = (weighted := self._centred * root).T @ weighted
        self._factor = self._factorise(penalty)
        # The hat matrix is the product of these with their weighted selves. Ones are the intercept.
        halves = linalg.solve_triangular(
            self._factor, self._centred.T, lower=True, check_finite=False
        )
        self._halves = np.column_stack([halves.T, np.full_like(root, weight.sum() ** -0.5)])
        self._undo = _undoing(self._halves, self._halves * self._weight[:, None], groups)

    def _factorise(self, penalty: float) -> np.ndarray:
        rounding = 10 * np.finfo(self._gram.dtype).eps * self._gram.trace()
        gram = self._gram.copy()
        gram.flat[:: len(gram) + 1] += penalty + 1e-6 + rounding
        return linalg.cholesky(gram, lower=True, overwrite_a=True, check_finite=False)

    def solve(self, targets: Any, penalty: float | None = None) -> np.ndarray:
        """Return a row of coefficients for each feature, and one for the intercept."""
        targets = self._dense(targets)
        factor = self._factor if penalty in (None, self._penalty) else self._factorise(penalty)
        products = self._centred.T @ (targets * self._weight[:, None])
        slopes = linalg.cho_solve((factor, True), products, check_finite=False)
        return np.vstack([slopes, self._shares @ targets - self._centre @ slopes])

    def __call__(self, targets: Any) -> np.ndarray:
        """Return each row's prediction by all other rows, or by all other groups."""
        targets = self._dense(targets)
        fitted = self._halves @ (self._halves.T @ (targets * self._weight[:, None]))
        return targets - self._undo @ (targets - fitted)

    def _dense(self, targets: Any) -> np.ndarray:
        return (targets.toarray() if sparse.issparse(targets) else targets).astype(self._gram.dtype)


def _undoing(features: np.ndarray, solved: np.ndarray, groups: Any) -> Any:
    """Return the block-diagonal matrix that turns residuals into those of leaving groups out."""
    if groups is None:
        leverage = np.einsum("ij,ij->i", features, solved)
        return sparse.csr_array(sparse.diags(1 / np.maximum(1 - leverage, 1e-6)))
    order = np.argsort(groups, kind="stable")
    places = np.arange(len(order)) - groups[order].searchsorted(groups[order])
    starts = np.flatnonzero(places % _LARGEST_GROUP == 0)
    sizes, entries = np.diff(starts, append=len(order)), []
    for size in np.unique(sizes):
        rows = order[starts[sizes == size, None] + np.arange(size)]
        blocks = np.linalg.inv(
            (1 + 1e-6) * np.eye(size) - features[rows] @ solved[rows].swapaxes(1, 2)
        )
        entries.append(
            [part.ravel() for part in np.broadcast_arrays(blocks, rows[..., None], rows[:, None])]
        )
    values, *where = map(np.concatenate, zip(*entries, strict=True))
    return sparse.csr_array((values, where))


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
