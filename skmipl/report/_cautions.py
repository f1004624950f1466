"""What could make the figures mislead."""

from typing import Any

import numpy as np

from skmipl._core.folds import speaks_for_new
from skmipl.report._cases import Cases
from skmipl.report._findings import in_words
from skmipl.uncertainty import find_label_issues

_FEW = 10  # bags of a class


def list_cautions(cases: Cases, estimate: Any, folds: Any) -> list[str]:
    """Return sentences, the gravest first."""
    words, is_own, found = cases.words, cases.is_own, []
    bags, patients, sites = f"{words.bag}s", f"{words.patient}s", f"{words.site}s"
    if is_own and not cases.external:
        found.append(
            "The predictions are those of the final model, not of cross-validation. If it was "
            f"trained on these {bags}, the figures are far too good."
        )
    if estimate is not None and estimate.doubt:
        found.append(words.adopt(f"The labels cannot settle the accuracy: {estimate.doubt}."))
    counts = zip(cases.names, cases.settled.sum(axis=0), strict=True)
    fewest = int(cases.external and estimate is not None)  # whose notes name an absent class
    if rare := [name for name, n in counts if fewest <= n < _FEW]:
        found.append(
            f"There are under {_FEW} {bags} of the class{'es' * (len(rare) > 1)} {in_words(rare)}, "
            "too few to judge from."
        )
    if not cases.is_multi_label:
        tested, proba = cases.labels[cases.tested], cases.proba[cases.tested]
        missed = (find_label_issues(tested, proba) & ~cases.verified[cases.tested]).sum()
        if missed > max(2, 0.08 * len(tested)):
            found.append(f"For {words.count(missed)} the true class may not be among those given.")
    if overruled := (cases.settled & ~cases.uncorrected)[cases.verified].any(axis=1).sum():
        found.append(
            f"An expert overruled the label of {words.count(overruled)}. Errors that the model "
            "shares with the labels are seldom reviewed, so such corrections flatter it a little."
        )
    if not cases.external:
        if cases.units is None and words.bag != "patient":
            found.append(
                f"No {patients} were given. If several {bags} come from one source, the figures "
                "are too good."
            )
        if cases.sites is None:
            found.append(f"No {sites} were given. Expect worse results at a new {words.site}.")
        if folds is None and not is_own and (cases.groups is not None or cases.sites is not None):
            found.append(
                f"The predictions came without their folds, so nothing shows that {patients} or "
                f"{sites} were held out."
            )
        if cases.sites is not None and (folds is None or not speaks_for_new(folds, cases.sites)):
            found += _sites_that_tell_the_class(cases, cases.sites)
    judged = folds if estimate is None else estimate
    return found + ([] if judged is None else list(map(words.adopt, judged.notes)))


def _sites_that_tell_the_class(cases: Cases, sites: np.ndarray) -> list[str]:
    """Look for a model that could recognise the scanner instead of the disease."""
    words, known = cases.words, sites != ""
    names, which = np.unique(sites[known], return_inverse=True)
    if len(names) < 2:
        return []
    settled, table = cases.settled[known], np.zeros((len(names), len(cases.classes)))
    np.add.at(table, which, settled)
    totals, sizes = table.sum(axis=0), table.sum(axis=1)
    found = [
        f"{column.max() / total:.0%} of the {words.bag}s of {label} come from one {words.site}, "
        f"{names[column.argmax()]}. The model may recognise that {words.site}, and not the class."
        for label, column, total in zip(cases.names, table.T, totals, strict=True)
        if total >= 5 and column.max() >= 0.8 * total and sizes[column.argmax()] < 0.7 * sizes.sum()
    ]
    others = table[which] - settled  # each bag is guessed from the rest of its site
    by_site = np.mean(settled[np.arange(len(which)), others.argmax(axis=1)] & others.any(axis=1))
    by_chance = totals.max() / len(which)
    if by_site > by_chance + 0.5 * (1 - by_chance):
        found.append(
            f"The {words.site} alone tells the class of {by_site:.0%} of the {words.bag}s, against "
            f"{by_chance:.0%} for the commonest class. Expect worse results at a new one."
        )
    return found
