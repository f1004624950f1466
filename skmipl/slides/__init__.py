"""From scanned slides to bags of features, and from a model's evidence back to the slides."""

from skmipl.slides._evidence import SlideEvidence
from skmipl.slides._extract import extract_features
from skmipl.slides._pictures import SlidePictures
from skmipl.slides._show import most_telling_tiles, write_geojson, write_heatmaps

__all__ = [
    "SlideEvidence",
    "SlidePictures",
    "extract_features",
    "most_telling_tiles",
    "write_geojson",
    "write_heatmaps",
]
