"""Classifiers of bags whose labels are candidate sets."""

from skmipl._declaration import publish
from skmipl.mipl._elimipl import ELIMIPLClassifier

__all__ = ["ELIMIPLClassifier"]

publish(__name__)
