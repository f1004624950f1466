"""What the suites share: data sets, scores, clocks and the writing of tables."""

import os
from pathlib import Path

ROOT = Path(__file__).parents[2]
DATA = ROOT / "benchmarks" / "data"  # what is built or cached; not in the repository
RESULTS = ROOT / "benchmarks" / "results"
SOURCES = Path(os.environ.get("SKMIPL_DATA", "."))
