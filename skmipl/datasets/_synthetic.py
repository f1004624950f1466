"""Build bags from labelled instances, as the MIPL benchmarks do."""

from collections.abc import Callable
from typing import Any

import numpy as np
from sklearn.utils import Bunch

from skmipl._labels.matching import find_columns
from skmipl._labels.matrix import named_candidates
from skmipl._labels.parsing import check_classes
from skmipl._utils import rules as rule
from skmipl._utils.messages import name_items
from skmipl._utils.validation import check_order, make_rng
from skmipl.bags import Bags
from skmipl.bags._convert import as_numbers, check_instance_axes
from skmipl.datasets._candidates import make_candidates

BagSize = int | tuple[int, int] | Callable[[np.random.RandomState, int], Any]

_RANGE = rule.Rule(
    "a pair (smallest, largest)",
    lambda v: (
        isinstance(v, tuple | list)
        and len(v) == 2
        and all(map(rule.POSITIVE_INT.allows, v))
        and v[0] <= v[1]
    ),
)
_RULES = {
    "n_bags": rule.POSITIVE_INT,
    "n_classes": rule.POSITIVE_INT,
    "n_features": rule.POSITIVE_INT,
    "bag_size": rule.POSITIVE_INT | _RANGE | rule.CALLABLE,
    "positive_fraction": rule.PROBABILITY,
    "r": rule.NON_NEGATIVE_INT,
    "replace": rule.BOOLEAN,
    "shuffle": rule.BOOLEAN,
}


def make_mipl_bags(
    X: Any = None,
    y: Any = None,
    *,
    classes: Any = None,
    n_bags: int = 200,
    bag_size: BagSize = (8, 16),
    positive_fraction: float = 0.2,
    r: int = 1,
    replace: bool = False,
    shuffle: bool = True,
    n_classes: int = 5,
    n_features: int = 10,
    random_state: rule.Seed = None,
) -> Bunch:
    """Build bags with candidate labels from labelled instances, or from Gaussian clusters.

    Each bag has a few instances of its true class among background instances, and ``r`` false
    candidates, drawn uniformly. No instance in a bag belongs to a false candidate.

    Parameters
    ----------
    X : array-like of shape (n_instances, ...), default=None
        Feature vectors or images to draw from. By default, each class is a Gaussian cluster
        around a background of standard normal noise.
    y : array-like of shape (n_instances,), default=None
        The label of each instance of ``X``.
    classes : array-like of shape (n_classes,), default=None
        The labels that bags can have; instances with other labels are background. Required
        with ``X``.
    n_bags : int, default=200
        The number of bags, divided evenly among the classes.
    bag_size : int, (int, int) or callable, default=(8, 16)
        A size, an inclusive range to draw from, or a function of ``(rng, n)`` giving n sizes.
    positive_fraction : float, default=0.2
        The share of a bag that is of its true class, rounded, and at least one instance.
    r : int, default=1
        The number of false candidates of each bag.
    replace : bool, default=False
        Whether an instance may recur in several bags. Test bags then share instances with
        training bags, which flatters a model that memorises.
    shuffle : bool, default=True
        Whether to shuffle the bags. Otherwise they are sorted by class.
    n_classes : int, default=5
        The number of clusters, when neither ``X`` nor ``classes`` is given.
    n_features : int, default=10
        The dimension of the clusters, when ``X`` is not given.
    random_state : int, NumPy generator or None, default=None
        Seeds every draw.

    Returns
    -------
    Bunch
        ``data`` (:class:`~skmipl.bags.Bags`), ``candidates`` (a 0/1 matrix of shape
        ``(n_bags, n_classes)``), ``target`` (the true labels), ``classes``, and ``positive``
        (for each bag, a mask of its instances of the true class).

    References
    ----------
    W. Tang, W. Zhang and M.-L. Zhang, "Multi-instance partial-label learning: towards
    exploiting dual inexact supervision", Science China Information Sciences, 2024.

    Examples
    --------
    >>> from skmipl.datasets import make_mipl_bags
    >>> bags = make_mipl_bags(n_bags=30, bag_size=10, r=2, random_state=0)
    >>> bags.data
    Bags(30 bags, 300 instances of shape (10,), 10 per bag, float32)
    >>> int(bags.candidates[0].sum()), int(bags.positive[0].sum())
    (3, 2)
    """
    rule.check_arguments("make_mipl_bags", _RULES, locals())
    if (X is None) != (y is None) or (X is not None and classes is None):
        raise ValueError("To build bags from your own instances, pass X, y and classes together.")
    check_order(X=X, y=y)
    rng = make_rng(random_state)
    classes = np.arange(n_classes) if classes is None else check_classes(classes)
    if X is None:
        source: _Clusters | _Pools = _Clusters(len(classes), n_features, rng)
    else:
        source = _Pools(X, y, classes, replace, rng)

    labels = np.sort(np.arange(n_bags) % len(classes))
    bags, positive = [], []
    for label, count in enumerate(np.bincount(labels)):
        source.begin_class(label)
        for size in _draw_sizes(bag_size, count, rng):
            n_positive = max(1, int(round(positive_fraction * size, 9) + 0.5))
            instances = source.draw(n_positive, size - n_positive)
            order = rng.permutation(size)
            bags.append(instances[order])
            positive.append(order < n_positive)
    candidates = make_candidates(classes[labels], r=r, classes=classes, random_state=rng)
    order = rng.permutation(n_bags) if shuffle else np.arange(n_bags)
    return Bunch(
        data=Bags([bags[index] for index in order]),
        candidates=named_candidates(candidates[order], classes),
        target=classes[labels[order]],
        classes=classes,
        positive=[positive[index] for index in order],
    )


def _draw_sizes(bag_size: BagSize, count: int, rng: np.random.RandomState) -> np.ndarray:
    if isinstance(bag_size, tuple | list):
        return rng.randint(bag_size[0], bag_size[1] + 1, count)
    sizes = np.asarray(bag_size(rng, count)) if callable(bag_size) else np.full(count, bag_size)
    if sizes.shape != (count,) or sizes.dtype.kind not in "iu" or (sizes < 1).any():
        raise ValueError(f"bag_size(rng, {count}) must return {count} integers >= 1; got {sizes}.")
    return sizes


class _Clusters:
    """Draws fresh instances: unit noise, moved five deviations away if they are positive."""

    def __init__(self, n_classes: int, n_features: int, rng: np.random.RandomState) -> None:
        directions = rng.standard_normal((n_classes, n_features))
        self.centres = 5 * directions / np.linalg.norm(directions, axis=1, keepdims=True)
        self.rng = rng

    def begin_class(self, label: int) -> None:
        self.centre = self.centres[label]

    def draw(self, n_positive: int, n_background: int) -> np.ndarray:
        instances = self.rng.standard_normal((n_positive + n_background, len(self.centre)))
        instances[:n_positive] += self.centre
        return instances.astype(np.float32)


class _Pools:
    """Draws from the user's instances, the positive ones first."""

    def __init__(
        self, X: Any, y: Any, classes: np.ndarray, replace: bool, rng: np.random.RandomState
    ) -> None:
        self.X, self.y = as_numbers(X, "X"), np.asarray(y)
        check_instance_axes(self.X.shape, "X")
        if self.y.shape != (len(self.X),):
            raise ValueError(f"y has shape {self.y.shape}; expected ({len(self.X)},).")
        self.columns = find_columns(self.y.tolist(), classes)
        if len(absent := classes[~np.isin(np.arange(len(classes)), self.columns)]):
            raise ValueError(f"y has no instance of the {name_items('class', absent)}.")
        self.classes, self.replace, self.rng = classes, replace, rng
        self.background = self._pool(self.columns < 0)

    def begin_class(self, label: int) -> None:
        self.name = f"class {self.classes[label].item()!r}"
        self.positives = self._pool(self.columns == label)

    def draw(self, n_positive: int, n_background: int) -> np.ndarray:
        rows = self._take(self.positives, n_positive, self.name)
        return self.X[rows + self._take(self.background, n_background, "the background")]

    def _pool(self, members: np.ndarray) -> Any:
        rows = np.flatnonzero(members)
        return rows if self.replace else self.rng.permutation(rows).tolist()

    def _take(self, pool: Any, count: int, name: str) -> list[int]:
        if count > len(pool) and not (self.replace and len(pool)):
            remedy = "Leave some label out of classes" if self.replace else "Pass replace=True"
            raise ValueError(
                f"X has too few instances of {name}. {remedy}, or ask for fewer or smaller bags."
            )
        if self.replace and count:
            return self.rng.choice(pool, count, replace=count > len(pool)).tolist()
        return [pool.pop() for _ in range(count)]
