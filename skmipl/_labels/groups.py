"""Read groups, such as patients, by the rules for the text of labels."""

from typing import Any

import numpy as np

from skmipl._labels.doubts import warn_of_look_alikes
from skmipl._labels.parsing import plain
from skmipl._labels.text import clean_text, find_placeholders
from skmipl._utils.messages import name_items, warn


def number_groups(groups: Any) -> np.ndarray:
    """Return each example's group as a number from 0, in order of appearance."""
    values = np.asarray(groups, dtype=object)
    if values.ndim != 1:
        raise ValueError(f"groups has shape {values.shape}; expected one group per example.")
    keys = [_group_key(group) for group in values]
    distinct = dict.fromkeys(keys)
    if absent := {key for key in distinct if str(key) in ("None", "nan", "<NA>", "NaT")}:
        rows = [row for row, key in enumerate(keys) if key in absent]
        raise ValueError(f"groups has no value for {name_items('example', rows)}.")
    texts = [key for key in distinct if isinstance(key, str)]
    if placeholders := find_placeholders(texts):
        warn(
            f"groups has the {name_items('value', sorted(placeholders))}, read as a group. If it "
            "is a placeholder for a missing id, a split may put one source on both sides."
        )
    if fractions := [key for key in distinct if isinstance(key, float)]:
        warn(
            f"groups has the real {name_items('number', fractions)}. Each distinct value is a "
            "group; if they are ids, pass them as text."
        )
    warn_of_look_alikes(texts, "groups", "spell them alike; if not, number the groups.")
    numbers = {key: number for number, key in enumerate(distinct)}
    return np.array([numbers[key] for key in keys], dtype=np.int64)


def _group_key(group: Any) -> Any:
    """Make 7, 7.0 and "7" equal, as a spreadsheet may give all three for one id."""
    group = plain(group)
    if isinstance(group, int) or (isinstance(group, float) and group.is_integer()):
        return str(int(group))
    return clean_text(group) if isinstance(group, str) else group
