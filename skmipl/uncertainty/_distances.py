"""How far a bag lies from the training bags, as a whole and by its instances."""

import numpy as np
from sklearn.metrics import pairwise_distances_chunked
from sklearn.utils.extmath import randomized_svd

from skmipl.bags._bags import Bags
from skmipl.bags._rows import reduce_packed

Arrays = dict[str, np.ndarray]  # plain arrays, which any format can store


def summarise(bags: Bags) -> np.ndarray:
    """Return the means and standard deviations of each bag."""
    parts = (reduce_packed(bag, np.array([len(bag)]), "meanstd").ravel() for bag in bags)
    return np.array(list(parts))


def map_summaries(summaries: np.ndarray, groups: np.ndarray, n_neighbors: int) -> Arrays:
    """Place the training bags in a space where no common factor, such as the stain, dominates."""
    centre, scale = _centre_and_scale(summaries)
    scale[len(scale) // 2 :] /= 0.4  # spreads are noisier than means
    chart = _chart(summaries, centre, scale, 128, 0.25)
    points = _place(chart, summaries)
    distances = _nearest(points, points, n_neighbors, groups)[0]
    return chart | {"points": points.astype(np.float32), "spacing": distances[:, :3].mean(axis=1)}


def isolation(chart: Arrays, summaries: np.ndarray, n_neighbors: int) -> np.ndarray:
    """Compare each bag's distance from its neighbours with theirs, since density varies."""
    distances, nearest = _nearest(_place(chart, summaries), chart["points"], n_neighbors)
    floor = 0.01 * chart["spacing"].mean() + 1e-3  # for copies
    theirs = chart["spacing"][nearest].mean(axis=1)
    return np.log((distances[:, :3].mean(axis=1) + floor) / (theirs + floor))


def sample_instances(bags: Bags, groups: np.ndarray) -> Arrays:
    """Keep about a thousand instances, from bags throughout the set."""
    chosen = _spread(len(bags), 1000)
    parts = [_some_of(bag, 1000 // len(chosen)) for bag in bags[chosen]]
    centre, scale = _centre_and_scale(points := np.concatenate(parts))
    # One scale for all, or a feature that is nearly constant in the sample would decide.
    # Whitening shows up noise, whose features do not vary together as real ones do.
    chart = _chart(points, centre, np.maximum(scale, np.median(scale)), len(points) // 30 + 1, 0.5)
    owners = groups[chosen].repeat(list(map(len, parts)))
    return chart | {"points": _place(chart, points).astype(np.float32), "groups": owners}


def strangeness(sample: Arrays, bags: Bags, groups: np.ndarray | None = None) -> np.ndarray:
    """Return how far each bag's instances lie from the sample, without those of its own group."""
    found, known = [], sample["points"].astype(float)
    lengths = np.square(known).sum(axis=1)
    for row, bag in enumerate(bags):
        points = _place(sample, _some_of(bag, 64))
        squares = lengths - 2 * points @ known.T
        if groups is not None:
            squares[:, sample["groups"] == groups[row]] = np.inf
        found.append(np.mean(squares.min(axis=1) + np.square(points).sum(axis=1)))
    return np.log(np.maximum(found, 0) / sample["points"].shape[1] + 1e-3)


def _spread(count: int, most: int) -> np.ndarray:
    return np.linspace(0, count - 1, min(count, most)).round().astype(int)


def _some_of(bag: np.ndarray, most: int) -> np.ndarray:
    """Choose instances by their lengths, so that their order does not matter."""
    flat = bag.reshape(len(bag), -1)
    order = np.einsum("ij,ij->i", flat, flat, dtype=float).argsort(kind="stable")
    count = min(len(bag), most)
    return flat[order[((np.arange(count) + 0.5) * len(bag) / count).astype(int)]].astype(float)


def _centre_and_scale(rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    scale = rows.std(axis=0)
    typical = np.median(scale[scale > 0]) if scale.any() else 1
    return rows.mean(axis=0), np.where(scale > 1e-6 * typical, scale, typical)


def _chart(
    rows: np.ndarray, centre: np.ndarray, scale: np.ndarray, n_axes: int, power: float
) -> Arrays:
    """Find the main directions, and shrink each by a power of its variance."""
    points = (rows - centre) / scale
    _, singular, axes = randomized_svd(points, min(n_axes, *points.shape), random_state=0)
    shrink = 1 - (0.1 / (singular**2 / len(points) + 0.1)) ** power
    return {"centre": centre, "scale": scale, "axes": axes, "shrink": shrink}


def _place(chart: Arrays, rows: np.ndarray) -> np.ndarray:
    points = (rows - chart["centre"]) / chart["scale"]
    return points - (points @ chart["axes"].T * chart["shrink"]) @ chart["axes"]


def _nearest(
    points: np.ndarray, among: np.ndarray, count: int, groups: np.ndarray | None = None
) -> tuple[np.ndarray, np.ndarray]:
    """Return the distances and numbers of the nearest points. With groups, of other groups."""
    if groups is not None:
        count = min(count, len(among) - np.bincount(groups).max())

    def closest(distances: np.ndarray, start: int) -> tuple[np.ndarray, np.ndarray]:
        if groups is not None:
            distances[groups[start : start + len(distances), None] == groups] = np.inf
        nearest = distances.argsort(axis=1, kind="stable")[:, :count].copy()
        return np.take_along_axis(distances, nearest, axis=1), nearest

    chunks = pairwise_distances_chunked(points, among, reduce_func=closest, working_memory=32)
    distances, nearest = map(np.concatenate, zip(*chunks, strict=True))
    return distances, nearest
