"""The container for bags of instances."""

from skmipl._declaration import publish
from skmipl.bags._bags import Bags

__all__ = ["Bags"]

publish(__name__)
