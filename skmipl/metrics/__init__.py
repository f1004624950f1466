"""Metrics and scorers for weak labels."""

from skmipl.metrics._calibration import expected_calibration_error
from skmipl.metrics._candidates import approximated_accuracy, candidate_log_loss, covering_rate
from skmipl.metrics._ordinal import intraclass_correlation
from skmipl.metrics._ranking import normalized_coverage, one_error
from skmipl.metrics._scorers import Scorer as Scorer  # private, but stored searches name it here
from skmipl.metrics._scorers import get_scorer

__all__ = [
    "approximated_accuracy",
    "candidate_log_loss",
    "covering_rate",
    "expected_calibration_error",
    "get_scorer",
    "intraclass_correlation",
    "normalized_coverage",
    "one_error",
]
