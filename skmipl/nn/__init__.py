"""Building blocks in plain torch for networks over packed bags."""

from skmipl._declaration import publish
from skmipl.nn._losses import candidate_log_loss, restrict
from skmipl.nn._segments import Segments

__all__ = ["Segments", "candidate_log_loss", "restrict"]

publish(__name__)
