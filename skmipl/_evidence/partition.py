"""Cut a space of unit vectors into many small cells, cheaply enough for millions of them."""

import numpy as np
from scipy import sparse
from sklearn.neighbors import NearestNeighbors


def unit(rows: np.ndarray) -> np.ndarray:
    """Scale each row to length 1."""
    return rows / np.sqrt(np.einsum("ij,ij->i", rows, rows) + 1e-12)[:, None]


def centres_of(points: np.ndarray, n_centres: int, rng: np.random.Generator) -> np.ndarray:
    """Run three passes of spherical k-means. Cells need to be small, and not optimal."""
    centres, rows = points[rng.permutation(len(points))[:n_centres]], np.arange(len(points))
    for _ in range(3):
        nearest = (points @ centres.T).argmax(axis=1)
        ones = np.ones(len(rows), points.dtype)
        members = sparse.csr_array((ones, (nearest, rows)), (len(centres), len(rows)))
        centres = unit(members @ points + 1e-6 * centres)
    return centres


class Partition:
    """Two levels of k-means, so that a point meets only about the root of the number of cells."""

    def __init__(self, sample: np.ndarray, n_cells: int, rng: np.random.Generator) -> None:
        self.regions = centres_of(sample[:: -(-len(sample) // 8000)], round(n_cells**0.5), rng)
        self.inner = [
            centres_of(sample[rows], max(1, n_cells * len(rows) // len(sample)), rng)
            if len(rows)
            else region[None]
            for region, rows in zip(self.regions, self._by_region(sample), strict=True)
        ]
        self.centres = np.concatenate(self.inner)

    def __call__(self, points: np.ndarray) -> np.ndarray:
        """Return the cell of each point."""
        cells, first = np.empty(len(points), np.int32), 0
        for centres, rows in zip(self.inner, self._by_region(points), strict=True):
            cells[rows] = first + (points[rows] @ centres.T).argmax(axis=1)
            first += len(centres)
        return cells

    def neighbours(self, n_neighbours: int) -> np.ndarray:
        """Return each cell's nearest cells, nearest first."""
        n_neighbours = min(n_neighbours, len(self.centres))
        search = NearestNeighbors(n_neighbors=n_neighbours, algorithm="brute")
        return search.fit(self.centres).kneighbors(self.centres, return_distance=False)

    def _by_region(self, points: np.ndarray) -> list[np.ndarray]:
        nearest = (points @ self.regions.T).argmax(axis=1)
        ends = np.bincount(nearest, minlength=len(self.regions)).cumsum()
        return np.split(nearest.argsort(kind="stable"), ends[:-1])
