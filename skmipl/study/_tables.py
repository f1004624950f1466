"""The tables and records that a run leaves."""

import json
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from skmipl._labels.scores import spell_classes
from skmipl._tables.sheet import Sheet
from skmipl._utils.files import naming
from skmipl.model_selection._export import comma_separated

LABELS, CROSS_VALIDATION, PREDICTIONS = "labels.csv", "cross_validation.csv", "predictions.csv"
METRICS, REPORT, FAILED = "metrics.json", "report.html", "failed.csv"


def read_table(path: Path, *needed: str) -> pd.DataFrame:
    """Read a table of an earlier run as text, also after a spreadsheet has saved it."""
    with naming(path):
        sheet = Sheet(path, needed, [])
        for name in needed:
            sheet.find(name)
        table = sheet.read(range(len(sheet))).astype(str)
    return table.set_axis([sheet.names[column].casefold() for column in table], axis=1)


def write_failed(folder: Path, failed: dict[str, str]) -> None:
    """List the bags that have no results, if there are any."""
    if failed:
        write_table(folder / FAILED, pd.DataFrame(failed.items(), columns=["id", "reason"]))


def table_as_bytes(table: Any) -> bytes:
    """Begin with the mark by which Excel knows UTF-8, if the text needs it."""
    text = comma_separated(table.astype(object).where(table.notna(), None).to_dict("records"))
    return text.encode("ascii" if text.isascii() else "utf-8-sig")


def write_table(path: Path, table: Any) -> None:
    """Write a DataFrame so that a spreadsheet runs none of its text."""
    path.write_bytes(table_as_bytes(table))


def write_json(path: Path, content: dict[str, Any]) -> None:
    """Write plain values."""
    path.write_text(json.dumps(content, indent=2, allow_nan=False), encoding="ascii")


def by_class(proba: np.ndarray, classes: np.ndarray) -> dict[str, np.ndarray]:
    """Return the columns of probabilities, unrounded, so that figures can be recomputed."""
    return {f"p_{name}": column for name, column in zip(classes, np.array(proba).T, strict=True)}


def about_bags(cohort: Any) -> dict[str, Any]:
    """Return the columns that say what is known of each bag."""
    labels = cohort.target if cohort.kind == "multi-label" else cohort.candidates
    columns = {"given": spell_classes(labels, cohort.classes)}
    known = {"patient": cohort.groups, "site": cohort.sites}
    return columns | {name: values for name, values in known.items() if values is not None}
