"""The files in which ``compare`` kept its results."""

from collections.abc import Iterable
from typing import Any

from skmipl._migrations._hashes import old_hashes


def renew_hashes(records: Iterable[dict[str, Any]], jobs: list[Any], scorer: Any) -> None:
    """Give a result of format 1 the present hashes of whatever has stayed the same."""
    known: dict[int, tuple[str, str]] = {}  # a data set is read once, not once for each split
    old = [record for record in records if min(map(len, record["fingerprints"].values())) < 32]
    for cell, model, task, split in jobs:
        hashed = {"data": task, "scoring": scorer, "parameters": model, "splits": split}
        for record in (r for r in old if r["dataset"] == cell["dataset"]):
            for what, value in hashed.items():
                if id(value) not in known:
                    known[id(value)] = old_hashes(value)
                if record["fingerprints"][what] in known[id(value)]:
                    record["fingerprints"][what] = cell["fingerprints"][what]
