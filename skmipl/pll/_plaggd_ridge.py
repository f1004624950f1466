"""Gaussian kernel ridge regression with a free bias, factorised once for many targets."""

import numpy as np
from scipy.linalg import cho_factor, cho_solve, eigh
from sklearn.metrics import euclidean_distances
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.utils import gen_batches

_CHUNK = 1024


def kernel_scores(
    table: np.ndarray, landmarks: np.ndarray, gamma: float, weights: np.ndarray, bias: np.ndarray
) -> np.ndarray:
    """Return ``k(table, landmarks) @ weights + bias``, without holding the whole kernel."""
    scores = np.empty((len(table), weights.shape[1]))
    for some in gen_batches(len(table), _CHUNK):
        scores[some] = rbf_kernel(table[some], landmarks, gamma) @ weights + bias
    return scores


class KernelRidge:
    """The width of the kernel is the mean distance between examples.

    With ``sample``, the kernel is the Nyström approximation on those rows.
    """

    def __init__(
        self, table: np.ndarray, weight: np.ndarray, alpha: float, sample: np.ndarray | None
    ) -> None:
        self.landmarks = table if sample is None else table[sample]
        self.weight, self.alpha, self.exact = weight[:, None], alpha, sample is None
        kernel = euclidean_distances(self.landmarks)
        width = kernel.sum() / max(1, len(kernel) * (len(kernel) - 1))
        self.gamma = 0.5 / (width or 1.0) ** 2
        kernel **= 2
        kernel *= -self.gamma
        np.exp(kernel, out=kernel)
        if self.exact:
            system = kernel
            system[np.diag_indices_from(system)] += alpha / weight
        else:
            values, vectors = eigh(kernel, overwrite_a=True)
            kept = values > 1e-10 * values[-1]
            self.whitening = vectors[:, kept] / np.sqrt(values[kept])
            self.features = kernel_scores(
                table, self.landmarks, self.gamma, self.whitening, np.zeros(1)
            )
            self.centre = weight @ self.features / weight.sum()
            self.features -= self.centre
            self.features *= np.sqrt(self.weight)
            system = self.features.T @ self.features + alpha * np.eye(kept.sum())
        self.factor = cho_factor(
            system.T, overwrite_a=True
        )  # transposed, so that nothing is copied

    def fit(self, targets: np.ndarray) -> np.ndarray:
        """Regress on the targets, and return the outputs on the training examples."""
        if self.exact:
            solved = cho_solve(
                self.factor, np.c_[np.ones(len(targets)), targets], check_finite=False
            )
            self.bias = solved[:, 1:].sum(axis=0) / solved[:, 0].sum()
            self.dual = solved[:, 1:] - solved[:, :1] * self.bias
            return targets - self.alpha / self.weight * self.dual
        root, mean = np.sqrt(self.weight), np.average(targets, axis=0, weights=self.weight[:, 0])
        slopes = cho_solve(self.factor, self.features.T @ (root * targets))
        self.dual, self.bias = self.whitening @ slopes, mean - self.centre @ slopes
        return self.features @ slopes / root + mean

    def state(self) -> tuple[np.ndarray, float, np.ndarray, np.ndarray]:
        """Return the arguments that :func:`kernel_scores` needs after the table."""
        return self.landmarks, float(self.gamma), self.dual, self.bias
