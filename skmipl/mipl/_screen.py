"""Find, before any network, the few instances of large bags that may tell their class.

Space is cut into cells. A cell is enriched for a class if the bags that visit it have that
candidate more often than chance allows. Unusual instances, which would be lost among the others
in a cell, get cells of their own.
"""

from dataclasses import dataclass

import numpy as np
from scipy import sparse
from scipy.special import softmax

from skmipl._training.batches import BagDataset
from skmipl._training.leave_one_out import Guess, leave_one_out_guess, principal_axes
from skmipl._utils.blending import class_shares, gain_over_shares
from skmipl.bags._layout import first_rows, highest_of_each
from skmipl.mipl._cells import Cells, centres_of, unit

_GLANCE, _CLEAR_GAIN = 48, 10.0  # instances of a bag, and nats
_N_UNUSUAL, _N_USUAL_CENTRES = 48, 256  # the former for each bag
_CELL, _UNUSUAL_CELL, _MOST_CELLS = 120, 12, 6400  # the former two in instances
_SCALES = 1, 4, 16  # a cell alone, and with its neighbours
_N_CONSULTED, _BY_CHANCE = 64, 2.5  # the best cells of a class, and a z-score that means nothing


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
class _Census:
    """Some instances, their cells, and how far each bag's visits are from chance."""

    ids: np.ndarray | slice
    cells: np.ndarray
    excess: np.ndarray  # (n_scales * n_cells, n_bags), rows of about length 1
    n_seeds: int
    oddness: np.ndarray | float


def find_rare_evidence(
    data: BagDataset, guess: Guess, seed: int
) -> tuple[Guess, np.ndarray] | None:
    """Return the result of ``screen``, unless a glance at each bag tells its class as well."""
    if np.quantile(data.sizes, 0.75) < 2 * _GLANCE:
        return None
    glanced = guess.gain
    if glanced > _CLEAR_GAIN:
        glanced = leave_one_out_guess(data.thinned(_GLANCE, np.random.default_rng(seed)), seed).gain
        labels = data.examples.labels
        if glanced > -np.log(labels @ class_shares(labels, data.examples.sample_weight)).sum() / 2:
            return None  # over half of what any expert could gain
    screened, seeds = screen(data, seed)
    # If nothing else says anything, very large bags are presumed to hide their evidence.
    hidden = guess.gain <= _CLEAR_GAIN and np.median(data.sizes) >= 400
    better = screened.gain > max(2 * glanced + _CLEAR_GAIN / 2, 0.8 * guess.gain)
    return (screened, seeds) if hidden or better else None


def screen(data: BagDataset, seed: int) -> tuple[Guess, np.ndarray]:
    """Return label weights, and the packed positions of some likely instances of each bag."""
    rng, examples = np.random.default_rng(seed), data.examples
    censuses = _take_censuses(data, rng)
    excess = np.concatenate([census.excess for census in censuses])
    labels, weight = examples.labels.astype(np.float32), examples.sample_weight
    first, _, strength = _consult(excess, labels)
    logits = np.where(labels > 0, 4 * strength * (first - strength), -30).clip(max=30)
    # A candidate counts for less where another one already explains the bag.
    odds = np.exp(logits, dtype=np.float64)
    scores, z, strength = _consult(excess, labels / (1 + odds.sum(axis=1, keepdims=True) - odds))
    with np.errstate(divide="ignore"):
        weights = softmax(4 * strength * (scores - strength) + np.log(labels), axis=1)
    shares = class_shares(labels, weight)
    gain, _ = gain_over_shares(first[None], labels, weight / weight.mean(), shares)
    return Guess(weights, gain), _choose_seeds(censuses, z, weights, data.sizes, rng)


def _take_censuses(data: BagDataset, rng: np.random.Generator) -> list[_Census]:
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

    most = int(np.clip(2**21 // len(data), 512, _MOST_CELLS))  # a census has cells times bags
    n_cells = min(data.sizes.sum() // _CELL, len(sample) // 8, most) + 1
    views = range(len(_LENSES))
    maps = [Cells(look(leading, view), n_cells, rng) for view in views]
    usual = [
        centres_of(look(leading[:: -(-len(leading) // 8000)], v), _N_USUAL_CENTRES, rng)
        for v in views
    ]
    found: list[list[tuple[np.ndarray, ...]]] = [[] for _ in views]
    done = 0
    for instances, sizes in data.on_host(2**14):
        components = (instances - mean) @ axes
        for view in views:
            points = look(components, view)
            distance = 1 - (usual[view] @ points.T).max(axis=0)
            if _LENSES[view].lift:  # undo the shrinking of long vectors, to come near Euclid's
                distance /= np.square(points[:, -1]) + 1e-12
            odd = highest_of_each(distance, sizes, _N_UNUSUAL)
            found[view].append((maps[view](points), done + odd, points[odd], distance[odd]))
        done += len(instances)

    censuses, n_odd = [], np.minimum(data.sizes, _N_UNUSUAL)
    for lens, cell_map, parts in zip(_LENSES, maps, found, strict=True):
        cells, ids, points, distance = map(np.concatenate, zip(*parts, strict=True))
        excess = _excess(cell_map, cells, data.sizes)
        censuses.append(_Census(slice(None), cells, excess, lens.n_seeds, 0.0))
        cell_map = Cells(points, min(len(points) // _UNUSUAL_CELL, most) + 1, rng)
        cells = cell_map(points)
        ranks = np.concatenate(
            [(-d).argsort().argsort() for d in np.split(distance, first_rows(n_odd)[1:])]
        )
        excess = _excess(cell_map, cells, n_odd)
        censuses.append(_Census(ids, cells, excess, lens.n_unusual_seeds, 1.5 / (3 + ranks)))
    return censuses


def _excess(cell_map: Cells, cells: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    """Count each bag in each cell, at every scale, less what its size would give."""
    layout = np.ones(len(cells), np.float32), cells, np.r_[0, sizes.cumsum()]
    counts = sparse.csr_array(layout, (len(sizes), len(cell_map.centres))).toarray().T.copy()
    nearby, total, levels = cell_map.neighbours(_SCALES[-1]), np.zeros_like(counts), []
    for rank in range(_SCALES[-1]):
        total += counts[nearby[:, rank]] if rank < nearby.shape[1] else 0
        if rank + 1 in _SCALES:
            levels.append(total**0.75)  # a bag's many visits to one cell are not independent
    excess, expected = np.concatenate(levels), sizes.astype(np.float32) ** 0.75
    excess -= excess.sum(axis=1, keepdims=True) * expected / expected.sum()
    excess /= np.sqrt(expected)
    return excess / np.sqrt(np.square(excess).sum(axis=1, keepdims=True) + 2 / expected.mean())


def _consult(excess: np.ndarray, targets: np.ndarray) -> tuple[np.ndarray, ...]:
    """Return each bag's class scores, the cells' z-scores, and how well each class is told."""
    targets = ((targets - targets.mean(axis=0)) / (targets.std(axis=0) + 1e-6)).astype(np.float32)
    z = excess @ targets
    z *= z >= z.max(axis=1, keepdims=True)  # a cell speaks for one class
    scores = np.empty_like(targets)
    for column, (own, target) in enumerate(zip(z.T, targets.T, strict=True)):
        best = np.argsort(-own)[:_N_CONSULTED]
        # A bag's own candidates are taken out of the z-scores by which it is judged.
        votes = (own[best, None] - excess[best] * target - _BY_CHANCE).clip(min=0) ** 3
        scores[:, column] = (votes * excess[best]).sum(axis=0) / (votes.sum(axis=0) + 5)
    scores /= scores.std(axis=0) + 1e-6
    return scores, z, (scores * targets).mean(axis=0).clip(min=0)


def _choose_seeds(
    censuses: list[_Census],
    z: np.ndarray,
    weights: np.ndarray,
    sizes: np.ndarray,
    rng: np.random.Generator,
) -> np.ndarray:
    """Take from each census the instances whose cells are enriched for a likely candidate."""
    taken, owners = np.zeros(sizes.sum(), bool), np.arange(len(sizes), dtype=np.int32).repeat(sizes)
    likely = np.sqrt(weights, dtype=np.float32)
    ends = np.cumsum([len(census.excess) for census in censuses])
    for census, own in zip(censuses, np.split(z, ends[:-1]), strict=True):
        enriched = np.square(own.clip(min=0)).reshape(len(_SCALES), -1, z.shape[1]).mean(axis=0)
        enriched /= enriched.max(axis=0).clip(min=12)
        by_bag = np.array([(enriched[:, row > 0] * row[row > 0]).max(axis=1) for row in likely])
        scores = 1e-3 * rng.random(len(taken), np.float32)
        scores[census.ids] += 1 + by_bag[owners[census.ids], census.cells] + census.oddness
        taken[highest_of_each(np.where(taken, -1, scores), sizes, census.n_seeds)] = True
    return np.flatnonzero(taken)
