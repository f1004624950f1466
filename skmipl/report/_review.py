"""A model and its labels, judged together."""

import warnings
from collections.abc import Iterable, Mapping
from functools import cached_property
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from skmipl._utils import rules as rule
from skmipl._utils.writing import refuse_to_overwrite
from skmipl.exceptions import ReliabilityWarning
from skmipl.report._cases import read_cases
from skmipl.report._cautions import list_cautions
from skmipl.report._evidence import find_evidence
from skmipl.report._findings import annotators, changes, method, one_label, origin, several_labels
from skmipl.report._page import shown_ids, without_paths, write_page
from skmipl.uncertainty import AccuracyEstimate, estimate_accuracy

_RULES = {"n_pictures": rule.NON_NEGATIVE_INT | rule.NONE, "overwrite": rule.BOOLEAN}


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
        self._estimate, self._scored = estimate, self._cases.proba if scored is None else scored
        self._folds = getattr(self._cases.source if scored is None else scored, "folds", None)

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
        return list_cautions(self._cases, self.estimate, self._folds)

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
            scored = np.asarray(self._scored)
            said = np.where(np.isnan(scored).any(axis=1), -1, scored.argmax(axis=1))
            content = one_label(cases, estimate, said, others or {}, baselines or {})
        evidence, source = find_evidence(cases, n_pictures, slides)
        content |= {
            "title": without_paths(str(title or cases.name or "Model report")),
            "estimate": estimate,
            "origin": origin(cases, estimate),
            "cautions": self.cautions,
            "notes": [without_paths(str(note)) for note in notes],
            "changes": changes(cases, shown_ids(cases.ids), previous),
            "evidence_source": source,
            "method": method(cases, estimate, self._folds),
            "annotators": annotators(cases),
        }
        write_page(path, cases, evidence, n_pictures, content)
        return path
