"""First label weights, from leave-one-out regression on histograms of prototypes."""

from collections.abc import Callable
from math import prod
from typing import Any

import numpy as np
from scipy import linalg, sparse
from scipy.special import softmax
from sklearn import config_context
from sklearn.cluster import MiniBatchKMeans
from sklearn.preprocessing import QuantileTransformer
from sklearn.utils.extmath import randomized_svd

from skmipl._core.classifier import TrainingSet
from skmipl._core.groups import number_groups
from skmipl._training.calibration import best_sharpness
from skmipl.bags import Bags
from skmipl.bags._layout import chunk_size
from skmipl.bags._rows import instances_of

_N_PROTOTYPES, _N_COMPONENTS, _N_SAMPLED = 256, 64, 8000
_N_ROUNDS, _N_FOLDS = 10, 10
_PENALTY = 3.0  # relative to the mean squared length of a histogram

Representation = Callable[[np.ndarray], np.ndarray]


def leave_one_out_weights(data: TrainingSet, images: bool, seed: int) -> np.ndarray:
    """Return label weights that are as sharp as the candidates of unseen bags bear out."""
    rng = np.random.RandomState(seed)
    with config_context(transform_output="default"):
        histograms = prototype_histograms(data.bags, images, rng)
    weight = data.sample_weight / data.sample_weight.mean()
    # Over the rounds a bag's candidates return to it through its neighbours, so that even random
    # ones seem predictable. Trust is measured on bags that took no part.
    groups = np.arange(len(weight)) if data.groups is None else number_groups(data.groups)
    folds = rng.permutation(groups.max() + 1)[groups] % _N_FOLDS
    unseen = np.zeros(data.candidates.shape)
    for fold in np.unique(folds) if folds.any() else ():
        scores = _disambiguate(histograms, data.candidates, weight * (folds != fold))
        unseen[folds == fold] = scores[folds == fold]
    trust = best_sharpness(unseen, data.candidates, weight, np.linspace(0, 3, 31))
    # Leaving out one bag would let the rest of its group speak for it.
    scores = _disambiguate(histograms, data.candidates, weight) if data.groups is None else unseen
    return _on_candidates(trust * scores, data.candidates)


def _disambiguate(histograms: np.ndarray, candidates: np.ndarray, weight: np.ndarray) -> np.ndarray:
    """Return standardised class scores, each round learning from the shares of the last."""
    predict, shares = (
        leave_one_out_ridge(histograms, weight),
        sparse.csr_array(candidates, dtype=float),
    )
    starts, sizes = shares.indptr[:-1], np.diff(shares.indptr)
    rows = np.arange(len(sizes)).repeat(sizes)
    for _ in range(_N_ROUNDS):
        shares.data /= np.add.reduceat(shares.data, starts)[rows]
        scores = predict(shares)
        spread = scores.std(axis=0) + 1e-6
        chosen = 2 * scores[rows, shares.indices] / spread[shares.indices]
        shares.data[:] = np.exp(chosen - np.maximum.reduceat(chosen, starts)[rows])
    return scores / spread


def leave_one_out_ridge(features: np.ndarray, weight: np.ndarray) -> Callable[[Any], np.ndarray]:
    """Return a function from sparse targets to each row's prediction by all the other rows."""
    weighted = features * weight[:, None]
    gram = features.T @ weighted
    penalty = _PENALTY * np.trace(gram) / len(features) + 1e-6
    solved = weighted @ linalg.inv(gram + penalty * np.eye(len(gram)))
    leverage = np.einsum("ij,ij->i", features, solved)
    # The last column of each carries the mean of the targets, which are not centred.
    mean = weight / weight.sum()
    to_coefficients = np.column_stack([solved - np.outer(mean, solved.sum(axis=0)), mean])
    to_scores = (np.column_stack([features, leverage]) / (1 - leverage[:, None])).astype(np.float32)

    def predict(targets: Any) -> np.ndarray:
        scores = to_scores @ (targets.T @ to_coefficients).astype(np.float32).T
        own = targets.tocoo()
        scores[own.row, own.col] -= own.data * (leverage / (1 - leverage))[own.row]
        return scores

    return predict


def prototype_histograms(bags: Bags, images: bool, rng: np.random.RandomState) -> np.ndarray:
    """Return how far each bag's count at each prototype is from chance."""
    instances = instances_of(bags)
    n_sampled = min(_N_SAMPLED, max(2**23 // prod(bags.instance_shape), 2 * _N_PROTOTYPES))
    sample = _flat(instances[np.sort(rng.permutation(len(instances))[:n_sampled])].pack())
    represent = _fit_representation(sample, images, rng)
    points = represent(sample)
    n_prototypes = min(_N_PROTOTYPES, max(1, len(points) // 4))
    kmeans = MiniBatchKMeans(n_prototypes, init="random", n_init=1, max_iter=10, random_state=rng)
    scale = kmeans.fit(points).inertia_ / len(points) + 1e-6

    centres = kmeans.cluster_centers_
    if 5 * len(sample) < len(instances):
        centres = np.concatenate([centres, _rare_prototypes(bags, represent, kmeans, rng)])

    counts, start = np.zeros((len(bags), len(centres))), 0
    owner = np.arange(len(bags)).repeat(bags.sizes)
    for chunk in bags.chunks(min(4096, chunk_size(bags.instance_shape))):
        nearness = 2 * represent(_flat(chunk)) @ centres.T - np.square(centres).sum(axis=1)
        nearness -= nearness.max(axis=1, keepdims=True)
        memberships = softmax((4 / scale * nearness).clip(min=-30), axis=1)
        rows, firsts = np.unique(owner[start : start + len(chunk)], return_index=True)
        counts[rows] += np.add.reduceat(memberships, firsts)
        start += len(chunk)
    # Chance counts grow with the size of a bag, and their noise with its root.
    sizes = bags.sizes[:, None]
    excess = (counts - sizes * counts.sum(axis=0) / sizes.sum()) / np.sqrt(sizes)
    histograms = excess / np.sqrt(excess.std(axis=0) + 1e-6)
    # The few rare prototypes, if any, count as much as all the others.
    usual, rare = np.split(histograms, [n_prototypes], axis=1)
    rare *= np.linalg.norm(usual) / (np.linalg.norm(rare) + 1e-6)
    return histograms


def _rare_prototypes(
    bags: Bags, represent: Representation, usual: MiniBatchKMeans, rng: np.random.RandomState
) -> np.ndarray:
    """Cluster the least usual instance of some bags. A thin sample would miss rare positives."""
    oddest = []
    for index in rng.permutation(len(bags))[:_N_PROTOTYPES]:
        points = np.concatenate([represent(_flat(chunk)) for chunk in bags[[index]].chunks()])
        oddest.append(points[usual.transform(points).min(axis=1).argmax()])
    kmeans = MiniBatchKMeans(-(-len(oddest) // 8), n_init=1, random_state=rng)
    return kmeans.fit(np.array(oddest)).cluster_centers_


def _fit_representation(
    sample: np.ndarray, images: bool, rng: np.random.RandomState
) -> Representation:
    """Make the features of a table normal, and keep the half-whitened components of wide data."""
    mean, spread = sample.mean(axis=0), sample.std() or 1.0
    quantiles = None
    if not images and sample.shape[1] <= _N_COMPONENTS:
        quantiles = QuantileTransformer(
            n_quantiles=min(100, len(sample)), output_distribution="normal", subsample=None
        ).fit(sample - mean)
        return lambda rows: quantiles.transform(rows - mean).clip(-3, 3).astype(np.float32)
    if not images:
        spread = sample.std(axis=0) + (np.ptp(sample, axis=0) == 0)

    def standardized(rows: np.ndarray) -> np.ndarray:
        return ((rows - mean) / spread).astype(np.float32).clip(-10, 10)

    some = standardized(sample[:: -(-len(sample) // 3000)])
    _, lengths, axes = randomized_svd(
        some, min(_N_COMPONENTS, *some.shape), n_iter=3, random_state=rng
    )
    projection = axes.T / np.sqrt(lengths + 1e-3 * lengths[0] + 1e-6)
    return lambda rows: standardized(rows) @ projection


def _flat(instances: np.ndarray) -> np.ndarray:
    return instances.reshape(len(instances), -1).astype(np.float64)


def _on_candidates(scores: np.ndarray, candidates: np.ndarray) -> np.ndarray:
    return softmax(np.where(candidates, scores, -np.inf), axis=1)
