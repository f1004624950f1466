"""From the options to a cohort."""

from argparse import Namespace
from pathlib import Path
from typing import Any

from skmipl.datasets import Cohort, load_cohort, read_audit


def load_bags(arguments: Namespace, labels: Any, **options: Any) -> Cohort:
    """Open a folder or a table."""
    return load_cohort(
        arguments.data,
        labels,
        bag_id=arguments.id_column,
        group=_column(arguments.group_column),
        key=arguments.key,
        encoding=arguments.encoding,
        on_error="drop" if arguments.drop_faulty else "raise",
        **options,
    )


def load_training_data(arguments: Namespace) -> Cohort:
    """Return the bags with their labels."""
    return load_bags(
        arguments,
        arguments.labels or "auto",
        label=arguments.label_column,
        site=_column(arguments.site_column),
        votes=None if arguments.votes is None else arguments.votes or True,
        annotator=arguments.annotator_column,
        by_group=arguments.by_patient,
        **{
            name: getattr(arguments, name)
            for name in ("clinical", "features", "classes", "separator", "multi_label")
        },
    )


def _column(name: str) -> str | None:
    return None if name.lower() == "none" else name


def load_audit(path: Path, bags: Cohort, classes: Any, encoding: str | None) -> dict[int, Any]:
    """Return true labels by row number."""
    return read_audit(path, bags, encoding=encoding)
