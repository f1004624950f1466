"""How well accuracy, prediction sets, the queue and novelty are judged from weak labels."""

import json
import warnings

import numpy as np
from lib import RESULTS, SOURCES
from lib.field import field_task
from lib.out_of_fold import fit_default, out_of_fold, task_named
from lib.pages import markdown_table
from lib.people import NAMES, REGISTRIES
from scipy.stats import binomtest
from sklearn.metrics import roc_auc_score

from skmipl import (
    BagReducer,
    Bags,
    ConformalClassifier,
    KernelRidgeClassifier,
    NoveltyDetector,
    PLKNNClassifier,
    SummaryClassifier,
)
from skmipl.metrics import get_scorer
from skmipl.model_selection import CandidateShuffleSplit
from skmipl.uncertainty import estimate_accuracy, review_order
from skmipl.uncertainty._accounts import find_accounts
from skmipl.uncertainty._accuracy import _by_audit
from skmipl.uncertainty._inputs import read_predictions

PLAIN = ["Breast", "Kidney", "KidneyBySite", "PanCancer", "ESC10"]  # exact or uniform labels
PEOPLE = [*NAMES[:-1], "Songs, votes", "LabelMe, votes"]
DRAWS, N_AUDITED, N_AUDITS = (0, 1, 2), 50, 20


def over_tasks(header, figures, parts):
    """Make a row for each task, as the mean of its draws, and one for the mean of each part."""
    rows = []
    for title, names in parts.items():
        with warnings.catch_warnings(action="ignore"):  # the tables say where it warns
            found = [np.mean([figures(name, draw) for draw in DRAWS], axis=0) for name in names]
        rows += [[name, *as_text(row)] for name, row in zip(names, found, strict=True)]
        rows.append([f"**{title}**", *as_text(np.mean(found, axis=0))])
    return markdown_table(["", *header], rows)


def as_text(values):
    return [f"{value:.3f}" for value in values]


def lined_up(known):
    return read_predictions(known.y, known.proba, None, known.groups, known.sites)


def accuracy(name, draw):
    known = out_of_fold(name, draw)
    true = np.mean(known.proba.argmax(axis=1) == known.truth)
    found = estimate_accuracy(known.y, known.proba, groups=known.groups, sites=known.sites)
    covering = known.y[np.arange(len(known.y)), known.proba.argmax(axis=1)].mean()
    errors = abs(found.estimate - true), abs(covering - true)
    return true, *errors, found.low <= true <= found.high, found.high - found.low, found.is_range


def audits(name, draw):
    """Do as estimate_accuracy does, but fit the account of the labels only once."""
    known, rng, found = out_of_fold(name, draw), np.random.default_rng(draw), []
    hits, n_classes = known.proba.argmax(axis=1) == known.truth, known.y.shape[1]
    accounts = find_accounts(predictions := lined_up(known))
    members = {0: known.truth >= 0} | {3 + c: known.truth == c for c in np.unique(known.truth)}
    for _ in range(N_AUDITS):
        is_audited = rng.permutation(len(hits)) < N_AUDITED
        table = _by_audit(predictions, accounts, np.where(is_audited, known.truth, -1), 0.9)[1]
        table = np.where(np.isnan(table), [0, 0, 1], table)[: 3 + n_classes]  # no claim is made
        each = [
            (
                table[row, 1] - 1e-9 <= hits[own].mean() <= table[row, 2] + 1e-9,
                table[row, 2] - table[row, 1],
                width_alone(hits[own & is_audited]),
            )
            for row, own in members.items()
        ]
        found.append([*each[0], *np.mean(each[1:], axis=0)])
    return np.mean(found, axis=0)


def width_alone(hits):
    return np.ptp(binomtest(hits.sum(), len(hits)).proportion_ci(0.9, "wilson")) if len(hits) else 1


def prediction_sets(name, draw):
    """Find the thresholds as ConformalClassifier.fit does, and try them on the test part."""
    known, found = out_of_fold(name, draw), []
    proba, truth = known.test_proba, known.test_truth
    top, own = proba.max(axis=1, keepdims=True), np.eye(proba.shape[1], dtype=bool)[truth]
    for per_class in True, False:
        model = ConformalClassifier(None, per_class=per_class)
        model._calibrate(lined_up(known), np.ones(len(known.y)))
        held = (sets := proba >= np.minimum(model.threshold_, top))[own]
        worst = min(held[truth == c].mean() for c in set(truth) if (truth == c).sum() >= 8)
        scores = np.sort(np.where(proba == top, 1, proba)[own])[::-1]
        needed = proba >= np.minimum(scores[held.sum() - 1], top)
        found.append([held.mean(), worst, sets.sum(axis=1).mean(), sets.sum() / needed.sum()])
    return [*found[0], found[1][1]]


def relabelled(name, draw):
    """Return the test accuracy at first, after 120 random answers, and after two rounds of 60."""
    file = RESULTS / "queue.jsonl"
    for record in map(json.loads, file.read_text().splitlines() if file.exists() else []):
        if (record["task"], record["draw"]) == (name, draw):
            return record["accuracies"]
    task, first = task_named(name, draw), out_of_fold(name, draw)
    exact, is_vague = np.eye(first.y.shape[1], dtype=int)[task.target], first.y.sum(axis=1) > 1

    def answered(rows):
        verified = np.isin(np.arange(len(exact)), rows)
        y = np.where(verified[:, None], exact, first.y)
        return y, verified, fit_default(task, y, draw, verified=verified)

    known = {"groups": task.groups, "sites": task.sites}
    y, verified, model = answered(rows := review_order(first.y, first.proba, **known)[:60])
    rows = np.r_[rows, review_order(y, model.oof_proba_, verified=verified, **known)[:60]]
    drawn = np.random.default_rng(draw).permutation(np.flatnonzero(is_vague))[:120]
    found = [np.mean(first.test_proba.argmax(axis=1) == first.test_truth)]
    found += [answered(chosen)[2].score(*task.test) for chosen in (drawn, rows)]
    with file.open("a") as lines:
        record = {"task": name, "draw": draw, "accuracies": np.round(found, 4).tolist()}
        print(json.dumps(record), file=lines)
    return record["accuracies"]


def novelty():
    """Leave a fifth of the classes out of training. Noise has the features' means and spreads."""
    found = {}
    for name, draw in ((name, draw) for name in ("PanCancer", "ESC10") for draw in DRAWS):
        task, rng = field_task(SOURCES, name, draw), np.random.RandomState(draw)
        (train, test), n_classes = task.splits[0], task.candidates.shape[1]
        left_out = rng.choice(n_classes, n_classes // 5, replace=False)
        is_left_out = np.isin(task.target, left_out)
        train, is_new = train[~is_left_out[train]], is_left_out[test]
        X, y = task.data[train], np.delete(task.candidates[train], left_out, axis=1)
        groups = task.groups[train] if "groups" in task else None
        centre, spread = X.pack().mean(axis=0), X.pack().std(axis=0)
        noise = [rng.normal(centre, spread, bag.shape) for bag in task.data[test]]
        both = NoveltyDetector(estimator=SummaryClassifier(random_state=0)).fit(X, y, groups)
        scorers = {
            "`NoveltyDetector()`": NoveltyDetector().fit(X, groups=groups).score_samples,
            "With `estimator=SummaryClassifier()`": both.score_samples,
            "Top probability": lambda X, both=both: both.estimator_.predict_proba(X).max(axis=1),
        }
        for title, score in scorers.items():
            real = score(task.data[test])
            for kind, new in ("new classes", real[is_new]), ("noise", score(noise)):
                is_known = np.r_[np.ones((~is_new).sum()), np.zeros(len(new))]
                area = roc_auc_score(is_known, np.r_[real[~is_new], new])
                found.setdefault(title, {}).setdefault(f"{name}, {kind}", []).append(area)
    rows = [[title, *(f"{np.mean(a):.3f}" for a in row.values())] for title, row in found.items()]
    return markdown_table(["", *found[title]], rows)


SCORERS = "estimated_accuracy", "covering_rate", "approximated_accuracy", "neg_candidate_log_loss"


def selection(name, draw):
    """Let each scorer choose a model on a third of the labels. Return the test accuracy lost."""
    task, found = task_named(name, draw), []
    X, X_test = (
        BagReducer("meanstd").fit_transform(X) if isinstance(X, Bags) else X
        for X in (task.data, task.test[0])
    )
    splitter = CandidateShuffleSplit(1, test_size=1 / 3, random_state=draw)
    train, held = next(splitter.split(X, y := task.candidates, task.groups))
    for model in [
        SummaryClassifier(random_state=0),
        *(PLKNNClassifier(n_neighbors=k) for k in (5, 30)),
        *(KernelRidgeClassifier(alpha=a, n_components=300, random_state=0) for a in (0.01, 0.1, 1)),
    ]:
        model.fit(X[train], y[train])
        scores = (get_scorer(scorer)(model, X[held], y[held]) for scorer in SCORERS)
        found.append([model.score(X_test, task.test[1]), *scores])
    accuracies, *scores = np.transpose(found)
    return accuracies.max() - accuracies[np.argmax(scores, axis=1)]


BOTH = {"Exact and uniform": PLAIN, "People's labels": PEOPLE}
TABLES = {
    "trust-accuracy": lambda: over_tasks(
        ["Accuracy", "Error", "Error of the covering rate", "Held", "Width", "Called a range"],
        accuracy,
        BOTH,
    ),
    "trust-audit": lambda: over_tasks(
        ["Held", "Width", "Audit alone", "Recalls held", "Their width", "Audit alone"], audits, BOTH
    ),
    "trust-sets": lambda: over_tasks(
        ["Held", "Worst class", "Size", "Size ÷ needed", "Worst class, `per_class=False`"],
        prediction_sets,
        BOTH,
    ),
    "trust-queue": lambda: over_tasks(
        ["Before", "120 at random", "Two rounds of 60 from the queue"],
        relabelled,
        {"Mean": [*REGISTRIES, "Songs", "LookAlike"]},
    ),
    "trust-selection": lambda: over_tasks(
        [f"`{name}`" for name in SCORERS], selection, {"Mean": NAMES[:-1]}
    ),
    "trust-novelty": novelty,
}
