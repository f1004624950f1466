"""What a suite measures beyond accuracy, and the tables that show it."""

import numpy as np

from lib.pages import markdown_table
from skmipl.metrics import expected_calibration_error


def with_calibration(estimator, X, y):
    proba = estimator.predict_proba(X)
    return {
        "accuracy": np.mean(estimator.classes_[proba.argmax(axis=1)] == y),
        "calibration": expected_calibration_error(y, proba, classes=estimator.classes_),
    }


def calibration_table(result):
    return result.to_markdown("calibration", time=None)


def with_bins(estimator, X, y, n_bins=15):
    """Keep each bin's gap between hits and confidence, so that splits can be pooled."""
    proba = estimator.predict_proba(X)
    correct, confidence = estimator.classes_[proba.argmax(axis=1)] == y, proba.max(axis=1)
    bins = np.searchsorted(np.arange(1, n_bins) / n_bins, confidence)
    gaps = np.bincount(bins, correct - confidence, n_bins) / len(y)
    return {"accuracy": correct.mean()} | {f"gap {i}": round(g, 5) for i, g in enumerate(gaps)}


def by_set_and_r(result, cell):
    names = dict.fromkeys(record["dataset"].split()[0] for record in result.records)
    rows = [[name, *(cell(f"{name} r={r}") for r in (1, 2, 3))] for name in names]
    return markdown_table(["", "r = 1", "r = 2", "r = 3"], rows)


def accuracy_by_r(result):
    text = "{mean:.3f} ± {std:.3f} ({cpu_time:.1f} s)"
    return by_set_and_r(
        result, {row["dataset"]: text.format(**row) for row in result.summary()}.get
    )


def pooled_calibration(result):
    def error(task):
        gaps = [result.scores("MIPL", task, f"gap {i}").mean() for i in range(15)]
        return f"{np.abs(gaps).sum():.3f}"

    return by_set_and_r(result, error)


def with_members(estimator, X, y):
    """Add the calibration error beyond that of labels drawn from the model, and the best member."""
    proba, rng = estimator.predict_proba(X), np.random.default_rng(0)
    drawn = ((np.log(proba + 1e-300) + rng.gumbel(size=proba.shape)).argmax(1) for _ in range(50))
    classes = np.arange(proba.shape[1])
    by_chance = np.mean([expected_calibration_error(d, proba, classes=classes) for d in drawn])
    error = expected_calibration_error(y, proba, classes=estimator.classes_)
    scores = {"accuracy": np.mean(estimator.classes_[proba.argmax(axis=1)] == y)}
    for name, models in getattr(estimator, "estimators_", {}).items():
        chosen = sum(model.predict_log_proba(X) for model in models).argmax(axis=1)
        scores[name] = np.mean(estimator.classes_[chosen] == y)
    return scores | {"excess": error - by_chance}


def _by_name(result, estimator):
    """Gather an estimator's records over the draws or splits of each set."""
    gathered = {}
    for record in (r for r in result.records if r["estimator"] == estimator):
        name = record["dataset"].rstrip("0123456789").removesuffix(" ")
        gathered.setdefault(record["dataset"] if name.endswith("=") else name, []).append(record)
    return gathered


def _mean(records, metric):
    return np.mean([record["scores"][metric] for record in records])


def over_draws(result):
    estimators, rows = list(dict.fromkeys(r["estimator"] for r in result.records)), {}
    for estimator in estimators:
        for name, records in _by_name(result, estimator).items():
            time = np.mean([record["cpu_time"] for record in records])
            rows.setdefault(name, [name]).append(f"{_mean(records, 'accuracy'):.3f} ({time:.1f} s)")
    return markdown_table(["", *estimators], list(rows.values()))


def _cell(records, metric):
    """Average a score over the fits that have it, and say so if some do not."""
    having = [record for record in records if metric in record["scores"]]
    part = f" ({len(having)} of {len(records)})" if len(having) < len(records) else ""
    return f"{_mean(having, metric):.3f}{part}" if having else "not trained"


def members_table(result):
    metrics = ["accuracy", "summaries", "network", "excess"]
    rows = [
        [name, *(_cell(records, metric) for metric in metrics)]
        for name, records in _by_name(result, "AutoMIPL").items()
    ]
    return markdown_table(["", "Blend", *metrics[1:-1], "Excess calibration error"], rows)


def mean_over_sets(result):
    means = {}
    for row in result.summary():
        means.setdefault(row["estimator"], []).append(row["mean"])
    rows = [[name, *(f"{f(own):.3f}" for f in (np.mean, min, max))] for name, own in means.items()]
    return markdown_table(["", "Mean of the sets", "Worst set", "Best set"], rows)


def worst_and_median(result):
    names = (dict.fromkeys(r[key] for r in result.records) for key in ("estimator", "dataset"))
    estimators, datasets = map(list, names)

    def cell(estimator, dataset):
        scores = result.scores(estimator, dataset)
        return f"{scores.min():.2f} / {np.median(scores):.2f}" if len(scores) >= 10 else "not run"

    rows = [[name, *(cell(name, dataset) for dataset in datasets)] for name in estimators]
    return markdown_table(["Worst / median", *(d.removesuffix(", seeds") for d in datasets)], rows)
