"""Measure accuracy and fit time, resumably, and write the tables of docs/results.md.

    python benchmarks/run.py elimipl
    python benchmarks/run.py --estimators "ELIMIPLClassifier(mu=0)" --tasks "SIVAL6 r=2" --seed 1

An estimator is a Python expression over the names of skmipl and of any --imports. In it,
`paper` holds the task's arguments for from_paper.
"""

import argparse
import importlib
import json
import time
import warnings
from collections import defaultdict
from pathlib import Path

import joblib
import numpy as np
import torch
from pages import markdown_table, write_table
from sklearn.base import clone
from suites import SUITES, Suite, tuned
from tasks import DATA, load_task
from threadpoolctl import threadpool_limits
from tqdm import tqdm

import skmipl

RESULTS = Path(__file__).parent / "results"


def make_estimator(expression, task, split, imports):
    names = {name: getattr(skmipl, name) for name in skmipl.__all__}
    for module in imports:
        names |= vars(importlib.import_module(module))
    estimator = eval(expression, names | {"paper": task.paper, "tuned": tuned})
    if "random_state" not in expression:
        set_everywhere(estimator, "random_state", split)
    return set_everywhere(estimator, "device", "cpu")


def set_everywhere(estimator, name, value):
    """Set a parameter on the estimator and on those inside it, where they have it."""
    keys = [key for key in estimator.get_params() if key.rpartition("__")[2] == name]
    return estimator.set_params(**dict.fromkeys(keys, value))


def fingerprint(estimator):
    """Hash every parameter, so that results from other defaults are not resumed."""
    return joblib.hash(repr(sorted(estimator.get_params().items())))[:10]


def measure(cell, estimator, seed):
    task = load_task(cell["task"], seed)
    train, test = task.splits[cell["split"] - 1]
    torch.set_num_threads(1)
    with threadpool_limits(1), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "No training example has the class")
        # The first fit in a process pays for imports and for choosing kernels.
        few = train[:: max(1, len(train) // 50)]
        set_everywhere(clone(estimator), "max_epochs", 1).fit(task.data[few], task.candidates[few])
        start = time.process_time()
        estimator.fit(task.data[train], task.candidates[train])
        seconds = time.process_time() - start
        accuracy = np.mean(estimator.predict(task.data[test]) == task.target[test])
    return cell | {"accuracy": round(float(accuracy), 5), "seconds": round(seconds, 2)}


def read_results(path):
    return list(map(json.loads, path.read_text().splitlines())) if path.exists() else []


def identity(row):
    return row["estimator"], row["parameters"], row["task"], row["split"]


def run(suite, path, seed, imports=(), jobs=1):
    """Return the result of every cell, computing those that the file does not hold yet."""
    done = {identity(row): row for row in read_results(path)}
    cells, pending = [], []
    for name in suite.tasks:
        task = load_task(name, seed)
        for expression in suite.estimators.values():
            for split in range(1, min(suite.n_splits, len(task.splits)) + 1):
                estimator = make_estimator(expression, task, split, imports)
                cell = {"estimator": expression, "task": name, "split": split}
                cells.append(cell | {"parameters": fingerprint(estimator)})
                if identity(cells[-1]) not in done:
                    pending.append(joblib.delayed(measure)(cells[-1], estimator, seed))
    path.parent.mkdir(parents=True, exist_ok=True)
    results = joblib.Parallel(jobs, batch_size=1, return_as="generator_unordered")(pending)
    for row in tqdm(results, total=len(cells), initial=len(cells) - len(pending), unit="fit"):
        done[identity(row)] = row
        write_results(path, done.values())
    return [done[identity(cell)] for cell in cells]


def write_results(path, rows):
    partial = path.with_suffix(".partial")
    partial.write_text("".join(json.dumps(row) + "\n" for row in rows))
    partial.replace(path)


def table(suite, rows):
    groups = defaultdict(list)
    for row in rows:
        groups[row["task"], row["estimator"]].append((row["accuracy"], row["seconds"]))

    def summary(task, expression):
        accuracy, seconds = np.array(groups[task, expression]).T
        spread = f" ± {accuracy.std():.3f}" if len(accuracy) > 1 else ""
        return f"{accuracy.mean():.3f}{spread} ({seconds.mean():.1f} s)"

    body = [[task, *(summary(task, e) for e in suite.estimators.values())] for task in suite.tasks]
    lines = [["", *suite.estimators], *body]
    if len(suite.estimators) > len(suite.tasks):
        lines = list(zip(*lines, strict=True))
    return markdown_table(lines[0], lines[1:])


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
    parser.add_argument("--jobs", type=int, default=1)
    args = parser.parse_args()
    if bool(args.suites) == bool(args.estimators) or not set(args.suites) <= set(SUITES):
        parser.error(f"give either --estimators, or suites from: {', '.join(SUITES)}")

    suites = {name: SUITES[name] for name in args.suites}
    if args.estimators:
        suites["scratch"] = Suite({e: e for e in args.estimators}, args.tasks, args.splits)
    for name, suite in suites.items():
        reported = name in SUITES and args.seed == 0
        path = (RESULTS if reported else DATA / f"seed{args.seed}") / f"{name}.jsonl"
        rows = run(suite, path, args.seed, args.imports, args.jobs)
        print(table(suite, rows))
        if reported:
            write_results(path, rows)  # leaves out what other parameters gave
            write_table(name, table(suite, rows))


if __name__ == "__main__":
    main()
