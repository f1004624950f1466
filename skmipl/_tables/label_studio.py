"""Label Studio's exports in JSON."""

import json
from typing import Any

import pandas as pd

from skmipl._utils.files import reporting_damage


def read_label_studio(text: str) -> pd.DataFrame:
    """Return a row for each annotation. Any other list of flat records is read as it is."""
    with reporting_damage("it is no JSON list of records, as Label Studio exports"):
        rows = [row for task in json.loads(text) for row in _rows(task)]
    return pd.DataFrame(rows, dtype=object)


def _rows(task: dict[str, Any]) -> list[dict[str, Any]]:
    if "annotations" not in task:
        return [{name: v["choices"] if _has_choices(v) else v for name, v in task.items()}]
    rows = []
    for answer in task["annotations"]:
        who, parts = answer["completed_by"], [] if answer.get("was_cancelled") else answer["result"]
        row = {"annotator": who["id"] if isinstance(who, dict) else who}
        chosen = {p["from_name"]: p["value"]["choices"] for p in parts if _has_choices(p["value"])}
        rows.append(row | chosen)
    return [{"id": task["id"]} | task["data"] | row for row in rows or [{}]]


def _has_choices(value: Any) -> bool:
    return isinstance(value, dict) and "choices" in value
