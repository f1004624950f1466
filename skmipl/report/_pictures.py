"""The evidence in the bags that should be reviewed first."""

from base64 import b64encode
from contextlib import suppress
from typing import Any

import numpy as np

from skmipl._utils.unwrap import unwrap
from skmipl.bags import Bags
from skmipl.inspection import EvidenceDisplay
from skmipl.inspection._evidence import evidence_of
from skmipl.report._queue import Review
from skmipl.slides._evidence import evidence_by_slide
from skmipl.slides._heatmaps import draw_panels, read_best_tiles


def draw_evidence(estimator: Any, X: Any, review: Review, rows: np.ndarray) -> dict[int, str]:
    """Return a JPEG in base 64 for each row, for the two classes that are most in question."""
    if not hasattr(unwrap(estimator)[0], "instance_scores"):
        return {}
    pictures = {}
    for row in rows.tolist():
        proba, settled = review.proba[row], review.settled[row]
        urgency = np.abs(settled - proba) if review.is_multi_label else 2 * settled + proba
        columns = np.argsort(-urgency)[:2]
        displays: list[EvidenceDisplay] = []
        for label in review.classes[columns].tolist():
            displays.append(evidence_of(estimator, X, row, label))
            # The fitted model has seen this bag's label, so its probability would flatter.
            displays[-1].title = f"Evidence for {label}"
        content = draw_panels(displays, _tiles(estimator, X, row, columns), "jpeg", dpi=96)
        pictures[row] = b64encode(content).decode()
    return pictures


def _tiles(estimator: Any, X: Any, row: int, columns: np.ndarray) -> list[list[Any]]:
    if isinstance(X, Bags) and X._origin is not None:
        # The features may have travelled alone, or the scan may have been damaged since.
        with suppress(FileNotFoundError, ImportError, ValueError):
            return read_best_tiles(list(evidence_by_slide(estimator, X[[row]])), columns, 4, None)
    return [[] for _ in columns]
