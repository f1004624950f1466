"""Accuracy without true labels, or with a few."""

from collections.abc import Iterable
from dataclasses import asdict, dataclass, field, replace
from typing import Any

import numpy as np

from skmipl._core.folds import speaks_for_new
from skmipl._utils.messages import name_items, option, warn
from skmipl._utils.rules import FRACTION
from skmipl.exceptions import ReliabilityWarning
from skmipl.uncertainty._accounts import Accounts, find_accounts
from skmipl.uncertainty._audit import Correction, audited_accuracy, check_audit_size, read_audit
from skmipl.uncertainty._figures import Figure, Figures, wilson
from skmipl.uncertainty._inputs import Predictions, read_predictions

AUDITED = "The audited examples were drawn at random, and their labels are true."


@dataclass(frozen=True, eq=False)
class AccuracyEstimate:
    """How accurate some predictions probably are. :func:`estimate_accuracy` returns it.

    Parameters
    ----------
    accuracy, balanced_accuracy, auroc : Figure
        The share of right predictions, the mean recall, and the mean area under the ROC curve of
        each class against the rest. Means are over the classes that have examples. ``estimate``,
        ``low`` and ``high`` are short for the three numbers of ``accuracy``.
    by_class : dict
        For each class, its "support", and a Figure for its "recall", "precision" and "auroc".
    by_site : dict
        For each site, its number of examples "n", and a Figure for its "accuracy".
    confidence_level : float
        The level of the intervals.
    assumption : str
        What they rest on, as a sentence.
    doubt : str or None
        Why the labels cannot settle the accuracy, if they cannot. The intervals are then ranges
        over all accounts of the labels that fit.
    new_site : bool
        Whether every example was predicted by a model that never saw its site.
    notes : tuple of str
        What else limits the figures.
    n_audited : int
        The number of true labels that were used.
    bounds : tuple of float
        The least and the most that the accuracy can be, if every set holds the truth.
    classes : ndarray of shape (n_classes,)
        The classes.
    confusion : ndarray of shape (n_classes, n_classes)
        The expected number of examples, by true and predicted class.
    posterior : ndarray of shape (n_samples, n_classes)
        The chance of each true label. An example that no fold tested has a row of zeros.
    chance_right : ndarray of shape (n_samples,)
        That of the predicted class.
    process : object or None
        The fitted account of how the labels arose. Exact labels need none.

    Examples
    --------
    >>> from skmipl.uncertainty import estimate_accuracy
    >>> result = estimate_accuracy(["a", "b", "b"], [[0.9, 0.1], [0.8, 0.2], [0.1, 0.9]])
    >>> result.recall, result.precision, result.support
    (array([1. , 0.5]), array([0.5, 1. ]), array([1., 2.]))
    """

    accuracy: Figure
    balanced_accuracy: Figure
    auroc: Figure
    by_class: dict[Any, dict[str, Any]] = field(repr=False)
    by_site: dict[str, dict[str, Any]] = field(repr=False)
    confidence_level: float
    assumption: str
    doubt: str | None
    new_site: bool
    notes: tuple[str, ...]
    n_audited: int
    bounds: tuple[float, float]
    classes: np.ndarray = field(repr=False)
    confusion: np.ndarray = field(repr=False)
    posterior: np.ndarray = field(repr=False)
    chance_right: np.ndarray = field(repr=False)
    process: Any = field(repr=False)

    @property
    def estimate(self) -> float:
        """The estimated accuracy."""
        return self.accuracy.value

    @property
    def low(self) -> float:
        """The lower end of its interval."""
        return self.accuracy.low

    @property
    def high(self) -> float:
        """The upper end of its interval."""
        return self.accuracy.high

    @property
    def is_range(self) -> bool:
        """Whether the labels cannot settle the accuracy, so that ``estimate`` is only a guess."""
        return self.doubt is not None

    @property
    def support(self) -> np.ndarray:
        """The expected number of examples of each class, of shape ``(n_classes,)``."""
        return self.confusion.sum(axis=1)

    @property
    def recall(self) -> np.ndarray:
        """The share of each class that is recognised, or NaN if it has no example."""
        return np.array([row["recall"].value for row in self.by_class.values()])

    @property
    def precision(self) -> np.ndarray:
        """The share of each class's predictions that are right, or NaN if there are none."""
        return np.array([row["precision"].value for row in self.by_class.values()])

    def to_dict(self) -> dict[str, Any]:
        """Return the figures and what they rest on, ready for ``json.dumps``.

        Returns
        -------
        dict
            Each Figure has "value", "low", "high", "basis" and "measured". NaN becomes None.
        """
        left_out = "classes", "confusion", "posterior", "chance_right", "process"
        return _plain({name: v for name, v in vars(self).items() if name not in left_out})

    def __str__(self) -> str:
        what, level = "Accuracy" + " at a new site" * self.new_site, 100 * self.confidence_level
        span = f"from {self.low:.1%} to {self.high:.1%}"
        first = (
            f"{what} lies in a range {span}, and our best guess is {self.estimate:.1%}. The labels "
            f"cannot settle it: {self.doubt}."
            if self.is_range
            else f"{what} is about {self.estimate:.1%}, with a {level:g}% interval {span}."
        )
        return "\n".join([first, f"Assumed: {self.assumption}", *self.notes])


def _plain(value: Any) -> Any:
    if isinstance(value, Figure):
        value = asdict(value) | {"measured": value.measured}
    if isinstance(value, dict):
        return {str(key): _plain(part) for key, part in value.items()}
    return None if isinstance(value, float) and np.isnan(value) else value


def estimate_accuracy(
    y: Any,
    proba: Any,
    *,
    groups: Any = None,
    sites: Any = None,
    verified: Any = None,
    audited: Any = None,
    confidence_level: float = 0.9,
    classes: Any = None,
) -> AccuracyEstimate:
    """Estimate the accuracy of out-of-fold predictions from weak labels.

    It fits a model of how the labels arose, and averages the chance that each prediction is the
    true label. Where several such accounts fit the labels equally well, it warns, and its intervals
    span them all. An audit measures and removes the bias, so that no account is needed. On exact
    labels the figures are measured, and equal those of scikit-learn.

    Parameters
    ----------
    y : array-like of shape (n_samples, n_classes), or sequence of length n_samples
        A candidate matrix, which may be weighted, label sets, or exact labels.
    proba : array-like of shape (n_samples, n_classes)
        Probabilities from models that did not see these examples, such as those of
        :func:`~skmipl.model_selection.cross_val_proba` or ``oof_proba_``.
    groups : array-like of shape (n_samples,), default=None
        Groups, such as patients, which the intervals count in place of their examples. By default,
        those of the folds. Probabilities from folds that divided them are refused.
    sites : array-like of shape (n_samples,), default=None
        Sites, such as hospitals, each of which gets a figure. By default, those of the folds.
    verified : array-like of shape (n_samples,), default=None
        A mask of the labels that are certainly true, however their examples were chosen.
    audited : dict or Series, default=None
        The true labels of some examples, by row number, or for a Series by the index of ``y`` if
        it has one. They must be drawn at random, so answers to :func:`review_order` do not qualify.
    confidence_level : float, default=0.9
        The level of the interval.
    classes : array-like of shape (n_classes,), default=None
        The class of each column. By default, the sorted labels of ``y``. Any other label of ``y``
        is a class that the model never predicts.

    Returns
    -------
    AccuracyEstimate
        The ``estimate``, the ``low`` and ``high`` ends of its interval, and further figures,
        overall, by class and by site. After an audit they describe these examples; new data of the
        same kind add a sampling error of their own.

    References
    ----------
    The estimate without an audit is our own. With one, it follows A. N. Angelopoulos, J. C. Duchi
    and T. Zrnic, "PPI++: efficient prediction-powered inference", 2023.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from skmipl import KernelRidgeClassifier
    >>> from skmipl.datasets import make_candidates
    >>> from skmipl.model_selection import cross_val_proba
    >>> from skmipl.uncertainty import estimate_accuracy
    >>> X, truth = load_iris(return_X_y=True)
    >>> y = make_candidates(truth, random_state=0)
    >>> proba = cross_val_proba(KernelRidgeClassifier(), X, y)
    >>> result = estimate_accuracy(y, proba)
    >>> bool(result.low < (proba.argmax(axis=1) == truth).mean() < result.high)
    True
    """
    FRACTION.check("confidence_level", confidence_level, "estimate_accuracy")
    whole = read_predictions(y, proba, classes, groups, sites, verified)
    known, answers = whole[whole.tested], read_audit(audited, y, whole)[whole.tested]
    if audited is not None and (answers < 0).any():
        check_audit_size((answers >= 0).sum(), confidence_level)
    accounts = find_accounts(known)
    if audited is not None:
        posterior, table = _by_audit(known, accounts, answers, confidence_level)
        accounts, basis = replace(accounts, assumption=AUDITED, doubt=None), "audited"
    else:
        posterior, table = accounts.posterior, _by_accounts(known, accounts, confidence_level)
        basis = "measured" if known.is_exact else "range" if accounts.doubt else "estimated"
    if accounts.is_contradicted:
        warn(
            f"This estimate of accuracy may be far off: {accounts.doubt}. Go by the range "
            f"from {table[0, 1]:.0%} to {table[0, 2]:.0%}, or narrow it with {option('audited')}, "
            "the true labels of some examples drawn at random.",
            ReliabilityWarning,
        )

    n_classes, predicted = len(known.classes), known.proba.argmax(axis=1)
    figures = [Figure(value, low, high, basis) for value, low, high in table.tolist()]
    by_class = {
        label: {"support": float(posterior[:, c].sum())}
        | dict(zip(["recall", "precision", "auroc"], figures[3 + c :: n_classes], strict=False))
        for c, label in enumerate(known.classes.tolist())
    }
    possible = known.labels[np.arange(len(predicted)), predicted] > 0
    is_exact = (known.labels > 0).sum(axis=1) == 1
    of_all = np.zeros(whole.proba.shape)
    of_all[whole.tested] = posterior
    new_site, notes = _about_folds(whole, by_class)
    is_certain = is_exact & (posterior.max(axis=1) == 1)
    return AccuracyEstimate(
        accuracy=figures[0],
        balanced_accuracy=figures[1],
        auroc=figures[2],
        by_class=by_class,
        by_site=_by_site(known, figures[3 + 3 * n_classes :], is_certain),
        confidence_level=confidence_level,
        assumption=accounts.assumption,
        doubt=accounts.doubt,
        new_site=new_site,
        notes=notes,
        n_audited=int((answers >= 0).sum()),
        bounds=(float(np.mean(possible & is_exact)), float(possible.mean())),
        classes=known.classes,
        confusion=posterior.T @ known.called,
        posterior=of_all,
        chance_right=of_all[np.arange(len(of_all)), whole.proba.argmax(axis=1)],
        process=accounts.process,
    )


def _figures(known: Predictions, posterior: np.ndarray) -> Figures:
    sites = np.zeros(len(posterior)) if known.sites is None else known.sites
    return Figures(known.proba, sites, posterior.sum(axis=0))


def _scatter(figures: Figures, draws: Iterable[np.ndarray], values: np.ndarray) -> np.ndarray:
    return np.mean([np.nan_to_num(figures.values(draw) - values) ** 2 for draw in draws], axis=0)


def _step(figures: Figures, posterior: np.ndarray) -> np.ndarray:
    """Allow for real labels being whole: an expected recall of 99.9% may well be 100%."""
    return 0.25 / figures.sizes(posterior, np.arange(len(posterior)))


def _by_accounts(known: Predictions, accounts: Accounts, level: float) -> np.ndarray:
    """Span the rival accounts, and add the errors of the sample and of the fitted process."""
    figures = _figures(known, posterior := accounts.posterior)
    values = np.array([figures.values(each) for each in (posterior, *accounts.rivals)])
    variance = np.tile(sum(figures.variances(posterior, known.groups)), (len(values), 1))
    variance[0] += _scatter(figures, accounts.draws(known), values[0])
    low, high = wilson(values, variance, figures.sizes(posterior, known.groups), level)
    step = 0 if known.is_exact else _step(figures, posterior)
    ends = np.fmin.reduce(low) - step, np.fmax.reduce(high) + step
    return np.column_stack([values[0], *ends]).clip(0, 1)


def _by_audit(
    known: Predictions, accounts: Accounts, answers: np.ndarray, level: float
) -> tuple[np.ndarray, np.ndarray]:
    """Return the corrected posterior, and each figure with its interval."""
    accuracy = audited_accuracy(known, accounts.posterior, answers, level)
    correction = Correction(known, accounts.average, answers)
    figures = _figures(known, posterior := correction.posterior(accuracy[0]))
    values = figures.values(posterior).clip(0, 1)
    variance = figures.variances(posterior, known.groups)[1]
    variance += _scatter(figures, correction.draws(), values)
    sizes = figures.sizes(posterior, known.groups) / max(np.mean(answers < 0), 1e-12)
    table = np.column_stack([values, *wilson(values, variance, sizes, level)])
    widening = np.outer(_step(figures, posterior), [-1, 1]) * np.mean(answers < 0)
    table[:, 1:] = (table[:, 1:] + widening).clip(0, 1)
    table[0] = accuracy
    return posterior, table


def _by_site(known: Predictions, figures: list[Figure], is_certain: np.ndarray) -> dict:
    if known.sites is None:
        return {}
    found = {}
    for site, figure in zip(np.unique(known.sites).tolist(), figures, strict=True):
        own = known.sites == site
        is_measured = is_certain[own].all() and figure.basis == "estimated"
        basis = "measured" if is_measured else figure.basis
        found[site] = {"n": int(own.sum()), "accuracy": replace(figure, basis=basis)}
    return found


def _about_folds(whole: Predictions, by_class: dict) -> tuple[bool, tuple[str, ...]]:
    """Say whether the figures are those of a new site, and what else limits them."""
    folds, new_site = whole.folds, False
    notes = [] if folds is None else list(folds.notes)
    if folds is not None and whole.sites is not None:
        new_site = speaks_for_new(folds, whole.sites)
        if folds.sites is None and not new_site:
            notes.append(
                "The folds were made without the sites. Expect worse results at a new one."
            )
    if absent := [label for label, row in by_class.items() if row["support"] < 0.5]:
        notes.append(
            f"There is no example of the {name_items('class', absent)}, so balanced accuracy and "
            "AUROC are means over the others."
        )
    return new_site, tuple(notes)
