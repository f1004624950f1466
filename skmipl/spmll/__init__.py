"""Multi-label classifiers that learn from one observed label per example."""

from skmipl._utils.declaration import publish
from skmipl.spmll._lagc import LAGCClassifier
from skmipl.spmll._mime import MIMEClassifier
from skmipl.spmll._single_positive import SinglePositiveClassifier
from skmipl.spmll._smile import SMILEClassifier

__all__ = ["LAGCClassifier", "MIMEClassifier", "SMILEClassifier", "SinglePositiveClassifier"]

publish(__name__)
