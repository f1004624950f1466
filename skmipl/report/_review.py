"""A model and its labels, judged together."""

import warnings
from collections.abc import Iterable, Mapping
from functools import cached_property
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
from sklearn.base import clone
from sklearn.pipeline import make_pipeline
from sklearn.utils import _safe_indexing

import skmipl
from skmipl._utils import rules as rule
from skmipl._utils.unwrap import steps_of, unwrap
from skmipl._utils.writing import refuse_to_overwrite
from skmipl.exceptions import FitWarning, ReliabilityWarning
from skmipl.model_selection import cross_val_proba
from skmipl.report._cases import read_cases
from skmipl.report._cautions import list_cautions
from skmipl.report._evidence import Evidence, has_evidence
from skmipl.report._findings import changes, one_label, several_labels
from skmipl.report._page import shown_ids, without_paths, write_page
from skmipl.uncertainty import AccuracyEstimate, estimate_accuracy

_RULES = {"n_pictures": rule.NON_NEGATIVE_INT | rule.NONE, "overwrite": rule.BOOLEAN}
_MOST_ANNOTATORS = 20


class Review:
    """How good a model is, and which of its labels deserve a second look.

    :func:`write_report` and :func:`review_table` are shortcuts to its two methods.

    Parameters
    ----------
    estimator : estimator
        A fitted classifier, alone or inside others.
    X : Cohort, or sequence of length n_samples
        The examples that it was fitted on. A cohort brings ``y`` and the arrays below.
    y : array-like of shape (n_samples, n_classes), or sequence of length n_samples, default=None
        Their labels or votes.
    proba : array-like of shape (n_samples, n_classes), default=None
        Out-of-fold probabilities, if the estimator has no ``oof_proba_``. Those of
        :func:`~skmipl.model_selection.cross_val_proba` bring their folds and models.
    ids, groups, sites : array-like of shape (n_samples,), default=None
        The name of each example, its patient, and where it comes from. Groups are refused if the
        folds divided them.
    verified : array-like of shape (n_samples,), default=None
        Marks the labels that an expert has confirmed.
    audited : dict, default=None
        True labels by row number, as for :func:`~skmipl.uncertainty.estimate_accuracy`.
    external : bool, default=False
        Whether these are new examples, which the estimator itself predicts.
    estimate : AccuracyEstimate, default=None
        The figures to show. By default they are estimated from ``proba``.
    scored : array-like of shape (n_samples, n_classes), default=None
        The probabilities behind ``estimate`` if they are not ``proba``, as with published splits.
    unit : str, default=None
        What an example is called. By default "slide" if the bags come from files, and else "bag".

    Attributes
    ----------
    estimate : AccuracyEstimate or None
        The figures. There are none of this kind if examples have several true labels.
    cautions : list of str
        What could make them mislead.

    Examples
    --------
    >>> from skmipl import ConformalClassifier, KernelRidgeClassifier
    >>> from skmipl.datasets import make_mipl_bags
    >>> from skmipl.report import Review
    >>> bags = make_mipl_bags(random_state=0)
    >>> model = ConformalClassifier(KernelRidgeClassifier()).fit(bags.data, bags.candidates)
    >>> Review(model, bags.data, bags.candidates).cautions[0]
    'No groups were given. If several bags come from one source, the figures are too good.'
    """

    def __init__(
        self,
        estimator: Any,
        X: Any,
        y: Any = None,
        *,
        proba: Any = None,
        ids: Any = None,
        groups: Any = None,
        sites: Any = None,
        verified: Any = None,
        audited: Any = None,
        external: bool = False,
        estimate: AccuracyEstimate | None = None,
        scored: Any = None,
        unit: str | None = None,
    ) -> None:
        known = {"ids": ids, "groups": groups, "sites": sites, "verified": verified}
        self._cases = read_cases(estimator, X, y, proba, known, audited, external, unit)
        self._estimator, self._estimate = estimator, estimate
        self._scored = self._cases.source if scored is None else scored

    @cached_property
    def estimate(self) -> AccuracyEstimate | None:
        """The figures."""
        if self._estimate is not None or self._cases.is_multi_label:
            return self._estimate
        with warnings.catch_warnings(action="ignore", category=ReliabilityWarning):  # a caution
            return estimate_accuracy(**self._cases.arguments)

    @cached_property
    def cautions(self) -> list[str]:
        """What could make the figures mislead."""
        folds = getattr(self._scored, "folds", None)
        return list_cautions(self._cases, self.estimate, folds, self._is_own)

    def table(self, separator: str = "; ") -> Any:
        """List each example's settled label, and how urgently it needs a second look.

        Parameters
        ----------
        separator : str, default="; "
            Stands between several classes in a cell.

        Returns
        -------
        DataFrame
            A row for each example, in order. ``label`` is the settled label, ``confidence`` its
            chance of being right, and ``review_rank`` is 1 for the first to look at. ``given`` has
            the candidates or whatever got a vote, and ``predicted`` what the features alone say.
            Where ``verified`` is true, the label is an expert's. Groups are in ``patient``.
        """
        import pandas as pd

        cases = self._cases
        columns = {
            "id": cases.ids,
            "label": cases.named(cases.settled, separator),
            "review_rank": cases.order.argsort() + 1,
            "confidence": cases.confidence.round(4),
            "given": cases.named(cases.given, separator),
            "predicted": cases.named(cases.predicted, separator),
            "verified": cases.verified | cases.audited,
            "patient": cases.groups,
            "site": cases.sites,
        }
        return pd.DataFrame({name: list(v) for name, v in columns.items() if v is not None})

    def write(
        self,
        path: str | PathLike[str],
        *,
        title: str | None = None,
        notes: Iterable[str] = (),
        baselines: Mapping[str, AccuracyEstimate] | None = None,
        others: Mapping[str, AccuracyEstimate] | None = None,
        previous: Any = None,
        n_pictures: int | None = None,
        slides: Any = None,
        overwrite: bool = False,
    ) -> Path:
        """Write the report, a page in which a colleague can also correct the labels.

        Parameters
        ----------
        path : path
            The HTML file. Evidence beyond 10 MB goes into the folder ``<name>_files`` beside it.
        title : str, default=None
            The heading. By default the cohort's name.
        notes : sequence of str, default=()
            Further remarks on the data.
        baselines, others : dict of str to AccuracyEstimate, default=None
            The figures of simpler models to compare with, and further ones of this model.
        previous : DataFrame, default=None
            The :meth:`table` of an earlier fit, to say which settled labels have changed.
        n_pictures : int, default=None
            Give evidence only for so many bags from the top of the queue. By default, for all.
        slides : path, default=None
            The folder of the scans, if they have moved or another tool extracted the features.
        overwrite : bool, default=False
            Whether to replace an earlier report.

        Returns
        -------
        Path
            The file.
        """
        rule.check_arguments("write_report", _RULES, locals())
        refuse_to_overwrite([path := Path(path).expanduser()], overwrite)
        cases, estimate = self._cases, self.estimate
        if estimate is None:
            content = several_labels(cases)
        else:
            scored = np.asarray(cases.proba if self._scored is cases.source else self._scored)
            said = np.where(np.isnan(scored).any(axis=1), -1, scored.argmax(axis=1))
            content = one_label(cases, estimate, said, others or {}, baselines or {})
        evidence, source = self._evidence(n_pictures, slides)
        content |= {
            "title": without_paths(str(title or cases.name or "Model report")),
            "estimate": estimate,
            "origin": self._origin(),
            "cautions": self.cautions,
            "notes": [without_paths(str(note)) for note in notes],
            "changes": changes(cases, shown_ids(cases.ids), previous),
            "evidence_source": source,
            "method": self._method(),
            "annotators": self._annotators(),
        }
        write_page(path, cases, evidence, n_pictures, content)
        return path

    @cached_property
    def _is_own(self) -> bool:
        """Whether the probabilities are the fitted estimator's own, by a few examples."""
        cases = self._cases
        if cases.external or getattr(cases.source, "folds", None) is not None:
            return cases.external
        rows = np.arange(min(3, len(cases.ids)))
        own = self._estimator.predict_proba(_safe_indexing(cases.X, rows))
        return np.allclose(own, cases.proba[rows], atol=1e-5)

    def _evidence(self, n_pictures: int | None, slides: Any) -> tuple[Evidence | None, str]:
        """Find models that have not seen the label which their evidence is meant to test."""
        cases, bag, proba = self._cases, self._cases.words.bag, self._cases.source
        if n_pictures == 0:
            return None, "No evidence was asked for."
        if not has_evidence(self._estimator, cases.X):
            return None, f"This kind of model does not score the parts of a {bag}."
        source = f"the model that made the prediction, which never saw this {bag} or its label"
        if self._is_own:
            models, fold = [self._estimator], np.zeros(len(cases.ids), int)
            source = source if cases.external else "the final model, which made the prediction"
        else:
            if getattr(proba, "models", None) is None:
                proba = self._fit_folds_again()
                source = f"a model like the one that made the prediction, fitted without this {bag}"
            models, fold = proba.models, proba.folds.fold
        return Evidence(models, fold, cases.X, cases.classes.tolist(), cases.words, slides), (
            f"The evidence comes from {source}. It shows what the model relies on, which need not "
            "be what an expert would mark."
        )

    def _fit_folds_again(self) -> Any:
        """Make up for the models of the folds, which a stored model or a plain array lacks."""
        import pandas as pd

        cases, model = self._cases, make_pipeline(*map(clone, steps_of(self._estimator)))
        y = pd.DataFrame(
            cases.labels,
            getattr(cases.X, "index", None) if hasattr(cases.X, "iloc") else None,
            cases.classes,
        )
        cv = getattr(cases.source, "folds", None) or 3
        with warnings.catch_warnings(action="ignore", category=FitWarning):
            return cross_val_proba(model, cases.X, y, groups=cases.groups, cv=cv)

    def _origin(self) -> str | None:
        """Say how the labels arose."""
        if self.estimate is None or self.estimate.process is None:
            return None
        return self.estimate.process.sentence

    def _method(self) -> list[str]:
        """Say what a methods section would."""
        cases, words, estimate = self._cases, self._cases.words, self.estimate
        name, folds = (
            type(unwrap(self._estimator)[0]).__name__,
            getattr(self._scored, "folds", None),
        )
        sentences = [f"The model is {name}, of skmipl {skmipl.__version__}."]
        if cases.external:
            sentences.append(
                f"It was fitted beforehand, and is applied to these {words.bag}s as it is."
            )
        elif folds is not None:
            whole = [words.patient] * (cases.has_groups and words.bag != "patient")
            whole += [words.site] * (cases.sites is not None and folds.keeps_whole(cases.sites))
            sentences.append(
                f"In {len(folds)} split{'s' * (len(folds) != 1)} of the cohort, "
                f"{words.count((folds.fold >= 0).sum())} were each predicted by a model that had "
                f"not seen that {' or that '.join([words.bag, *whole])}."
            )
        if estimate is not None:
            if estimate.n_audited:
                sentences.append(f"An expert audited {words.count(estimate.n_audited)}.")
            sentences.append(f"The figures assume this: {estimate.assumption}")
        if cases.has_groups and words.bag != "patient":
            sentences.append(f"The intervals count {words.patient}s, not {words.bag}s.")
        return sentences

    def _annotators(self) -> list[tuple[Any, ...]]:
        """List the busiest."""
        if (crowd := self._cases.crowd) is None:
            return []
        rows = zip(crowd.annotators_, crowd.n_votes_, crowd.annotator_quality_, strict=True)
        return sorted(rows, key=lambda row: -row[1])[:_MOST_ANNOTATORS]
