"""Add false candidates to true labels, as people do or by the rules of the literature."""

import inspect
import warnings
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.special import softmax
from scipy.stats import binom
from sklearn.exceptions import ConvergenceWarning
from sklearn.neural_network import MLPClassifier
from sklearn.preprocessing import StandardScaler

from skmipl._labels.groups import number_groups
from skmipl._labels.matching import find_columns, read_score_header
from skmipl._labels.matrix import labelled_candidates
from skmipl._labels.parsing import discover_labels, parse_labels
from skmipl._utils import rules as rule
from skmipl._utils.messages import name_items
from skmipl._utils.validation import check_lengths, check_order, make_rng
from skmipl.bags import Bags
from skmipl.bags._convert import as_numbers
from skmipl.bags._summaries import reduce_bags

Rng = np.random.RandomState


def make_candidates(
    y: Any,
    scheme: str = "count",
    *,
    miss: float = 0.0,
    classes: Any = None,
    random_state: rule.Seed = None,
    **options: Any,
) -> np.ndarray:
    """Hide true labels among false candidates.

    Parameters
    ----------
    y : array-like of shape (n_samples,)
        The true labels. Each is a candidate, unless it is missed.
    scheme : str, default="count"
        How false labels are drawn, with its options and their defaults. As people give them:

        - "coarse" (``superclasses, q=0.5, sites=None``): with probability ``q`` a label names only
          the family of its class, as a registry's code does. ``superclasses`` has the family of
          each class. ``q`` may differ by class. With ``sites``, which has an entry for each
          example, whole sites are vague or precise.
        - "unlabelled" (``q=0.5, sites=None``): the same, with all classes as one family.
        - "companions" (``overused=None, q=0.6, rest=0.05``): each of the ``overused`` classes, by
          default one at random, joins any label with probability ``q``, and others with ``rest``.
        - "look_alike" (``X`` or ``proba``, ``r=2, temperature=2.0``): ``r`` false labels, drawn by
          how plausible a classifier finds them in this example, and more evenly when it is hot.

        As the literature draws them:

        - "count" (``r=1, share=1.0``): that share of the examples gets ``r`` false labels.
        - "uniform": any set that holds the true label, the full set aside, is equally likely.
        - "flip" (``q=0.3, constraint=None``): each false label joins with probability ``q``.
          "ambiguous" adds one if none did, and "not_full" rules out the full set.
        - "coupled" (``q=0.7``): one false label, which with probability ``q`` is the class's
          fixed partner.
        - "conditional" (``probabilities``): label j joins class i with ``probabilities[i, j]``.
        - "pair" (``q=0.5``): the next class on a ring joins with probability ``q``.
        - "ring" (``q=0.3``): both neighbours on the ring do. ``q=(0.5, 0.3, 0.1)`` gives the
          probabilities at distances 1, 2 and 3.
        - "hierarchical" (``superclasses, q=0.5``): flips within the true class's superclass,
          given for each class.
        - "instance" (``X`` or ``proba``, ``form="program"``): the labels that a classifier of
          the true labels finds plausible join more often. An MLP is fitted on ``X``, or on the
          means of ``Bags``, unless its ``proba`` is given. VALEN's program shares a total
          probability of 0.4 per class among the false labels; with "paper", the strongest rival
          always joins.
    miss : float, default=0.0
        The share of the examples that are mistaken for another class, which is drawn evenly, or by
        the ``proba`` of the scheme. Their sets are built around it, and hold the truth by chance.
    classes : array-like of shape (n_classes,), default=None
        The label space, in the order of the columns. By default, the sorted labels of ``y``.
    random_state : int, NumPy generator or None, default=None
        Seeds every draw.
    **options : dict
        The options of the scheme. Axes that are named for the classes are matched by name.

    Returns
    -------
    ndarray of shape (n_samples, n_classes)
        The 0/1 candidate matrix.

    References
    ----------
    "count" and "coupled" follow Wang, Li and Zhang (KDD 2019), "uniform" Feng et al. (NeurIPS
    2020), "flip" Lv et al. (ICML 2020, NeurIPS 2024), the class-conditional schemes Wen et al.
    (ICML 2021), and "instance" Xu et al. (NeurIPS 2021).

    Examples
    --------
    >>> from skmipl.datasets import make_candidates
    >>> make_candidates(["a", "b", "c"], "pair", q=1.0)
    array([[1, 1, 0],
           [0, 1, 1],
           [1, 0, 1]])
    """
    rule.one_of(*_SCHEMES).check("scheme", scheme, "make_candidates")
    rule.PROBABILITY.check("miss", miss, "make_candidates")
    truth, classes = discover_labels(y, classes)
    if len(ambiguous := np.flatnonzero(truth.sum(axis=1) > 1)):
        raise ValueError(f"y has several labels for {name_items('example', ambiguous)}.")
    if truth.shape[1] < 2:
        raise ValueError("False candidates need at least two classes, but y has one.")
    draw = _SCHEMES[scheme]
    taken = list(inspect.signature(draw).parameters)[2:]
    taken += ["X"] * ("proba" in taken)
    if unknown := sorted(set(options) - set(taken)):
        raise ValueError(
            f"The scheme {scheme!r} has no {name_items('option', unknown)}; it takes {taken}."
        )
    rules = {name: _RULES[name] for name in options if name in _RULES}
    if scheme in ("ring", "coarse", "unlabelled"):  # these take several values of q
        rules.pop("q", None)
    rule.check_arguments("make_candidates", rules, options)
    check_order(y=y, **{name: options.get(name) for name in ("X", "proba", "sites")})
    for name in options.keys() & _CLASS_AXES:
        options[name] = _in_class_order(options[name], _CLASS_AXES[name], classes)
    if options.get("overused") is not None:
        options["overused"] = parse_labels([set(np.ravel(options["overused"]))], classes)[0][0]
    rng = make_rng(random_state)
    if "proba" in taken:
        options["proba"] = _plausibility(truth, rng, options.pop("X", None), options.get("proba"))
    if miss:
        mistaken = rng.permutation(len(truth))[: round(miss * len(truth))]
        rivals = options.get("proba", np.ones(truth.shape))[mistaken]
        truth = truth.copy()
        truth[mistaken] = _look_alike(truth[mistaken], rng, rivals, r=1, temperature=1)
    return labelled_candidates(truth | draw(truth, rng, **options), classes)


def _in_class_order(table: Any, axes: tuple[str, ...], classes: np.ndarray) -> Any:
    """Reorder those axes of a Series or DataFrame that name the classes."""
    values = table = pd.Series(table) if isinstance(table, Mapping) else table
    for axis in axes:
        names = getattr(table, axis, ()) if hasattr(table, "shape") else ()
        columns = find_columns(read_score_header(names, classes) or (), classes)
        if np.array_equal(np.sort(columns), np.arange(len(classes))):
            values = np.asarray(values).take(columns.argsort(), axis=int(axis == "columns"))
    return values


def _pick(allowed: np.ndarray, rng: Rng, count: int = 1) -> np.ndarray:
    """Mark ``count`` allowed entries of each row, uniformly."""
    picked = np.zeros_like(allowed)
    for row, choices in zip(picked, allowed, strict=True) if count else ():
        row[rng.choice(np.flatnonzero(choices), count, replace=False)] = True
    return picked


def _check_count(r: int, truth: np.ndarray) -> None:
    if r >= truth.shape[1]:
        raise ValueError(
            f"r={r} false candidates need at least {r + 1} classes; got {truth.shape[1]}."
        )


def _count(truth: np.ndarray, rng: Rng, r: int = 1, share: float = 1.0) -> np.ndarray:
    _check_count(r, truth)
    false = _pick(~truth, rng, r)
    if share < 1:
        false[rng.permutation(len(truth))[round(share * len(truth)) :]] = False
    return false


def _flip(truth: np.ndarray, rng: Rng, q: float = 0.3, constraint: str | None = None) -> np.ndarray:
    n_false = truth.shape[1] - 1
    if constraint == "not_full":
        if q == 1:
            raise ValueError("With q=1 every set is full, which constraint='not_full' rules out.")
        # Drawing the size first does what redrawing would, however rarely a set is not full.
        chances = softmax(binom.logpmf(np.arange(n_false), n_false, q))
        sizes = rng.choice(n_false, (len(truth), 1), p=chances)
        return (rng.random_sample(truth.shape) + truth).argsort().argsort() < sizes
    false = (rng.random_sample(truth.shape) < q) & ~truth
    if constraint == "ambiguous":
        plain = ~false.any(axis=1)
        false[plain] = _pick(~truth[plain], rng)
    return false


def _uniform(truth: np.ndarray, rng: Rng) -> np.ndarray:
    return _flip(truth, rng, 0.5, "not_full")


def _coupled(truth: np.ndarray, rng: Rng, q: float = 0.7) -> np.ndarray:
    if truth.shape[1] < 3:
        raise ValueError("The scheme 'coupled' needs at least three classes.")
    partner = _pick(~np.eye(truth.shape[1], dtype=bool), rng)[truth.argmax(axis=1)]
    return np.where(rng.random_sample((len(truth), 1)) < q, partner, _pick(~truth & ~partner, rng))


def _conditional(truth: np.ndarray, rng: Rng, probabilities: Any = None) -> np.ndarray:
    table = _probability_table(probabilities, "probabilities", (truth.shape[1],) * 2)
    return rng.random_sample(truth.shape) < table[truth.argmax(axis=1)]


def _pair(truth: np.ndarray, rng: Rng, q: float = 0.5) -> np.ndarray:
    return _conditional(truth, rng, q * np.roll(np.eye(truth.shape[1]), 1, axis=1))


def _ring(truth: np.ndarray, rng: Rng, q: Any = 0.3) -> np.ndarray:
    n_classes = truth.shape[1]
    by_distance = np.r_[1, _probability_table(np.ravel(q), "q", (np.size(q),)), np.zeros(n_classes)]
    gaps = abs(np.arange(n_classes) - np.arange(n_classes)[:, None])
    return _conditional(truth, rng, by_distance[np.minimum(gaps, n_classes - gaps)])


def _hierarchical(
    truth: np.ndarray, rng: Rng, superclasses: Any = None, q: float = 0.5
) -> np.ndarray:
    return _conditional(truth, rng, q * _families(superclasses, truth.shape[1]))


def _families(superclasses: Any, n_classes: int) -> np.ndarray:
    """Return for each pair of classes whether they are of one family."""
    if np.shape(superclasses) != (n_classes,):
        raise ValueError(f"superclasses must name one for each of the {n_classes} classes.")
    return np.asarray(superclasses) == np.asarray(superclasses)[:, None]


def _coarse(
    truth: np.ndarray, rng: Rng, superclasses: Any = None, q: Any = 0.5, sites: Any = None
) -> np.ndarray:
    n_classes, labels = truth.shape[1], truth.argmax(axis=1)
    chances = _probability_table(q if np.ndim(q) else [q] * n_classes, "q", (n_classes,))
    check_lengths(y=truth, sites=sites)
    authors = np.arange(len(truth)) if sites is None else number_groups(sites)
    # Evenly spaced habits, so that even among a few sites the share q is vague.
    habits = (rng.permutation(authors.max() + 1) + rng.random_sample()) / (authors.max() + 1)
    return _families(superclasses, n_classes)[labels] & (habits[authors] < chances[labels])[:, None]


def _unlabelled(truth: np.ndarray, rng: Rng, q: Any = 0.5, sites: Any = None) -> np.ndarray:
    return _coarse(truth, rng, np.zeros(truth.shape[1]), q, sites)


def _companions(
    truth: np.ndarray, rng: Rng, overused: Any = None, q: float = 0.6, rest: float = 0.05
) -> np.ndarray:
    overused = rng.permutation(truth.shape[1]) == 0 if overused is None else overused
    return rng.random_sample(truth.shape) < np.where(overused, q, rest)


def _look_alike(
    truth: np.ndarray, rng: Rng, proba: Any, r: int = 2, temperature: float = 2.0
) -> np.ndarray:
    _check_count(r, truth)
    # The largest values after Gumbel noise are a draw without replacement.
    scores = np.log(proba.clip(np.finfo(float).tiny)) / temperature + rng.gumbel(size=truth.shape)
    return np.where(truth, np.inf, -scores).argsort().argsort() < r


def _instance(truth: np.ndarray, rng: Rng, proba: Any, form: str = "program") -> np.ndarray:
    rivals = np.maximum(proba, np.finfo(float).tiny) * ~truth
    if form == "paper":
        chances = rivals / rivals.max(axis=1, keepdims=True)
    else:
        chances = 0.4 * truth.shape[1] * (rivals / rivals.sum(axis=1, keepdims=True))
    return rng.random_sample(truth.shape) < chances


def _plausibility(truth: np.ndarray, rng: Rng, X: Any, proba: Any) -> np.ndarray:
    """Return the probabilities that were given, or those of a classifier of the true labels."""
    if (X is None) == (proba is None):
        raise ValueError("This scheme needs either X or proba.")
    if proba is not None:
        return _probability_table(proba, "proba", truth.shape)
    check_lengths(X=X, y=truth)
    X = reduce_bags(X, "mean") if isinstance(X, Bags) else X
    table = (
        X if sparse.issparse(X) else as_numbers(X, "X").astype(np.float64).reshape(len(truth), -1)
    )
    table = StandardScaler(with_mean=not sparse.issparse(X)).fit_transform(table)
    model = MLPClassifier(max_iter=int(np.clip(200_000 / len(truth), 10, 200)), random_state=rng)
    # It only has to rank the rivals.
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        model.fit(table, truth.argmax(axis=1))
    proba = np.zeros(truth.shape)
    proba[:, model.classes_] = model.predict_proba(table)[:, : len(model.classes_)]
    return proba


def _probability_table(values: Any, name: str, shape: tuple[int, ...]) -> np.ndarray:
    table = np.asarray(values, dtype=np.float64)
    if table.shape != shape or not ((table >= 0) & (table <= 1)).all():
        raise ValueError(f"{name} must have the shape {shape}, and values from 0 to 1.")
    return table


_SCHEMES: dict[str, Callable[..., np.ndarray]] = {
    "count": _count,
    "uniform": _uniform,
    "flip": _flip,
    "coupled": _coupled,
    "conditional": _conditional,
    "pair": _pair,
    "ring": _ring,
    "hierarchical": _hierarchical,
    "instance": _instance,
    "coarse": _coarse,
    "unlabelled": _unlabelled,
    "companions": _companions,
    "look_alike": _look_alike,
}
_CLASS_AXES = {
    "proba": ("columns",),
    "probabilities": ("index", "columns"),
    "superclasses": ("index",),
    "q": ("index",),
}
_RULES = {
    "r": rule.NON_NEGATIVE_INT,
    "share": rule.PROBABILITY,
    "q": rule.PROBABILITY,
    "rest": rule.PROBABILITY,
    "temperature": rule.POSITIVE,
    "constraint": rule.one_of("ambiguous", "not_full") | rule.NONE,
    "form": rule.one_of("program", "paper"),
}
