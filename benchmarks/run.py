"""Measure accuracy and fit time, resumably, and write the tables of the manual's results.

    python benchmarks/run.py elimipl
    python benchmarks/run.py --estimators "ELIMIPLClassifier(mu=0)" --tasks "SIVAL6 r=2" --seed 1

An estimator is a Python expression over the names of skmipl and of any --imports. In it,
`paper` holds the task's arguments for from_paper.
"""

import argparse
import importlib
from functools import partial
from pathlib import Path

import joblib
import numpy as np
from pages import markdown_table, write_table
from suites import HELPERS, SUITES, Suite
from tasks import load_task
from timing import one_thread

import skmipl
from skmipl.model_selection import compare

RESULTS = Path(__file__).parent / "results"


def make_estimator(expression, tasks, imports, task):
    names = {name: getattr(skmipl, name) for name in skmipl.__all__} | HELPERS
    for module in imports:
        names |= vars(importlib.import_module(module))
    estimator = eval(expression, names | {"paper": tasks[task].paper})
    devices = [key for key in estimator.get_params() if key.rpartition("__")[2] == "device"]
    return estimator.set_params(**dict.fromkeys(devices, "cpu"))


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


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("suites", nargs="*", metavar="SUITE", help=", ".join(SUITES))
    parser.add_argument("--estimators", nargs="+", help="expressions to run instead of a suite")
    parser.add_argument("--tasks", nargs="+", default=SUITES["elimipl"].tasks)
    parser.add_argument("--splits", type=int, default=5)
    parser.add_argument("--imports", nargs="+", default=[], metavar="MODULE")
    parser.add_argument("--seed", type=int, default=0, help="0 for reports, 1 for development")
    parser.add_argument("--path", help="where to keep the results of --estimators, to resume")
    parser.add_argument("--jobs", type=int, default=1)
    args = parser.parse_args()
    if bool(args.suites) == bool(args.estimators) or not set(args.suites) <= set(SUITES):
        parser.error(f"give either --estimators, or suites from: {', '.join(SUITES)}")

    if args.estimators:
        suite = Suite({e: e for e in args.estimators}, args.tasks, args.splits)
        print(run(suite, args.path, args.seed, args.imports, args.jobs))
    for name in args.suites:
        suite, reported = SUITES[name], args.seed == 0
        path = RESULTS / f"{name}.jsonl" if reported else None
        result = run(suite, path, suite.seed or args.seed, args.imports, args.jobs)
        print(result)
        if reported:
            write_table(name, (suite.table or table)(result))
            for suffix, further in suite.further_tables.items():
                write_table(f"{name}-{suffix}", further(result))


if __name__ == "__main__":
    main()
