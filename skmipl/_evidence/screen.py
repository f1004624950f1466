"""Find, before any network, the few instances of large bags that may tell their class.

Space is cut into cells. A cell is enriched for a class if the bags that visit it have that
candidate more often than chance allows. Unusual instances, which would be lost among the others
in a cell, get cells of their own.
"""

import numpy as np
from scipy.special import softmax

from skmipl._core.classifier import TrainingSet
from skmipl._evidence.cell_counts import SCALES, CellCounts, count_cells
from skmipl._labels.calibration import BY_CHANCE, class_shares, gain_over_shares
from skmipl._training.leave_one_out import Guess, leave_one_out_guess
from skmipl._training.scaled_bags import ScaledBags
from skmipl.bags._layout import first_rows, highest_of_each

_GLANCE, _CLEAR_GAIN = 48, 10.0  # instances of a bag, and nats
_N_CONSULTED, _BY_CHANCE = 64, 2.5  # the best cells of a class, and a z-score that means nothing


def find_rare_evidence(
    data: ScaledBags, examples: TrainingSet, guess: Guess, seed: int
) -> tuple[Guess, np.ndarray] | None:
    """Return the result of ``screen``, unless a glance at each bag tells its class as well."""
    if "rare" in data.prepared:
        return screen(data, examples, seed) if data.prepared["rare"] else None
    if np.quantile(data.sizes, 0.75) < 2 * _GLANCE:
        return None
    glanced, labels = guess.gain, examples.labels
    possible = -np.log(labels @ class_shares(labels, examples.sample_weight)).sum()
    clear = np.clip(possible / 4, BY_CHANCE, _CLEAR_GAIN)  # a few bags cannot gain much
    if glanced > clear:
        glance = data.thinned(_GLANCE, np.random.default_rng(seed))
        glanced = leave_one_out_guess(glance, examples, seed).gain
        if glanced > possible / 2:
            return None
    screened, seeds = screen(data, examples, seed)
    # If nothing else says anything, very large bags are presumed to hide their evidence.
    hidden = guess.gain <= clear and np.median(data.sizes) >= 400
    better = screened.gain > max(2 * glanced + _CLEAR_GAIN / 2, 0.8 * guess.gain)
    return (screened, seeds) if hidden or better else None


def screen(data: ScaledBags, examples: TrainingSet, seed: int) -> tuple[Guess, np.ndarray]:
    """Return label weights, and the packed positions of some likely instances of each bag."""
    rng = np.random.default_rng(seed)
    counts = data.once("cell counts", lambda: count_cells(data, rng))
    excess = np.concatenate([count.excess for count in counts])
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
    return Guess(weights, gain, first), _choose_seeds(counts, z, weights, data.sizes, rng)


def screen_labels(data: ScaledBags, labels: np.ndarray, seed: int) -> np.ndarray:
    """Return the seeds of bags with several true labels. Those for absent labels teach too."""
    rng, labels = np.random.default_rng(seed), labels.astype(np.float32)
    counts = count_cells(data, rng)
    known = ~np.isnan(labels)
    labels = np.where(known, labels, np.nansum(labels, axis=0) / known.sum(axis=0).clip(1))
    z = _consult(np.concatenate([count.excess for count in counts]), labels)[1]
    return _choose_seeds(counts, z, labels.clip(0.1), data.sizes, rng)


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
    counts: list[CellCounts],
    z: np.ndarray,
    weights: np.ndarray,
    sizes: np.ndarray,
    rng: np.random.Generator,
) -> np.ndarray:
    """Take from each count the instances whose cells are enriched for a likely candidate."""
    taken, likely = np.zeros(sizes.sum(), bool), np.sqrt(weights, dtype=np.float32)
    ends = np.cumsum([len(count.excess) for count in counts])
    for count, own in zip(counts, np.split(z, ends[:-1]), strict=True):
        enriched = np.square(own.clip(min=0)).reshape(len(SCALES), -1, z.shape[1]).mean(axis=0)
        enriched /= enriched.max(axis=0).clip(min=12)
        by_bag = np.array([(enriched[:, row > 0] * row[row > 0]).max(axis=1) for row in likely])
        scores = 1e-3 * rng.random(len(taken), np.float32)
        promise = 1 + by_bag[np.arange(len(sizes)).repeat(count.sizes), count.cells]
        if count.places is None:
            scores += promise
        else:
            scores[first_rows(sizes).repeat(count.sizes) + count.places] += promise + count.oddness
        taken[highest_of_each(np.where(taken, -1, scores), sizes, count.n_seeds)] = True
    return np.flatnonzero(taken)
