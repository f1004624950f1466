"""The container for bags of instances."""

from skmipl._utils.declaration import publish
from skmipl.bags._bags import Bags
from skmipl.bags._regions import Regions

__all__ = ["Bags", "Regions"]

publish(__name__)
