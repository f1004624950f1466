"""PL-AGGD's two quadratic programs, solved by accelerated projected gradient on simplices."""

from collections.abc import Callable

import numpy as np
from scipy import sparse
from sklearn.utils import gen_batches

_MAX_STEPS, _TOLERANCE = 500, 1e-5


def project(values: np.ndarray) -> np.ndarray:
    """Return the nearest probability vector to each row. Entries of -inf get 0."""
    descending = -np.sort(-values, axis=1)
    thresholds = (descending.cumsum(axis=1) - 1) / np.arange(1, values.shape[1] + 1)
    return np.maximum(values - thresholds.max(axis=1, keepdims=True), 0)


def _minimize(descend: Callable[[np.ndarray], np.ndarray], start: np.ndarray) -> np.ndarray:
    """Repeat a gradient step and the projection, with Nesterov's extrapolation."""
    point = ahead = start
    for step in range(_MAX_STEPS):
        previous, point = point, project(descend(ahead))
        if np.abs(point - ahead).max() < _TOLERANCE:
            break
        ahead = point + step / (step + 3) * (point - previous)
    return point


def neighbor_grams(rows: np.ndarray, neighbors: np.ndarray) -> np.ndarray:
    """Return, for each row, the inner products of its differences from its neighbours."""
    grams = np.empty(neighbors.shape + neighbors.shape[1:])
    for some in gen_batches(len(rows), max(1, 2**21 // (neighbors.shape[1] * rows.shape[1]))):
        differences = rows[some, None] - rows[neighbors[some]]
        grams[some] = differences @ differences.transpose(0, 2, 1)
    return grams


def graph_step(grams: np.ndarray, start: np.ndarray) -> np.ndarray:
    """Minimise ``g' Q g`` over the simplex, for each of a stack of matrices Q."""
    # The simplex has no extent along the ones, so curvature there need not shorten the step.
    centring = np.eye(grams.shape[1]) - 1 / grams.shape[1]
    curvature = np.linalg.eigvalsh(centring @ grams @ centring)[:, -1:, None]
    floor = 1e-8 * np.trace(grams, axis1=1, axis2=2)[:, None, None] + np.finfo(float).tiny
    scaled = centring @ grams / (curvature + floor)
    return _minimize(lambda g: g - np.einsum("nij,nj->ni", scaled, g), start)


def confidence_step(
    graph: sparse.csr_array,
    candidates: np.ndarray,
    start: np.ndarray,
    outputs: np.ndarray | None = None,
    mu: float = 1.0,
) -> np.ndarray:
    """Minimise ``mu |F - G F|^2 + |F - outputs|^2`` over distributions on the candidates.

    Only the candidates are unknowns, so the cost does not grow with the number of classes.
    """
    rows, labels = np.nonzero(candidates)
    # Column u holds what unknown u adds to each entry of the residual F - G F.
    effect = sparse.csc_array(sparse.identity(len(candidates)) - graph)[:, rows].tocoo()
    entries = effect.row.astype(np.int64) * candidates.shape[1] + labels[effect.col]
    residual = sparse.csr_array(
        (effect.data, (np.unique(entries, return_inverse=True)[1], effect.col))
    )
    hessian, pull = mu * (residual.T @ residual), 0.0
    if outputs is not None:
        hessian, pull = hessian + sparse.identity(len(rows)), outputs[candidates]
    hessian = sparse.csr_array(hessian)
    # The absolute row sums bound the Hessian from above; each example takes its largest.
    filled = np.arange(candidates.sum(axis=1).max()) < candidates.sum(axis=1, keepdims=True)
    bounds = np.zeros(filled.shape)
    bounds[filled] = abs(hessian).sum(axis=1)
    rates = 1 / bounds.max(axis=1)[rows]

    def descend(packed: np.ndarray) -> np.ndarray:
        moved, values = np.full(filled.shape, -np.inf), packed[filled]
        moved[filled] = values - rates * (hessian @ values - pull)
        return moved

    packed, confidences = np.zeros(filled.shape), np.zeros(candidates.shape)
    packed[filled] = start[candidates]
    confidences[candidates] = _minimize(descend, packed)[filled]
    return confidences
