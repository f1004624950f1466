"""Data sets, generators and file readers."""

from skmipl._labels.matrix import (
    CandidateMatrix as CandidateMatrix,  # private, but pickles name it
)
from skmipl._labels.votes import Votes
from skmipl._utils.declaration import publish
from skmipl.datasets._any_source import load_cohort
from skmipl.datasets._arff import load_arff
from skmipl.datasets._candidates import make_candidates
from skmipl.datasets._cohort import Cohort
from skmipl.datasets._digits import load_digits_mipl
from skmipl.datasets._folder import load_bag_folder
from skmipl.datasets._mat import load_mat, load_splits
from skmipl.datasets._mnist import fetch_fashion_mnist_mipl, fetch_mnist_mipl
from skmipl.datasets._single_positive import make_single_positive
from skmipl.datasets._study_tables import Splits, read_audit, read_splits
from skmipl.datasets._synthetic import make_mipl_bags
from skmipl.datasets._table import load_bag_table

__all__ = [
    "Cohort",
    "Splits",
    "Votes",
    "fetch_fashion_mnist_mipl",
    "fetch_mnist_mipl",
    "load_arff",
    "load_bag_folder",
    "load_bag_table",
    "load_cohort",
    "load_digits_mipl",
    "load_mat",
    "load_splits",
    "make_candidates",
    "make_mipl_bags",
    "make_single_positive",
    "read_audit",
    "read_splits",
]

publish(__name__)
