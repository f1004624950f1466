"""All that is known of each example: what was said of it, what the model says, and what follows."""

from collections import Counter
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from sklearn.feature_selection import SelectorMixin
from sklearn.pipeline import make_pipeline
from sklearn.utils import _safe_indexing, get_tags
from sklearn.utils.validation import check_is_fitted

from skmipl._core.folds import name_sites
from skmipl._labels.matching import find_columns
from skmipl._labels.scores import chosen_classes, read_probabilities, spell_classes
from skmipl._tables.votes import as_votes
from skmipl._utils.messages import name_items
from skmipl._utils.unwrap import find_role, is_multi_label, steps_of, unwrap
from skmipl._utils.validation import check_lengths, ids_of, length
from skmipl.bag_generators._backdrop import listed
from skmipl.crowd import DawidSkene
from skmipl.datasets import Cohort
from skmipl.model_selection import OutOfFold
from skmipl.report._words import Words, words_for
from skmipl.uncertainty import settle_labels

_FAINT = 0.05  # a candidate of less weight is not listed


@dataclass(frozen=True)
class Cases:
    """Matrices have shape (n_samples, n_classes), and vectors (n_samples,)."""

    estimator: Any
    X: Any
    classes: np.ndarray
    ids: np.ndarray
    groups: np.ndarray | None
    sites: np.ndarray | None
    labels: np.ndarray  # what the model learnt from
    given: np.ndarray  # boolean: the candidates, or whatever got a vote
    uncorrected: np.ndarray  # the same, before an expert's corrections
    votes: np.ndarray | None  # (n_votes, 3): the row, the annotator and the class
    annotators: list[str]
    crowd: Any  # the fitted model of the annotators
    source: Any  # the probabilities as they came, perhaps with their folds
    proba: np.ndarray  # NaN where no fold tested
    verified: np.ndarray
    audited: np.ndarray
    arguments: dict[str, Any]  # of estimate_accuracy
    is_multi_label: bool
    external: bool
    name: str | None
    words: Words

    @property
    def names(self) -> list[str]:
        """The classes as text."""
        return list(map(str, self.classes.tolist()))

    @property
    def units(self) -> np.ndarray | None:
        """The groups that were given, here or else to the folds."""
        return getattr(self.source, "groups", None) if self.groups is None else self.groups

    @cached_property
    def is_own(self) -> bool:
        """Whether the probabilities are the fitted estimator's own, judging by a few examples."""
        if self.external or getattr(self.source, "folds", None) is not None:
            return self.external
        rows = np.arange(min(3, len(self.ids)))
        own = self.estimator.predict_proba(_safe_indexing(self.X, rows))
        return np.allclose(own, self.proba[rows], atol=1e-5)

    @property
    def tested(self) -> np.ndarray:
        """Which examples have a prediction."""
        return ~np.isnan(self.proba).any(axis=1)

    @property
    def predicted(self) -> np.ndarray:
        """What the model says from the features alone, as a boolean matrix."""
        return chosen_classes(self.proba, self.is_multi_label)

    @property
    def settled(self) -> np.ndarray:
        """The best guess, or an expert's answer, as a boolean matrix."""
        return self._settlement[0]

    @property
    def confidence(self) -> np.ndarray:
        """The chance that the settled labels are right."""
        return self._settlement[1]

    @cached_property
    def order(self) -> np.ndarray:
        """All rows, the most worth reviewing first, and last those that an expert has answered."""
        queue = self._settlement[2]
        return np.r_[queue, np.setdiff1d(np.arange(len(self.ids)), queue)]

    @cached_property
    def _settlement(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        if not self.is_multi_label:
            found = settle_labels(**self.arguments)
            return found.labels[:, None] == self.classes, found.confidence, found.order
        # Known labels stay, and an example is as doubtful as the one that the model doubts most.
        settled = np.where(np.isnan(self.labels), self.predicted, self.labels > 0)
        agreement = np.where(settled, self.proba, 1 - self.proba).min(axis=1)
        queue = (agreement := np.nan_to_num(agreement, nan=1)).argsort(kind="stable")
        return settled, np.where(self.verified, 1, agreement), queue[~self.verified[queue]]

    def named(self, matrix: np.ndarray, separator: str = "; ") -> list[str]:
        """Return the classes that each row of a boolean matrix marks."""
        return spell_classes(matrix, self.classes, separator)


def read_cases(
    estimator: Any,
    X: Any,
    y: Any,
    proba: Any,
    about: dict[str, Any],
    audited: Any,
    external: bool,
    unit: str | None,
) -> Cases:
    """Line up the labels and the probabilities, and settle each label."""
    check_is_fitted(unwrap(estimator)[0])
    several, ids = is_multi_label(estimator), about["ids"]
    if several and audited is not None:
        raise ValueError("An audit is for bags with one true label.")
    if isinstance(cohort := X, Cohort):
        X, unit = cohort.data, unit or cohort.unit
        source = _probabilities(estimator, X, proba, external)
    else:
        X = X if X is None else listed(estimator, X)
        source = _probabilities(estimator, X, proba, external)
        cohort = _as_cohort(estimator, X, y, len(source), about)
        ids = ids_of(X if X is not None or cohort.votes is not None else y) if ids is None else ids
        ids = range(len(source)) if ids is None else ids
    if cohort.kind is None:
        raise ValueError("y is needed, or a Cohort with labels.")
    ids = np.asarray(cohort.ids if ids is None else ids)
    check_lengths(y=cohort.ids, proba=source, ids=ids)
    if repeated := [name for name, count in Counter(map(str, ids)).items() if count > 1]:
        raise ValueError(f"ids has the {name_items('id', repeated)} more than once.")

    # Another cohort may have classes that the model lacks, and lack some that it has.
    classes = np.asarray(estimator.classes_)
    columns = find_columns(cohort.classes.tolist(), classes)
    if (is_new := columns < 0).all() or (is_new.any() and not external):
        raise ValueError(
            f"The cohort has the {name_items('class', cohort.classes[is_new])}, but the model was "
            f"fitted on the {name_items('class', classes)}."
        )
    if is_new.any():
        columns[is_new] = len(classes) + np.arange(is_new.sum())
        source = np.pad(np.asarray(source), [(0, 0), (0, is_new.sum())])
        classes = np.array([*classes.tolist(), *cohort.classes[is_new].tolist()])

    def spread(matrix: Any) -> np.ndarray:
        wide = np.full((len(ids), len(classes)), np.nan if several else 0.0)
        wide[:, columns] = matrix
        return wide

    verified = np.zeros(len(ids), bool) if cohort.verified is None else cohort.verified
    labels = spread(cohort.target if several else cohort.candidates)
    given, uncorrected, crowd, votes = labels > _FAINT, spread(cohort.given) > _FAINT, None, None
    if cohort.votes is not None:
        crowd = find_role(estimator, "votes")
        if external or not hasattr(crowd, "likelihood_"):
            crowd = DawidSkene().fit(cohort.votes)
        theirs = find_columns(cohort.classes.tolist(), crowd.classes_)
        likelihood = spread(crowd.likelihood_[:, theirs])
        labels = np.where(verified[:, None], labels, likelihood)
        given = spread(cohort.votes.counts()) > 0
        row, annotator, column, _ = cohort.votes.entries()
        votes = np.column_stack([row, annotator, columns[column]])

    groups, sites, folds = cohort.groups, cohort.sites, getattr(source, "folds", None)
    arguments = {"y": labels, "proba": source, "classes": classes, "groups": groups}
    arguments |= {"sites": sites, "verified": verified, "audited": _by_row(audited, y)}
    if isinstance(source, OutOfFold):
        source.check(groups=groups)
    if hasattr(source, "columns") and not several:  # perhaps in another order
        source = read_probabilities(labels, source, classes)[1]
    if (proba := np.asarray(source, float)).shape != labels.shape:
        raise ValueError(f"proba has shape {proba.shape}, but y has {labels.shape}.")
    return Cases(
        estimator=estimator,
        X=X,
        classes=classes,
        ids=ids,
        groups=groups,
        sites=(folds and folds.sites) if sites is None else name_sites(sites),
        labels=labels,
        given=given,
        uncorrected=uncorrected,
        votes=votes,
        annotators=[] if cohort.votes is None else list(map(str, cohort.votes.annotators)),
        crowd=crowd,
        source=source,
        proba=proba,
        verified=verified,
        audited=np.isin(np.arange(len(ids)), list(arguments["audited"] or ())),
        arguments=arguments,
        is_multi_label=several,
        external=external,
        name=cohort.name,
        words=words_for(X, unit),
    )


def _probabilities(estimator: Any, X: Any, proba: Any, external: bool) -> Any:
    """Take from the estimator whatever it holds itself."""
    if proba is None and external:
        return estimator.predict_proba(X)
    if proba is None:
        holder = find_role(estimator, "out_of_fold")
        if (proba := getattr(holder, "oof_proba_", None)) is None:
            raise ValueError(
                f"{type(unwrap(estimator)[0]).__name__} keeps no out-of-fold probabilities. Pass "
                "proba=cross_val_proba(estimator, X, y)."
            )
        # The last step of a pipeline knows the examples only as the others hand them on.
        if earlier := steps_of(estimator)[: -len(steps_of(holder))]:
            return _through(earlier, proba)
    if isinstance(proba, OutOfFold):
        proba.check(X)
    return proba


def _through(steps: list[Any], proba: Any) -> Any:
    """Put the earlier steps of a pipeline before the models of the folds."""
    if taught := [
        type(step).__name__
        for step in steps
        if isinstance(step, SelectorMixin) or get_tags(step).target_tags.required
    ]:
        raise ValueError(
            f"{taught[0]} was fitted on every fold, so the probabilities of the last step are "
            "too good. Pass proba=cross_val_proba(estimator, X, y)."
        )
    if getattr(proba, "folds", None) is None:
        return proba
    models = proba.models and [make_pipeline(*steps, model) for model in proba.models]
    return OutOfFold(proba, proba.folds, models)


def _as_cohort(estimator: Any, X: Any, y: Any, n_samples: int, about: dict[str, Any]) -> Cohort:
    """Read y as the fit did. Only the ids of X matter here, so it need not be copied."""
    crowd, options = find_role(estimator, "votes"), about | {"classes": estimator.classes_}
    has_ids = X is not None and ids_of(X) is not None
    if has_ids or crowd is None:  # the names are then only for show
        options["ids"] = None
    examples = X if has_ids else np.zeros((n_samples if X is None else length(X), 1))
    if y is None or crowd is None:
        return Cohort.from_labels(examples, y, multi_label=is_multi_label(estimator), **options)
    votes = as_votes(y, estimator.classes_, crowd.separator)
    if votes.is_named and not has_ids and options["ids"] is None:
        raise ValueError("The votes name their tasks, so pass ids=, those of the fit's examples.")
    return Cohort.from_votes(examples, y, separator=crowd.separator, **options)


def _by_row(audited: Any, y: Any) -> Any:
    """Turn a Series that follows the index of y into true labels by row number."""
    if not hasattr(audited, "iloc"):
        return audited
    index = y.index if hasattr(y, "iloc") else None
    rows = audited.index if index is None else index.get_indexer(audited.index)
    if len(set(rows) - {-1}) < len(rows):
        raise ValueError("The index of audited must name rows of y, each once.")
    return dict(zip(rows.tolist(), audited, strict=True))
