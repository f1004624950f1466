"""Sparse neighbour graphs over the training examples."""

from typing import Any

import numpy as np
from scipy import sparse
from sklearn.neighbors import NearestNeighbors


def nearest_neighbors(table: Any, n_neighbors: int) -> np.ndarray:
    """Return each row's nearest other rows, or all of them if there are fewer."""
    if table.shape[0] < 2:
        raise ValueError("A neighbour graph needs at least 2 examples; got 1 sample.")
    search = NearestNeighbors(n_neighbors=min(n_neighbors, table.shape[0] - 1))
    return search.fit(table).kneighbors(return_distance=False)


def adjacency(
    neighbors: np.ndarray, weights: np.ndarray | None = None, n_nodes: int | None = None
) -> sparse.csr_array:
    """Return the directed graph in which each row points at its neighbours."""
    n, k = neighbors.shape
    values = np.ones(n * k) if weights is None else weights.flatten()
    return sparse.csr_array(
        (values, neighbors.flatten(), k * np.arange(n + 1)), shape=(n, n_nodes or n)
    )


def normalized_adjacency(neighbors: np.ndarray) -> sparse.csr_array:
    """Return ``D^-1/2 A D^-1/2`` of the undirected graph with a loop at every node."""
    directed = adjacency(neighbors)
    graph = (directed + directed.T + sparse.identity(len(neighbors))) > 0
    scale = sparse.diags(np.asarray(graph.sum(axis=1)).ravel() ** -0.5)
    return sparse.csr_array(scale @ graph @ scale)
