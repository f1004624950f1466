"""Blends of several classifiers, weighed by the candidates of held-out examples."""

from skmipl._utils.declaration import publish
from skmipl.ensemble._auto import AutoMIPLClassifier
from skmipl.ensemble._label_process import LabelProcess
from skmipl.ensemble._stacking import CandidateStackingClassifier
from skmipl.ensemble._summary import SummaryClassifier

__all__ = ["AutoMIPLClassifier", "CandidateStackingClassifier", "LabelProcess", "SummaryClassifier"]

publish(__name__)
