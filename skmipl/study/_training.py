"""The fits of a study: the model, the given splits and the baselines."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
from sklearn.base import clone

from skmipl._core.folds import FEWEST_SITES, count_sites, name_sites
from skmipl._labels.groups import number_groups
from skmipl._utils.messages import name_items, option
from skmipl.crowd import CrowdClassifier
from skmipl.datasets import Cohort
from skmipl.model_selection import OutOfFold, cross_val_proba, fit_out_of_fold, make_folds
from skmipl.study._baselines import exact_labels_only, label_shares, logistic_regression
from skmipl.uncertainty import ConformalClassifier, NoveltyDetector

_FEWEST_UNITS, _FEWEST_FOR_NOVELTY = 3, 5


@dataclass
class Training:
    """A classifier and a cohort, which are checked before anything is fitted."""

    estimator: Any
    cohort: Cohort
    split_by: str | None
    balanced: bool
    n_jobs: int | None
    random_state: Any
    weight: np.ndarray | None = field(init=False, default=None)

    def __post_init__(self) -> None:
        cohort, several = self.cohort, self.cohort.kind == "multi-label"
        if not several and len(named := cohort.classes[cohort.candidates.any(axis=0)]) < 2:
            raise ValueError(
                f"The labels name only the {name_items('class', named)}; two are needed."
            )
        if self._n_units < _FEWEST_UNITS:
            raise ValueError("At least three patients, or bags without patients, are needed.")
        self._check_sites()
        self.estimator = clone(self.estimator).set_params(classes=cohort.classes)
        if self.balanced and several:
            raise ValueError(f"{option('balanced', True)} is for bags with one true label.")
        if self.balanced and "class_weight" in self.estimator.get_params():
            self.estimator.set_params(class_weight="balanced")
        elif self.balanced:
            shares = label_shares(cohort)
            self.weight = shares @ (1 / np.maximum(shares.mean(axis=0), 1 / len(shares)))

    @property
    def _n_units(self) -> int:
        groups = self.cohort.groups
        return len(self.cohort.ids) if groups is None else number_groups(groups).max() + 1

    @property
    def _known(self) -> dict[str, Any]:
        sites = None if self.split_by == "patient" else self.cohort.sites
        return {"groups": self.cohort.groups, "sites": sites}

    def _check_sites(self) -> None:
        sites = self._known["sites"]
        if sites is not None and count_sites(name_sites(sites)) >= FEWEST_SITES:
            try:
                self.folds(5)
            except ValueError as error:
                remedy = option("split_by", "patient")
                raise ValueError(f"{error} With {remedy}, the sites shape no fold.") from None
        elif self.split_by == "site":
            raise ValueError(f"{option('split_by', 'site')} needs at least three sites.")

    def folds(self, cv: Any) -> Any:
        """Check some splits, which are taken as they were published."""
        cohort = self.cohort
        kind = {"classes": cohort.classes, "multi_label": cohort.kind == "multi-label"}
        published = not isinstance(cv, int)
        return make_folds(cv, cohort.data, cohort.y, published=published, **kind, **self._known)

    def _learner(self) -> Any:
        if self.cohort.kind != "votes":
            return self.estimator
        return CrowdClassifier(self.estimator, n_jobs=self.n_jobs, random_state=self.random_state)

    def model(self) -> tuple[Any, OutOfFold]:
        """Return the model of all bags, and its out-of-fold probabilities."""
        X, y = self.cohort.data, self.cohort.y
        if self.cohort.kind == "multi-label":
            return fit_out_of_fold(self.estimator, X, y, n_jobs=self.n_jobs, **self._known)
        model = ConformalClassifier(self._learner(), n_jobs=self.n_jobs)
        model.fit(X, y, self.weight, verified=self.cohort.verified, **self._known)
        return model, model.oof_proba_

    def on_splits(self, folds: Any) -> OutOfFold:
        """Fit once for each split, whose test part then chooses nothing."""
        params = None if self.weight is None else {"sample_weight": self.weight}
        known = {"verified": self.cohort.verified, "cv": folds, "n_jobs": self.n_jobs}
        X, y = self.cohort.data, self.cohort.y
        return cross_val_proba(self._learner(), X, y, params=params, **known)

    def baselines(self, scored: OutOfFold) -> dict[str, OutOfFold | None]:
        """Return the probabilities of the simpler models, on the same folds."""
        cohort, folds = self.cohort, scored.folds
        if cohort.kind == "multi-label":
            return {}
        exact: OutOfFold | None = scored
        if cohort.target is None:
            exact = exact_labels_only(self.estimator, cohort, folds, self.weight, self.n_jobs)
        logistic = logistic_regression(cohort, folds, self.balanced)
        return {"logistic_regression": logistic, "exact_labels_only": exact}

    def novelty(self) -> NoveltyDetector | None:
        """Learn what ordinary bags look like, if there are enough to compare."""
        if self._n_units < _FEWEST_FOR_NOVELTY:
            return None
        return NoveltyDetector().fit(self.cohort.data, groups=self.cohort.groups)
