"""Learning from real votes, beside crowd-kit and cleanlab, which must be installed."""

from functools import cache, partial

import numpy as np
import pandas as pd
from lib import SOURCES
from lib.field import crowd_task
from lib.pages import markdown_table
from lib.timing import in_fresh_process, one_thread, peak, seconds
from sklearn.metrics import roc_auc_score

from skmipl import (
    AutoMIPLClassifier,
    CrowdClassifier,
    DawidSkene,
)
from skmipl.uncertainty import find_label_issues


def default(seed):
    return AutoMIPLClassifier(device="cpu", random_state=seed)


CROWDS = ["LabelMe", "Music"]
SEEDS = range(3)
load = cache(partial(crowd_task, SOURCES))


def long_table(votes):
    task, worker = np.nonzero(votes >= 0)
    return pd.DataFrame({"task": task, "worker": worker, "label": votes[task, worker]})


def majority(votes):
    """Break ties at random."""
    counts = (votes[:, :, None] == np.arange(votes.max() + 1)).sum(axis=1)
    return (counts + np.random.default_rng(0).random(counts.shape) / 2).argmax(axis=1)


@cache
def joint(name, seed):
    task = load(name)
    model = CrowdClassifier(default(seed), random_state=seed)
    return model.fit(task.data, task.votes)


def accuracies(name, seed):
    """Yield each way to use the votes, the accuracy of its training labels, and on the test set."""
    from crowdkit.aggregation import DawidSkene as Theirs

    task = load(name)
    targets = {
        "The union of the votes": task.candidates,
        "The majority": majority(task.votes),
        "crowd-kit's Dawid-Skene": Theirs().fit_predict(long_table(task.votes)).sort_index(),
        "`DawidSkene().likelihood_`": DawidSkene().fit(task.votes).likelihood_,
    }
    models = {title: default(seed).fit(task.data, np.asarray(y)) for title, y in targets.items()}
    for title, model in (models | {"`CrowdClassifier`": joint(name, seed)}).items():
        yield title, np.mean(model.transduction_ == task.target), model.score(*task.test)


def learning():
    rows = {}
    for name in CROWDS:
        for runs in zip(*(accuracies(name, seed) for seed in SEEDS), strict=True):
            titles, *figures = zip(*runs, strict=True)
            row = rows.setdefault(titles[0], [titles[0]])
            row += [f"{np.mean(figure):.3f}" for figure in figures]
    header = [f"{name}, {part}" for name in CROWDS for part in ("labels", "test")]
    return markdown_table(["Trained on", *header], list(rows.values()))


def misses():
    from cleanlab.rank import get_label_quality_scores

    rows = {}
    for name in CROWDS:
        task = load(name)
        missed = task.candidates[np.arange(len(task.target)), task.target] == 0
        voted = majority(task.votes)
        ours = partial(find_label_issues, task.candidates, return_scores=True)
        theirs = default(0).fit(task.data, voted).oof_proba_
        crowd = joint(name, 0)
        scores = {
            "`find_label_issues`, with `CrowdClassifier`'s `oof_proba_`": ours(crowd.oof_proba_),
            "Its `label_distributions_`, outside the union": (
                crowd.label_distributions_ * (1 - task.candidates)
            ).sum(axis=1),
            "`find_label_issues`, with a classifier of the union": ours(
                default(0).fit(task.data, task.candidates).oof_proba_
            ),
            "cleanlab, with a classifier of the majority": -get_label_quality_scores(voted, theirs),
            "The number of votes, for comparison": -(task.votes >= 0).sum(axis=1),
        }
        for title, score in scores.items():
            rows.setdefault(title, [title]).append(f"{roc_auc_score(missed, score):.3f}")
    return markdown_table(["", *CROWDS], list(rows.values()))


def million_votes(ours):
    """Fit 20 rounds on five votes for each of 200,000 tasks, from 1,000 annotators."""
    one_thread()
    rng, task = np.random.default_rng(0), np.arange(200_000).repeat(5)
    worker = (rng.integers(1000, size=(200_000, 1)) + rng.choice(1000, 5, False)).ravel() % 1000
    is_right = rng.random(len(task)) < rng.uniform(0.3, 0.9, 1000)[worker]
    label = np.where(is_right, task % 10, rng.integers(10, size=len(task)))
    votes = pd.DataFrame({"task": task, "worker": worker, "label": label})
    if ours:
        model = DawidSkene(shrinkage=0, max_iter=20, tol=0)
    else:
        from crowdkit.aggregation import DawidSkene as Theirs

        model = Theirs(20, tol=-np.inf)
    time = seconds(partial(model.fit, votes))
    return time, peak(), np.asarray(model.labels_ if ours else model.labels_.sort_index())


def scale():
    runs = [in_fresh_process(million_votes, ours) for ours in (True, False)]
    rows = [
        [name, f"{time:.1f} s", f"{memory:,.0f} MB", f"{np.mean(labels == runs[1][2]):.4f}"]
        for name, (time, memory, labels) in zip(["`DawidSkene`", "crowd-kit"], runs, strict=True)
    ]
    return markdown_table(["", "CPU time", "Peak memory", "Labels equal to crowd-kit's"], rows)


TABLES = {"crowd": learning, "crowd-misses": misses, "crowd-scale": scale}
