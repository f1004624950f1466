"""How far a bag lies from the training bags, as a whole and by its instances.

The training data are kept only as prototypes. Each is the mean of several sources, so a stored
detector holds no instance and no bag, and there are few, so its cost per bag is bounded.
"""

import numpy as np
from sklearn.metrics import euclidean_distances, pairwise_distances_chunked
from sklearn.utils.extmath import randomized_svd

from skmipl.bags._bags import Bags
from skmipl.bags._layout import first_rows
from skmipl.bags._summaries import reduce_bags

Arrays = dict[str, np.ndarray]  # plain arrays, which any format can store

SOURCES = 3  # in each prototype
MOST_PROTOTYPES = 400


def map_summaries(summaries: np.ndarray, groups: np.ndarray, n_neighbors: int) -> Arrays:
    """Place the training bags in a space where no common factor, such as the stain, dominates."""
    chosen = _spread(len(summaries), SOURCES * MOST_PROTOTYPES)
    summaries, groups = summaries[chosen], groups[chosen]
    centre, scale = _centre_and_scale(summaries)
    scale[len(scale) // 2 :] /= 0.4  # spreads are noisier than means
    chart = _chart(summaries, centre, scale, min(128, len(chosen) // SOURCES + 1), 0.25)
    members = _gather(points := _place(chart, summaries), groups)
    prototypes = points[members].mean(axis=1)
    # A mean lies nearer to everything than its members do, unless its own error is added.
    errors = points[members].var(axis=1, ddof=1).sum(axis=1) / members.shape[1]
    distances = np.sqrt(euclidean_distances(points, prototypes, squared=True) + errors)
    if (is_own := _share_a_group(groups, groups[members])).all(axis=1).any():
        is_own[:] = False
    closest = np.sort(np.where(is_own, np.nan, distances), axis=1)[:, : min(3, n_neighbors)]
    spacing = np.nanmean(closest, axis=1)[members].mean(axis=1)
    return chart | {"points": prototypes.astype(np.float32), "errors": errors, "spacing": spacing}


def isolation(chart: Arrays, summaries: np.ndarray, n_neighbors: int) -> np.ndarray:
    """Compare each bag's distance from its neighbours with theirs, since density varies."""

    def closest(distances: np.ndarray, start: int) -> tuple[np.ndarray, np.ndarray]:
        distances = np.sqrt(distances**2 + chart["errors"])
        nearest = distances.argsort(axis=1, kind="stable")[:, :n_neighbors]
        own = np.take_along_axis(distances, nearest[:, :3], axis=1)
        return own.mean(axis=1), chart["spacing"][nearest].mean(axis=1)

    points = _place(chart, summaries), chart["points"]
    chunks = pairwise_distances_chunked(*points, reduce_func=closest, working_memory=32)
    own, theirs = map(np.concatenate, zip(*chunks, strict=True))
    floor = 0.01 * chart["spacing"].mean() + 1e-3  # for copies
    return np.log((own + floor) / (theirs + floor))


def map_instances(bags: Bags, groups: np.ndarray) -> tuple[Arrays, np.ndarray]:
    """Make prototypes of instances from bags throughout the set. Return their groups too."""
    chosen = _spread(len(bags), MOST_PROTOTYPES)
    most = SOURCES * MOST_PROTOTYPES // len(chosen)
    parts = [_some_of(block, most) for _, block in bags[chosen].blocks()]
    points, counts = map(np.concatenate, zip(*parts, strict=True))
    centre, scale = _centre_and_scale(points)
    # One scale for all, or a feature that is nearly constant in the sample would decide.
    # Whitening shows up noise, whose features do not vary together as real ones do.
    chart = _chart(points, centre, np.maximum(scale, np.median(scale)), len(points) // 30 + 1, 0.5)
    points, sources = _place(chart, points), groups[chosen].repeat(counts)
    members = _gather(points, sources)
    return chart | {"points": points[members].mean(axis=1).astype(np.float32)}, sources[members]


def measure(
    sample: Arrays, bags: Bags, held_out: tuple[np.ndarray, np.ndarray] | None = None
) -> tuple[np.ndarray, np.ndarray]:
    """Return each bag's summary, and how far its instances lie from the prototypes, in one pass.

    With the groups of the bags and of the prototypes, no bag is compared with its own group.
    """
    summaries, found, known = [], [], sample["points"].astype(float)
    lengths = np.square(known).sum(axis=1)
    for rows, block in bags.blocks(min(20_000, 2**22 // known.shape[1] + 1)):
        summaries.append(_dense(reduce_bags(block, "meanstd")).reshape(len(block), -1))
        points, counts = _some_of(block, 64)
        points = _place(sample, points)
        squares = lengths - 2 * points @ known.T
        if held_out is not None:
            is_own = _share_a_group(held_out[0][rows], held_out[1])
            squares[(is_own & ~is_own.all(axis=1, keepdims=True)).repeat(counts, axis=0)] = np.inf
        nearest = squares.min(axis=1) + np.einsum("ij,ij->i", points, points)
        found.append(np.add.reduceat(nearest, first_rows(counts)) / counts)
    strangeness = np.log(np.concatenate(found).clip(0) / known.shape[1] + 1e-3)
    return np.concatenate(summaries), strangeness


def _dense(table: np.ndarray) -> np.ndarray:
    return table.toarray() if hasattr(table, "toarray") else table


def _gather(points: np.ndarray, groups: np.ndarray) -> np.ndarray:
    """Deal the points into sets of near neighbours from different groups, using none twice."""
    distances, is_free, sets = euclidean_distances(points), np.ones(len(points), bool), []
    # Those in dense places go first, or the outliers would take their neighbours away.
    for anchor in np.partition(distances, SOURCES - 1)[:, SOURCES - 1].argsort(kind="stable"):
        if not is_free[anchor]:
            continue
        offers, members = np.where(is_free, distances[anchor], np.inf), [anchor]
        while len(members) < SOURCES:
            offers[groups == groups[members[-1]]] = np.inf
            members.append(offers.argmin())
        if np.isfinite(offers[members[-1]]):
            is_free[members] = False
            sets.append(members)
    return np.array(sets or [list(range(len(points)))])  # one group may fill a whole sample


def _share_a_group(groups: np.ndarray, sources: np.ndarray) -> np.ndarray:
    return (groups[:, None, None] == sources).any(axis=2)


def _spread(count: int, most: int) -> np.ndarray:
    return np.linspace(0, count - 1, min(count, most)).round().astype(int)


def _some_of(bags: Bags, most: int) -> tuple[np.ndarray, np.ndarray]:
    """Choose instances by their lengths, so that their order does not matter, and count them."""
    flat, sizes = bags.pack().reshape(bags.n_instances, -1), bags.sizes
    if (counts := sizes.clip(max=most)).sum() < len(flat):
        lengths = np.einsum("ij,ij->i", flat, flat, dtype=float)
        order = np.lexsort([lengths, np.arange(len(bags)).repeat(sizes)])
        bag = np.arange(len(bags)).repeat(counts)
        place = (np.arange(len(bag)) - first_rows(counts)[bag] + 0.5) * sizes[bag] / counts[bag]
        flat = flat[order[first_rows(sizes)[bag] + place.astype(int)]]
    return flat.astype(float), counts


def _centre_and_scale(rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    scale = rows.std(axis=0) * (np.ptp(rows, axis=0) > 0)  # rounding is no spread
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
