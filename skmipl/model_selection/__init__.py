"""Splitting and cross-validation with candidate labels."""

from skmipl._utils.declaration import publish
from skmipl.model_selection._compare import compare
from skmipl.model_selection._comparison import Comparison
from skmipl.model_selection._out_of_fold import cross_val_proba
from skmipl.model_selection._splitters import CandidateKFold, CandidateShuffleSplit

__all__ = ["CandidateKFold", "CandidateShuffleSplit", "Comparison", "compare", "cross_val_proba"]

publish(__name__)
