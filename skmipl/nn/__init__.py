"""Building blocks in plain torch for networks over packed bags."""

from skmipl._utils.declaration import publish
from skmipl.nn._losses import candidate_log_loss, restrict
from skmipl.nn._networks import Committee, Network, Output
from skmipl.nn._segments import Segments

__all__ = ["Committee", "Network", "Output", "Segments", "candidate_log_loss", "restrict"]

publish(__name__)
