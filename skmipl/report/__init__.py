"""What a fit has found, for someone who does not program."""

from skmipl.report._review import Review
from skmipl.report._shortcuts import review_table, write_report

__all__ = ["Review", "review_table", "write_report"]
