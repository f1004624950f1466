"""skmipl predict."""

from pathlib import Path
from typing import Any

from skmipl._command.reading import add_bag_options


def add_options(add: Any) -> None:
    """Declare the options."""
    add("run", type=Path, help="the folder that skmipl fit wrote")
    add_bag_options(add)
    add("--patients", type=Path, help="a table of slides and patients, to predict for each patient")
    add("--heatmaps", action="store_true", help="draw the evidence over each slide")
    add("--geojson", action="store_true", help="write the evidence of each tile for QuPath")
    add("--cmap", help="the colours of the heatmaps, by their name in matplotlib (viridis)")
    add("--alpha", type=float, help="the opacity of the strongest evidence (0.7)")


def run(**options: Any) -> int:
    """Predict, and say whether every bag has its results."""
    from skmipl import study

    result = study.predict(**options)
    failed = f" {len(result.failed):,} failed, as failed.csv explains." * bool(result.failed)
    print(f"Wrote the predictions for {len(result.predictions):,} to {options['out']}.{failed}")
    return int(bool(failed) and "on_error" not in options)
