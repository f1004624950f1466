"""The file in which a comparison keeps its finished cells, one JSON object a line."""

import json
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

from filelock import FileLock

from skmipl._utils.writing import remove_unfinished, write_whole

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


def add_records(path: Path, new: Iterable[Record], edit: Callable[..., Any] = list) -> None:
    """Add to what the file holds by now, which other processes may have added to."""
    target = path.resolve()
    target.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(target.with_name(f".{target.name}.lock")):
        edit((records := read_records(path)).values())
        for record in new:
            done = finished(records)
            check_resumable(path, done, record)
            if key_of(record) not in done:
                records[key_of(record)] = record
        remove_unfinished(path)
        write_whole(path, "".join(json.dumps(r) + "\n" for r in records.values()).encode())


def finished(records: dict[Key, Record]) -> dict[Key, Record]:
    """Leave out the fits that failed."""
    return {key: record for key, record in records.items() if record["error"] is None}


def check_resumable(path: Path, done: dict[Key, Record], wanted: Record) -> None:
    """Raise if a stored result on the same split was made in another way than is wanted now."""
    for key in (key for key in done if key[1:] == key_of(wanted)[1:]):
        for what, value in wanted["fingerprints"].items():
            # Another estimator's result has its own parameters, but is paired with this one's.
            applies = what != "parameters" or key == key_of(wanted)
            if applies and done[key]["fingerprints"].get(what) != value:
                estimator, dataset, split = key
                raise ValueError(
                    f"Cannot resume from {path}: its result for {estimator!r} on {dataset!r}, "
                    f"split {split}, was made with other {what}. Use another name or path, or "
                    "delete it."
                )
