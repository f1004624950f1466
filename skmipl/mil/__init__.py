"""Classifiers of bags with exact labels."""

from skmipl._utils.declaration import publish
from skmipl.mil._attention import AttentionMILClassifier
from skmipl.mil._dsmil import DSMILClassifier
from skmipl.mil._rgmil import RGMILClassifier

__all__ = ["AttentionMILClassifier", "DSMILClassifier", "RGMILClassifier"]

publish(__name__)
