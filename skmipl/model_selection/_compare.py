"""Run every estimator on every split of every data set."""

from collections.abc import Callable, Iterator, Mapping
from os import PathLike
from pathlib import Path
from typing import Any

from sklearn.base import clone
from sklearn.exceptions import FitFailedWarning
from tqdm.auto import tqdm

from skmipl._migrations._results import renew_hashes
from skmipl._utils import rules as rule
from skmipl._utils.fingerprint import fingerprint
from skmipl._utils.messages import warn
from skmipl._utils.parallel import run_each
from skmipl.metrics import get_scorer
from skmipl.model_selection._comparison import Comparison
from skmipl.model_selection._records import (
    Key,
    Record,
    add_records,
    check_resumable,
    finished,
    key_of,
    read_records,
)
from skmipl.model_selection._tasks import Split, Task

_Job = tuple[Record, Any, Task, Split]

_NAMED = rule.Rule(
    "a non-empty dict with text keys",
    lambda v: isinstance(v, Mapping) and len(v) > 0 and all(isinstance(key, str) for key in v),
)


def _gives_splits(value: Any) -> bool:
    if isinstance(value, list | tuple):
        return all(hasattr(pair, "__len__") and len(pair) == 2 for pair in value)
    return hasattr(value, "get_n_splits") or isinstance(value, Iterator)


_GIVEN_SPLITS = rule.Rule("a splitter or a list of (train, test) pairs", _gives_splits)
_SPLITS = rule.POSITIVE_INT | rule.NONE | _GIVEN_SPLITS
_RULES = {
    "estimators": _NAMED,
    "datasets": _NAMED,
    "scoring": rule.CALLABLE | rule.instance_of(str, "a name") | rule.NONE,
    "path": rule.instance_of(str | PathLike, "a path") | rule.NONE,
    "verbose": rule.VERBOSE,
    "random_state": rule.NON_NEGATIVE_INT,
}


def compare(
    estimators: Mapping[str, Any],
    datasets: Mapping[str, Any],
    cv: Any = None,
    *,
    scoring: str | Callable[..., Any] | None = None,
    path: str | PathLike[str] | None = None,
    n_jobs: int | None = None,
    verbose: int = 1,
    random_state: int = 0,
) -> Comparison:
    """Fit each estimator on the same splits of each data set, and collect the test scores.

    Only candidates reach ``fit``. A fit that fails is recorded with its error, draws a warning,
    and does not stop the others.

    Parameters
    ----------
    estimators : dict of str to estimator
        The classifiers, pipelines or searches, by name. For settings that depend on the data
        set, give a function from the data set's name to an estimator.
    datasets : dict of str to Bunch or tuple
        The data sets, by name: a Bunch with ``data`` and ``candidates``, and perhaps ``target``,
        ``classes``, ``groups`` and ``sites``; or ``(X, y)``; or ``(X, y, true_labels)``.
    cv : int, splitter, list of (train, test), or dict of these, default=None
        The splits: a number of folds, a splitter, or indices. A dict gives each data set its
        own. None is ten random 70/30 splits, as many as the papers use. Groups, identical examples
        and, from three on, sites stay on one side, as in :func:`make_folds`. Indices are run as
        given, unless they overlap or divide a group.
    scoring : str or callable, default=None
        None is the accuracy where there are true labels, and the covering rate otherwise. A
        scorer of ``get_scorer``, or its name, sees true labels only if its name has "true".
        Your own ``scoring(estimator, X, y)`` returns a number or a dict of numbers, and its
        ``y`` holds the true labels where there are any.
    path : str or path, default=None
        A JSON Lines file that receives every result as it arrives. Calling again fits only what
        is missing or failed. Results from other parameters, data, splits or scoring are
        refused; changed code is not noticed. Several calls may share a file, and take
        turns through a hidden lock file beside it.
    n_jobs : int, default=None
        The number of fits to run at once, through joblib.
    verbose : int, default=1
        1 shows a progress bar.
    random_state : int, default=0
        Each ``random_state`` that is None in an estimator becomes this plus the number of the
        split, counted from 1.

    Returns
    -------
    Comparison
        The scores and times, with tests and exports.

    Examples
    --------
    >>> from skmipl import PLAGGDClassifier, PLKNNClassifier
    >>> from skmipl.datasets import make_mipl_bags
    >>> from skmipl.model_selection import compare
    >>> estimators = {"PL-AGGD": PLAGGDClassifier(), "PL-KNN": PLKNNClassifier()}
    >>> result = compare(estimators, {"toy": make_mipl_bags(random_state=0)}, cv=3, verbose=0)
    >>> result.scores("PL-KNN", "toy").shape
    (3,)
    >>> sum(result.win_tie_loss("PL-AGGD")["PL-KNN"])
    1
    """
    rule.check_arguments("compare", _RULES, locals())
    for splits in cv.values() if isinstance(cv, Mapping) else [cv]:
        _SPLITS.check("cv", splits, "compare")
    scorer = get_scorer(scoring) if isinstance(scoring, str) else scoring
    jobs = list(_plan(estimators, datasets, cv, scorer, random_state))
    file = None if path is None else Path(path)
    stored = {}
    if file is not None:  # a path that cannot be written fails before any fit
        add_records(file, [], lambda records: renew_hashes(records, jobs, scorer))
        stored = finished(read_records(file))
        for cell, *_ in jobs:
            check_resumable(file, stored, cell)

    pending = {key_of(job[0]): job for job in jobs if key_of(job[0]) not in stored}
    progress = {"total": len(jobs), "initial": len(jobs) - len(pending), "disable": not verbose}
    for record in tqdm(_run(pending, scorer, n_jobs), unit="fit", **progress):
        stored[key_of(record)] = record
        if file is not None:
            add_records(file, [record])

    result = Comparison([stored[key_of(cell)] for cell, *_ in jobs])
    if failures := result.failures:
        warn(
            f"{len(failures)} of {len(jobs)} fits failed; see the result's failures. The first, "
            f"{key_of(failures[0])}, raised {failures[0]['error']}",
            FitFailedWarning,
        )
    return result


def _plan(
    estimators: Mapping[str, Any], datasets: Mapping[str, Any], cv: Any, scorer: Any, seed: int
) -> Iterator[_Job]:
    cv = list(cv) if isinstance(cv, Iterator) else cv  # every data set reads it
    for dataset, given in datasets.items():
        try:
            task = Task.read(given)
            task.check_scorer(scorer)
            if isinstance(cv, Mapping) and dataset not in cv:
                raise ValueError("cv has no entry for it.")
            sites = given.get("sites") if isinstance(given, Mapping) else None
            splits = task.split(cv[dataset] if isinstance(cv, Mapping) else cv, sites)
        except (ValueError, TypeError, IndexError) as error:
            raise ValueError(f"Cannot use the data set {dataset!r}. {error}") from error
        common = {"data": fingerprint(task), "scoring": fingerprint(scorer)}
        for name, estimator in estimators.items():
            made = _estimator_for(dataset, name, estimator)
            for number, split in enumerate(splits, 1):
                model = _seeded(made, seed + number)
                cell = {"estimator": name, "dataset": dataset, "split": number}
                sizes = {"n_train": len(split[0]), "n_test": len(split[1])}
                own = {"parameters": fingerprint(model), "splits": fingerprint(split)}
                yield cell | sizes | {"fingerprints": common | own}, model, task, split


def _estimator_for(dataset: str, name: str, given: Any) -> Any:
    made = given(dataset) if callable(given) and not hasattr(given, "fit") else given
    if isinstance(made, type) or not hasattr(made, "get_params"):
        raise ValueError(f"estimators[{name!r}] must be an estimator object; got {made!r}.")
    return made


def _seeded(estimator: Any, seed: int) -> Any:
    unseeded = [
        name
        for name, value in estimator.get_params().items()
        if name.rpartition("__")[2] == "random_state" and value is None
    ]
    return clone(estimator).set_params(**dict.fromkeys(unseeded, seed))


def _run(pending: dict[Key, _Job], scorer: Any, n_jobs: int | None) -> Iterator[Record]:
    """Yield each record as it ends."""
    jobs = list(pending.values())
    tasks = [task for _, _, task, _ in jobs]
    calls = [(cell, model, split, scorer) for cell, model, _, split in jobs]
    for number, result in run_each(_measure, tasks, calls, n_jobs):
        yield _failed(jobs[number][0], result) if isinstance(result, Exception) else result


def _measure(task: Task, cell: Record, model: Any, split: Split, scorer: Any) -> Record:
    try:
        return cell | task.evaluate(clone(model), split, scorer) | {"error": None}
    except Exception as error:
        return _failed(cell, error)


def _failed(cell: Record, error: Exception) -> Record:
    nothing: Record = {"scores": {}, "fit_time": None, "cpu_time": None}
    return cell | nothing | {"error": f"{type(error).__name__}: {error}"}
