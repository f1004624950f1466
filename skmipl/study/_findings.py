"""What a fit or an evaluation has found: metrics.json, and the report that shows the same."""

import re
import warnings
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from skmipl._labels.scores import chosen_classes, spell_classes
from skmipl.datasets import Cohort, Splits
from skmipl.exceptions import ReliabilityWarning
from skmipl.report import Review
from skmipl.study._inputs import audit_by_row
from skmipl.study._tables import METRICS, REPORT, about_bags, by_class, write_json
from skmipl.uncertainty import estimate_accuracy

_FIGURES = "accuracy", "balanced_accuracy", "auroc"
_BASELINES = {
    "logistic_regression": "Logistic regression on the mean",
    "exact_labels_only": "The same model on the exact labels alone",
}


class Findings:
    """``proba`` settles the labels and ``scored`` gives the figures; they differ on given splits.

    Without ``scored``, the bags are new to the model.
    """

    def __init__(
        self,
        model: Any,
        cohort: Cohort,
        proba: Any,
        audit: dict[str, Any] | None,
        scored: Any = None,
        baselines: dict[str, Any] | None = None,
        splits: Splits | None = None,
    ) -> None:
        self.cohort, self.splits, self.others = cohort, splits, {}
        self.scored = proba if scored is None else scored
        about: dict[str, Any] = {"audited": audit_by_row(audit, cohort), "external": scored is None}

        def review(proba: Any, **more: Any) -> Review:
            return Review(model, cohort, proba=proba, **about, **more)

        self.review = review(proba)
        if splits:
            if (own := self.review.estimate) is not None and own.new_site:
                self.others = {"On folds that hold out whole sites": own}
            self.review = review(proba, estimate=review(scored).estimate, scored=scored)
        self.baselines: dict[str, Any] = {
            name: self.review.estimate if other is scored else review(other).estimate
            for name, other in (baselines or {}).items()
            if other is not None
        }
        self.lacking = [name for name in baselines or () if name not in self.baselines]

    def write(
        self, folder: Path, title: Any, notes: list[str], slides: Any, previous: Any = None
    ) -> Any:
        """Write both files, and return the content of the first."""
        write_json(folder / METRICS, metrics := self._metrics())
        self.review.write(
            folder / REPORT,
            title=title or self.cohort.name or "Model report",
            notes=[*notes, *self._notes()],
            baselines={_BASELINES[name]: found for name, found in self.baselines.items()},
            others=self.others,
            previous=previous,
            slides=slides,
        )
        return metrics

    def cross_validation(self, checksums: np.ndarray) -> pd.DataFrame:
        """List every bag that was trained on. One that no split tests has blanks."""
        cohort, fold = self.cohort, self.scored.folds.fold.astype(object)
        if self.splits:
            fold[:] = None
            for name, (_, test) in list(zip(self.splits.names, self.splits, strict=True))[::-1]:
                fold[test] = re.sub(r"^splits?_|_bool$", "", name)  # as CLAM numbers its folds
        chosen = chosen_classes(np.asarray(self.scored), cohort.kind == "multi-label")
        columns = {"id": cohort.ids, "fold": fold}
        columns["predicted"] = spell_classes(chosen, cohort.classes)
        columns |= by_class(self.scored, cohort.classes) | about_bags(cohort)
        return pd.DataFrame(columns | {"checksum": checksums})

    def _counts(self) -> dict[str, int]:
        """Say how many bags were left out, but not which, since these files are passed on."""
        counts = {
            "bags": len(self.scored),
            "tested": int(np.isfinite(self.scored).all(axis=1).sum()),
            "faulty": len(self.cohort.dropped),
            "left_out_by_codes": len(self.cohort.left_out),
        }
        if self.splits:
            n_withheld = sum(self.splits.withheld) + self.scored.folds.n_withheld
            counts["withheld_from_training"] = n_withheld
            counts["skipped_ids"] = len(self.splits.skipped)
        return counts

    def _notes(self) -> list[str]:
        counts, bags = self._counts(), f"{self.cohort.unit}s".capitalize()
        sentences = {
            "faulty": f"{bags} left out for a faulty file or label",
            "left_out_by_codes": f"{bags} that the codes leave out",
            "withheld_from_training": f"{bags} of test patients that left a training part",
            "skipped_ids": "Ids in the splits that the cohort lacks",
        }
        notes = [f"{text}: {counts[key]:,}." for key, text in sentences.items() if counts.get(key)]
        if self.lacking:
            notes.append("Too few labels are exact to fit a model on those alone.")
        return notes

    def _metrics(self) -> dict[str, Any]:
        if (estimate := self.review.estimate) is None:
            return self._several_labels() | {"counts": self._counts()}
        metrics = estimate.to_dict() | {"counts": self._counts()}
        if self.baselines:
            found = {name: _headline(other) for name, other in self.baselines.items()}
            metrics["baselines"] = found | dict.fromkeys(self.lacking)
        for own in self.others.values():
            metrics["sites_held_out"] = _headline(own)
        return metrics

    def _several_labels(self) -> dict[str, Any]:
        """Judge them as one question for each bag and class."""
        proba, groups = np.asarray(self.scored), self.cohort.groups
        labels = np.where(np.isnan(proba), np.nan, self.cohort.target)

        def judge(some: Any) -> dict[str, Any]:
            rows, columns = np.nonzero(~np.isnan(labels) & some)
            if not len(rows):
                return dict.fromkeys(_FIGURES)
            chance = proba[rows, columns]
            answers = np.eye(2, dtype=int)[labels[rows, columns].astype(int)]
            units = rows if groups is None else groups[rows]
            with warnings.catch_warnings(action="ignore", category=ReliabilityWarning):
                estimate = estimate_accuracy(answers, np.c_[1 - chance, chance], groups=units)
            return _headline(estimate)

        classes = self.cohort.classes
        return judge(True) | {"by_class": {str(name): judge(classes == name) for name in classes}}


def _headline(estimate: Any) -> dict[str, Any]:
    return {name: figure for name, figure in estimate.to_dict().items() if name in _FIGURES}
