"""Score the model of a run on another labelled cohort."""

import re
import shutil
from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.utils import Bunch

from skmipl._labels.groups import number_groups
from skmipl._labels.matrix import named_candidates
from skmipl._utils.ids import match_ids
from skmipl._utils.messages import name_items, option
from skmipl._utils.parallel import showing_progress
from skmipl._utils.unwrap import is_multi_label
from skmipl.datasets import Cohort
from skmipl.study._inputs import as_fitted, check_audit, open_audit, open_labelled, without_faulty
from skmipl.study._model_file import load_model
from skmipl.study._outputs import writing_run
from skmipl.study._scoring import Scoring
from skmipl.study._tables import (
    CROSS_VALIDATION,
    FAILED,
    METRICS,
    PREDICTIONS,
    REPORT,
    about_bags,
    read_table,
    write_failed,
    write_table,
)


def evaluate(
    run: str | PathLike[str],
    data: Any,
    out: str | PathLike[str],
    *,
    trained_on: str | PathLike[str] | None = "auto",
    audit: Any = None,
    title: str | None = None,
    slides: str | PathLike[str] | None = None,
    device: str = "auto",
    n_jobs: int | None = None,
    overwrite: bool = False,
    verbose: int = 0,
    **reading: Any,
) -> Bunch:
    """Write ``predictions.csv``, ``metrics.json`` and ``report.html`` for an external cohort.

    Bags and patients that the model was trained on are refused, and so are classes that it does
    not know. A faulty bag does not stop the others: it is counted, and listed in ``failed.csv``.

    Parameters
    ----------
    run : path
        The folder that :func:`fit` wrote, or its ``model.skops``.
    data : path or Cohort
        A folder of features or a table of instances, or any bags with their labels.
    out : path
        The folder to write to.
    trained_on : path or None, default="auto"
        A table of the training bags, with the columns ``id`` and perhaps ``patient``. By default
        the run's ``cross_validation.csv``. None checks nothing, and the report says so.
    audit : path, DataFrame or dict, default=None
        The true labels of some bags drawn at random, which correct the figures.
    title : str, default=None
        The heading of the report. By default the name of the table of labels.
    slides : path, default=None
        The folder of the scans, if they have moved.
    device : str, default="auto"
        Where the networks run. "auto" takes a CUDA GPU if there is one.
    n_jobs : int, default=None
        The number of parts to work on at once, through joblib.
    overwrite : bool, default=False
        Whether to replace what an earlier call wrote. Other files are never touched.
    verbose : int, default=0
        1 shows progress.
    **reading : dict
        Options of :func:`~skmipl.datasets.load_cohort`, such as ``labels`` and ``codes``, if
        ``data`` is a path.

    Returns
    -------
    Bunch
        ``predictions`` as a DataFrame, the ``metrics``, the report's ``cautions`` about them, and
        ``failed``, the reason for each id that could not be scored.

    Examples
    --------
    >>> import tempfile
    >>> from skmipl import study
    >>> from skmipl.datasets import Cohort, make_mipl_bags
    >>> toy = make_mipl_bags(n_bags=90, n_classes=3, positive_fraction=0.5, random_state=0)
    >>> cohort = Cohort.from_labels(toy.data, toy.target)
    >>> with tempfile.TemporaryDirectory() as run:
    ...     _ = study.fit(cohort.subset(slice(60)), run, estimator="KernelRidge")
    ...     found = study.evaluate(run, cohort.subset(slice(60, 90)), f"{run}/external")
    >>> found.metrics["accuracy"]["value"] > 0.8
    True
    """
    from skmipl.study._findings import Findings  # prediction does not need it

    names = PREDICTIONS, METRICS, REPORT, FAILED
    with writing_run(out, "evaluate", names, overwrite) as outputs, showing_progress(bool(verbose)):
        stored, trained = load_model(run, device=device), _training_bags(run, trained_on)
        kind = {"multi_label": is_multi_label(stored.model), "by_group": stored.by_patient}
        cohort = open_labelled(data, outputs.out, reading, n_jobs, **as_fitted(stored), **kind)
        cohort = _with_classes_of(stored.model, cohort)
        notes = _check_overlap(cohort, trained)
        audited = open_audit(audit, cohort, reading.get("encoding"))
        check_audit(audited, cohort)

        scoring = Scoring(stored, outputs.kept, with_checksums=True)
        found = scoring.run(cohort, n_jobs)
        if (is_copy := np.isin(found.checksum, trained.get("checksum", []))).any():
            shutil.rmtree(outputs.kept)  # there is nothing to resume
            _refuse("features of the id", cohort.ids[found.rows[is_copy]])
        table = scoring.table(found, cohort.ids)
        cohort = without_faulty(cohort, scoring.faults)
        write_table(outputs.new / PREDICTIONS, table := table.assign(**about_bags(cohort)))
        write_failed(outputs.new, cohort.dropped)
        findings = Findings(stored.model, cohort, found.proba, audited)
        metrics = findings.write(outputs.new, title, notes, slides)
    cautions = [*notes, *findings.review.cautions]
    return Bunch(predictions=table, metrics=metrics, cautions=cautions, failed=cohort.dropped)


def _training_bags(run: Any, table: Any) -> Any:
    if table is None:
        return {}
    if table == "auto":
        run = Path(run).expanduser()
        table = (run.parent if run.is_file() else run) / CROSS_VALIDATION
    if not (table := Path(table).expanduser()).is_file():
        raise FileNotFoundError(
            f"There is no {table}, so nothing tells whether the model was trained on these "
            f"patients. Name a table of its ids and patients with {option('trained_on')}, or pass "
            f"{option('trained_on', None)} if you know that it was not."
        )
    return read_table(table, "id")


def _check_overlap(cohort: Cohort, trained: Any) -> list[str]:
    """Refuse known bags and patients, and say what could not be compared."""
    if "id" not in trained:
        return ["Nothing has checked that the model was not trained on these patients."]
    theirs = np.asarray(trained.get("patient", trained["id"]), object)
    ours = cohort.ids if cohort.groups is None else cohort.groups
    numbers = number_groups(np.concatenate([ours.astype(object), theirs]))
    is_known = np.isin(numbers[: len(ours)], numbers[len(ours) :])
    _refuse("id" if cohort.groups is None else "patient", np.unique(ours[is_known]))
    _refuse("id", cohort.ids[match_ids(cohort.ids.tolist(), trained["id"]) >= 0])
    if cohort.groups is None and "patient" in trained:
        _refuse("patient", _named_in(cohort.ids, trained["id"], trained["patient"]))
    elif cohort.groups is not None and "patient" not in trained:
        _refuse("patient", _named_in(trained["id"], cohort.ids, cohort.groups))
    if cohort.groups is None or "patient" not in trained:
        return [
            "Only the ids and the features were compared with those of the fit, since one of the "
            "cohorts names no patients. The figures are too good if a patient is in both."
        ]
    return []


def _named_in(ids: Any, others: Any, patients: Any) -> np.ndarray:
    """Return the patients with whom ids begin, if their own ids do, as TCGA's barcodes do."""

    def beginnings(name: str) -> set[str]:
        name = name.casefold()
        return {name[: part.end()] for part in re.finditer(r"[^\W_]+", name)}

    found = set().union(*map(beginnings, ids))
    own = ((str(patient), beginnings(name)) for name, patient in zip(others, patients, strict=True))
    return np.unique([patient for patient, parts in own if patient.casefold() in parts & found])


def _refuse(noun: str, known: np.ndarray) -> None:
    if len(known):
        raise ValueError(
            f"The model was trained on the {name_items(noun, known)}, so the figures would be too "
            "good. Take those rows out of the labels."
        )


def _with_classes_of(model: Any, cohort: Cohort) -> Cohort:
    """Return the cohort with a column for each class of the model, in its order."""
    if is_multi_label(model) != (cohort.kind == "multi-label"):
        raise ValueError("Only one of the model and the cohort has several true labels for a bag.")
    known = [str(name).casefold() for name in model.classes_]
    exact = {str(name): column for column, name in enumerate(model.classes_)}
    loose = {name: column for column, name in enumerate(known) if known.count(name) == 1}
    columns = np.array(
        [exact.get(str(c), loose.get(str(c).casefold(), -1)) for c in cohort.classes]
    )
    if (columns < 0).any():
        raise ValueError(
            f"The model does not know the {name_items('class', cohort.classes[columns < 0])}; it "
            f"has the {name_items('class', model.classes_, 30)}. Say with {option('codes')} which "
            "of those each stands for, or leave its classes blank there to leave those rows out."
        )
    onto = np.eye(len(known), dtype=int)[columns]
    matrices = ["given", "target" if cohort.kind == "multi-label" else "candidates"]
    changed = {name: named_candidates(cohort[name] @ onto, model.classes_) for name in matrices}
    if (votes := cohort.votes) is not None:
        for_each_annotator = sparse.kron(sparse.eye(len(votes.annotators)), onto)
        matrix = sparse.csr_array(votes.matrix @ for_each_annotator)
        truth = None if votes.truth is None else np.append(columns, -1)[votes.truth]
        changed["votes"] = replace(votes, matrix=matrix, classes=model.classes_, truth=truth)
    elif cohort.kind == "candidates" and cohort.target is not None:
        changed["target"] = model.classes_[changed["candidates"].argmax(axis=1)]
    return Cohort(**{**cohort, **changed, "classes": model.classes_})
