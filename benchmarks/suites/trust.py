"""How well accuracy, prediction sets, label issues and novelty are judged from weak labels."""

import warnings
from itertools import product

import numpy as np
from lib import SOURCES
from lib.field import field_task
from lib.out_of_fold import default_for, out_of_fold
from lib.pages import markdown_table
from lib.tasks import load_task
from scipy.stats import binomtest
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.metrics import roc_auc_score

from skmipl import (
    CCClassifier,
    ConformalClassifier,
    KernelRidgeClassifier,
    NoveltyDetector,
    PLKNNClassifier,
    PRODENClassifier,
)
from skmipl.metrics import get_scorer
from skmipl.uncertainty import estimate_accuracy, review_order
from skmipl.uncertainty._accuracy import by_audit
from skmipl.uncertainty._beliefs import infer_truth

UNIFORM = [
    *(f"{name} 0" for name in ("Kidney", "KidneyBySite", "PanCancer", "ESC10")),
    *("HayMNIST 0", "HayFashion 0", "MNIST r=1"),
    *(f"{name} r={r}" for name in ("FMNIST", "Birdsong", "SIVAL6") for r in (1, 3)),
    *(f"{name} r=3" for name in ("Dermatology", "SyntheticControl", "Digits")),
    *("Texture uniform", "Yeast uniform"),
]
OTHERS = [
    *("Lost", "MSRCv2", "BirdSong", "FG-NET", "LabelMe", "Music"),
    *("Digits companions", "Texture instance", "Yeast instance"),
]
N_AUDITED, N_DRAWS = 50, 200


def over_sets(header, figures, summary):
    """Make a row for each set, and a last one that sums up some columns."""
    found = {name: figures(out_of_fold(name)) for name in UNIFORM + OTHERS}
    rows = [[name.removesuffix(" 0"), *map(as_text, row)] for name, row in found.items()]
    columns = zip(*found.values(), strict=True)
    last = [as_text(summary(c)) if isinstance(c[0], float) else "" for c in columns]
    return markdown_table(["", *header], [*rows, [f"**{summary.__name__.title()}**", *last]])


def as_text(value):
    return f"{value:.3f}" if isinstance(value, float) else value


def accuracy(known):
    hits = known.proba.argmax(axis=1) == known.truth
    with warnings.catch_warnings(action="ignore"):
        result = estimate_accuracy(known.y, known.proba)
    estimate = f"{result.estimate:.3f} ({result.low:.2f} to {result.high:.2f})"
    errors = (abs(figure - hits.mean()) for figure in (result.estimate, result.bounds[1]))
    return f"{hits.mean():.3f}", estimate, "yes" if result.doubt else "", *errors


def audits(n_rows):
    rng = np.random.default_rng(0)
    return (rng.choice(n_rows, N_AUDITED, replace=False) for _ in range(N_DRAWS))


def intervals(known):
    """Do as estimate_accuracy does, but fit the model of the labels only once."""
    predicted = known.proba.argmax(axis=1)
    posterior = infer_truth(known.y.astype(bool), known.proba).posterior
    chances, hits = posterior[np.arange(len(predicted)), predicted], predicted == known.truth
    ours, alone = [], []
    for rows in audits(len(hits)):
        ours.append(np.clip(by_audit(chances, rows, hits[rows], 0.9)[1:], 0, 1))
        alone.append(binomtest(int(hits[rows].sum()), N_AUDITED).proportion_ci(0.9, "wilson"))
    covered = np.mean([low <= hits.mean() <= high for low, high in ours])
    return covered, np.ptp(ours, axis=1).mean(), np.ptp(ours, axis=1).sum() / np.ptp(alone, 1).sum()


class Known(ClassifierMixin, BaseEstimator):
    """Its examples are their own out-of-fold probabilities."""

    def fit(self, X, y=None):
        self.classes_, self.oof_proba_ = np.arange(X.shape[1]), X
        return self

    def predict_proba(self, X):
        return X


def prediction_sets(known):
    """Find thresholds on some examples, and try them on the others."""
    proba, truth, rows = known.proba, known.truth, np.arange(len(known.truth))
    model = ConformalClassifier(Known().fit(proba))

    def tried(model, used):
        sets = model.predict_set(proba)[others := np.setdiff1d(rows, used)]
        return sets[np.arange(len(others)), truth[others]].mean(), sets.sum(axis=1).mean()

    audited = [tried(model.conformalize(proba[a], truth[a]), a) for a in audits(len(rows))]
    weak, exact = [], []
    for half in (np.random.default_rng(seed).permutation(rows)[::2] for seed in range(5)):
        with warnings.catch_warnings(action="ignore"):
            weak.append(tried(model.fit(proba[half], known.y[half]), half))
        exact.append(tried(model.conformalize(proba[half], truth[half]), half))
    (covered, size), exact_size = np.mean(weak, axis=0), np.mean(exact, axis=0)[1]
    return np.mean(audited, axis=0)[0], covered, size, size / exact_size


def queue(known):
    wrong = (known.y * (known.proba + 1e-12)).argmax(axis=1) != known.truth
    first = review_order(known.y, known.proba)[: len(wrong) // 10]
    return wrong.mean(), wrong[first].mean(), wrong[first].mean() / max(wrong.mean(), 1e-9)


def novelty():
    """Leave a fifth of the classes out of training. Noise has the features' means and spreads."""
    found = {}
    for name, draw in ((name, draw) for name in ("PanCancer", "ESC10") for draw in range(5)):
        task, rng = field_task(SOURCES, name, draw), np.random.RandomState(draw)
        (train, test), n_classes = task.splits[0], task.candidates.shape[1]
        left_out = rng.choice(n_classes, n_classes // 5, replace=False)
        is_left_out = np.isin(task.target, left_out)
        train, is_new = train[~is_left_out[train]], is_left_out[test]
        X, y = task.data[train], np.delete(task.candidates[train], left_out, axis=1)
        groups = task.groups[train] if "groups" in task else None
        centre, spread = X.pack().mean(axis=0), X.pack().std(axis=0)
        noise = [rng.normal(centre, spread, bag.shape) for bag in task.data[test]]
        both = NoveltyDetector(estimator=default_for(X)).fit(X, y, groups)
        scorers = {
            "`NoveltyDetector()`": NoveltyDetector().fit(X, groups=groups).score_samples,
            "With `estimator=MIPLClassifier()`": both.score_samples,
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


def selection():
    """Let each scorer choose among a dozen models. Report the accuracy lost against the best."""
    models = [KernelRidgeClassifier(), *(PLKNNClassifier(n_neighbors=k) for k in (3, 10, 30))] + [
        cls(max_epochs=n_epochs, encoder=encoder, device="cpu", random_state=0)
        for cls, n_epochs, encoder in product(
            [PRODENClassifier, CCClassifier], [5, 25], ["linear", "auto"]
        )
    ]
    names = "estimated_accuracy", "covering_rate", "approximated_accuracy", "neg_candidate_log_loss"
    lost = {}
    for name in "Lost", "MSRCv2", "BirdSong", "Digits companions", "Yeast instance":
        task = load_task(name, 0)
        for train, test in task.splits[:3]:
            X, y, found = task.data, task.candidates, []
            for model in models:
                model.set_params(classes=task.get("classes")).fit(X[train], y[train])
                scores = (get_scorer(scorer)(model, X[test], y[test]) for scorer in names)
                found.append([model.score(X[test], task.target[test]), *scores])
            accuracies, *scores = np.transpose(found)
            lost.setdefault(name, []).append(accuracies.max() - accuracies[np.argmax(scores, 1)])
    lost["**Mean**"] = np.concatenate(list(lost.values()))
    rows = [[name, *map(as_text, np.mean(values, axis=0))] for name, values in lost.items()]
    return markdown_table(["", *(f"`{name}`" for name in names)], rows)


TABLES = {
    "trust-selection": selection,
    "trust-accuracy": lambda: over_sets(
        ["Accuracy", "Estimate", "Warns", "Error of the estimate", "Error of the covering rate"],
        accuracy,
        np.median,
    ),
    "trust-audit": lambda: over_sets(
        ["Coverage", "Width", "Width ÷ that of the audit alone"], intervals, np.mean
    ),
    "trust-sets": lambda: over_sets(
        [
            "Coverage, audited",
            "Coverage, unaudited",
            "Mean size, unaudited",
            "Size ÷ that from true labels",
        ],
        prediction_sets,
        np.mean,
    ),
    "trust-queue": lambda: over_sets(
        ["Wrong labels", "In the first tenth", "Ratio"], queue, np.median
    ),
    "trust-novelty": novelty,
}
