"""Blends of several classifiers, weighed by the candidates of held-out examples."""

from skmipl._utils.declaration import publish
from skmipl.ensemble._auto import AutoMIPLClassifier
from skmipl.ensemble._stacking import CandidateStackingClassifier

__all__ = ["AutoMIPLClassifier", "CandidateStackingClassifier"]

publish(__name__)
