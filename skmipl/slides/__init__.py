"""From scanned slides to bags of features, and from a model's evidence back to the slides."""

from skmipl.slides._extract import extract_features
from skmipl.slides._geojson import write_geojson
from skmipl.slides._heatmaps import most_telling_tiles, write_heatmaps

__all__ = ["extract_features", "most_telling_tiles", "write_geojson", "write_heatmaps"]
