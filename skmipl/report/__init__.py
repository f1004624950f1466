"""What a fit has found, for someone who does not program."""

from skmipl.report._html import write_report
from skmipl.report._queue import review_table

__all__ = ["review_table", "write_report"]
