"""The figures and sentences of a report."""

import warnings
from typing import Any

import numpy as np

from skmipl._utils.messages import name_items
from skmipl.report._queue import Review
from skmipl.uncertainty import estimate_accuracy, find_label_issues

FEW_BAGS = 10  # of a class
_MOST_IN_MATRIX = 25  # classes


def one_label(review: Review, audited: Any) -> dict[str, Any]:
    """Say how often the prediction is right, and what is taken for what."""
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "This estimate of accuracy")  # the report says it
        result = estimate_accuracy(
            review.labels, review.proba, audited=audited, classes=review.classes
        )
    names, errors = review.classes.tolist(), result.confusion * (1 - np.eye(len(review.classes)))
    shares = result.confusion / result.support.clip(1e-9)[:, None]
    worst = np.column_stack(np.unravel_index(np.argsort(-errors, axis=None)[:5], errors.shape))
    return {
        "accuracy": result,
        "baseline": result.support.max() / result.support.sum(),
        "per_class": list(zip(names, result.support, result.recall, result.precision, strict=True)),
        "confusions": [
            (names[a], names[b], errors[a, b], shares[a, b]) for a, b in worst if errors[a, b] >= 1
        ],
        "matrix": list(zip(names, shares, strict=True)) if len(names) <= _MOST_IN_MATRIX else None,
    }


def several_labels(review: Review) -> dict[str, Any]:
    """Say how many of the listed labels are found, and which are named in their place."""
    present, said = review.labels == 1, review.predicted & ~np.isnan(review.labels)
    hits, names = (present & said).sum(axis=0), review.classes.tolist()
    listed, claimed = present.sum(axis=0), said.sum(axis=0)
    swaps = (present & ~said).T.astype(float) @ (said & ~present)
    worst = np.column_stack(np.unravel_index(np.argsort(-swaps, axis=None)[:5], swaps.shape))
    recall, precision = (hits / np.where(total, total, np.nan) for total in (listed, claimed))
    return {
        "recall": hits.sum() / listed.sum(),
        "precision": hits.sum() / (claimed.sum() or np.nan),
        "baseline": present.sum() / (~np.isnan(review.labels)).sum(),
        "per_class": list(zip(names, listed, recall, precision, strict=True)),
        "confusions": [
            (names[a], names[b], swaps[a, b], swaps[a, b] / listed[a])
            for a, b in worst
            if swaps[a, b]
        ],
        "matrix": None,
    }


def cautions(review: Review, groups: Any, sites: Any) -> list[str]:
    """Return what in the data could make the figures mislead."""
    found, counts = [], review.settled.sum(axis=0)
    if sites is not None:
        found += _about_sites(review, np.asarray(sites).astype(str), groups)
    if counts.min() < FEW_BAGS:
        rare = name_items("class", review.classes[counts < FEW_BAGS])
        found.append(
            f"There are under {FEW_BAGS} bags of the {rare}, too few to learn or judge from."
        )
    if not review.is_multi_label:
        missing = find_label_issues(review.labels, review.proba).sum()
        if missing > max(2, 0.08 * len(review.labels)):
            found.append(f"For {missing:,} bags the true class may not be among the given labels.")
    if groups is None:
        found.append(
            "No patients or other groups were given. If several bags come from one source, the "
            "figures above are too good."
        )
    if sites is None:
        found.append("No hospitals or sites were given, so their influence could not be checked.")
    return found


def _about_sites(review: Review, sites: np.ndarray, groups: Any) -> list[str]:
    """Look for a model that could recognise the scanner instead of the disease."""
    known = sites != ""
    names, which = np.unique(sites[known], return_inverse=True)
    if len(names) < 2:
        return ["All bags come from one site, so nothing shows how the model does elsewhere."]
    settled, table = review.settled[known], np.zeros((len(names), len(review.classes)))
    np.add.at(table, which, settled)
    totals, sizes = table.sum(axis=0), table.sum(axis=1)
    found = [
        f"{column.max() / total:.0%} of the bags of class {label!r} come from one site, "
        f"{names[column.argmax()].item()!r}. The model may recognise that site, and not the class."
        for label, column, total in zip(review.classes.tolist(), table.T, totals, strict=True)
        if total >= 5 and column.max() >= 0.8 * total and sizes[column.argmax()] < 0.7 * sizes.sum()
    ]
    others = table[which] - settled  # each bag is guessed from the rest of its site
    by_site = np.mean(settled[np.arange(len(which)), others.argmax(axis=1)] & others.any(axis=1))
    by_chance = totals.max() / len(which)
    is_held_out = groups is not None and len({*zip(groups, sites, strict=True)}) == len(
        {*groups}
    ) == len({*sites})
    if by_site > by_chance + 0.5 * (1 - by_chance) and not is_held_out:
        found.append(
            f"The site alone tells the class of {by_site:.0%} of the bags, against {by_chance:.0%} "
            "for the commonest class. Expect worse results at a new site. To measure those, fit "
            "again with the sites as the groups, which the command calls --split-by site."
        )
    return found
