"""A report or a queue in one call."""

from inspect import signature
from os import PathLike
from pathlib import Path
from typing import Any

from skmipl.datasets import Cohort
from skmipl.report._review import Review


def write_report(
    estimator: Any, X: Any, y: Any = None, path: str | PathLike[str] = "report.html", **options: Any
) -> Path:
    """Write an HTML page that says how good a model is, and in which its labels can be reviewed.

    It is meant for a colleague who does not program, and needs no network. It also shows which
    classes are confused, the evidence in each bag, and what limits the figures.

    Parameters
    ----------
    estimator : estimator
        A fitted classifier, alone or inside others.
    X : Cohort, or sequence of length n_samples
        The examples that it was fitted on.
    y : array-like of shape (n_samples, n_classes), or sequence of length n_samples, default=None
        Their labels or votes. A cohort has its own, so the path may follow it directly.
    path : path, default="report.html"
        The file to write.
    **options
        Those of :class:`Review`, such as ``proba``, ``ids``, ``groups``, ``sites`` and
        ``audited``, and those of :meth:`Review.write`, such as ``title`` and ``overwrite``.

    Returns
    -------
    Path
        The file.

    Examples
    --------
    >>> import tempfile
    >>> from skmipl import ConformalClassifier, KernelRidgeClassifier
    >>> from skmipl.datasets import make_mipl_bags
    >>> from skmipl.report import write_report
    >>> bags = make_mipl_bags(random_state=0)
    >>> model = ConformalClassifier(KernelRidgeClassifier()).fit(bags.data, bags.candidates)
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     write_report(model, bags.data, bags.candidates, f"{folder}/report.html").is_file()
    True
    """
    if isinstance(X, Cohort) and isinstance(y, str | PathLike):
        y, path = None, y
    about = {name: options.pop(name) for name in signature(Review).parameters if name in options}
    return Review(estimator, X, y, **about).write(path, **options)


def review_table(estimator: Any, y: Any, **options: Any) -> Any:
    """List each training example's settled label, and how urgently it needs a second look.

    Parameters
    ----------
    estimator : estimator
        A fitted classifier, alone or inside others.
    y : Cohort, array-like of shape (n_samples, n_classes), or sequence of length n_samples
        The cohort, labels or votes that it was fitted on.
    **options
        Those of :class:`Review`, such as ``proba``, ``ids``, ``groups`` and ``sites``.

    Returns
    -------
    DataFrame
        A row for each example, as from :meth:`Review.table`.

    Examples
    --------
    >>> from skmipl import PLKNNClassifier
    >>> from skmipl.report import review_table
    >>> y, proba = [{"a"}, {"a", "b"}], [[0.9, 0.1], [0.4, 0.6]]
    >>> model = PLKNNClassifier(n_neighbors=1).fit([[0.0], [1.0]], y)
    >>> review_table(model, y, proba=proba)[["label", "review_rank"]].to_numpy().tolist()
    [['a', 2], ['b', 1]]
    """
    X, y = (y, None) if isinstance(y, Cohort) else (None, y)
    return Review(estimator, X, y, **options).table()
