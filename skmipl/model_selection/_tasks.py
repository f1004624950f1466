"""One data set of a comparison: its splits, and how a model is fitted and scored on one."""

import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from numbers import Integral
from typing import Any

import numpy as np
from sklearn.utils import _safe_indexing

from skmipl._core.folds import find_units, kept_whole, name_sites, refuse_leaks, without_tested
from skmipl._core.splitters import (
    CandidateKFold,
    CandidateShuffleSplit,
    CandidateSplitter,
    read_any_labels,
)
from skmipl._labels.groups import number_groups
from skmipl._labels.parsing import is_plain_matrix, parse_labels
from skmipl._utils.messages import name_items
from skmipl._utils.unwrap import fit_keyword, is_multi_label
from skmipl._utils.validation import check_lengths
from skmipl.metrics import covering_rate
from skmipl.metrics._scorers import Scorer

Split = tuple[np.ndarray, np.ndarray]


@dataclass
class Task:
    """Examples, the labels to train on, and the true labels if there are any."""

    data: Any
    candidates: Any
    target: Any = None
    classes: Any = None
    groups: Any = None

    @classmethod
    def read(cls, dataset: Any) -> "Task":
        """Check a Bunch or a tuple."""
        if isinstance(dataset, Mapping) and dataset.keys() >= {"data", "candidates"}:
            task = cls(**{name: dataset.get(name) for name in cls.__dataclass_fields__})
        elif isinstance(dataset, tuple) and len(dataset) in (2, 3):
            task = cls(*dataset)
        else:
            raise ValueError(
                "Expected a Bunch with data and candidates, or a tuple (X, y) or "
                f"(X, y, true_labels); got a {type(dataset).__name__}."
            )
        if task.candidates is None and np.ndim(task.target) == 2:  # all of its labels are true
            task.candidates, task.target = task.target, None
        check_lengths(X=task.data, y=task.candidates, target=task.target, groups=task.groups)
        classes = read_any_labels(task.candidates, task.classes)[1]
        if task.target is not None:
            truth, found = parse_labels(task.target)
            if (truth.sum(axis=1) > 1).any():
                raise ValueError("Its target holds candidate sets; expected one label each.")
            task.target = found[truth.argmax(axis=1)]
            if unknown := set(found.tolist()) - set(classes.tolist()):
                raise ValueError(
                    "Its true labels are not among the classes: no candidate has the "
                    f"{name_items('label', sorted(unknown))}. Give a Bunch with classes."
                )
        return task

    def check_scorer(self, scorer: Any) -> None:
        """Raise if a scorer needs true labels that are not there."""
        if isinstance(scorer, Scorer) and scorer._needs_truth and self.target is None:
            raise ValueError(f"It has no true labels, which {scorer.name!r} needs.")

    def split(self, cv: Any, sites: Any = None) -> list[Split]:
        """Return the splits that ``cv`` stands for. A list of them is a protocol, and stays."""
        rows = np.arange(len(read_any_labels(self.candidates, self.classes)[0]))
        groups = None if self.groups is None else number_groups(self.groups)
        if not (cv is None or isinstance(cv, Integral) or hasattr(cv, "split")):
            return self._checked(cv, rows, groups)
        check_lengths(X=self.data, sites=sites)
        units = find_units(self.data, groups)
        blocks = kept_whole(units, None if sites is None else name_sites(sites))
        if isinstance(cv, Integral):
            cv = CandidateKFold(int(cv if blocks is units else min(int(cv), blocks.max() + 1)))
        cv = CandidateShuffleSplit() if cv is None else cv
        whole = self.groups
        if isinstance(cv, CandidateSplitter):  # a patient at two sites is then on both sides
            whole, groups = whole if blocks.max() + 1 == len(rows) else blocks, None
        given = cv.split(self.data, self.candidates, whole)
        return without_tested(self._checked(given, rows, groups), units)

    @staticmethod
    def _checked(given: Any, rows: np.ndarray, groups: np.ndarray | None) -> list[Split]:
        splits = [(rows[train], rows[test]) for train, test in given]
        if not splits:
            raise ValueError("cv gives no splits for it.")
        for number, (train, test) in enumerate(splits, 1):
            if not len(train) or not len(test):
                raise ValueError(f"One side of split {number} is empty.")
        refuse_leaks(splits, len(rows), groups)
        return splits

    def evaluate(
        self, model: Any, split: Split, scoring: Callable[..., Any] | None
    ) -> dict[str, Any]:
        """Fit on the candidates of one side, and score on the other."""
        train, test = split
        X, y = _safe_indexing(self.data, train), _safe_indexing(self.candidates, train)
        keyword = None if self.groups is None else fit_keyword(model, "groups")
        options = {keyword: _safe_indexing(self.groups, train)} if keyword else {}
        wall, cpu = time.perf_counter(), time.process_time()
        model.fit(X, y, **options)
        times = {"fit_time": time.perf_counter() - wall, "cpu_time": time.process_time() - cpu}
        X, y = _safe_indexing(self.data, test), self._test_labels(model, test)
        if isinstance(scoring, Scorer):
            scores: Any = scoring(model, X, _safe_indexing(self.candidates, test), true_labels=y)
        else:
            scores = self._covered(model, X, y) if scoring is None else scoring(model, X, y)
        scores = scores if isinstance(scores, Mapping) else {"score": scores}
        if not np.isfinite(list(scores.values())).all():
            raise ValueError(f"A score is not finite: {scores}.")
        return {"scores": {str(name): float(score) for name, score in scores.items()}} | {
            name: round(seconds, 3) for name, seconds in times.items()
        }

    def _test_labels(self, model: Any, test: np.ndarray) -> Any:
        """Return the true labels or else the candidates, as the model names them."""
        if self.target is None:
            return _safe_indexing(self.candidates, test)
        if self.classes is None or not self._numbers_its_classes(model):
            return self.target[test]
        columns = {label: column for column, label in enumerate(np.asarray(self.classes).tolist())}
        return np.array([columns.get(label, -1) for label in self.target[test].tolist()])

    def _numbers_its_classes(self, model: Any) -> bool:
        """Tell whether the model saw a matrix, and was not told the names of its columns."""
        numbers = list(range(len(self.classes)))
        own = np.asarray(getattr(model, "classes_", numbers)).tolist()
        return is_plain_matrix(self.candidates) and own == numbers

    def _covered(self, model: Any, X: Any, y: Any) -> float:
        if self.target is not None:
            return float(np.mean(np.asarray(model.predict(X), dtype=object) == y.astype(object)))
        if is_multi_label(model):
            return model.score(X, y)
        classes = getattr(model, "classes_", None) if is_plain_matrix(y) else None
        return covering_rate(y, model.predict(X), classes=classes)
