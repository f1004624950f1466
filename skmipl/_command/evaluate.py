"""skmipl evaluate."""

from pathlib import Path
from typing import Any

from skmipl._command.reading import add_bag_options, add_label_options, name_or_none, with_votes
from skmipl._utils.messages import warn
from skmipl.exceptions import ReliabilityWarning


def add_options(add: Any) -> None:
    """Declare the options."""
    add("run", type=Path, help="the folder that skmipl fit wrote")
    add_bag_options(add)
    add_label_options(add)
    add(
        "--trained-on",
        type=name_or_none,
        metavar="TABLE",
        help="the ids and patients to refuse, or none; by default the run's cross_validation.csv",
    )


def run(**options: Any) -> int:
    """Evaluate, and say whether every bag was scored."""
    from skmipl import study

    result = study.evaluate(**with_votes(options))
    for caution in result.cautions:
        warn(caution, ReliabilityWarning)
    failed = f" {len(result.failed):,} failed, as failed.csv explains." * bool(result.failed)
    print(f"Wrote the figures to {options['out']}. Open report.html first.{failed}")
    return int(bool(failed) and "on_error" not in options)
