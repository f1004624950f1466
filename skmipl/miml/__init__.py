"""Bags with several true labels, or none."""

from skmipl._utils.declaration import publish
from skmipl.miml._miml import MIMLClassifier

__all__ = ["MIMLClassifier"]

publish(__name__)
