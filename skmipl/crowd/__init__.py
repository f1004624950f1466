"""Learn from the votes of annotators who disagree."""

from skmipl._utils.declaration import publish
from skmipl.crowd._classifier import CrowdClassifier
from skmipl.crowd._dawid_skene import DawidSkene
from skmipl.crowd._files import read_votes

__all__ = ["CrowdClassifier", "DawidSkene", "read_votes"]

publish(__name__)
