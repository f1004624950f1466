"""The report as one HTML file."""

from collections.abc import Iterable
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
from jinja2 import Environment, PackageLoader, StrictUndefined

from skmipl._utils import rules as rule
from skmipl._utils.unwrap import find_holder, unwrap
from skmipl._utils.validation import check_lengths
from skmipl._utils.writing import refuse_to_overwrite, write_whole
from skmipl.report._findings import FEW_BAGS, cautions, one_label, several_labels
from skmipl.report._pictures import draw_evidence
from skmipl.report._queue import Review

_RULES = {"n_pictures": rule.NON_NEGATIVE_INT, "overwrite": rule.BOOLEAN}


def write_report(
    estimator: Any,
    X: Any,
    y: Any,
    path: str | PathLike[str],
    *,
    proba: Any = None,
    ids: Any = None,
    groups: Any = None,
    sites: Any = None,
    audited: Any = None,
    title: str = "Model report",
    notes: Iterable[str] = (),
    n_pictures: int = 20,
    overwrite: bool = False,
) -> Path:
    """Write one HTML file that says how good a model is, and which labels to review.

    It is meant for a colleague who does not program, and needs no network. It also shows which
    classes are confused, the evidence in the most doubtful bags, and warnings about the data.

    Parameters
    ----------
    estimator : estimator
        A fitted classifier, alone or inside others.
    X : sequence of length n_samples
        The examples that it was fitted on.
    y : array-like of shape (n_samples, n_classes), or sequence of length n_samples
        Their labels or votes.
    path : path
        The file to write.
    proba : array-like of shape (n_samples, n_classes), default=None
        Out-of-fold probabilities, if the estimator has no ``oof_proba_``.
    ids, groups, sites : array-like of shape (n_samples,), default=None
        The name of each example, the groups that the folds kept whole, and where it comes from.
    audited : dict, default=None
        True labels by row number, as for :func:`~skmipl.uncertainty.estimate_accuracy`.
    title : str, default="Model report"
        The heading.
    notes : sequence of str, default=()
        Further warnings to list.
    n_pictures : int, default=20
        The number of bags, from the top of the review queue, whose evidence is drawn.
    overwrite : bool, default=False
        Whether to replace an earlier file.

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
    rule.check_arguments("write_report", _RULES, locals())
    refuse_to_overwrite([path := Path(path).expanduser()], overwrite)
    review = Review.of(estimator, y, proba)
    check_lengths(X=X, y=review.labels)
    if review.is_multi_label and audited is not None:
        raise ValueError("An audit is for bags with one true label.")
    table = review.table(ids, groups, sites).sort_values("review_rank")
    table = table.astype(dict.fromkeys({"id", "patient", "site"} & {*table}, str))
    pictures = draw_evidence(estimator, X, review, table.index.to_numpy()[:n_pictures])
    page = _template().render(
        several_labels(review) if review.is_multi_label else one_label(review, audited),
        title=title,
        model=type(unwrap(estimator)[0]).__name__,
        is_multi_label=review.is_multi_label,
        is_small=np.median(review.settled.sum(axis=0)) < FEW_BAGS,
        n_groups=None if groups is None else len(set(groups)),
        annotators=_annotators(find_holder(estimator, "confusions_")),
        queue=table.to_dict("split", index=False),
        evidence=[(table.loc[row], picture) for row, picture in pictures.items()],
        cautions=[*notes, *cautions(review, groups, sites)],
    )
    write_whole(path, page.encode())
    return path


def _template() -> Any:
    environment = Environment(
        loader=PackageLoader("skmipl.report"), autoescape=True, undefined=StrictUndefined
    )
    environment.filters["percent"] = lambda share: "n/a" if np.isnan(share) else f"{share:.0%}"
    environment.filters["count"] = lambda number: f"{number:,.0f}"
    return environment.get_template("report.html")


def _annotators(crowd: Any) -> list[tuple[Any, ...]]:
    """List the busiest."""
    if crowd is None:
        return []
    rows = zip(crowd.annotators_, crowd.n_votes_, crowd.annotator_quality_, strict=True)
    return sorted(rows, key=lambda row: -row[1])[:20]
