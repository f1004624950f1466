"""First label weights, from regressions that predict each bag from all the others."""

import warnings
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy import sparse
from scipy.special import softmax
from sklearn.cluster import KMeans
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils.extmath import randomized_svd

from skmipl._core.classifier import TrainingSet
from skmipl._labels.calibration import class_shares, gain_over_shares
from skmipl._training.scaled_bags import ScaledBags
from skmipl._utils.ridge import KernelMap, LeaveOut, copies_of, disambiguate
from skmipl.bags._layout import first_rows

_MOST_INSTANCES = 256  # of one bag
_N_PROTOTYPES, _N_COMPONENTS, _N_SAMPLED, _N_LANDMARKS = 256, 64, 8000, 256
_TRUST = 0.6, 0.2  # the factors on the two experts, until the candidates say otherwise


@dataclass(frozen=True)
class Guess:
    """Label weights, and the nats by which their source beat the class shares on unseen bags."""

    weights: np.ndarray
    gain: float = np.nan  # if it was not measured
    scores: np.ndarray | None = None  # of unseen bags, by the part that looks at single instances


def leave_one_out_guess(data: ScaledBags, examples: TrainingSet, seed: int) -> Guess:
    """Return label weights that are as sharp as the candidates of unseen bags bear out."""
    histograms, mapped = data.once("features", lambda: _features(data, np.random.default_rng(seed)))
    experts = [(histograms, 3 * np.square(histograms).sum(axis=1).mean()), (mapped, 0.05)]
    weight = examples.sample_weight / examples.sample_weight.mean()
    shares = class_shares(examples.labels, weight, doubt=10)
    both = (_scores(*expert, examples, shares, seed) for expert in experts)
    scores, unseen = zip(*both, strict=True)
    gain, factors = gain_over_shares(np.array(unseen), examples.labels, weight, shares, _TRUST)
    logits = np.tensordot(factors[:-1], np.array(scores), 1) + factors[-1] * np.log(shares + 1e-6)
    with np.errstate(divide="ignore"):
        logits = logits + np.log(examples.labels.astype(float))
        return Guess(softmax(logits, axis=1), gain, unseen[0])


def _features(data: ScaledBags, rng: np.random.Generator) -> list[np.ndarray]:
    histograms, summaries = _describe(data.thinned(_MOST_INSTANCES, rng), rng)
    landmarks = summaries[rng.permutation(len(summaries))[:_N_LANDMARKS]]
    return [histograms, KernelMap.on(landmarks, 1.0)(summaries)]


def _scores(
    features: np.ndarray, penalty: float, examples: TrainingSet, shares: np.ndarray, seed: int
) -> tuple[np.ndarray, np.ndarray]:
    """Return each bag's scores when it alone is left out, and when its whole fold is.

    Over the rounds a bag's candidates return to it through its neighbours, so that even random
    ones seem predictable. Trust must be measured on bags that took no part.
    """
    weight = examples.sample_weight / examples.sample_weight.mean()
    groups = copies_of(examples.labels, examples.groups)
    units = np.arange(len(weight)) if groups is None else groups
    n_folds = 10 if len(units) < 300 else 5
    folds = np.random.default_rng(seed).permutation(units.max() + 1)[units] % n_folds

    def scores_with(weight: np.ndarray) -> np.ndarray:
        ridge = LeaveOut(features, weight, penalty, groups)
        return disambiguate(ridge, examples.labels, shares)[0]

    unseen = np.zeros(examples.labels.shape, np.float32)
    if not folds.any():
        return unseen, unseen
    for fold in np.unique(folds):
        unseen[folds == fold] = scores_with(weight * (folds != fold))[folds == fold]
    return scores_with(weight), unseen


def _describe(data: ScaledBags, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """Return how far each bag's count at each prototype is from chance, and its summary."""
    sample = data.sample(_N_SAMPLED, rng)
    project = _leading_components(sample, rng)
    points = project(sample)
    centres, scale = _prototypes(points, rng)
    counts, summaries = [], []
    for instances, sizes in data.runs(4096):
        nearness = project(instances) @ (8 / scale * centres.T)
        nearness -= 4 / scale * np.square(centres).sum(axis=1)
        nearness -= nearness.max(axis=1, keepdims=True)
        shares = np.exp(nearness.clip(min=-30))
        owners = sparse.csr_array(
            (1 / shares.sum(axis=1), np.arange(len(shares)), np.r_[0, sizes.cumsum()])
        )
        counts.append(owners @ shares)
        summaries.append(_summaries(instances, sizes))
    # Chance counts grow with the size of a bag, and their noise with its root.
    excess, sizes = np.concatenate(counts, dtype=np.float64), data.sizes[:, None]
    excess = (excess - sizes * excess.sum(axis=0) / sizes.sum()) / np.sqrt(sizes)
    table = np.concatenate(summaries, dtype=np.float64)
    table = (table - table.mean(axis=0)) / (table.std(axis=0) + 1e-3 * table.std() + 1e-9)
    return excess / np.sqrt(excess.std(axis=0) + 1e-6), table


def _summaries(instances: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    each = np.split(instances, first_rows(sizes)[1:])
    return np.array([np.concatenate([b.mean(0), b.std(0), b.max(0), b.min(0)]) for b in each])


def _prototypes(points: np.ndarray, rng: np.random.Generator) -> tuple[np.ndarray, float]:
    """Return centres, and the mean squared distance to the nearest."""
    start = points[rng.permutation(len(points))[: np.clip(len(points) // 4, 1, _N_PROTOTYPES)]]
    # Identical instances are no fault.
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        kmeans = KMeans(len(start), init=start, n_init=1, max_iter=5).fit(points)
    return kmeans.cluster_centers_, float(kmeans.inertia_) / len(points) + 1e-6


def _leading_components(
    sample: np.ndarray, rng: np.random.Generator
) -> Callable[[np.ndarray], np.ndarray]:
    """Keep narrow instances as they are, and half-whiten the leading components of wide ones."""
    mean = sample.mean(axis=0)
    if sample.shape[1] <= _N_COMPONENTS:
        return lambda rows: (rows - mean).clip(-10, 10)
    axes, lengths = principal_axes(sample, _N_COMPONENTS, rng)
    projection = axes / np.sqrt(lengths)
    return lambda rows: (rows - mean).clip(-10, 10) @ projection


def principal_axes(
    sample: np.ndarray, n_axes: int, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """Return the leading axes as columns, and the spread along each, kept clear of 0."""
    some = (sample[:: -(-len(sample) // 3000)] - sample.mean(axis=0)).clip(-10, 10)
    seed = int(rng.integers(2**31))
    _, lengths, axes = randomized_svd(some, min(n_axes, *some.shape), n_iter=3, random_state=seed)
    return axes.T, lengths + 1e-3 * lengths[0] + 1e-6
