"""Fit the estimators of a suite on its tasks, resumably."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial

import joblib
import numpy as np

import skmipl
from lib.methods import make_estimator
from lib.pages import markdown_table
from lib.tasks import load_task
from lib.timing import one_thread
from skmipl.model_selection import compare


@dataclass
class Suite:
    estimators: dict[str, str]  # title -> expression
    tasks: list[str]
    n_splits: int
    scoring: Callable | None = None
    table: Callable | None = None
    further_tables: dict[str, Callable] = field(default_factory=dict)
    seed: int = 0  # 1 for a suite that makes a choice
    blind: bool = False  # score by covering rate, without true labels


def warm_up():
    """Keep to one thread, and pay for imports before a fit is timed."""
    skmipl.ELIMIPLClassifier(max_epochs=1, device="cpu").fit(np.ones((2, 2, 1, 9, 9)), [0, 1])
    one_thread()


def run(suite, path, seed, imports=(), jobs=1):
    tasks = {name: load_task(name, seed) for name in suite.tasks}
    estimators = {
        title: partial(make_estimator, expression, tasks, imports)
        for title, expression in suite.estimators.items()
    }
    splits = {name: task.splits[: suite.n_splits] for name, task in tasks.items()}
    datasets = {
        name: task | {"target": None} if suite.blind else task for name, task in tasks.items()
    }
    warm_up()
    with joblib.parallel_config("loky", initializer=warm_up):
        return compare(estimators, datasets, splits, scoring=suite.scoring, path=path, n_jobs=jobs)


def table(result, metric=None):
    text = result.to_markdown(metric, time=None if metric else "cpu_time")
    header, _, *rows = (line[2:-2].split(" | ") for line in text.splitlines())
    if len(header) > max(len(rows) + 1, 7):
        header, *rows = zip(header, *rows, strict=True)
    return markdown_table(header, rows)
