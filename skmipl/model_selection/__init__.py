"""Splitting and cross-validation with candidate labels."""

from skmipl._core.folds import Folds, make_folds
from skmipl._core.out_of_fold import OutOfFold
from skmipl._core.splitters import CandidateKFold, CandidateShuffleSplit
from skmipl._utils.declaration import publish
from skmipl.model_selection._compare import compare
from skmipl.model_selection._comparison import Comparison
from skmipl.model_selection._cross_validation import cross_val_proba, fit_out_of_fold

__all__ = [
    "CandidateKFold",
    "CandidateShuffleSplit",
    "Comparison",
    "Folds",
    "OutOfFold",
    "compare",
    "cross_val_proba",
    "fit_out_of_fold",
    "make_folds",
]

publish(__name__)
