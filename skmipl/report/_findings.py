"""The figures of a report, and what they say."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from sklearn.metrics import roc_auc_score

import skmipl
from skmipl._core.folds import speaks_for_new
from skmipl._utils.unwrap import unwrap
from skmipl.report._cases import Cases
from skmipl.uncertainty import AccuracyEstimate, Figure

_VOTES = (
    "Annotators are taken to err independently of each other, each in a way that depends only on "
    "the true class."
)
_MOST_IN_MATRIX = 40  # classes
_MOST_CHANGES, _MOST_ANNOTATORS = 300, 20


def one_label(
    cases: Cases,
    estimate: AccuracyEstimate,
    predicted: np.ndarray,
    others: Mapping[str, AccuracyEstimate],
    baselines: Mapping[str, AccuracyEstimate],
) -> dict[str, Any]:
    """Say how often the prediction is right, and what is taken for what."""
    names, support = list(map(str, estimate.classes.tolist())), estimate.support
    commonest, chance = support.max() / support.sum(), 1 / np.sum(support >= 0.5).clip(1)
    # Where one class dominates, a model that names no other has a high accuracy.
    is_lopsided = commonest >= (0.6 if chance >= 0.5 else 0.5)
    measure, guess = ("balanced_accuracy", chance) if is_lopsided else ("accuracy", commonest)
    figure = getattr(estimate, measure)
    is_useful = figure.low > guess
    verdict = f"The model is {'' if is_useful else 'not '}clearly better than "
    if is_lopsided:
        verdict = (
            f"One class, {names[support.argmax()]}, makes up {commonest:.0%} of the "
            f"{cases.words.bag}s, so go by balanced accuracy, which counts every class equally: "
            f"{figure}. {verdict}guessing, which gives {guess:.0%}."
        )
    else:
        verdict += f"always naming the commonest class, which is right for {guess:.0%}."
    by_class = list(zip(names, estimate.by_class.values(), strict=True))
    if not is_useful:
        verdict += " Do not rely on it."
    elif missed := [name for name, row in by_class if row["recall"].high < 0.5]:
        verdict += f" But it misses most {cases.words.bag}s of {in_words(missed)}."
    if ahead := [name for name, b in baselines.items() if getattr(b, measure).low > figure.high]:
        verdict += f" It is clearly worse than {in_words([f'“{name}”' for name in ahead])}."

    numbers = np.rint(estimate.confusion).astype(int)
    shares = estimate.confusion / support.clip(1e-9)[:, None]
    errors = numbers * (1 - np.eye(len(names), dtype=int))
    is_shown = len(names) <= _MOST_IN_MATRIX
    cells = {}
    for a, b in np.argwhere(numbers).tolist() if is_shown else _largest(errors):
        called = np.flatnonzero(predicted == b)
        likeliest = np.argsort(-estimate.posterior[called, a], kind="stable")
        cells[f"{a}-{b}"] = called[likeliest[: numbers[a, b]]]
    matrix = [
        (name, [(numbers[a, b], shares[a, b], f"{a}-{b}") for b in range(len(names))])
        for a, name in enumerate(names * is_shown)
    ]
    return {
        "verdict": verdict,
        "is_useful": is_useful and not ahead,
        "commonest": commonest,
        "chance": chance,
        "compared": {"This model": estimate, **others, **baselines},
        "comparisons": [
            _compare(figure, getattr(other, measure), measure, name)
            for name, other in baselines.items()
        ],
        "by_site": sorted((estimate.by_site or {}).items(), key=lambda site: -site[1]["n"]),
        "by_class": by_class,
        "about": "" if estimate.accuracy.measured else "about ",
        "confusions": [
            (names[a], names[b], errors[a, b], shares[a, b], f"{a}-{b}")
            for a, b in _largest(errors)
        ],
        "matrix": matrix,
        "cells": cells,
    }


def _compare(own: Figure, other: Figure, measure: str, name: str) -> str:
    points = round(100 * own.value) - round(100 * other.value)
    gap = f"{abs(points)} point{'s' * (abs(points) != 1)} {'above' if points > 0 else 'below'}"
    overlap = own.low <= other.high and other.low <= own.high
    return (
        f"In {measure.replace('_', ' ')}, this model is {gap if points else 'level with'} “{name}”"
        f"{', and their intervals overlap' * bool(overlap and points)}."
    )


def several_labels(cases: Cases) -> dict[str, Any]:
    """Say how many of the listed labels are found, and which are named in their place."""
    known = ~np.isnan(cases.labels) & cases.tested[:, None]
    present, said = known & (cases.labels == 1), known & cases.predicted
    hits, names = present & said, cases.names
    found, right = (_share(hits, among, cases.units) for among in (present, said))
    guess = present.sum() / known.sum()
    is_useful = right.low > guess
    verdict = (
        f"Of the labels that it names, {right.value:.0%} are on the list ({right.low:.0%} to "
        f"{right.high:.0%}). A label named at random would be there {guess:.0%} of the time."
        if said.any()
        else "The model names no label at all."
    )
    by_class = []
    for c, name in enumerate(names):
        truth, score = present[known[:, c], c], cases.proba[known[:, c], c]
        auroc = roc_auc_score(truth, score) if 0 < truth.sum() < len(truth) else np.nan
        row = {
            "support": truth.sum(),
            "recall": _share(hits[:, [c]], present[:, [c]], cases.units),
            "precision": _share(hits[:, [c]], said[:, [c]], cases.units),
            "auroc": Figure(auroc, np.nan, np.nan, "measured"),
        }
        by_class.append((name, row))
    missed, instead = present & ~said, said & ~present
    swaps = missed.T.astype(float) @ instead
    return {
        "found": found,
        "verdict": verdict + " Do not rely on it." * (not is_useful),
        "is_useful": is_useful,
        "by_class": by_class,
        "about": "",
        "confusions": [
            (names[a], names[b], swaps[a, b], swaps[a, b] / present[:, a].sum(), f"{a}-{b}")
            for a, b in _largest(swaps)
        ],
        "matrix": [],
        "cells": {
            f"{a}-{b}": np.flatnonzero(missed[:, a] & instead[:, b]) for a, b in _largest(swaps)
        },
    }


def _share(hits: np.ndarray, among: np.ndarray, groups: np.ndarray | None) -> Figure:
    """Return a share of labels. Its interval counts patients, whose labels go together."""
    from scipy.stats import binomtest

    if not (counted := among.any(axis=1)).any():
        return Figure(np.nan, np.nan, np.nan, "measured")
    share = hits.sum() / among.sum()
    n = counted.sum() if groups is None else len({*groups[counted]})
    low, high = binomtest(round(share * n), int(n)).proportion_ci(0.9, "wilson")
    return Figure(share, min(low, share), max(high, share), "measured")


def _largest(errors: np.ndarray) -> list[list[int]]:
    worst = np.unravel_index(np.argsort(-errors, axis=None, kind="stable")[:5], errors.shape)
    return [[a, b] for a, b in np.transpose(worst).tolist() if errors[a, b]]


def changes(cases: Cases, ids: list[str], previous: Any) -> dict[str, Any] | None:
    """Say what the corrections did, and which settled labels differ from an earlier table's."""
    count, sentences, rows = cases.words.count, [], []
    before, now = np.array(cases.named(cases.uncorrected), object), cases.named(cases.settled)
    before[cases.uncorrected.all(axis=1) & (not cases.is_multi_label)] = "any class"
    if len(verified := np.flatnonzero(cases.verified)):
        was, answer = cases.uncorrected[verified], cases.settled[verified]
        is_kept, is_within = (was == answer).all(axis=1), (was >= answer).all(axis=1)
        kinds = np.where(is_kept, "confirmed", np.where(is_within, "narrowed", "overruled"))
        tally = [f"{kind} for {np.sum(kinds == kind):,}" for kind in np.unique(kinds)]
        agreed = (cases.predicted[verified] == answer).all(axis=1).sum()
        sentences.append(
            f"An expert has verified {count(len(verified))}. What had been given was "
            f"{in_words(tally)}. The prediction agrees for {agreed:,}. They "
            "were not drawn at random, so that says little about its accuracy."
        )
        rows += [
            (ids[row], before[row], now[row], f"{kind} by the expert")
            for row, kind in zip(verified, kinds, strict=True)
        ]
    if previous is not None:
        earlier = dict(zip(map(str, previous["id"]), map(str, previous["label"]), strict=True))
        moved = [
            (ids[row], earlier[name], now[row], "settled anew")
            for row, name in enumerate(map(str, cases.ids))
            if name in earlier and not cases.verified[row]
            if _letters(earlier[name]) != _letters(now[row])
        ]
        sentences.append(
            f"Since the earlier run, the settled {cases.words.label} has changed for "
            f"{count(len(moved))} that nobody has verified."
        )
        rows += moved
    if len(rows) > _MOST_CHANGES:
        sentences.append(f"The first {_MOST_CHANGES} are listed.")
    return {"sentences": sentences, "rows": rows[:_MOST_CHANGES]} if sentences else None


def origin(cases: Cases, estimate: AccuracyEstimate | None) -> str | None:
    """Say how the labels arose, unless they are simply taken as true."""
    if cases.votes is not None:
        return f"They are votes. {_VOTES}"
    process = None if estimate is None else estimate.process
    return None if process is None else cases.words.adopt(process.sentence)


def method(cases: Cases, estimate: AccuracyEstimate | None, folds: Any) -> list[str]:
    """Say what a methods section would."""
    words, name = cases.words, type(unwrap(cases.estimator)[0]).__name__
    has_patients = cases.units is not None and words.bag != "patient"
    sentences = [f"The model is {name}, of skmipl {skmipl.__version__}."]
    if cases.external:
        sentences.append(f"It was fitted beforehand, and predicts these {words.bag}s as it is.")
    elif folds is not None:
        whole = [words.bag, *[words.patient] * has_patients]
        whole += [words.site] * (cases.sites is not None and speaks_for_new(folds, cases.sites))
        sentences.append(
            f"In {len(folds)} split{'s' * (len(folds) != 1)} of the cohort, "
            f"{words.count((folds.fold >= 0).sum())} were each predicted by a model that had not "
            f"seen that {' or that '.join(whole)}."
        )
    if estimate is not None:
        if estimate.n_audited:
            sentences.append(f"An expert audited {words.count(estimate.n_audited)}.")
        by_votes = cases.votes is not None and not estimate.n_audited
        assumption = _VOTES if by_votes else words.adopt(estimate.assumption)
        sentences.append(f"The figures assume this: {assumption}")
    if has_patients:
        sentences.append(f"The intervals count {words.patient}s, not {words.bag}s.")
    return sentences


def annotators(cases: Cases) -> list[tuple[Any, ...]]:
    """List the busiest, with their votes and their chance of being right."""
    if (crowd := cases.crowd) is None:
        return []
    rows = zip(crowd.annotators_, crowd.n_votes_, crowd.annotator_quality_, strict=True)
    return sorted(rows, key=lambda row: -row[1])[:_MOST_ANNOTATORS]


def _letters(label: str) -> str:
    return label.replace(" ", "")


def in_words(items: list[str], most: int = 6) -> str:
    """Return 'a, b and c'."""
    if len(items) > most:
        items = [*items[: most - 1], f"{len(items) - most + 1} more"]
    *first, last = items
    return f"{', '.join(first)} and {last}" if first else last
