"""How far a model can be trusted, judged from weak labels and at most a small audit."""

from skmipl._utils.declaration import publish
from skmipl.uncertainty._accuracy import AccuracyEstimate, estimate_accuracy
from skmipl.uncertainty._conformal import ConformalClassifier
from skmipl.uncertainty._figures import Figure
from skmipl.uncertainty._novelty import NoveltyDetector
from skmipl.uncertainty._review import SettledLabels, find_label_issues, review_order, settle_labels

__all__ = [
    "AccuracyEstimate",
    "ConformalClassifier",
    "Figure",
    "NoveltyDetector",
    "SettledLabels",
    "estimate_accuracy",
    "find_label_issues",
    "review_order",
    "settle_labels",
]

publish(__name__)
