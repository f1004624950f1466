"""Describe each bag by one vector, in one pass and without looking at any label."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from scipy import linalg

from skmipl._utils.parallel import progress
from skmipl.bags import Bags
from skmipl.bags._rows import pick_instances
from skmipl.bags._summaries import statistics

_N_AXES, _N_PATTERNS, _N_SAMPLED, _FROM_BAGS = 128, 256, 4000, 500
_VIEWS = ("mean", "std"), ("max", "min")


@dataclass(frozen=True)
class Patterns:
    """Directions in which instances cluster. An instance responds to those that it resembles."""

    mean: np.ndarray  # (n_features,)
    axes: np.ndarray  # (n_features, n_axes), which standardise and half-whiten
    directions: np.ndarray  # (n_axes, n_patterns), scaled so that responses have a spread of 1

    @classmethod
    def of(cls, sample: np.ndarray, rng: np.random.Generator) -> Self:
        """Find them by a few rounds of k-means on a sphere."""
        from skmipl._training.leave_one_out import principal_axes  # slow to import

        mean, spread = sample.mean(axis=0), sample.std(axis=0)
        spread += 1e-3 * spread.mean() or 1.0
        scaled = ((sample - mean) / spread).astype(np.float32)
        axes, lengths = principal_axes(scaled, _N_AXES, rng)
        axes = axes / np.sqrt(np.hypot(lengths, 0.1 * lengths.mean()))
        points = _on_sphere(scaled @ axes)
        centres = points[rng.permutation(len(points))[: np.clip(len(points) // 8, 1, _N_PATTERNS)]]
        for _ in range(3):
            members = np.eye(len(centres), dtype=np.float32)[(points @ centres.T).argmax(axis=1)]
            # A pattern of one or two instances would give them away.
            common = members.sum(axis=0) >= min(3, members.sum(axis=0).max())
            centres = _on_sphere(members.T[common] @ points)
        directions = centres.T / ((scaled @ axes @ centres.T).std(axis=0) + 1e-9)
        return cls(mean, axes / spread[:, None], directions)

    def respond(self, instances: np.ndarray) -> np.ndarray:
        """Return each instance's place on the axes, followed by its responses."""
        rows = instances.reshape(len(instances), -1)
        precision = np.result_type(rows, np.float32) if rows.dtype.kind == "f" else np.float64
        places = (rows - self.mean.astype(precision)) @ self.axes.astype(precision)
        return np.hstack([places, places @ self.directions.astype(precision)])

    def as_terms(self, responses: np.ndarray) -> np.ndarray:
        """Keep only the strong responses, in place, so that their mean over a bag counts them."""
        strong = responses[:, self.axes.shape[1] :]
        np.maximum(strong - 1, 0, out=strong)
        return responses


def sample_instances(bags: Bags, rng: np.random.Generator) -> np.ndarray:
    """Return random instances as flat rows, from few enough bags to open quickly."""
    some = bags[np.sort(rng.permutation(len(bags))[:_FROM_BAGS])]
    width = int(np.prod(bags.instance_shape))
    count = min(_N_SAMPLED, max(2**22 // width, 256), some.n_instances)
    rows = np.sort(rng.choice(some.n_instances, count, replace=False))
    return pick_instances(some, rows).pack().reshape(count, -1).astype(np.float64)


def describe(
    bags: Bags, patterns: Patterns | None, probe: Any = None, title: str | None = None
) -> tuple[list[np.ndarray], np.ndarray]:
    """Return the views of each bag, and the mean of its terms or a probe of each instance.

    The views are the means and spreads of the features, their extremes, and the strongest
    response to each pattern. Without patterns, the examples are rows and the only view.
    """
    if patterns is None:
        rows = bags.pack().reshape(len(bags), -1).astype(np.float64)
        return [rows], rows
    parts, n_axes = [], patterns.axes.shape[1]
    for _, block in progress(bags.blocks(), title):
        found = statistics(block, {name for view in _VIEWS for name in view})
        views = [np.hstack([found[name].reshape(len(block), -1) for name in v]) for v in _VIEWS]
        responses = np.concatenate([patterns.respond(chunk) for chunk in block.chunks()])
        strongest = statistics(Bags._over(responses, block.sizes), {"max"})["max"][:, n_axes:]
        if probe is None:
            terms = statistics(Bags._over(patterns.as_terms(responses), block.sizes), {"mean"})
            parts.append([*views, strongest, terms["mean"]])
        else:
            parts.append([*views, strongest, probe(responses)])
    *views, last = map(np.concatenate, zip(*parts, strict=True))
    return views, last


def join(views: list[np.ndarray], moments: list[tuple[np.ndarray, np.ndarray]]) -> np.ndarray:
    """Standardise the views and give each about the same length, so that no outlier rules."""
    joined = []
    for view, (mean, spread) in zip(views, moments, strict=True):
        scaled = ((view - mean) / spread).clip(-1e6, 1e6)
        squares = np.einsum("ij,ij->i", scaled, scaled)[:, None]
        joined.append(scaled / np.sqrt(squares + view.shape[1] / 4))
    return np.hstack(joined)


def inverse_covariance(terms: np.ndarray) -> np.ndarray:
    """Return that of some instances' terms, shrunk towards its diagonal."""
    covariance = np.atleast_2d(np.cov(terms.T, bias=True))
    diagonal = covariance.diagonal()
    return linalg.inv(covariance + np.diag(0.3 * diagonal + (1e-6 * diagonal.mean() or 1.0)))


def _on_sphere(points: np.ndarray) -> np.ndarray:
    return points / (np.linalg.norm(points, axis=1, keepdims=True) + 1e-9)
