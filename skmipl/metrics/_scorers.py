"""Scorers for searches and cross-validation."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn.utils.metadata_routing import MetadataRequest

from skmipl._labels.parsing import for_model, parse_labels
from skmipl._labels.process import fit_process
from skmipl._labels.scores import read_probabilities
from skmipl._utils.rules import one_of
from skmipl._utils.validation import check_sample_weight, pair_rows
from skmipl.metrics._calibration import expected_calibration_error
from skmipl.metrics._candidates import approximated_accuracy, candidate_log_loss, covering_rate
from skmipl.metrics._ranking import ranking_precision


@dataclass(frozen=True)
class _Definition:
    metric: Callable[..., float]
    method: str
    sign: int = 1
    needs_truth: bool = False


def _estimated_accuracy(y: Any, proba: Any, *, classes: Any, sample_weight: Any) -> float:
    labels, proba, _ = read_probabilities(y, proba, classes)
    weight, known = check_sample_weight(sample_weight, len(proba)), labels.any(axis=1)
    posterior = fit_process(labels[known], proba[known]).posterior
    right = posterior[np.arange(len(posterior)), proba[known].argmax(axis=1)]
    return float(right @ weight[known] / weight.sum())


_DEFINITIONS = {
    "estimated_accuracy": _Definition(_estimated_accuracy, "predict_proba"),
    "covering_rate": _Definition(covering_rate, "predict"),
    "approximated_accuracy": _Definition(approximated_accuracy, "predict_proba"),
    "neg_candidate_log_loss": _Definition(candidate_log_loss, "predict_proba", sign=-1),
    "ranking_precision": _Definition(ranking_precision, "predict_log_proba"),
    "true_accuracy": _Definition(covering_rate, "predict", needs_truth=True),
    "neg_true_calibration_error": _Definition(
        expected_calibration_error, "predict_proba", sign=-1, needs_truth=True
    ),
}


class Scorer:
    """A scorer that calls the estimator itself: ``make_scorer`` drops a column of two classes."""

    # A fitted search stores its scorer, so the class is named by a path that will not move.
    __module__ = "skmipl.metrics"

    def __init__(self, name: str) -> None:
        self.name = name

    def __call__(
        self, estimator: Any, X: Any, y: Any, sample_weight: Any = None, true_labels: Any = None
    ) -> float:
        definition = _DEFINITIONS[self.name]
        if definition.needs_truth:
            if true_labels is None:
                raise ValueError(
                    f"The scorer {self.name!r} needs true_labels. Call sklearn.set_config("
                    "enable_metadata_routing=True), then pass params={'true_labels': ...} to "
                    "cross_validate, or true_labels=... to the fit of a search."
                )
            if (parse_labels(true_labels)[0].sum(axis=1) > 1).any():
                raise ValueError("true_labels holds candidate sets; expected one label each.")
            y = true_labels
        y, sample_weight = pair_rows(X, y=y, sample_weight=sample_weight)
        predictions, y = getattr(estimator, definition.method)(X), for_model(y, estimator)
        return definition.sign * definition.metric(
            y, predictions, classes=estimator.classes_, sample_weight=sample_weight
        )

    @property
    def _needs_truth(self) -> bool:
        return _DEFINITIONS[self.name].needs_truth

    def get_metadata_routing(self) -> MetadataRequest:
        """Ask for what the scorer needs, which ``set_score_request`` cannot do at import."""
        request = MetadataRequest(owner=repr(self))
        request.score.add_request(param="sample_weight", alias=True)
        if self._needs_truth:
            request.score.add_request(param="true_labels", alias=True)
        return request

    def _accept_sample_weight(self) -> bool:
        """Answer a multi-metric search, which asks this of every scorer."""
        return True

    def __repr__(self) -> str:
        return f"get_scorer({self.name!r})"


def get_scorer(name: str) -> Callable[..., float]:
    """Return a scorer that understands candidate sets, for ``scoring=``.

    scikit-learn's own scorers fail on a candidate matrix, or read it as several true labels.

    Parameters
    ----------
    name : str
        ``"covering_rate"``, ``"approximated_accuracy"``, ``"neg_candidate_log_loss"`` and
        ``"estimated_accuracy"``, which is that of :func:`~skmipl.uncertainty.estimate_accuracy`,
        need only the candidates. ``"true_accuracy"`` and ``"neg_true_calibration_error"`` are for
        final reports: they receive ``true_labels`` through metadata routing, so that those
        labels never reach ``fit``. ``"ranking_precision"`` is the ``score`` of ``skmipl.spmll``.

    Returns
    -------
    callable
        A function of ``(estimator, X, y)`` for which higher is better. It uses any
        ``sample_weight`` that is routed to it.

    Examples
    --------
    >>> from skmipl import KernelRidgeClassifier
    >>> from skmipl.datasets import make_mipl_bags
    >>> from skmipl.metrics import get_scorer
    >>> bags = make_mipl_bags(random_state=0)
    >>> model = KernelRidgeClassifier(reduction="maxmin").fit(bags.data, bags.candidates)
    >>> get_scorer("covering_rate")(model, bags.data, bags.candidates) > 0.9
    True
    """
    one_of(*_DEFINITIONS).check("name", name, "get_scorer")
    return Scorer(name)
