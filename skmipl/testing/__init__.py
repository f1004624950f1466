"""The checks that every classifier of candidate sets passes, for use on your own."""

from skmipl.testing._run import check_classifier, common_checks

__all__ = ["check_classifier", "common_checks"]
