"""The file in which a comparison keeps its finished cells, one JSON object a line."""

import json
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from skmipl._writing import replacing

Record = dict[str, Any]
Key = tuple[str, str, int]

_FIELDS = {"estimator", "dataset", "split", "fingerprints", "scores", "error", "n_train", "n_test"}


def key_of(record: Record) -> Key:
    """Return what names a cell."""
    return record["estimator"], record["dataset"], record["split"]


def read_records(path: Path) -> dict[Key, Record]:
    """Return the cells in a file, or none if there is no file yet."""
    records = {}
    for number, line in enumerate(path.read_bytes().splitlines() if path.exists() else [], 1):
        if not line.strip():
            continue
        try:
            record = json.loads(line)
            if not isinstance(record, dict) or not record.keys() >= _FIELDS:
                raise ValueError("it is not the record of a fit")
            if not isinstance(scores := record["scores"], dict) or not all(
                isinstance(score, int | float) for score in scores.values()
            ):
                raise ValueError("its scores are not numbers")
            records[key_of(record)] = record
        except (ValueError, TypeError) as error:
            raise ValueError(
                f"Cannot resume from {path}: line {number} is unreadable ({error}). Delete that "
                "line, or give another path. The file was left as it is."
            ) from error
    return records


def write_records(path: Path, records: Iterable[Record]) -> None:
    """Replace the file in one step, so that an interruption leaves the old one whole."""
    with replacing(path) as file:
        file.write("".join(json.dumps(record) + "\n" for record in records).encode())


def check_resumable(path: Path, stored: Record, wanted: Record) -> None:
    """Raise if a stored cell was made in another way than the one that is wanted now."""
    for what, value in wanted["fingerprints"].items():
        # Another estimator's result has its own parameters, but is paired with this one's.
        applies = what != "parameters" or key_of(stored) == key_of(wanted)
        if applies and stored["fingerprints"].get(what) != value:
            estimator, dataset, split = key_of(stored)
            raise ValueError(
                f"Cannot resume from {path}: its result for {estimator!r} on {dataset!r}, split "
                f"{split}, was made with other {what}. Use another name or path, or delete it."
            )
