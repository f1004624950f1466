"""Transformers that turn each image into a bag of instances."""

from skmipl._utils.declaration import publish
from skmipl.bag_generators._blobs import SBN, Row
from skmipl.bag_generators._kmeans_seg import KMeansSeg
from skmipl.bag_generators._patches import Patches
from skmipl.bag_generators._sift import SIFT

__all__ = ["SBN", "SIFT", "KMeansSeg", "Patches", "Row"]

publish(__name__)
