"""Building blocks in plain torch for networks over packed bags."""

from skmipl._declaration import publish
from skmipl.nn._segments import Segments

__all__ = ["Segments"]

publish(__name__)
