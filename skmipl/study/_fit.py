"""Fit a model, and write all that a colleague or a later prediction needs."""

import sys
from collections.abc import Mapping
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
from sklearn.utils import Bunch

from skmipl._utils import rules as rule
from skmipl._utils.parallel import showing_progress
from skmipl.datasets import Cohort, Splits, read_splits
from skmipl.exceptions import FitWarning, ReliabilityWarning, SetupWarning
from skmipl.study._estimator import make_estimator
from skmipl.study._inputs import check_audit, open_audit, open_labelled, read_once
from skmipl.study._model_file import MODEL, write_model
from skmipl.study._outputs import writing_run
from skmipl.study._record import noting, record_of
from skmipl.study._tables import (
    CROSS_VALIDATION,
    LABELS,
    METRICS,
    REPORT,
    read_table,
    write_json,
    write_table,
)

_RULES = {
    "split_by": rule.one_of("site", "patient") | rule.NONE,
    "balanced": rule.BOOLEAN,
    "on_error": rule.one_of("raise", "drop"),
    "n_jobs": rule.N_JOBS,
    "overwrite": rule.BOOLEAN,
}


def fit(
    data: Any,
    out: str | PathLike[str],
    *,
    estimator: Any = None,
    params: Mapping[str, Any] | None = None,
    balanced: bool = False,
    splits: Any = None,
    split_by: str | None = None,
    audit: Any = None,
    previous: str | PathLike[str] | None = None,
    title: str | None = None,
    slides: str | PathLike[str] | None = None,
    on_error: str = "raise",
    device: str = "auto",
    n_jobs: int | None = None,
    random_state: int = 0,
    overwrite: bool = False,
    verbose: int = 0,
    **reading: Any,
) -> Bunch:
    """Fit a classifier to a cohort, and write the model, its figures and a report.

    The files are ``model.skops``, ``report.html``, ``labels.csv``, ``cross_validation.csv``,
    ``metrics.json`` and ``run.json``. They appear together or not at all.

    Parameters
    ----------
    data : path or Cohort
        A folder of features or a table of instances, or any bags with their labels, as
        :meth:`~skmipl.datasets.Cohort.from_labels` and the loaders give them.
    out : path
        The folder to write to. If the labels are doubtful, it gets a draft of ``codes.csv``.
    estimator : str or estimator, default=None
        One of our classifiers, or its name. By default
        :class:`~skmipl.ensemble.AutoMIPLClassifier`, or :class:`~skmipl.miml.MIMLClassifier` for
        several true labels. One that predicts from stored instances or labels is refused.
    params : dict, default=None
        Parameters to set on it.
    balanced : bool, default=False
        Whether to weigh all classes equally.
    splits : path, str, DataFrame or list of (train, test), default=None
        The splits to take the figures from, in any form of :func:`~skmipl.datasets.read_splits`
        or as rows. The stored model is still fitted on all bags.
    split_by : {"site", "patient"}, default=None
        What the folds hold out whole. By default sites, if there are three or more.
    audit : path, DataFrame or dict, default=None
        The true labels of some bags drawn at random, which correct the figures.
    previous : path, default=None
        The folder of an earlier fit, for the report to say which settled labels have changed. By
        default the one that is overwritten, if any.
    title : str, default=None
        The heading of the report. By default the name of the table of labels.
    slides : path, default=None
        The folder of the scans, if they have moved.
    on_error : {"raise", "drop"}, default="raise"
        What to do with bags whose file or label is faulty. The error names them all.
    device : str, default="auto"
        Where the networks run. "auto" takes a CUDA GPU if there is one.
    n_jobs : int, default=None
        The number of fits to run at once, through joblib.
    random_state : int, default=0
        Seeds the estimator, unless it has a seed.
    overwrite : bool, default=False
        Whether to replace what an earlier call wrote. Other files are never touched.
    verbose : int, default=0
        1 shows progress.
    **reading : dict
        Options of :func:`~skmipl.datasets.load_cohort`, such as ``labels``, ``codes`` and
        ``corrections``, if ``data`` is a path.

    Returns
    -------
    Bunch
        The ``model``, which unlike the stored one remembers its training bags, the ``cohort``
        without its faulty bags, the ``metrics``, the report's ``cautions`` about them, and
        ``labels`` and ``cross_validation`` as DataFrames.

    Examples
    --------
    >>> import tempfile
    >>> from skmipl import study
    >>> from skmipl.datasets import Cohort, make_mipl_bags
    >>> toy = make_mipl_bags(n_bags=60, n_classes=3, positive_fraction=0.5, random_state=0)
    >>> with tempfile.TemporaryDirectory() as out:
    ...     run = study.fit(Cohort.from_labels(toy.data, toy.target), out, estimator="KernelRidge")
    >>> run.metrics["accuracy"]["basis"], list(run.metrics["baselines"])
    ('measured', ['logistic_regression', 'exact_labels_only'])
    """
    settings = {k: v for k, v in locals().items() if k not in ("params", "reading")} | reading
    rule.check_arguments("fit", _RULES, settings)
    from skmipl.study._findings import Findings  # prediction needs neither this nor the next
    from skmipl.study._training import Training

    names = MODEL, REPORT, LABELS, CROSS_VALIDATION, METRICS, "run.json"
    say = lambda text: verbose and print(text, file=sys.stderr)  # noqa: E731
    with writing_run(out, "fit", names, overwrite) as outputs, showing_progress(bool(verbose)):
        is_cohort = isinstance(data, Cohort)
        several = data.kind == "multi-label" if is_cohort else reading.get("multi_label")
        chosen = {"device": device, "n_jobs": n_jobs, "random_state": random_state}
        chosen["verbose"] = 1 if verbose else None
        estimator = make_estimator(estimator, params or {}, bool(several), **chosen)
        cohort = open_labelled(data, outputs.out, reading, n_jobs, on_error=on_error)
        audited = open_audit(audit, cohort, reading.get("encoding"))
        n_given, (cohort, checksums) = len(cohort.ids), read_once(cohort, on_error)
        earlier = _earlier_labels(previous, outputs.out)
        splits = _open_splits(splits, cohort, n_given, reading.get("encoding"))
        training = Training(estimator, cohort, split_by, balanced, n_jobs, random_state)
        folds = splits and training.folds(splits)
        check_audit(audited, cohort.subset(folds.fold >= 0) if folds else cohort)

        say(f"Fitting {type(estimator).__name__} to {_describe(cohort)}.")
        with noting(FitWarning, ReliabilityWarning, SetupWarning) as notes:
            model, proba = training.model()
            scored = training.on_splits(folds) if splits else proba
        say("Fitting the baselines.")
        baselines = training.baselines(scored)
        findings = Findings(model, cohort, proba, audited, scored, baselines, splits)

        say("Writing the report.")
        parts = {"key": cohort.data.key, "features": cohort.feature_names}
        parts |= {"model": model, "novelty": training.novelty()}
        write_model(outputs.new / MODEL, by_patient=cohort.unit == "patient", **parts)
        metrics = findings.write(outputs.new, title, notes, slides, earlier)
        labels = findings.review.table().sort_values("review_rank")
        write_table(outputs.new / LABELS, labels)
        write_table(outputs.new / CROSS_VALIDATION, table := findings.cross_validation(checksums))
        said = [*notes, *findings.review.cautions]
        write_json(outputs.new / "run.json", record_of(training.estimator, cohort, settings, said))
    found = {"metrics": metrics, "cautions": findings.review.cautions}
    return Bunch(model=model, cohort=cohort, labels=labels, cross_validation=table, **found)


def _open_splits(splits: Any, cohort: Cohort, n_given: int, encoding: str | None) -> Splits | None:
    if not (isinstance(splits, list) and splits and isinstance(splits[0], list | tuple)):
        return None if splits is None else read_splits(splits, cohort, encoding=encoding)
    if n_given != len(cohort.ids):
        raise ValueError(
            "Faulty bags were left out, so the rows of the splits would mean other bags. Give the "
            "splits by id, or take those bags out first."
        )
    return splits if isinstance(splits, Splits) else Splits(splits)


def _earlier_labels(previous: Any, out: Path) -> Any:
    folder = out if previous is None else Path(previous).expanduser()
    if (folder / LABELS).is_file():
        return read_table(folder / LABELS, "id", "label")
    if previous is not None:
        raise FileNotFoundError(f"{folder} holds no {LABELS}. Name the folder of an earlier fit.")
    return None


def _describe(cohort: Cohort) -> str:
    """Show each class with the bags that name it, so that a slip is seen before the wait."""
    counts = (np.asarray(cohort.given) > 0).sum(axis=0)
    pairs = list(zip(cohort.classes.tolist(), counts, strict=True))
    listed = ", ".join(f"{name!r} ({count:,})" for name, count in pairs[:30])
    more = ", and others" * (len(pairs) > 30)
    return f"{len(cohort.ids):,} {cohort.unit}s of {len(pairs)} classes: {listed}{more}"
