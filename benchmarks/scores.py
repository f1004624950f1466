"""What a suite measures beyond accuracy, and the tables that show it."""

import numpy as np
from pages import markdown_table

from skmipl.metrics import expected_calibration_error


def with_calibration(estimator, X, y):
    proba = estimator.predict_proba(X)
    return {
        "accuracy": np.mean(estimator.classes_[proba.argmax(axis=1)] == y),
        "calibration": expected_calibration_error(y, proba, classes=estimator.classes_),
    }


def calibration_table(result):
    return result.to_markdown("calibration", time=None)


def time_ratio_table(result, reference="ELIMIPL"):
    seconds = {(row["estimator"], row["dataset"]): row["cpu_time"] for row in result.summary()}
    estimators, datasets = (list(dict.fromkeys(names)) for names in zip(*seconds, strict=True))
    rows = [
        [name, *(f"{seconds[name, d] / seconds[reference, d]:.1f}" for d in datasets)]
        for name in estimators
        if name != reference
    ]
    return markdown_table(["", *datasets], rows)
