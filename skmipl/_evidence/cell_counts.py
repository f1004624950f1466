"""Count how often each bag visits each cell of the space, in one pass over the instances."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from skmipl._evidence.partition import Partition, centres_of, unit
from skmipl._training.leave_one_out import principal_axes
from skmipl._training.scaled_bags import ScaledBags
from skmipl.bags._layout import first_rows, highest_of_each, member_rows

_N_UNUSUAL, _N_USUAL_CENTRES = 48, 256  # the former for each bag
_CELL, _UNUSUAL_CELL, _MOST_CELLS = 120, 12, 6400  # the former two in instances
SCALES = 1, 4, 16  # a cell alone, and with its neighbours


@dataclass(frozen=True)
class _Lens:
    """One geometry of the instances, and how many seeds of a bag come from it."""

    n_axes: int
    whitening: float
    lift: float  # an added constant, by which the cosine also sees length
    n_seeds: int
    n_unusual_seeds: int


# The first finds classes that differ in the main directions, and the second in slight ones.
_LENSES = _Lens(48, 0.5, 0.7, 6, 4), _Lens(128, 1.0, 0.0, 4, 6)


@dataclass(frozen=True)
class CellCounts:
    """The cells of some instances of each bag, and how far each bag's visits are from chance."""

    sizes: np.ndarray  # (n_bags,), the instances that were counted
    cells: np.ndarray  # (n_counted,)
    excess: np.ndarray  # (n_scales * n_cells, n_bags), rows of about length 1
    n_seeds: int
    places: np.ndarray | None = None  # (n_counted,), within the bag, unless all were counted
    oddness: np.ndarray | None = None  # (n_counted,), of those

    def __getitem__(self, bags: np.ndarray) -> "CellCounts":
        rows = member_rows(first_rows(self.sizes)[bags], self.sizes[bags])
        excess = self.excess[:, bags] * (len(self.sizes) / len(bags)) ** 0.5
        unusual = () if self.places is None else (self.places[rows], self.oddness[rows])  # type: ignore[index]
        return CellCounts(self.sizes[bags], self.cells[rows], excess, self.n_seeds, *unusual)


def count_cells(data: ScaledBags, rng: np.random.Generator) -> list[CellCounts]:
    """Look at every instance once."""
    sample = data.sample(100_000, rng)
    # The scaling keeps the root of the features' relative spread. This restores the whole.
    mean, units = sample.mean(axis=0), sample.std(axis=0)
    units = (units / (units.max() or 1)).clip(min=0.1)
    axes, lengths = principal_axes(sample * units, _LENSES[-1].n_axes, rng)
    axes *= units[:, None]
    leading = (sample - mean) @ axes
    scales = [lengths[: lens.n_axes] ** -lens.whitening for lens in _LENSES]
    scales = [s / (np.linalg.norm(leading[:, : len(s)] * s, axis=1).mean() + 1e-9) for s in scales]

    def look(components: np.ndarray, which: int) -> np.ndarray:
        scaled = components[:, : len(scales[which])] * scales[which]
        return unit(np.pad(scaled, [(0, 0), (0, 1)], constant_values=_LENSES[which].lift))

    most = int(np.clip(2**21 // len(data.sizes), 512, _MOST_CELLS))  # a count is cells by bags
    n_cells = min(data.sizes.sum() // _CELL, len(sample) // 8, most) + 1
    views = range(len(_LENSES))
    partitions = [Partition(look(leading, view), n_cells, rng) for view in views]
    some = leading[:: -(-len(leading) // 8000)]
    usual = [centres_of(look(some, view), _N_USUAL_CENTRES, rng) for view in views]
    found: list[list[tuple[np.ndarray, ...]]] = [[] for _ in views]
    done = 0
    for instances, sizes in data.runs(2**14):
        components = (instances - mean) @ axes
        for view in views:
            points = look(components, view)
            distance = 1 - (usual[view] @ points.T).max(axis=0)
            if _LENSES[view].lift:  # undo the shrinking of long vectors, to come near Euclid's
                distance /= np.square(points[:, -1]) + 1e-12
            odd = highest_of_each(distance, sizes, _N_UNUSUAL)
            found[view].append((partitions[view](points), done + odd, points[odd], distance[odd]))
        done += len(instances)

    counts, n_odd = [], np.minimum(data.sizes, _N_UNUSUAL)
    for lens, partition, parts in zip(_LENSES, partitions, found, strict=True):
        cells, ids, points, distance = map(np.concatenate, zip(*parts, strict=True))
        excess = _excess(partition, cells, data.sizes)
        counts.append(CellCounts(data.sizes, cells, excess, lens.n_seeds))
        partition = Partition(points, min(len(points) // _UNUSUAL_CELL, most) + 1, rng)
        cells = partition(points)
        by_bag = np.split(distance, first_rows(n_odd)[1:])
        ranks = np.concatenate([(-own).argsort().argsort() for own in by_bag])
        places = ids - first_rows(data.sizes).repeat(n_odd)
        unusual = lens.n_unusual_seeds, places, 1.5 / (3 + ranks)
        counts.append(CellCounts(n_odd, cells, _excess(partition, cells, n_odd), *unusual))
    return counts


def _excess(partition: Partition, cells: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    """Count each bag in each cell, at every scale, less what its size would give."""
    layout = np.ones(len(cells), np.float32), cells, np.r_[0, sizes.cumsum()]
    counts = sparse.csr_array(layout, (len(sizes), len(partition.centres))).toarray().T.copy()
    nearby, total, levels = partition.neighbours(SCALES[-1]), np.zeros_like(counts), []
    for rank in range(SCALES[-1]):
        total += counts[nearby[:, rank]] if rank < nearby.shape[1] else 0
        if rank + 1 in SCALES:
            levels.append(total**0.75)  # a bag's many visits to one cell are not independent
    excess, expected = np.concatenate(levels), sizes.astype(np.float32) ** 0.75
    excess -= excess.sum(axis=1, keepdims=True) * expected / expected.sum()
    excess /= np.sqrt(expected)
    return excess / np.sqrt(np.square(excess).sum(axis=1, keepdims=True) + 2 / expected.mean())
